use super::QosName::*;
use super::check::QosErrorCode::{self, *};
use super::*;
use crate::model::Utc;

fn refusals(
    qos: &Qos,
    settings: &[Setting],
    context: QosContext,
) -> Vec<(QosErrorCode, Option<(i128, i128)>)> {
    let errors = qos.merged(settings, context).err().map_or_else(Vec::new, |errors| errors.0);
    errors
        .iter()
        .map(|one| (one.code, one.range.as_ref().map(|(low, high)| (low.number(), high.number()))))
        .collect()
}

fn named(name: &str, value: Offered) -> Setting {
    Setting { name: name.into(), value }
}

fn durable() -> Qos {
    let settings = [Setting::new(EventReliability, 1), Setting::new(ConnectionReliability, 1)];
    Qos::default().merged(&settings, QosContext::at(Level::Channel)).unwrap()
}

#[test]
fn each_offender_gets_its_code_and_range() {
    let longest = i128::from(u64::MAX);
    for (setting, level, expected) in [
        (named("Nonsense", Offered::Other(Bytes::new())), Level::Channel, (BadProperty, None)),
        (Setting::new(MaxConsumers, 1), Level::Channel, (UnsupportedProperty, None)),
        (Setting::new(Priority, 1), Level::Limits, (UnsupportedProperty, None)),
        (Setting::new(EventReliability, 1), Level::Proxy, (UnsupportedProperty, None)),
        (named("StartTime", Offered::Instant(Utc(1))), Level::Admin, (UnsupportedProperty, None)),
        (named("Priority", Offered::Flag(true)), Level::Proxy, (BadType, None)),
        (named("StopTimeSupported", Offered::Integer(1)), Level::Proxy, (BadType, None)),
        (Setting::new(Priority, -32_768), Level::Proxy, (BadValue, Some((-32_767, 32_767)))),
        (Setting::new(OrderPolicy, 4), Level::Proxy, (BadValue, Some((0, 3)))),
        (Setting::new(PingInterval, -1), Level::Proxy, (BadValue, Some((10_000, longest)))),
        (Setting::new(PingInterval, 9_999), Level::Proxy, (UnsupportedValue, Some((10_000, longest)))),
        (Setting::new(EventReliability, 1), Level::Channel, (UnavailableValue, Some((0, 0)))),
        (Setting::new(EventReliability, 1), Level::Event, (UnavailableValue, Some((0, 0)))),
    ] {
        let found = refusals(&Qos::default(), std::slice::from_ref(&setting), QosContext::at(level));
        assert_eq!(found, [expected], "{setting:?}");
    }
}

fn setting_of(property: QosName, value: &QosValue) -> Setting {
    match value {
        QosValue::Text(text) => Setting::text(property, text).unwrap(),
        _ => Setting::new(property, value.number()),
    }
}

#[test]
fn what_is_listed_can_be_set_again_at_every_level() {
    let qos = durable();
    for level in [Level::Proxy, Level::Admin, Level::Channel, Level::Limits] {
        let listed: Vec<_> = qos.list(level).map(|(one, value)| setting_of(one, &value)).collect();
        assert_eq!(refusals(&qos, &listed, QosContext { frozen: true, ..QosContext::at(level) }), []);
    }
}

#[test]
fn a_channel_with_children_keeps_its_reliability() {
    let frozen = QosContext { frozen: true, ..QosContext::at(Level::Channel) };
    let lowered = [Setting::new(EventReliability, 0)];
    assert_eq!(refusals(&durable(), &lowered, frozen), [(UnavailableValue, Some((1, 1)))]);
    assert_eq!(refusals(&durable(), &lowered, QosContext::at(Level::Channel)), []);
}

#[test]
fn validation_offers_the_ranges_of_the_other_properties() {
    let no_start = [Setting::new(StartTimeSupported, 0)];
    let qos = Qos::default().merged(&no_start, QosContext::at(Level::Proxy)).unwrap();
    let event = QosContext::at(Level::Event);
    let ranges = qos.validate(&[Setting::new(Priority, 3)], event).unwrap();
    assert_eq!(ranges.iter().map(|(one, _)| *one).collect::<Vec<_>>(), [EventReliability, StopTime, Timeout]);
    assert_eq!(ranges[0].1, (QosValue::Short(0), QosValue::Short(0)));
    let start = [named("StartTime", Offered::Instant(Utc(1)))];
    assert_eq!(refusals(&qos, &start, event), [(UnavailableProperty, None)]);
}

#[test]
fn foreign_properties_are_kept_within_a_bound() {
    let context = QosContext { keep_unknown: true, ..QosContext::at(Level::Proxy) };
    let small = [named("", Offered::Other(Bytes::from_static(b"any")))];
    assert_eq!(Qos::default().merged(&small, context).unwrap().foreign[""], b"any"[..]);
    let large = [named("Large", Offered::Other(vec![0; 70_000].into()))];
    assert_eq!(refusals(&Qos::default(), &large, context), [(UnavailableProperty, None)]);
}

#[test]
fn shown_values_are_read_back() {
    let qos = durable();
    for (property, value) in qos.list(Level::Channel).chain(qos.list(Level::Limits)) {
        let read = Setting::parse(property.name(), &property.show(&value));
        assert_eq!(read, Ok(setting_of(property, &value)));
    }
    assert_eq!(Setting::parse("ping_interval", "500ms"), Ok(Setting::new(PingInterval, 5_000_000)));
    assert_eq!(Setting::parse("OrderPolicy", "FifoOrder"), Ok(Setting::new(OrderPolicy, 1)));
    assert!(Setting::parse("OrderPolicy", "random").unwrap_err().contains("Any, Fifo, Priority, Deadline"));
}

#[test]
fn the_manual_lists_every_property() {
    let manual = include_str!("../../../docs/qos.md");
    let missing =
        QosName::ALL.iter().filter(|property| !manual.contains(&format!("\n| {} |", property.name())));
    assert_eq!(missing.collect::<Vec<_>>(), [&Priority; 0]);
}
