//! `QoSAdmin`, and the properties, ranges and errors that it shares with `AdminPropertiesAdmin`.

use super::dispatch::{Caller, Outcome, Target};
use super::faults::no_such_operation;
use super::marshal::{pack_any, unpack_any, write_sequence};
use super::settings::AdminQos;
use crate::broker::Reach;
use crate::cdr::{self, Reader, Writer};
use crate::model::written::ChannelSettings;
use crate::model::{Any, Level, Offered, Property, Qos, QosErrors, QosName, QosRange, QosValue, Setting};
use crate::orb::Call;

/// Whether an operation leaves everything as it is.
pub(super) fn only_reads(operation: &str) -> bool {
    ["get_", "_get_", "validate_", "match"].iter().any(|prefix| operation.starts_with(prefix))
}

pub(super) async fn qos_admin(Target { channel, uid }: &Target, call: &mut Call<'_>) -> Outcome {
    match call.operation {
        "get_qos" => {
            write_values(&mut call.out, &channel.inspect(|view| view.qos(*uid).cloned())?, Level::Channel)?
        }
        "validate_qos" => {
            let settings = read_settings(&mut call.args)?;
            write_ranges(&mut call.out, channel.inspect(|view| view.validate_qos(*uid, &settings))?)?;
        }
        _ => return Err(no_such_operation()),
    }
    Ok(())
}

impl Caller<'_> {
    pub async fn set_qos(&self, Target { channel, uid }: &Target, call: &mut Call<'_>) -> Outcome {
        let reach = self.corba.settings.compatibility.admin_qos;
        let set = |[qos]: [Vec<Setting>; 1]| async move {
            let passed = passed_to_proxies(&qos, reach);
            let settings = ChannelSettings { qos, admin_properties: Vec::new() };
            channel.administer().configure(*uid, &settings, Reach::Proxies(&passed)).await.map(drop)
        };
        Ok(self.leniently([self.settings(&mut call.args)?], set).await?)
    }
}

fn passed_to_proxies(settings: &[Setting], reach: AdminQos) -> Vec<QosName> {
    use QosName::{BlockingPolicy, DiscardPolicy, MaxEventsPerConsumer, OrderPolicy};
    let candidates = match reach {
        AdminQos::None => &[],
        AdminQos::Queue => &[MaxEventsPerConsumer, OrderPolicy, DiscardPolicy, BlockingPolicy][..],
        AdminQos::All => QosName::ALL,
    };
    candidates.iter().copied().filter(|known| settings.iter().any(|one| one.name == known.name())).collect()
}

pub(super) fn read_settings(input: &mut Reader<'_>) -> cdr::Result<Vec<Setting>> {
    cdr::read_properties(input)?.iter().map(setting).collect()
}

pub(super) fn setting(Property { name, value }: &Property) -> cdr::Result<Setting> {
    if let Some((property, text)) = QosName::named(name).filter(|known| known.is_text()).zip(value.as_str()) {
        // A text that cannot be read is refused where the others are checked.
        let unread = || Setting { name: name.clone(), value: Offered::Text(text.into()) };
        return Ok(Setting::text(property, text).unwrap_or_else(|_| unread()));
    }
    let known = QosName::named(name).and_then(|_| {
        let flag_or_time =
            || value.as_bool().map(Offered::Flag).or_else(|| value.as_utc().map(Offered::Instant));
        value.as_integer().map(Offered::Integer).or_else(flag_or_time)
    });
    let value = known.map_or_else(|| pack_any(value).map(Offered::Other), Ok)?;
    Ok(Setting { name: name.clone(), value })
}

/// The admin properties for [`Level::Limits`], and otherwise the QoS.
pub(super) fn write_values(out: &mut Writer, qos: &Qos, level: Level) -> cdr::Result<()> {
    let known = qos.list(level).map(|(property, value)| Ok(Property::new(property.name(), any_of(value))));
    let foreign = qos.foreign.iter().filter(|_| level != Level::Limits);
    let foreign = foreign.map(|(name, value)| Ok(Property::new(name, unpack_any(value)?)));
    cdr::write_properties(out, &known.chain(foreign).collect::<cdr::Result<Vec<_>>>()?)
}

pub(super) fn write_ranges(out: &mut Writer, ranges: Vec<(QosName, QosRange)>) -> cdr::Result<()> {
    write_sequence(out, ranges, |out, (property, range)| write_named_range(out, property.name(), Some(range)))
}

pub(super) fn write_property_errors(out: &mut Writer, errors: &QosErrors) -> cdr::Result<()> {
    write_sequence(out, &errors.0, |out, error| {
        out.u32(error.code as u32);
        write_named_range(out, &error.name, error.range.clone())
    })
}

fn write_named_range(out: &mut Writer, name: &str, range: Option<QosRange>) -> cdr::Result<()> {
    out.string(name)?;
    let bounds = range.map_or([Any::NULL, Any::NULL], |(low, high)| [any_of(low), any_of(high)]);
    bounds.iter().try_for_each(|bound| cdr::write_any(out, bound))
}

fn any_of(value: QosValue) -> Any {
    match value {
        QosValue::Short(value) => value.into(),
        QosValue::Long(value) => value.into(),
        QosValue::Time(value) => value.into(),
        QosValue::Bytes(value) => value.into(),
        QosValue::Flag(value) => value.into(),
        QosValue::Instant(value) => value.into(),
        QosValue::Text(text) => (&*text).into(),
    }
}
