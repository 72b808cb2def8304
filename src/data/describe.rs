//! A shape for people: its types as IDL, and an example of its data.

use std::collections::HashSet;

use serde_json::{Map, Value as Json, json};

use super::convert::{DISCRIMINATOR_KEY, TYPE_KEY, VALUE_KEY, discriminator_of, name_and_value};
use super::json_output::value_to_json;
use super::scalars::integer_range;
use super::shapes::BODY_KEY;
use super::type_text::type_name;
use crate::model::{Any, EventShape, Kind, Member, TypeCode, TypeId, UnionType};

/// A type may have more values than any example could show, such as an array of millions.
const MAX_EXAMPLE_VALUES: usize = 10_000;
const MAX_EXAMPLE_DEPTH: usize = 30;

/// The definition of each named type, on one line.
pub(crate) fn definitions(shape: &EventShape) -> Vec<String> {
    let mut seen = HashSet::new();
    let all = shape
        .types()
        .flat_map(|ty| (0..ty.table().len()).filter_map(|index| definition(ty, TypeId::of_entry(index))));
    all.filter(|line| seen.insert(line.clone())).collect()
}

fn definition(ty: &TypeCode, id: TypeId) -> Option<String> {
    let (name, named) = (type_name(ty, id), |id| type_name(ty, id));
    let listed = |members: &[Member]| -> String {
        members.iter().map(|one| format!(" {} {};", named(one.ty), one.name)).collect()
    };
    Some(match id.kind_in(ty.table()) {
        Kind::Struct { members, .. } => format!("struct {name} {{{} }};", listed(members)),
        Kind::Exception { members, .. } => format!("exception {name} {{{} }};", listed(members)),
        Kind::Value(value) => format!("valuetype {name} {{{} }};", listed(&ty.state_of(value))),
        Kind::Enum { labels, .. } => format!("enum {name} {{ {} }};", labels.join(", ")),
        Kind::Alias { content, .. } => format!("typedef {} {name};", named(*content)),
        Kind::ValueBox { content, .. } => format!("valuetype {name} {};", named(*content)),
        Kind::Union(union) => {
            let case = |index: usize| {
                let label = match label(ty, union, index).filter(|_| union.default != Some(index)) {
                    Some(Json::String(text)) => format!("case {}", text.escape_debug()),
                    Some(other) => format!("case {other}"),
                    None => "default".into(),
                };
                format!(" {label}:{}", listed(std::slice::from_ref(&union.cases[index].member)))
            };
            let cases: String = (0..union.cases.len()).map(case).collect();
            format!("union {name} switch ({}) {{{cases} }};", named(union.discriminator))
        }
        _ => return None,
    })
}

/// The discriminator of a case, as JSON.
pub(super) fn label(ty: &TypeCode, union: &UnionType, case: usize) -> Option<Json> {
    value_to_json(&Any { ty: ty.part(union.discriminator), value: discriminator_of(ty, union, case)? }).ok()
}

/// Data that fits the shape, unless all such data is too large to show.
pub(crate) fn example(shape: &EventShape) -> Option<Json> {
    let mut creator = Example { values_left: MAX_EXAMPLE_VALUES, open: Vec::new() };
    let mut of = |ty: &TypeCode| creator.value(ty, ty.root());
    if let Some(body) = shape.body.as_ref().filter(|_| shape.fields.is_empty()) {
        return of(body);
    }
    let parts = shape.fields.iter().map(|field| (&*field.name, &field.ty));
    let body = shape.body.iter().filter(|_| shape.fields.iter().all(|field| field.name != BODY_KEY));
    let parts = parts.chain(body.map(|body| (BODY_KEY, body)));
    parts.map(|(name, ty)| Some((name.to_owned(), of(ty)?))).collect::<Option<Map<_, _>>>().map(Json::Object)
}

struct Example {
    values_left: usize,
    /// A type is not shown within itself.
    open: Vec<TypeId>,
}

impl Example {
    fn value(&mut self, ty: &TypeCode, id: TypeId) -> Option<Json> {
        self.values_left = self.values_left.checked_sub(1)?;
        if self.open.contains(&id) || self.open.len() == MAX_EXAMPLE_DEPTH {
            return matches!(ty.resolve(id), Kind::Sequence { .. }).then(|| json!([]));
        }
        self.open.push(id);
        let value = self.of_kind(ty, ty.resolve(id));
        self.open.pop();
        value
    }

    fn of_kind(&mut self, ty: &TypeCode, kind: &Kind) -> Option<Json> {
        Some(match kind {
            _ if integer_range(kind).is_some() => json!(0),
            Kind::Float | Kind::Double | Kind::LongDouble => json!(0.5),
            Kind::Fixed { .. } => json!("0.0"),
            Kind::Boolean => json!(true),
            Kind::Char | Kind::WChar => json!("a"),
            Kind::String { bound: bound @ 1..4 } | Kind::WString { bound: bound @ 1..4 } => {
                json!("text"[..*bound as usize])
            }
            Kind::String { .. } | Kind::WString { .. } => json!("text"),
            Kind::Any => json!({ TYPE_KEY: "short", VALUE_KEY: 0 }),
            Kind::TypeCode => json!("short"),
            Kind::Principal => json!([]),
            Kind::Enum { labels, .. } => {
                labels.first().map(|label| if label.is_empty() { json!(0) } else { json!(**label) })?
            }
            Kind::Struct { members, .. } | Kind::Exception { members, .. } => self.members(ty, members)?,
            Kind::Value(value) => self.members(ty, &ty.state_of(value)).unwrap_or_default(),
            Kind::ValueBox { content, .. } => self.value(ty, *content).unwrap_or_default(),
            Kind::Union(union) => (0..union.cases.len()).find_map(|index| {
                let member = &union.cases[index].member;
                let value = self.value(ty, member.ty)?;
                Some(json!({ DISCRIMINATOR_KEY: label(ty, union, index)?, &*member.name: value }))
            })?,
            &Kind::Sequence { element, .. } => match name_and_value(ty, element) {
                Some([name, value])
                    if matches!(ty.resolve(name.ty), Kind::String { bound: 0 })
                        && *ty.resolve(value.ty) == Kind::Any =>
                {
                    json!({ "name": self.value(ty, value.ty)? })
                }
                _ => self.value(ty, element).into_iter().collect(),
            },
            &Kind::Array { element, length } => {
                (0..length).map(|_| self.value(ty, element)).collect::<Option<_>>()?
            }
            _ => Json::Null,
        })
    }

    fn members(&mut self, ty: &TypeCode, members: &[Member]) -> Option<Json> {
        let values = members.iter().map(|member| self.value(ty, member.ty));
        if members.iter().any(|member| member.name.is_empty()) {
            return values.collect();
        }
        let entries =
            members.iter().zip(values).map(|(member, value)| Some((member.name.to_string(), value?)));
        entries.collect::<Option<Map<_, _>>>().map(Json::Object)
    }
}
