use super::{BIG, any_from, bytes, delivered, reader, words};
use crate::cdr::delivery::Unencodable;
use crate::cdr::{
    Error, Reader, StructuredEvent, Writer, any_event, event_names, header_qos, read_any, read_event,
    write_event, write_type_code,
};
use crate::model::{
    Any, CharSet, Encoding, Event, EventType, HeaderQos, Kind, Property, STRUCTURED_EVENT, Shape, TimeT,
    TypeCode, TypeName, Utc, Value,
};

fn alarm(header: Vec<Property>) -> StructuredEvent {
    let event_type = EventType::new("Plant", "Alarm");
    StructuredEvent {
        event_type,
        name: "a".into(),
        header,
        data: vec![Property::new("x", 1.5)],
        body: 7.into(),
    }
}

fn received(event: &Event, shape: Shape) -> Event {
    read_event(&mut reader(&bytes(|out| write_event(out, event, shape).unwrap())), shape).unwrap()
}

#[test]
fn a_plain_any_is_wrapped_for_structured_consumers_and_unwrapped_again() {
    let wrapped = received(&any_event(&2.5.into()).unwrap(), Shape::Structured);
    let event_type = EventType::new("", "%ANY");
    let expected = StructuredEvent { event_type, body: 2.5.into(), ..StructuredEvent::default() };
    assert_eq!(StructuredEvent::decode(&wrapped), Ok(expected));
    assert_eq!(delivered(&wrapped, BIG), 2.5.into());
}

#[test]
fn a_structured_event_in_an_any_is_still_one() {
    let event = alarm(vec![Property::new("Priority", 3i16)]).encode().unwrap();
    let in_any = received(&event, Shape::Any);
    assert_eq!(delivered(&in_any, BIG).ty.kind().name(), STRUCTURED_EVENT.kind().name());
    assert_eq!((event_names(&in_any), header_qos(&in_any)), (event_names(&event), header_qos(&event)));
    assert_eq!(received(&in_any, Shape::Structured), event);
}

#[test]
fn a_type_that_only_has_the_id_of_structured_event_is_a_plain_any() {
    let name = STRUCTURED_EVENT.kind().name().unwrap().clone();
    let ty = TypeCode::structure(name, [("x", TypeCode::LONG)]);
    let event = any_event(&Any { ty, value: Value::Struct(vec![("x".into(), Value::Integer(1))]) }).unwrap();
    assert_eq!(event_names(&event).type_name, "%ANY");
}

#[test]
fn header_qos_takes_what_is_well_formed() {
    let qos = |header| header_qos(&alarm(header).encode().unwrap());
    let good = vec![
        Property::new("note", "x"),
        Property::new("Priority", -4i64),
        Property::new("Priority", 9i16),
        Property::new("Timeout", TimeT(50)),
        Property::new("StartTime", Utc(1)),
        Property::new("StopTime", Utc(2)),
        Property::new("EventReliability", 0i16),
    ];
    let (start, stop) = (Some(Utc(1)), Some(Utc(2)));
    assert_eq!(
        qos(good),
        HeaderQos {
            priority: Some(-4),
            timeout: Some(TimeT(50)),
            start,
            stop,
            best_effort: true,
            retain: None
        }
    );
    let bad = vec![
        Property::new("Priority", i16::MIN),
        Property::new("Priority", "high"),
        Property::new("Timeout", -1),
        Property::new("StopTime", TimeT(2)),
        Property::new("EventReliability", 1i16),
    ];
    assert_eq!(qos(bad), HeaderQos::default());
}

#[test]
fn text_that_the_target_lacks_leaves_the_writer_as_it_was() {
    let mut writer = Writer::new(Encoding { chars: CharSet::Latin1, ..Encoding::NATIVE });
    writer.u8(1);
    let refused = write_event(&mut writer, &any_event(&"€".into()).unwrap(), Shape::Structured);
    assert!(matches!(refused, Err(Unencodable(Error::Conversion(_)))));
    assert_eq!(writer.as_bytes(), [1]);
}

#[test]
fn padding_is_copied_when_the_form_agrees() {
    let sent = [7, 0, 0, 0, 9, 9, 9, 9, 0, 0, 0, 0, 0, 0, 0xf8, 0x3f];
    let event = read_event(&mut reader(&sent), Shape::Any).unwrap();
    assert_eq!(bytes(|out| write_event(out, &event, Shape::Any).unwrap()), sent);
}

#[test]
fn what_strict_orbs_would_refuse_is_put_right() {
    assert_eq!(any_from(|out| words(out, &[18, 0, 0])), any_event(&"".into()));
    assert_eq!(any_from(|out| out.raw(&[8, 0, 0, 0, 0xff])), any_event(&true.into()));
}

#[test]
fn a_value_outside_its_type_is_refused() {
    let labels = vec!["only".into()];
    let one_label = TypeCode::compose(|_| Kind::Enum { name: TypeName::idl("E"), labels });
    let bounded = TypeCode::compose(|add| Kind::Sequence { element: add(&TypeCode::LONG), bound: 1 });
    for ty in [one_label, bounded] {
        let event = any_from(|out| write_type_code(out, &ty).map(|()| words(out, &[2, 0, 0])).unwrap());
        assert!(matches!(event, Err(Error::Malformed(_))), "{ty:?}");
    }
    assert!(any_event(&Any { ty: TypeCode::SHORT, value: Value::Integer(1 << 15) }).is_err());
}

#[test]
fn giop_1_1_fragment_padding_is_removed() {
    // The double would need no padding if the second fragment simply went on from the first.
    let sent = [0, 0, 0, 11, 0, 0, 0, 7, 9, 9, 9, 9, 0x3f, 0xf8, 0, 0, 0, 0, 0, 0];
    let event = read_event(&mut Reader::new(&sent, BIG).with_fragments(&[8]), Shape::Any).unwrap();
    assert_eq!(delivered(&event, BIG).value.content(), &Value::Double(1.5));
}

#[test]
fn fixed_is_packed_decimal() {
    let sent = [0, 0, 0, 28, 0, 4, 0, 2, 0x01, 0x23, 0x4d];
    let any = read_any(&mut Reader::new(&sent, BIG)).unwrap();
    assert_eq!(any.value, Value::Fixed { units: -1234, scale: 2 });
    assert!(any_event(&any).unwrap().bytes().ends_with(&sent[8..]));
}

#[test]
fn long_double_is_an_ieee_quad() {
    let event = any_from(|out| {
        out.u32(25);
        out.long_double(0xc000_4000 << 96);
    });
    assert_eq!(delivered(&event.unwrap(), BIG).value, Value::Double(-2.5));
}
