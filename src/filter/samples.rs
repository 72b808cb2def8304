//! The events that the tests' cases and the fuzzer name by a letter.

use crate::cdr::{StructuredEvent, any_event};
use crate::model::{
    Any, Case, Event, EventType, Kind, Member, Property, TypeCode, TypeId, TypeName, UnionType, Value,
    ValueType,
};

pub(crate) fn sample(letter: &str) -> Event {
    match letter {
        "S" => delay().encode(),
        "R" => any_event(&reading()),
        "D" => any_event(&union(9, position(1, 2))),
        "N" => any_event(&42.into()),
        "L" => any_event(&Any::properties([Property::new("host", "ada"), Property::new("port", 80)])),
        _ => exotic().encode(),
    }
    .unwrap()
}

fn record(name: TypeName, members: Vec<(&str, Any)>) -> Any {
    let ty = TypeCode::structure(name, members.iter().map(|(name, any)| (*name, any.ty.clone())));
    Any {
        ty,
        value: Value::Struct(members.into_iter().map(|(name, any)| (name.into(), any.value)).collect()),
    }
}

fn list(element: &TypeCode, values: impl IntoIterator<Item = impl Into<Any>>) -> Any {
    let value = |any: Any| if *element == TypeCode::ANY { Value::Any(Box::new(any)) } else { any.value };
    Any {
        ty: TypeCode::sequence(element),
        value: Value::Sequence(values.into_iter().map(Into::into).map(value).collect()),
    }
}

pub(super) fn text(tc_kind: u32, text: &str) -> Any {
    Any { ty: TypeCode::basic(TypeId::basic(tc_kind).unwrap()), value: Value::Text(text.into()) }
}

pub(super) fn level(ordinal: u32) -> Any {
    let labels = ["LOW", "MID", "HIGH", "A"].map(Into::into).into();
    let ty = TypeCode::compose(|_| Kind::Enum { name: TypeName::idl("demo/Level"), labels });
    Any { ty, value: Value::Enum { ordinal, label: "".into() } }
}

fn position(x: i32, y: i32) -> Any {
    record(TypeName::idl("demo/Pos"), vec![("x", x.into()), ("y", y.into())])
}

fn choice(cases: &[(i128, &str, TypeCode)], default: Option<usize>, discriminator: Any, member: Any) -> Any {
    let ty = TypeCode::compose(|add| {
        let cases = cases.iter().map(|(label, name, ty)| Case {
            label: *label,
            member: Member { name: (*name).into(), ty: add(ty) },
        });
        let cases = cases.collect();
        Kind::Union(Box::new(UnionType {
            name: TypeName::idl("demo/U"),
            discriminator: add(&discriminator.ty),
            default,
            cases,
        }))
    });
    let member = Some(Box::new(("".into(), member.value)));
    Any { ty, value: Value::Union { discriminator: Box::new(discriminator.value), member } }
}

fn union(label: i16, member: Any) -> Any {
    let cases = [
        (1, "n", TypeCode::LONG),
        (2, "n", TypeCode::LONG),
        (3, "s", TypeCode::STRING),
        (0, "p", position(0, 0).ty),
    ];
    choice(&cases, Some(3), label.into(), member)
}

fn reading() -> Any {
    let members = vec![
        ("id", "r9".into()),
        ("level", level(1)),
        ("pos", position(3, -4)),
        ("samples", list(&TypeCode::LONG, [10, 20, 30])),
        ("u", union(2, 50.into())),
        ("tags", Any::properties([Property::new("unit", "kPa")])),
    ];
    record(TypeName::idl("demo/Reading"), members)
}

fn delay() -> StructuredEvent {
    StructuredEvent {
        event_type: EventType::new("Rail", "Delay"),
        name: "d-17".into(),
        header: vec![Property::new("Priority", 4i16), Property::new("zone", "north")],
        data: vec![
            Property::new("zone", "south"),
            Property::new("mins", 7),
            Property::new("load", 2.5),
            Property::new("ratio", 0.1f32),
            Property::new("late", true),
            Property::new("code", text(9, "A")),
            Property::new("big", 1u64 << 63),
            Property::new("stops", list(&TypeCode::STRING, ["Ayr", "Troon"])),
            Property::new("note", "it's"),
            Property::new("in", 1),
        ],
        body: reading(),
    }
}

/// Two chunked value types that refer to each other.
fn ring() -> Any {
    let [base, link] = [0, 1].map(TypeId::of_entry);
    let value_type = |name, modifier, base, member: &str, ty| {
        let members = vec![(Member { name: member.into(), ty }, 1)];
        Kind::Value(Box::new(ValueType { tc_kind: 29, name: TypeName::idl(name), modifier, base, members }))
    };
    let table = vec![
        value_type("Base", 0, TypeId::NULL, "id", TypeCode::LONG.root()),
        value_type("Link", ValueType::TRUNCATABLE, base, "next", link),
    ];
    let instance = |number: usize, next| {
        let state = Value::Struct(vec![("id".into(), Value::Integer(number as i128)), ("next".into(), next)]);
        Value::Instance { number, state: Box::new(state) }
    };
    Any { ty: TypeCode::from_table(table, link), value: instance(1, instance(2, Value::Shared(1))) }
}

fn exotic() -> StructuredEvent {
    let money = TypeCode::compose(|_| Kind::Fixed { digits: 4, scale: 2 });
    let members = vec![Member { name: "code".into(), ty: TypeCode::LONG.root() }];
    let failure = TypeCode::compose(|_| Kind::Exception { name: TypeName::idl("Failure"), members });
    let data = vec![
        Property::new("wide", text(27, "grüße €")),
        Property::new("größe", 3),
        Property::new("money", Any { ty: money, value: Value::Fixed { units: 1234, scale: 2 } }),
        Property::new("nan", f64::NAN),
        Property::new("levels", list(&level(0).ty, [level(1), level(2)])),
        Property::new("singles", list(&TypeCode::FLOAT, [0.1f32, 16_777_216.0])),
        Property::new("mixed", list(&TypeCode::ANY, [Any::from("text"), 1.into(), "a".into()])),
        Property::new("empty", list(&TypeCode::STRING, [""; 0])),
        Property::new("twice", 1),
        Property::new("twice", 2),
        Property::new("ring", ring()),
        Property::new(
            "failure",
            Any { ty: failure, value: Value::Struct(vec![("".into(), Value::Integer(4))]) },
        ),
        Property::new("compact", record(TypeName::new("IDL:demo/Bare:1.0", ""), vec![("", 5.into())])),
        Property::new("by_level", choice(&[(2, "n", TypeCode::LONG)], None, level(2), 6.into())),
    ];
    StructuredEvent { event_type: EventType::new("", "Exotic"), data, ..StructuredEvent::default() }
}
