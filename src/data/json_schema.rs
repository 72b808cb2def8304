//! The JSON Schema of a shape's data.

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use super::convert::{DISCRIMINATOR_KEY, name_and_value};
use super::describe::label;
use super::scalars::integer_range;
use super::shapes::BODY_KEY;
use crate::model::{EventShape, Kind, Member, TypeCode, TypeId, UnionType};

pub(crate) fn json_schema(title: &str, shape: &EventShape) -> Json {
    let all =
        TypeCode::structure(crate::model::TypeName::new("", ""), shape.types().map(|ty| ("", ty.clone())));
    let members = all.members().unwrap_or_default();
    let mut writer = SchemaWriter { ty: &all, keys: HashMap::new(), wanted: Vec::new() };
    let mut schema = json!({ "$schema": "https://json-schema.org/draft/2020-12/schema", "title": title });
    let data = match &members[..] {
        [body] if shape.fields.is_empty() => writer.reference(body.ty),
        _ => {
            let names =
                shape.fields.iter().map(|field| (&*field.name, field.optional)).chain([(BODY_KEY, false)]);
            let mut parts: Vec<_> = names
                .zip(members.iter())
                .map(|((name, optional), member)| (name, optional, writer.reference(member.ty)))
                .collect();
            // A field of that name leaves the body to the envelope.
            if shape.fields.iter().any(|field| field.name == BODY_KEY) {
                parts.truncate(shape.fields.len());
            }
            object(parts)
        }
    };
    let mut definitions = Map::new();
    while let Some((key, id)) = writer.wanted.pop() {
        definitions.insert(key, writer.definition(id));
    }
    let definitions = (!definitions.is_empty()).then(|| ("$defs".to_owned(), definitions.into()));
    for (key, value) in data.as_object().cloned().into_iter().flatten().chain(definitions) {
        schema[key] = value;
    }
    schema
}

struct SchemaWriter<'t> {
    ty: &'t TypeCode,
    /// The key in `$defs` for each repository id.
    keys: HashMap<String, String>,
    /// The definitions that are still to be written.
    wanted: Vec<(String, TypeId)>,
}

impl SchemaWriter<'_> {
    /// A named type is defined once, since it may contain itself.
    fn reference(&mut self, id: TypeId) -> Json {
        let Some(name) = id.kind_in(self.ty.table()).name() else { return self.definition(id) };
        let identity = if name.id.is_empty() { format!("{id:?}") } else { name.id.to_string() };
        if !self.keys.contains_key(&identity) {
            let mut key = name
                .scoped()
                .replace("::", ".")
                .replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "_");
            // Keys and identities share the map, which thus tells whether a key is taken.
            if key.is_empty() || self.keys.insert(format!("#{key}"), String::new()).is_some() {
                key += &format!("-{}", self.keys.len());
            }
            self.keys.insert(identity.clone(), key.clone());
            self.wanted.push((key, id));
        }
        json!({ "$ref": format!("#/$defs/{}", self.keys[&identity]) })
    }

    fn definition(&mut self, id: TypeId) -> Json {
        let (ty, null) = (self.ty, json!({ "type": "null" }));
        let kind = id.kind_in(ty.table());
        if let Some((least, most)) = integer_range(kind) {
            let number = json!({ "type": "integer", "minimum": least as i64, "maximum": most as u64 });
            let text =
                json!({ "type": "string", "pattern": if least < 0 { "^-?[0-9]+$" } else { "^[0-9]+$" } });
            return if most > u32::MAX.into() { json!({ "anyOf": [number, text] }) } else { number };
        }
        match kind {
            Kind::Null | Kind::Void => null,
            Kind::Boolean => json!({ "type": "boolean" }),
            Kind::Float | Kind::Double | Kind::LongDouble => {
                json!({ "anyOf": [{ "type": "number" }, { "enum": ["NaN", "Infinity", "-Infinity"] }] })
            }
            Kind::Fixed { .. } => {
                json!({ "type": ["number", "string"], "pattern": "^-?[0-9]+(\\.[0-9]*)?([eE][-+]?[0-9]+)?$" })
            }
            Kind::Char | Kind::WChar => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
            Kind::String { bound: 0 } | Kind::WString { bound: 0 } | Kind::TypeCode => {
                json!({ "type": "string" })
            }
            Kind::String { bound } | Kind::WString { bound } => {
                json!({ "type": "string", "maxLength": bound })
            }
            Kind::Interface { .. } => json!({ "type": ["string", "null"], "pattern": "^IOR:" }),
            Kind::Principal => json!({ "type": "array", "items": self.reference(TypeCode::OCTET.root()) }),
            Kind::Enum { labels, .. } => {
                let label = |(ordinal, label): (usize, &std::sync::Arc<str>)| {
                    if label.is_empty() { json!(ordinal) } else { json!(**label) }
                };
                json!({ "enum": labels.iter().enumerate().map(label).collect::<Json>() })
            }
            Kind::Alias { content, .. } => self.reference(*content),
            Kind::ValueBox { content, .. } => json!({ "anyOf": [self.reference(*content), null] }),
            Kind::Struct { members, .. } | Kind::Exception { members, .. } => self.members(members),
            Kind::Value(value) => json!({ "anyOf": [self.members(&ty.state_of(value)), null] }),
            Kind::Union(union) => self.union(union),
            &Kind::Sequence { element, bound } => self.elements(element, 0, bound),
            &Kind::Array { element, length } => self.elements(element, length, length),
            _ => json!({}),
        }
    }

    fn members(&mut self, members: &[Member]) -> Json {
        if members.iter().any(|member| member.name.is_empty()) {
            let items: Json = members.iter().map(|member| self.reference(member.ty)).collect();
            return json!({ "type": "array", "prefixItems": items, "minItems": members.len(), "items": false });
        }
        object(members.iter().map(|member| (&*member.name, false, self.reference(member.ty))).collect())
    }

    fn union(&mut self, union: &UnionType) -> Json {
        let stated = (0..union.cases.len()).filter(|&index| union.default != Some(index));
        let labels: Json = stated.filter_map(|index| label(self.ty, union, index)).collect();
        let other = json!({ "allOf": [self.reference(union.discriminator)], "not": { "enum": labels } });
        let mut choices = Vec::new();
        for (index, case) in union.cases.iter().enumerate() {
            let label = if union.default == Some(index) {
                other.clone()
            } else {
                json!({ "const": label(self.ty, union, index) })
            };
            choices.push(object(vec![
                (DISCRIMINATOR_KEY, true, label),
                (&case.member.name, false, self.reference(case.member.ty)),
            ]));
        }
        choices.extend(union.default.is_none().then(|| object(vec![(DISCRIMINATOR_KEY, false, other)])));
        json!({ "anyOf": choices })
    }

    fn elements(&mut self, element: TypeId, least: u32, most: u32) -> Json {
        let sized = |mut schema: Json, noun: &str| {
            for (end, count) in [("min", least), ("max", most)].into_iter().filter(|(_, count)| *count > 0) {
                schema[format!("{end}{noun}")] = count.into();
            }
            schema
        };
        let array = sized(json!({ "type": "array", "items": self.reference(element) }), "Items");
        // A value whose type has no name is left open, since it may be this very sequence.
        let value = name_and_value(self.ty, element).map(|[_, value]| value.ty);
        let value = value.map(|id| {
            if id.kind_in(self.ty.table()).name().is_none() && id.entry().is_some() {
                json!({})
            } else {
                self.reference(id)
            }
        });
        match value {
            Some(value) => {
                json!({ "anyOf": [array, sized(json!({ "type": "object", "additionalProperties": value }), "Properties")] })
            }
            None => array,
        }
    }
}

/// Each part has its name, whether it is optional, and its schema.
fn object(parts: Vec<(&str, bool, Json)>) -> Json {
    let required: Json = parts.iter().filter(|(_, optional, _)| !optional).map(|(name, ..)| *name).collect();
    let properties: Map<_, _> =
        parts.into_iter().map(|(name, _, schema)| (name.to_owned(), schema)).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
