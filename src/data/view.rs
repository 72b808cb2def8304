//! How an IDL value reads when the reader asks for no particular type, as JSON does.

use std::collections::HashSet;

use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::Error;
use crate::cdr::ior_text;
use crate::model::{Any, Kind, Value};

/// IDL allows no more. A TypeCode may claim thousands, which would be written out for every value.
const MAX_PLACES: u16 = 31;

type Entries<'a> = Vec<(&'a str, View<'a>)>;

pub(super) enum View<'a> {
    Value(&'a Value),
    Record(Entries<'a>),
    /// A field's name, which a map may want as a number.
    Key(&'a str),
}

impl<'a> View<'a> {
    pub fn of_any(any: &'a Any) -> Self {
        let of_pairs = |element| {
            matches!(any.ty.resolve(element), Kind::Struct { members, .. }
            if members.len() == 2 && *any.ty.resolve(members[1].ty) == Kind::Any)
        };
        match (&any.value, any.ty.kind()) {
            (Value::Sequence(none), Kind::Sequence { element, .. })
                if none.is_empty() && of_pairs(*element) =>
            {
                Self::Record(Vec::new())
            }
            (value, _) => Self::of(value),
        }
    }

    /// Looks through anys and value boxes.
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::Any(any) => Self::of_any(any),
            Value::Instance { state, .. } => Self::of(state),
            value => Self::Value(value),
        }
    }

    pub fn is_null(&self) -> bool {
        match self {
            Self::Value(Value::Object(object)) => object.profiles.is_empty(),
            other => matches!(other, Self::Value(Value::Null)),
        }
    }
}

/// Of several fields with one name, filters see the first, and so does serde.
pub(super) fn first_of_each_name(mut entries: Entries<'_>) -> Entries<'_> {
    const FEW: usize = 16;
    let repeats = |index: usize| entries[..index].iter().any(|(name, _)| *name == entries[index].0);
    if entries.len() > FEW || (0..entries.len()).any(repeats) {
        let mut seen = HashSet::new();
        entries.retain(|(name, _)| seen.insert(*name));
    }
    entries
}

/// The entries of a sequence of structs that each hold a name and a value.
pub(super) fn pairs<'a>(elements: &'a [Value], accepts: fn(&Value) -> bool) -> Option<Entries<'a>> {
    let pair = |element: &'a Value| match element {
        Value::Struct(fields) => match &fields[..] {
            [(_, Value::Text(name)), (_, value)] if accepts(value) => Some((name.as_str(), View::of(value))),
            _ => None,
        },
        _ => None,
    };
    Some(first_of_each_name(elements.iter().map(pair).collect::<Option<_>>()?))
}

pub(super) fn visit_record<'a, V: Visitor<'a>>(entries: Entries<'a>, visitor: V) -> Result<V::Value, Error> {
    visitor.visit_map(Record { rest: entries.into_iter(), current: None })
}

pub(super) fn visit_list<'a, V: Visitor<'a>>(
    values: impl Iterator<Item = &'a Value>,
    visitor: V,
) -> Result<V::Value, Error> {
    SeqDeserializer::new(values.map(View::of)).deserialize_any(visitor)
}

pub(super) fn visit_value<'a, V: Visitor<'a>>(value: &'a Value, visitor: V) -> Result<V::Value, Error> {
    match value {
        Value::Null => visitor.visit_unit(),
        Value::Boolean(flag) => visitor.visit_bool(*flag),
        Value::Integer(integer) => match u64::try_from(*integer) {
            Ok(unsigned) => visitor.visit_u64(unsigned),
            Err(_) => visitor.visit_i64(*integer as i64),
        },
        // By way of its shortest decimal, so that 0.1 does not print as 0.10000000149011612.
        Value::Float(float) => visitor.visit_f64(float.to_string().parse().unwrap_or(f64::from(*float))),
        Value::Double(double) => visitor.visit_f64(*double),
        &Value::Fixed { units, scale } => match decimal(units, scale) {
            text if units.unsigned_abs() < 10_u128.pow(f64::DIGITS) && scale.unsigned_abs() <= MAX_PLACES => {
                visitor.visit_f64(parsed(&text)?)
            }
            text => visitor.visit_string(text),
        },
        Value::Text(text) => visitor.visit_borrowed_str(text),
        Value::Enum { ordinal, label } if label.is_empty() => visitor.visit_u32(*ordinal),
        Value::Enum { label, .. } => visitor.visit_borrowed_str(label),
        Value::Octets(octets) => SeqDeserializer::new(octets.iter().copied()).deserialize_any(visitor),
        Value::Sequence(elements) => match pairs(elements, |value| matches!(value, Value::Any(_))) {
            Some(entries) if entries.len() == elements.len() && !entries.is_empty() => {
                visit_record(entries, visitor)
            }
            _ => visit_list(elements.iter(), visitor),
        },
        // A compact TypeCode has no names, which leaves the members' order.
        Value::Struct(fields) if fields.iter().any(|(name, _)| name.is_empty()) => {
            visit_list(fields.iter().map(|(_, value)| value), visitor)
        }
        Value::Struct(fields) => {
            visit_record(fields.iter().map(|(name, value)| (&**name, View::of(value))).collect(), visitor)
        }
        Value::Union { discriminator, member } => {
            let member = member.as_deref().map(|(name, value)| (&**name, View::of(value)));
            visit_record([("_d", View::of(discriminator))].into_iter().chain(member).collect(), visitor)
        }
        Value::Any(_) | Value::Instance { .. } => View::of(value).deserialize_any(visitor),
        Value::TypeCode(ty) => visitor.visit_string(match ty.root().kind_in(ty.table()) {
            kind if let Some(name) = kind.name() => name.id.to_string(),
            kind => format!("{kind:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
        }),
        Value::Object(object) if object.profiles.is_empty() => visitor.visit_unit(),
        Value::Object(object) => visitor.visit_string(ior_text(object)),
        Value::Shared(_) => visitor.visit_borrowed_str("(shared value)"),
    }
}

pub(super) fn decimal(units: i128, scale: i16) -> String {
    if scale.unsigned_abs() > MAX_PLACES {
        return format!("{units}e{}", -i32::from(scale));
    }
    let (sign, places) = (if units < 0 { "-" } else { "" }, usize::from(scale.unsigned_abs()));
    if scale <= 0 {
        return format!("{units}{}", "0".repeat(places));
    }
    let digits = format!("{:0>width$}", units.unsigned_abs(), width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{sign}{whole}.{fraction}")
}

pub(super) fn parsed<T: std::str::FromStr>(text: &str) -> Result<T, Error> {
    text.parse().map_err(|_| Error::new(format!("{text:?} is not a {}", std::any::type_name::<T>())))
}

struct Record<'a> {
    rest: std::vec::IntoIter<(&'a str, View<'a>)>,
    current: Option<(&'a str, View<'a>)>,
}

impl<'a> de::MapAccess<'a> for Record<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.current = self.rest.next();
        self.current.as_ref().map(|(name, _)| seed.deserialize(View::Key(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (name, value) =
            self.current.take().ok_or_else(|| Error::new("a value was asked for before its key"))?;
        seed.deserialize(value).map_err(|error| error.within(name))
    }
}
