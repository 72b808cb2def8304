#[cfg(feature = "server")]
mod shapes;

use std::collections::BTreeMap;
use std::fmt::Debug;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value as JsonValue, json};

use super::encode::MAX_DEPTH;
use super::sharing::Expansion;
use super::view::View;
use super::*;
use crate::cdr::{StructuredEvent, Writer};
use crate::model::{Any, Encoding, Event, Kind, ObjectRef, Property, TypeCode, Value};

fn event_of(data: &impl Serialize) -> Result<Event, Error> {
    let mut out = Writer::new(Encoding::NATIVE);
    write_event(&mut out, Header { domain: "Plant", type_name: "Alarm", ..Header::default() }, data)?;
    Ok(native_event(out.as_bytes()).unwrap())
}

fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(data: T) {
    assert_eq!(Contents::of(&event_of(&data).unwrap()).unwrap().data(), Ok(data));
}

fn read<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    T::deserialize(View::Value(value))
}

fn structure<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Struct(fields.map(|(name, value)| (name.into(), value)).into())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Figure {
    VeryHigh,
    Radius(f32),
    Pair(u8, String),
    Rectangle { width: i8, height: Option<u128> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Stop { after: Vec<Figure> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Position {
    x: i32,
    y: i32,
}

#[test]
fn serde_types_come_back_as_they_were() {
    let figures = vec![
        Figure::VeryHigh,
        Figure::Radius(0.1),
        Figure::Pair(1, "ü".into()),
        Figure::Rectangle { width: -1, height: None },
    ];
    figures.iter().cloned().for_each(round_trip);
    round_trip(Tagged::Stop { after: figures });
    round_trip((vec![1_u8, 2], 'x', (), u64::MAX, i64::MIN, Vec::<i32>::new()));
    round_trip(BTreeMap::from([(7, BTreeMap::from([(true, 1.5)])), (-8, BTreeMap::new())]));
    round_trip(vec![Some(Position { x: 1, y: 2 }), None]);
    round_trip(None::<Position>);
    round_trip(Some(BTreeMap::<String, u8>::new()));
    round_trip(());
}

#[test]
fn fields_become_filterable_data_and_other_values_the_body() {
    let event = StructuredEvent::decode(&event_of(&Position { x: 3, y: -4 }).unwrap()).unwrap();
    assert_eq!((event.data, event.body), (vec![Property::new("x", 3), Property::new("y", -4)], Any::NULL));

    let event = StructuredEvent::decode(&event_of(&[Position { x: 3, y: -4 }]).unwrap()).unwrap();
    let element = structure([("x", Value::Integer(3)), ("y", Value::Integer(-4))]);
    assert_eq!((event.data, event.body.value), (vec![], Value::Sequence(vec![element])));
}

#[test]
fn each_layout_of_a_nested_struct_has_a_repository_id_of_its_own() {
    let id = |inner: JsonValue| {
        let event = StructuredEvent::decode(&event_of(&json!({"outer": inner})).unwrap()).unwrap();
        event.data[0].value.ty.kind().name().unwrap().id.to_string()
    };
    let layouts =
        [json!({"x": 1}), json!({"y": 1}), json!({"x": "1"}), json!({"x": [1]}), json!({"x": {"x": 1}})];
    assert_eq!(std::collections::BTreeSet::from(layouts.map(id)).len(), 5);
    assert_eq!(id(json!({"x": 2})), "IDL:cosnotify/Record9A2D2363:1.0");
}

#[test]
fn json_integers_have_one_type_whatever_their_sign() {
    let event = event_from_json(Header::default(), &json!({"up": 1, "down": -1})).unwrap();
    let fields = StructuredEvent::decode(&event).unwrap().data;
    assert_eq!(fields, [Property::new("up", 1_i64), Property::new("down", -1_i64)]);
}

#[test]
fn what_has_no_idl_form_is_refused_by_name() {
    let error = |data: JsonValue| event_of(&data).unwrap_err().to_string();
    assert_eq!(error(json!({"a": {"b": "x\0"}})), "field a.b: CORBA text cannot hold a NUL character");
    assert!(event_of(&u128::MAX).unwrap_err().to_string().ends_with("does not fit 64 bits"));
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"not an identifier": inner}));
    round_trip(nested(MAX_DEPTH));
    assert!(error(nested(MAX_DEPTH + 1)).ends_with("nested more than 32 deep"));
}

#[test]
fn idl_values_deserialize_into_serde_types() {
    let label = |ordinal, label: &str| Value::Enum { ordinal, label: label.into() };
    assert_eq!(read(&label(5, "VERY_HIGH")), Ok(Figure::VeryHigh));
    assert_eq!(read(&label(0, "")), Ok(Figure::VeryHigh));
    let member = Some(Box::new(("radius".into(), Value::Float(2.5))));
    assert_eq!(
        read(&Value::Union { discriminator: Box::new(label(1, "B")), member }),
        Ok(Figure::Radius(2.5))
    );
    let nameless = structure([("", Value::Integer(1)), ("", Value::Integer(2))]);
    assert_eq!(read(&nameless), Ok(Position { x: 1, y: 2 }));
    let list = Any::properties([Property::new("y", 2), Property::new("x", 1), Property::new("x", 9)]);
    assert_eq!(read(&list.value), Ok(Position { x: 1, y: 2 }));
    assert_eq!(read(&Value::Fixed { units: -5, scale: 2 }), Ok("-0.05".to_owned()));
    let error = read::<Position>(&structure([("x", Value::Text("far".into()))])).unwrap_err();
    assert_eq!(error.to_string(), "field x: invalid type: string \"far\", expected i32");
}

#[test]
fn idl_values_print_as_readable_json() {
    let member = Some(Box::new(("n".into(), Value::Integer(50))));
    let object = ObjectRef { type_id: "A".into(), profiles: vec![(0, vec![7])] };
    let value = structure([
        ("level", Value::Enum { ordinal: 1, label: "MID".into() }),
        ("ratio", Value::Float(0.1)),
        ("price", Value::Fixed { units: 1999, scale: 2 }),
        ("wealth", Value::Fixed { units: 12_345_678_901_234_567, scale: 1 }),
        ("choice", Value::Union { discriminator: Box::new(Value::Integer(2)), member }),
        ("tags", Any::properties([Property::new("unit", "kPa")]).value),
        ("raw", Value::Octets(vec![1, 255])),
        ("type", Value::TypeCode(TypeCode::STRING)),
        ("nil", Value::Object(Box::default())),
        ("peer", Value::Object(Box::new(object))),
    ]);
    let expected = json!({
        "level": "MID", "ratio": 0.1, "price": 19.99, "wealth": "1234567890123456.7", "choice": {"_d": 2, "n": 50},
        "tags": {"unit": "kPa"}, "raw": [1, 255], "type": "String", "nil": null,
        "peer": "IOR:01000000020000004100000001000000000000000100000007",
    });
    assert_eq!(read(&value), Ok(expected));
}

#[test]
fn an_event_with_fields_and_a_body_shows_both() {
    let event = StructuredEvent {
        event_type: crate::model::EventType::new("Rail", "Delay"),
        name: "d-17".into(),
        header: vec![Property::new("Priority", 4_i16)],
        data: vec![Property::new("mins", 7)],
        body: "late".into(),
    };
    assert_eq!(*event.body.ty.kind(), Kind::String { bound: 0 });
    let shown = Contents::of(&event.encode().unwrap()).unwrap().to_json().unwrap();
    let expected = json!({"type": "Rail/Delay", "name": "d-17", "header": {"Priority": 4}, "data": {"mins": 7}, "body": "late"});
    assert_eq!(JsonValue::Object(shown), expected);
}

#[test]
fn shared_values_are_copied_within_bounds_and_cycles_are_cut() {
    let instance = |number, state| Value::Instance { number, state: Box::new(state) };
    let mut cycle =
        Value::Sequence(vec![instance(0, structure([("next", Value::Shared(0))])), Value::Shared(0)]);
    Expansion::run(vec![&mut cycle], 100);
    assert_eq!(read(&cycle), Ok(json!([{"next": "(shared value)"}, {"next": "(shared value)"}])));

    let doubling =
        (1..60).map(|number| instance(number, Value::Sequence(vec![Value::Shared(number - 1); 2])));
    let mut bomb = Value::Sequence([instance(0, Value::Integer(1))].into_iter().chain(doubling).collect());
    Expansion::run(vec![&mut bomb], 1000);
    let shown: JsonValue = read(&bomb).unwrap();
    assert_eq!((&shown[2], &shown[59][0]), (&json!([[1, 1], [1, 1]]), &json!("(shared value)")));
    assert!(shown.to_string().len() < 100_000, "the copies follow the size of the event");
}

#[test]
fn copies_of_a_shared_value_count_the_names_in_it() {
    let name = "n".repeat(1 << 20);
    let label = Value::Enum { ordinal: 0, label: name.as_str().into() };
    for state in [
        structure([(&name, Value::Null)]),
        Value::Union { discriminator: Box::new(label.clone()), member: None },
        Value::TypeCode(TypeCode::alias(crate::model::TypeName::new(&name, ""), &TypeCode::LONG)),
        Value::Object(Box::new(ObjectRef { type_id: name.clone(), profiles: Vec::new() })),
        label,
    ] {
        let first = Value::Instance { number: 0, state: Box::new(state) };
        let mut list = Value::Sequence([vec![first], vec![Value::Shared(0); 30]].concat());
        Expansion::run(vec![&mut list], name.len());
        let Value::Sequence(list) = list else { unreachable!() };
        assert_eq!(list.iter().filter(|value| **value != Value::Shared(0)).count(), 15);
    }
}

#[test]
fn a_scale_beyond_idl_is_shown_as_an_exponent() {
    let shown = |scale| read::<JsonValue>(&Value::Fixed { units: -5, scale }).unwrap();
    assert_eq!([31, 32, i16::MIN].map(shown), [json!(-5e-31), json!("-5e-32"), json!("-5e32768")]);
}

#[test]
fn text_is_read_in_each_encoding() {
    let utf16: Vec<u8> = "\u{feff}a\né".encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [&utf16[..], "\u{feff}a\né".as_bytes()] {
        assert_eq!(decode_text(bytes).as_deref(), Ok("a\né"));
    }
    assert_eq!(decode_text(b"a\n\xe9"), Err("line 2 is not valid UTF-8".into()));
}

fn any_json() -> impl Strategy<Value = JsonValue> {
    let leaf = prop_oneof![
        Just(JsonValue::Null),
        any::<bool>().prop_map(JsonValue::from),
        any::<i64>().prop_map(JsonValue::from),
        any::<u64>().prop_map(JsonValue::from),
        (-1e9..1e9).prop_map(JsonValue::from),
        "[a-zé😀]{0,4}".prop_map(JsonValue::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let fields = prop::collection::btree_map("[ab _é]{0,2}", inner.clone(), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(JsonValue::from),
            fields.prop_map(|fields| JsonValue::Object(fields.into_iter().collect())),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::with_cases(1000) })]

    #[test]
    fn any_json_comes_back_as_it_was(data in any_json()) {
        let event = event_from_json(Header::default(), &data).unwrap();
        prop_assert_eq!(Contents::of(&event).unwrap().data::<JsonValue>(), Ok(data));
    }
}

#[test]
fn a_shared_value_is_copied_up_to_each_bound() {
    let is_copied = |state| {
        let instance = Value::Instance { number: 0, state: Box::new(state) };
        let mut pair = Value::Sequence(vec![instance, Value::Shared(0)]);
        Expansion::run(vec![&mut pair], 1 << 20);
        !matches!(&pair, Value::Sequence(both) if matches!(both[1], Value::Shared(_)))
    };
    // The instance and the integer are a level each.
    let deep = |levels| (2..levels).fold(Value::Integer(1), |inner, _| Value::Sequence(vec![inner]));
    assert_eq!([64, 65].map(deep).map(is_copied), [true, false]);
    // One copy is kept to make the others from.
    let large = |bytes: usize| Value::Octets(vec![0; bytes / 2 - 2 * size_of::<Value>()]);
    assert_eq!([16 << 20, (16 << 20) + 2].map(large).map(is_copied), [true, false]);
}

#[test]
fn a_native_event_fills_its_bytes_exactly_whether_flat_or_nested() {
    for data in [json!({"level": 3}), json!({"place": {"row": 1, "names": ["é"]}})] {
        let event = event_of(&data).unwrap();
        let bytes = event.bytes();
        assert_eq!(native_event(bytes).unwrap().bytes(), bytes);
        let longer = [bytes, &[0]].concat();
        assert_eq!(native_event(&longer).unwrap_err().to_string(), "bytes follow the event");
        for length in 0..bytes.len() {
            assert!(native_event(&bytes[..length]).is_err(), "{data} cut to {length} bytes");
        }
    }
}
