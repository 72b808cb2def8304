//! The data that a supplier gave: JSON, or what serde data and JSON became in a native client.

use serde::Serialize;
use serde_json::Value as JsonValue;

use super::encode::{Node, ToNode};
use super::{Error, Json, quoted};
use crate::model::{Any, Kind, Property, TypeCode, TypeId, Value};

pub(super) type Entries<'a> = Vec<(&'a str, Source<'a>)>;

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Json(&'a JsonValue),
    /// A member or an element, with its type.
    Part(&'a TypeCode, TypeId, &'a Value),
    /// The value of a field, or of an entry in a property list.
    Any(&'a Any),
    /// An event's fields, taken as one record.
    Fields(&'a [Property]),
    Octet(u8),
}

/// The outermost level of some data.
pub(super) enum Given<'a> {
    Null,
    Boolean(bool),
    Integer(i128),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Octets(&'a [u8]),
    List(Vec<Source<'a>>),
    Record(Entries<'a>),
    TypeCode(&'a TypeCode),
    /// An IDL value that no JSON and no serde data becomes.
    Other,
}

impl<'a> Source<'a> {
    pub fn open(self) -> Given<'a> {
        match self {
            Self::Json(json) => open_json(json),
            Self::Part(ty, id, value) => open_value(ty, id, value),
            Self::Any(any) => open_value(&any.ty, any.ty.root(), &any.value),
            Self::Fields(fields) => {
                Given::Record(fields.iter().map(|one| (&*one.name, Self::Any(&one.value))).collect())
            }
            Self::Octet(octet) => Given::Integer(octet.into()),
        }
    }

    /// With the type that it has without a shape.
    pub fn to_any(self) -> Result<Any, Error> {
        Ok(match self {
            Self::Json(json) => Json(json).serialize(ToNode::ROOT)?.into_any(),
            Self::Part(_, _, Value::Any(any)) => (**any).clone(),
            Self::Part(ty, id, value) => Any { ty: ty.part(id), value: value.clone() },
            Self::Any(any) => any.clone(),
            Self::Fields(fields) => {
                Node::Record(fields.iter().map(|one| (one.name.clone().into(), one.value.clone())).collect())
                    .into_any()
            }
            Self::Octet(octet) => octet.into(),
        })
    }
}

fn open_json(json: &JsonValue) -> Given<'_> {
    match json {
        JsonValue::Null => Given::Null,
        JsonValue::Bool(flag) => Given::Boolean(*flag),
        JsonValue::Number(number) => number
            .as_i128()
            .map(Given::Integer)
            .or(number.as_f64().map(Given::Double))
            .unwrap_or(Given::Other),
        JsonValue::String(text) => Given::Text(text),
        JsonValue::Array(elements) => Given::List(elements.iter().map(Source::Json).collect()),
        JsonValue::Object(fields) => {
            Given::Record(fields.iter().map(|(name, value)| (&**name, Source::Json(value))).collect())
        }
    }
}

fn open_value<'a>(ty: &'a TypeCode, id: TypeId, value: &'a Value) -> Given<'a> {
    match (ty.resolve(id), value) {
        (_, Value::Any(any)) => Source::Any(any).open(),
        (_, Value::Null) => Given::Null,
        (_, Value::Boolean(flag)) => Given::Boolean(*flag),
        (_, Value::Integer(integer)) => Given::Integer(*integer),
        (_, Value::Float(float)) => Given::Float(*float),
        (_, Value::Double(double)) => Given::Double(*double),
        (_, Value::Text(text)) => Given::Text(text),
        (_, Value::Enum { label, .. }) => Given::Text(label),
        (_, Value::Octets(octets)) => Given::Octets(octets),
        (_, Value::TypeCode(ty)) => Given::TypeCode(ty),
        // Only a property list has an alias: it is what a map becomes whose keys are no identifiers.
        (_, Value::Sequence(entries)) if matches!(id.kind_in(ty.table()), Kind::Alias { .. }) => {
            entries.iter().map(property).collect::<Option<_>>().map_or(Given::Other, Given::Record)
        }
        (&Kind::Sequence { element, .. }, Value::Sequence(values)) => {
            Given::List(values.iter().map(|value| Source::Part(ty, element, value)).collect())
        }
        (Kind::Struct { members, .. }, Value::Struct(fields)) => {
            let entries = members.iter().zip(fields);
            Given::Record(
                entries
                    .map(|(member, (name, value))| (&**name, Source::Part(ty, member.ty, value)))
                    .collect(),
            )
        }
        _ => Given::Other,
    }
}

fn property(entry: &Value) -> Option<(&str, Source<'_>)> {
    let Value::Struct(fields) = entry else { return None };
    let [(_, Value::Text(name)), (_, Value::Any(any))] = &fields[..] else { return None };
    Some((name, Source::Any(any)))
}

impl std::fmt::Display for Given<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => out.write_str("null"),
            Self::Boolean(flag) => flag.fmt(out),
            Self::Integer(integer) => integer.fmt(out),
            Self::Float(float) => write!(out, "{float:?}"),
            Self::Double(double) => write!(out, "{double:?}"),
            Self::Text(text) => out.write_str(&quoted(text)),
            Self::Octets(_) | Self::List(_) => out.write_str("an array"),
            Self::Record(_) => out.write_str("an object"),
            Self::TypeCode(_) | Self::Other => out.write_str("the value"),
        }
    }
}
