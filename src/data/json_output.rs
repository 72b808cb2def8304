//! Events as JSON that loses nothing.
//!
//! JSON cannot tell what type a value inside an any has. So the key `types` mirrors the event, down to each any
//! whose type would not be inferred. There it has the type's text, or a pair of that and the mirror of the content.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::map::Entry;
use serde_json::{Map, Value as Json};

use super::Error;
use super::encode::{is_identifier, is_inferred_struct};
use super::type_text::type_text;
use super::view::View;
use crate::cdr::{StructuredEvent, max_expanded_bytes};
use crate::model::{Any, Field, Kind, Property, TimeT, TypeCode, TypeId, Utc, Value};

/// Deeper values are given their type, so that the look at them is not repeated at every level.
const MAX_INFERRED_DEPTH: usize = 8;
/// Anys within more anys than this could not be published again, and their types would defeat JSON parsers.
const MAX_TYPED_DEPTH: usize = 32;

/// How 64-bit integers are written. JavaScript rounds a number beyond 2^53.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "server", derive(clap::ValueEnum, utoipa::ToSchema))]
pub(crate) enum Integers {
    #[default]
    #[serde(rename = "number")]
    #[cfg_attr(feature = "server", value(name = "number"))]
    Numbers,
    #[serde(rename = "text")]
    Text,
}

/// A value, and the mirror that has the types of the anys in it.
type Shown = (Json, Option<Json>);

struct Printer {
    integers: Integers,
    /// The bytes that types may still take. One TypeCode can serve any number of values.
    room_for_types: Option<usize>,
    depth: usize,
}

/// The type that the standard gives to a property of the variable header.
pub(super) fn standard_header_type(name: &str) -> Option<TypeCode> {
    match name {
        "Priority" | "EventReliability" => Some(TypeCode::SHORT),
        "Timeout" => Some(Any::from(TimeT(0)).ty),
        "StartTime" | "StopTime" => Some(Any::from(Utc(0)).ty),
        _ => None,
    }
}

pub(super) fn envelope(
    event: &StructuredEvent,
    integers: Integers,
    bytes: usize,
) -> Result<Map<String, Json>, Error> {
    let mut printer = Printer { integers, depth: 0, room_for_types: Some(max_expanded_bytes(bytes)) };
    let mut parts = Parts::with_capacity(3);
    parts.add("type", (event.event_type.to_string().into(), None));
    if !event.name.is_empty() {
        parts.add("name", (event.name.as_str().into(), None));
    }
    // An MQTT payload only repeats the data, and would be wrong once somebody has edited that.
    let header =
        Vec::from_iter(event.header.iter().filter(|one| one.name != crate::model::mqtt::PAYLOAD).cloned());
    if !header.is_empty() {
        parts.add("header", printer.properties(&header, Printer::header_property)?);
    }
    let has_body = *event.body.ty.kind() != Kind::Null;
    if !event.data.is_empty() || !has_body {
        parts.add("data", printer.properties(&event.data, |printer, field| printer.whole(&field.value))?);
    }
    if has_body {
        parts.add(if event.data.is_empty() { "data" } else { "body" }, printer.whole(&event.body)?);
    }
    if printer.room_for_types.is_none() {
        parts.values.insert("types".into(), Json::Null);
    } else if !parts.types.is_empty() {
        parts.values.insert("types".into(), parts.types.into());
    }
    Ok(parts.values)
}

/// One value as JSON.
#[cfg(feature = "server")]
pub(super) fn value_to_json(any: &Any) -> Result<Json, Error> {
    Ok(Printer { integers: Integers::Numbers, depth: 0, room_for_types: None }.whole(any)?.0)
}

#[derive(Default)]
struct Parts {
    values: Map<String, Json>,
    types: Map<String, Json>,
    repeats: usize,
}

impl Parts {
    fn with_capacity(count: usize) -> Self {
        Self { values: Map::with_capacity(count), ..Self::default() }
    }

    /// A name that repeats gets a number. Filters see the first, which keeps the name.
    fn add(&mut self, name: &str, (value, types): Shown) {
        let mut key = name.to_owned();
        let place = loop {
            if let Entry::Vacant(place) = self.values.entry(key) {
                break place;
            }
            self.repeats += 1;
            key = format!("{name}#{}", self.repeats + 1);
        };
        if let Some(types) = types {
            self.types.insert(place.key().clone(), types);
        }
        place.insert(value);
    }

    fn finish(self) -> Shown {
        (self.values.into(), (!self.types.is_empty()).then(|| self.types.into()))
    }
}

impl Printer {
    fn properties(
        &mut self,
        properties: &[Property],
        show: impl Fn(&mut Self, &Property) -> Result<Shown, Error>,
    ) -> Result<Shown, Error> {
        let mut parts = Parts::with_capacity(properties.len());
        for property in properties {
            parts.add(&property.name, show(self, property).map_err(|error| error.within(&property.name))?);
        }
        Ok(parts.finish())
    }

    fn header_property(&mut self, Property { name, value }: &Property) -> Result<Shown, Error> {
        let outermost = |ty: &TypeCode| {
            (ty.root().as_basic(), ty.root().kind_in(ty.table()).name().map(|name| name.id.clone()))
        };
        match standard_header_type(name) {
            Some(standard) if outermost(&standard) == outermost(&value.ty) => self.whole(value),
            Some(_) => self.with_type(value),
            None => self.any(value),
        }
    }

    /// An any whose type a shape would give.
    fn whole(&mut self, any: &Any) -> Result<Shown, Error> {
        match View::of_any(any) {
            View::Record(none)
                if none.is_empty() && !matches!(any.value, Value::Any(_) | Value::Instance { .. }) =>
            {
                Ok((Map::new().into(), None))
            }
            _ => self.value(&any.ty, any.ty.root(), &any.value),
        }
    }

    fn any(&mut self, any: &Any) -> Result<Shown, Error> {
        if !self.is_inferred(&any.ty, any.ty.root(), &any.value, 0) {
            return self.with_type(any);
        }
        Ok((self.whole(any)?.0, None))
    }

    fn with_type(&mut self, any: &Any) -> Result<Shown, Error> {
        self.depth += 1;
        self.room_for_types = self.room_for_types.filter(|_| self.depth <= MAX_TYPED_DEPTH);
        let (value, inner) = self.whole(any)?;
        self.depth -= 1;
        let text = self.text_of(&any.ty);
        Ok((value, Some(if let Some(inner) = inner { vec![text, inner].into() } else { text })))
    }

    fn text_of(&mut self, ty: &TypeCode) -> Json {
        let text = self.room_for_types.and_then(|_| type_text(ty).ok());
        self.room_for_types =
            self.room_for_types.zip(text.as_ref()).and_then(|(room, text)| room.checked_sub(text.len()));
        text.into()
    }

    /// Whether the value's JSON, published without a shape, gets this type again.
    fn is_inferred(&self, ty: &TypeCode, id: TypeId, value: &Value, depth: usize) -> bool {
        let of_any = |value: &Value| matches!(value, Value::Any(any) if self.is_inferred(&any.ty, any.ty.root(), &any.value, depth + 1));
        match (id.kind_in(ty.table()), value) {
            _ if depth > MAX_INFERRED_DEPTH => false,
            (Kind::Null | Kind::Boolean | Kind::String { bound: 0 }, _) => true,
            (Kind::Double, Value::Double(double)) => double.is_finite(),
            (Kind::LongLong, _) => self.integers == Integers::Numbers,
            (Kind::ULongLong, &Value::Integer(integer)) => {
                self.integers == Integers::Numbers && integer > i64::MAX.into()
            }
            (Kind::Struct { name, .. }, _) => is_inferred_struct(name),
            (&Kind::Sequence { element, bound: 0 }, Value::Sequence(values))
                if element == TypeCode::ANY.root() =>
            {
                let first =
                    if let Some(Value::Any(any)) = values.first() { any.ty.clone() } else { TypeCode::NULL };
                let differs = |value: &Value| matches!(value, Value::Any(any) if any.ty != first);
                values.iter().all(of_any) && (first == TypeCode::NULL || values.iter().any(differs))
            }
            (&Kind::Sequence { element, bound: 0 }, Value::Sequence(values)) => {
                element != TypeId::NULL
                    && !values.is_empty()
                    && values.iter().all(|value| self.is_inferred(ty, element, value, depth + 1))
            }
            (Kind::Alias { name, .. }, Value::Sequence(values))
                if &*name.id == "IDL:omg.org/CosNotification/PropertySeq:1.0" =>
            {
                as_object(values).is_some_and(|entries| {
                    entries.iter().all(|(_, value)| of_any(value))
                        && (entries.is_empty() || entries.iter().any(|(name, _)| !is_identifier(name)))
                })
            }
            _ => false,
        }
    }

    /// Where the TypeCode does not describe a value, as with the state of a derived value type, `id` is null.
    fn value(&mut self, ty: &TypeCode, id: TypeId, value: &Value) -> Result<Shown, Error> {
        let kind = ty.resolve(id);
        let plain = match (kind, value) {
            (_, Value::Any(any)) => return self.any(any),
            (&Kind::ValueBox { content, .. }, Value::Instance { state, .. }) => {
                return self.value(ty, content, state);
            }
            (_, Value::Instance { state, .. }) => return self.value(ty, id, state),
            (_, Value::TypeCode(shown)) => {
                return Ok((
                    Json::deserialize(View::Value(value))?,
                    Some(vec![Json::Null, self.text_of(shown)].into()),
                ));
            }
            (_, Value::Sequence(values)) => return self.sequence(ty, kind, values),
            (_, Value::Struct(fields)) => return self.structure(ty, kind, fields),
            (_, Value::Union { discriminator, member }) => {
                return self.union(ty, kind, discriminator, member.as_deref());
            }
            (_, &Value::Integer(integer)) if self.integers == Integers::Text => match kind {
                Kind::LongLong | Kind::ULongLong => Some(integer.to_string()),
                _ => (integer.unsigned_abs() > u32::MAX.into()).then(|| integer.to_string()),
            },
            (_, &Value::Float(float)) => non_finite(float.into()),
            (_, &Value::Double(double)) => non_finite(double),
            _ => None,
        };
        Ok((plain.map_or_else(|| Json::deserialize(View::Value(value)), |text| Ok(text.into()))?, None))
    }

    fn sequence(&mut self, ty: &TypeCode, kind: &Kind, values: &[Value]) -> Result<Shown, Error> {
        if let Some(entries) = as_object(values).filter(|entries| !entries.is_empty()) {
            return self.object(ty, entries.into_iter().map(|(name, value)| (name, TypeId::NULL, value)));
        }
        let element = match *kind {
            Kind::Sequence { element, .. } | Kind::Array { element, .. } => element,
            _ => TypeId::NULL,
        };
        self.array(ty, values.iter().map(|value| (element, value)))
    }

    fn structure(&mut self, ty: &TypeCode, kind: &Kind, fields: &[Field]) -> Result<Shown, Error> {
        let state;
        let members = match kind {
            Kind::Struct { members, .. } | Kind::Exception { members, .. } => &members[..],
            Kind::Value(value) => {
                state = ty.state_of(value);
                &state
            }
            _ => &[],
        };
        let ids = members.iter().map(|member| member.ty).chain(std::iter::repeat(TypeId::NULL));
        // A compact TypeCode has no names, which leaves the members' order.
        if fields.iter().any(|(name, _)| name.is_empty()) {
            return self.array(ty, ids.zip(fields).map(|(id, (_, value))| (id, value)));
        }
        self.object(ty, ids.zip(fields).map(|(id, (name, value))| (&**name, id, value)))
    }

    fn union(
        &mut self,
        ty: &TypeCode,
        kind: &Kind,
        label: &Value,
        member: Option<&Field>,
    ) -> Result<Shown, Error> {
        let (label_type, member_type) = match kind {
            Kind::Union(union) => {
                let case = label_of(label).and_then(|label| union.select(label));
                (union.discriminator, case.map_or(TypeId::NULL, |case| union.cases[case].member.ty))
            }
            _ => (TypeId::NULL, TypeId::NULL),
        };
        let member = member.map(|(name, value)| (&**name, member_type, value));
        self.object(ty, [("_d", label_type, label)].into_iter().chain(member))
    }

    fn object<'a>(
        &mut self,
        ty: &TypeCode,
        entries: impl Iterator<Item = (&'a str, TypeId, &'a Value)>,
    ) -> Result<Shown, Error> {
        let mut parts = Parts::with_capacity(entries.size_hint().0);
        for (name, id, value) in entries {
            parts.add(name, self.value(ty, id, value).map_err(|error| error.within(name))?);
        }
        Ok(parts.finish())
    }

    fn array<'a>(
        &mut self,
        ty: &TypeCode,
        elements: impl Iterator<Item = (TypeId, &'a Value)>,
    ) -> Result<Shown, Error> {
        let (mut values, mut types) = (Vec::new(), Map::new());
        for (index, (id, value)) in elements.enumerate() {
            let (value, mirror) = self.value(ty, id, value)?;
            values.push(value);
            types.extend(mirror.map(|mirror| (index.to_string(), mirror)));
        }
        Ok((values.into(), (!types.is_empty()).then(|| types.into())))
    }
}

/// The entries of a list of names and anys, unless a name repeats.
fn as_object<'a>(values: &'a [Value]) -> Option<Vec<(&'a str, &'a Value)>> {
    let mut seen = HashSet::new();
    let entry = |value: &'a Value| match value {
        Value::Struct(fields) => match &fields[..] {
            [(_, Value::Text(name)), (_, value @ Value::Any(_))] => Some((name.as_str(), value)),
            _ => None,
        },
        _ => None,
    };
    values.iter().map(|value| entry(value).filter(|(name, _)| *name != "\0" && seen.insert(*name))).collect()
}

/// A discriminator as a union's labels have it.
pub(super) fn label_of(discriminator: &Value) -> Option<i128> {
    match discriminator {
        Value::Integer(integer) => Some(*integer),
        Value::Boolean(flag) => Some((*flag).into()),
        Value::Enum { ordinal, .. } => Some((*ordinal).into()),
        Value::Text(text) => text.chars().next().map(|letter| u32::from(letter).into()),
        _ => None,
    }
}

fn non_finite(number: f64) -> Option<String> {
    match number {
        f64::INFINITY => Some("Infinity".into()),
        f64::NEG_INFINITY => Some("-Infinity".into()),
        _ => number.is_nan().then(|| "NaN".into()),
    }
}
