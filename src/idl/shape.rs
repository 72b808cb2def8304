//! Looks up the IDL types that a document type's declaration names.

use super::Idl;
use crate::data::{parse_type, portable};
use crate::model::written::TypeSettings;
use crate::model::{DocumentType, EventShape, EventType, NamedTypes, ShapeField};

/// Names that differ more than this are not suggested for each other.
const NEAR_MISS_SIMILARITY: f64 = 0.8;

impl Idl {
    pub fn document_type(&self, name: &str, settings: &TypeSettings) -> Result<DocumentType, String> {
        let declared =
            DocumentType::new(EventType::parse(name)).with_storage(settings.storage.map(Into::into));
        let shape = self.shape(settings)?.map(Into::into);
        Ok(DocumentType { publishable: settings.publishable, shape, ..declared }.checked()?)
    }

    fn shape(&self, settings: &TypeSettings) -> Result<Option<EventShape>, String> {
        let TypeSettings { fields, optional, body, plain_any, named_types, .. } = settings;
        if let Some(stray) =
            optional.iter().find(|name| fields.as_ref().is_none_or(|fields| !fields.contains_key(*name)))
        {
            return Err(format!("{stray:?} is optional, and is not among the fields"));
        } else if *plain_any && (body.is_none() || fields.as_ref().is_some_and(|fields| !fields.is_empty())) {
            return Err("a plain any has a body and no fields".into());
        } else if fields.is_none() && body.is_none() {
            return Ok(None);
        }
        let sent = named_types.as_deref().map(|text| parse_type(text, &|_| None)).transpose()?;
        let sent = sent.map(|ty| NamedTypes::from_type_code(&ty)).unwrap_or_default();
        let libraries = [&sent, &self.types, &Self::standard().types];
        let resolve = |text: &str| {
            let ty = parse_type(text, &|name| libraries.iter().find_map(|library| library.get(name)));
            ty.map_err(|cause| cause + &suggestion(text, &libraries))
        };
        let field = |(name, ty): (&String, &serde_json::Value)| {
            let ty = ty.as_str().ok_or_else(|| "write its IDL type as text".into()).and_then(resolve);
            let ty = ty.map_err(|cause| format!("field {name:?}: {cause}"))?;
            Ok(ShapeField { name: name.clone(), ty, optional: optional.contains(name) })
        };
        let mut shape = EventShape {
            fields: fields.iter().flatten().map(field).collect::<Result<_, String>>()?,
            body: body.as_deref().map(resolve).transpose().map_err(|cause| format!("body: {cause}"))?,
            plain_any: *plain_any,
            named_types: NamedTypes::default(),
        };
        if shape.types().any(|ty| ty.is_open()) {
            shape.named_types = NamedTypes::gather(&[], &libraries);
        }
        portable(shape).map(Some)
    }
}

fn suggestion(wanted: &str, libraries: &[&NamedTypes]) -> String {
    let wanted: String = wanted.trim().chars().take(200).collect();
    let likeness = |name: &str| match name.rsplit("::").next() {
        Some(last) if last.eq_ignore_ascii_case(&wanted) => 1.0,
        _ => strsim::normalized_damerau_levenshtein(name, &wanted),
    };
    let names = libraries
        .iter()
        .flat_map(|library| library.members())
        .map(|member| (likeness(&member.name), &member.name));
    let nearest = names
        .filter(|(likeness, _)| *likeness >= NEAR_MISS_SIMILARITY)
        .max_by(|one, other| one.0.total_cmp(&other.0));
    nearest.map(|(_, name)| format!("; did you mean {name}?")).unwrap_or_default()
}
