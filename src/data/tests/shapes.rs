use proptest::prelude::*;
use serde::Serialize;
use serde_json::{Value as JsonValue, json};

use crate::cdr::tests::arbitrary::{Generator, seeded};
use crate::cdr::{self, StructuredEvent, Writer};
use crate::data::view::View;
use crate::data::*;
use crate::idl::Idl;
use crate::model::{
    Any, Encoding, Event, EventShape, EventType, Kind, Property, Shape, TimeT, TypeCode, TypeId, TypeName,
    Value,
};

const IDL: &str = "
    #include <CosNotification.idl>
    module Plant {
        enum Severity { MINOR, VERY_HIGH };
        struct Position { short antenna; float angles[2]; };
        union Detail switch (Severity) { case VERY_HIGH: string<4> cause; };
        union Reading switch (long) { case 1: case 2: double level; default: char code; };
        struct Tree { sequence<Tree> children; };
        struct Alarm { Position position; Detail detail; CosNotification::PropertySeq extra; };
    };";
const HEADER: Header<'_> = Header { domain: "Plant", type_name: "Alarm", name: "", properties: &[] };

fn shape(settings: JsonValue) -> Result<EventShape, String> {
    let declared = Idl::parse("plant.idl", IDL)
        .unwrap()
        .document_type("Plant/Alarm", &serde_json::from_value(settings).unwrap());
    declared.map(|declared| (*declared.shape.unwrap()).clone())
}

fn shapes_of(shape: EventShape) -> Shapes {
    let mut shapes = Shapes::default();
    shapes.set(&EventType::new("Plant", "Alarm"), Some(shape.into()));
    shapes
}

/// Converts JSON as the HTTP door does, and as the native one does, which must agree.
fn convert(settings: JsonValue, data: JsonValue) -> Result<StructuredEvent, String> {
    let shapes = shapes_of(shape(settings).unwrap());
    let direct = shapes.event_from_json(HEADER, &data);
    assert_eq!(direct, shapes.convert(event_from_json(HEADER, &data).unwrap()), "{data}");
    direct.map(|event| StructuredEvent::decode(&event).unwrap()).map_err(|error| error.to_string())
}

/// What a value reads as once it has this type, or why it cannot have it.
fn as_type(ty: &str, value: JsonValue) -> String {
    let printed =
        |event: StructuredEvent| json_output::value_to_json(&event.data[0].value).unwrap().to_string();
    convert(json!({"fields": {"v": ty}}), json!({"v": value})).map_or_else(|error| error, printed)
}

fn printed(event: &Event, integers: Integers) -> JsonValue {
    let text = JsonValue::from(Contents::of(event).unwrap().to_json_with(integers).unwrap()).to_string();
    parse_json(&text).unwrap()
}

#[test]
fn fields_get_their_types_in_the_declared_order() {
    let settings = json!({"fields": {"b": "short", "a": "unsigned  long", "c": "string"}, "optional": ["c"], "body": "float"});
    let event = convert(settings.clone(), json!({"a": 1, "body": 0.1, "b": 2})).unwrap();
    assert_eq!(
        (event.data, event.body),
        (vec![Property::new("b", 2_i16), Property::new("a", 1_u32)], 0.1_f32.into())
    );
    for (data, expected) in [
        (json!({"a": 1, "body": 1}), "b: it is missing"),
        (json!({"a": 1, "b": 1}), "body: it is missing"),
        (json!({"a": 1, "b": 1, "body": 1, "d\n": 1}), "\"d\\n\": the type Plant/Alarm has no such member"),
    ] {
        assert_eq!(convert(settings.clone(), data).unwrap_err(), expected);
    }
}

#[test]
fn the_data_is_the_body_of_a_type_without_fields() {
    let alarm = |antenna| json!({"position": {"antenna": antenna, "angles": [0, 1]}, "detail": {"_d": "MINOR"}, "extra": {}});
    let event = convert(json!({"body": "Plant::Alarm"}), alarm(7)).unwrap();
    assert_eq!((&*event.body.ty.kind().name().unwrap().id, event.data), ("IDL:Plant/Alarm:1.0", vec![]));
    let refused = convert(json!({"body": "Plant::Alarm"}), alarm(70000));
    assert_eq!(refused.unwrap_err(), "position.antenna: 70000 is not a short");
}

#[test]
fn nothing_is_rounded_clipped_or_dropped() {
    for (ty, value, expected) in [
        ("short", json!(3.0), "3"),
        ("short", json!(3.5), "v: 3.5 is not a short"),
        ("short", json!("3"), "v: \"3\" is not a short"),
        ("octet", json!(-1), "v: -1 is not an octet"),
        ("TimeBase::TimeT", json!("140180157781234567"), "140180157781234567"),
        ("long long", json!(1.5e17), "v: 1.5e17 is not a long long"),
        (
            "unsigned long long",
            json!("18446744073709551616"),
            "v: \"18446744073709551616\" is not an unsigned long long",
        ),
        ("float", json!(0.1), "0.1"),
        ("float", json!(16777217), "v: 16777217 is not a float: it would be rounded to 16777216.0"),
        ("float", json!(1e39), "v: 1e39 is not a float: it is too large"),
        ("float", json!("-Infinity"), "\"-Infinity\""),
        ("double", json!("NaN"), "\"NaN\""),
        ("double", json!(null), "v: null is not a double"),
        (
            "double",
            json!(9007199254740993_i64),
            "v: 9007199254740993 is not a double: it would be rounded to 9007199254740992",
        ),
        ("fixed<4,2>", json!(-19.9), "-19.9"),
        ("fixed<4,2>", json!(1.001), "v: 1.001 is not a fixed<4,2>: it has more than 2 decimal places"),
        ("fixed<4,2>", json!(100), "v: 100 is not a fixed<4,2>: it is too large"),
        ("fixed<31,1>", json!("1234567890123456789.50"), "\"1234567890123456789.5\""),
        ("char", json!("é"), "\"é\""),
        ("char", json!("\0"), "\"\\u0000\""),
        ("char", json!("ab"), "v: \"ab\" is not a char: that is one character within Latin-1"),
        ("string<2>", json!("abc"), "v: \"abc\" is not a string<2>: it has more than 2 characters"),
        ("sequence<octet,2>", json!([1, 2, 3]), "v: the array has 3 elements, and may have at most 2"),
        ("short[1][2]", json!([[1, true]]), "v[0][1]: true is not a short"),
        ("Plant::Severity", json!("minor"), "v: \"minor\" is not a Plant::Severity: it has MINOR, VERY_HIGH"),
        ("Plant::Detail", json!({"cause": "hot"}), r#"{"_d":"VERY_HIGH","cause":"hot"}"#),
        (
            "Plant::Detail",
            json!({"_d": "MINOR", "cause": "hot"}),
            "v.cause: the discriminator selects no member",
        ),
        ("Plant::Detail", json!({"_d": "VERY_HIGH"}), "v.cause: it is missing"),
        ("Plant::Reading", json!({"code": "x"}), r#"{"_d":0,"code":"x"}"#),
        ("Plant::Reading", json!({"_d": 2, "level": 1}), r#"{"_d":2,"level":1.0}"#),
        (
            "Plant::Tree",
            json!({"children": [{"kids": []}]}),
            "v.children[0].kids: Plant::Tree has no such member",
        ),
        (
            "Object",
            json!("corbaloc::a/b"),
            "v: \"corbaloc::a/b\" is not a CORBA::Object: write IOR:… or null",
        ),
        ("any", json!({"_type": "Nope", "_value": 1}), "v._type: there is no type \"Nope\""),
    ] {
        assert_eq!(as_type(ty, value), expected);
    }
}

#[test]
fn a_value_in_an_any_has_the_type_that_it_states_or_else_that_of_its_json() {
    let list = json!({"a": {"_type": "Plant::Severity", "_value": "MINOR"}, "b": {"_type": "short", "_value": 1}, "c": 1});
    let event = convert(json!({"body": "CosNotification::PropertySeq"}), list).unwrap();
    let Value::Sequence(entries) = event.body.value else { panic!() };
    let type_of = |entry: &Value| match entry {
        Value::Struct(fields) if let Value::Any(any) = &fields[1].1 => type_name(&any.ty, any.ty.root()),
        _ => panic!(),
    };
    assert_eq!(Vec::from_iter(entries.iter().map(type_of)), ["Plant::Severity", "short", "long long"]);
}

#[test]
fn serde_data_gets_the_same_types_as_json() {
    #[derive(Serialize)]
    enum Variant {
        Minor,
        VeryHigh,
        Cause(&'static str),
    }
    #[derive(Serialize)]
    struct Data {
        severity: Variant,
        details: [Variant; 2],
        levels: Vec<u8>,
        note: Option<f32>,
    }
    let fields = json!({"severity": "Plant::Severity", "details": "sequence<Plant::Detail>", "levels": "sequence<long>", "note": "float"});
    let shapes = shapes_of(shape(json!({"fields": fields, "optional": ["note"]})).unwrap());
    let data = Data {
        severity: Variant::VeryHigh,
        details: [Variant::Minor, Variant::Cause("hot")],
        levels: vec![1],
        note: None,
    };
    let mut out = Writer::new(Encoding::NATIVE);
    write_event(&mut out, HEADER, &data).unwrap();
    let json =
        json!({"severity": "VERY_HIGH", "details": [{"_d": "MINOR"}, {"cause": "hot"}], "levels": [1]});
    assert_eq!(
        shapes.convert(native_event(out.as_bytes()).unwrap()).unwrap(),
        shapes.event_from_json(HEADER, &json).unwrap()
    );
}

#[test]
fn a_batch_is_refused_at_the_event_that_does_not_fit_and_other_types_are_left_alone() {
    let shapes = shapes_of(shape(json!({"fields": {"n": "octet"}})).unwrap());
    let event = |type_name, n| event_from_json(Header { type_name, ..HEADER }, &json!({"n": n})).unwrap();
    let mut events = [event("Other", 300), event("Alarm", 3), event("Alarm", 300)];
    assert_eq!(shapes.convert_all(&mut events).unwrap_err().0, 2);
    assert_eq!(events[0], event("Other", 300));
}

#[test]
fn a_batch_may_grow_only_so_much() {
    let labels = vec!["A".into(), "B".repeat(1 << 20).into()];
    let ty = TypeCode::compose(|_| Kind::Enum { name: TypeName::idl("E"), labels });
    let shapes = shapes_of(EventShape { body: Some(ty), ..EventShape::default() });
    let mut events = vec![event_from_json(HEADER, &json!("A")).unwrap(); 200];
    assert_eq!(shapes.convert_all(&mut events).unwrap_err().0, 127);
}

#[test]
fn a_bad_declaration_names_its_cause() {
    for (settings, expected) in [
        (json!({"body": "Alarm"}), "body: there is no type \"Alarm\"; did you mean Plant::Alarm?"),
        (
            json!({"fields": {"a": "short"}, "optional": ["b"]}),
            "\"b\" is optional, and is not among the fields",
        ),
        (
            json!({"fields": {"a": "short"}, "body": "long", "plain_any": true}),
            "a plain any has a body and no fields",
        ),
    ] {
        assert_eq!(shape(settings).unwrap_err(), expected);
    }
}

#[test]
fn an_envelope_has_standard_headers_in_their_own_types_and_refuses_what_it_would_lose() {
    let read = |envelope| event_from_envelope(&envelope, None, &[]).map_err(|error| error.to_string());
    let event =
        read(json!({"type": "A/B", "header": {"Priority": 5, "Timeout": "2s"}, "data": {}, "source": "x"}))
            .unwrap();
    let expected = [Property::new("Priority", 5_i16), Property::new("Timeout", TimeT::from_secs(2))];
    assert_eq!(StructuredEvent::decode(&event).unwrap().header, expected);
    for (envelope, expected) in [
        (json!({"n": 1}), "an envelope is an object with the key \"data\""),
        (json!({"data": {}, "headers": {}}), "an envelope has no key \"headers\""),
        (json!({"data": {}, "header": {"Priority": 70000}}), "header.Priority: 70000 is not a short"),
        (json!({"data": null, "undecodable": "why"}), "the event could not be printed whole"),
    ] {
        assert!(read(envelope).unwrap_err().starts_with(expected), "{expected}");
    }
}

#[test]
fn sixty_four_bit_integers_are_text_on_request_whatever_their_size() {
    let data = vec![
        Property::new("a", 1_i64),
        Property::new("b", u32::MAX),
        Property::new("t", TimeT(140180157781234567)),
    ];
    let event = StructuredEvent { data, ..StructuredEvent::default() }.encode().unwrap();
    assert_eq!(
        printed(&event, Integers::Text)["data"],
        json!({"a": "1", "b": u32::MAX, "t": "140180157781234567"})
    );
}

#[test]
fn json_without_a_shape_is_printed_without_types() {
    let data = json!({"a": [1, "x", null, [2], {}, {"b c": [1, 2.5]}, {"d": null}], "e": {"f g": {"h": 1}}});
    let expected = json!({"type": "Plant/Alarm", "data": data});
    assert_eq!(printed(&event_from_json(HEADER, &data).unwrap(), Integers::Numbers), expected);
}

#[test]
fn the_schema_has_ranges_labels_and_recursive_types() {
    let schema = json_schema(
        "T",
        &shape(
            json!({"fields": {"n": "octet", "s": "Plant::Severity", "t": "Plant::Tree"}, "optional": ["s"]}),
        )
        .unwrap(),
    );
    assert_eq!(schema["required"], json!(["n", "t"]));
    assert_eq!(schema["properties"]["n"], json!({"type": "integer", "minimum": 0, "maximum": 255}));
    assert_eq!(schema["$defs"]["Plant.Severity"], json!({"enum": ["MINOR", "VERY_HIGH"]}));
    assert_eq!(
        schema["$defs"]["Plant.Tree"]["properties"]["children"]["items"],
        json!({"$ref": "#/$defs/Plant.Tree"})
    );
}

/// The generator also makes what no IDL can: members with the same name, and aliases of null.
fn is_legal(ty: &TypeCode) -> bool {
    (0..ty.table().len()).map(|index| ty.part(TypeId::of_entry(index))).all(|part| {
        let members = part.members().unwrap_or_default();
        let names: std::collections::HashSet<_> = members.iter().map(|member| &*member.name).collect();
        *part.kind() != Kind::Null && (names.len() == members.len() || names.contains(""))
    })
}

/// Whether JSON can tell the value from all others. It has no sharing, and one null.
fn has_one_reading(value: &mut Value) -> bool {
    let mut result = match value {
        Value::Shared(_) => false,
        Value::Instance { state, .. } => !View::of(state).is_null(),
        Value::Object(object) => !object.profiles.is_empty(),
        Value::Any(any) => is_legal(&any.ty),
        _ => true,
    };
    sharing::for_each_part(value, &mut |part| result &= has_one_reading(part));
    result
}

fn random_event(seed: u64) -> Event {
    let mut generator = Generator::new(seed);
    let mut any = || loop {
        let mut any = generator.any(0);
        // The type `any` for a field or a body says that its type varies.
        if is_legal(&any.ty) && has_one_reading(&mut any.value) && any.ty != TypeCode::ANY {
            break any;
        }
    };
    let header = vec![Property::new("Priority", 3_i16), Property::new("own", any())];
    let data = (0..seed % 3).map(|index| Property::new(format!("f{index}"), any())).collect();
    let body = if seed.is_multiple_of(5) { Any::NULL } else { any() };
    StructuredEvent { event_type: EventType::new("Plant", "Alarm"), name: "n".into(), header, data, body }
        .encode()
        .unwrap()
}

fn as_sent(event: &Event) -> Vec<u8> {
    let mut out = Writer::new(Encoding::NATIVE);
    cdr::write_event(&mut out, event, Shape::Structured).unwrap();
    out.into_bytes()
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn random_values_of_random_types_go_from_corba_to_json_and_back_unchanged(seed: u64, as_text: bool) {
        let event = random_event(seed);
        let line = printed(&event, if as_text { Integers::Text } else { Integers::Numbers });
        let shapes = shapes_of(learn_shape(&event, &[]).unwrap());
        let again = event_from_envelope(&line, None, &[]).and_then(|event| shapes.convert(event));
        let again = again.map_err(|error| TestCaseError::fail(format!("{error} in {line}")))?;
        prop_assert!(as_sent(&again) == as_sent(&event), "{:?} became {:?}", StructuredEvent::decode(&event), StructuredEvent::decode(&again));
    }

    #[test]
    fn the_example_of_a_random_shape_fits_it(seed: u64) {
        let shape = learn_shape(&random_event(seed), &[]).unwrap();
        let data = example(&shape).unwrap();
        prop_assert!(json_schema("T", &shape).is_object());
        let fitted = shapes_of(shape).event_from_json(HEADER, &data).map(drop);
        prop_assert_eq!(fitted, Ok(()), "{}", data);
    }
}

#[test]
fn fields_that_repeat_a_name_are_all_shown() {
    let data =
        [("a", 1_i64), ("a#2", 2), ("a", 3), ("a", 4)].map(|(name, n)| crate::model::Property::new(name, n));
    let event = StructuredEvent { data: data.into(), ..StructuredEvent::default() }.encode().unwrap();
    assert_eq!(printed(&event, Integers::Numbers)["data"], json!({"a": 1, "a#2": 2, "a#3": 3, "a#4": 4}));
}
