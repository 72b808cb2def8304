//! Takes a shape from the TypeCodes that a CORBA event carries.

use std::collections::HashSet;

use super::quoted;
use super::sharing::for_each_part;
use super::type_text::{parse_type, type_text};
use crate::cdr::StructuredEvent;
use crate::model::{Event, EventShape, EventType, Kind, NamedTypes, ShapeField, TypeCode, Value};

/// What the texts of one shape's types may come to.
const MAX_SHAPE_BYTES: usize = 8 << 20;

/// Values inside anys may then name the types of `libraries`, and those that this event has anywhere.
pub(crate) fn learn_shape(event: &Event, libraries: &[&NamedTypes]) -> Result<EventShape, String> {
    let StructuredEvent { event_type, mut data, mut body, .. } =
        StructuredEvent::decode(event).map_err(|error| error.to_string())?;
    let mut names = HashSet::new();
    if let Some(repeated) = data.iter().find(|field| !names.insert(&field.name)) {
        return Err(format!("it has two fields {}, which JSON cannot have", quoted(&repeated.name)));
    }
    let mut seen = Vec::new();
    for any in data.iter_mut().map(|field| &mut field.value).chain([&mut body]) {
        seen.push(any.ty.clone());
        types_within(&mut any.value, &mut seen);
    }
    let mut shape = EventShape {
        plain_any: data.is_empty() && event_type == EventType::new("", EventType::ANY),
        fields: data
            .into_iter()
            .map(|field| ShapeField { name: field.name, ty: field.value.ty, optional: false })
            .collect(),
        body: Some(body.ty).filter(|ty| *ty.kind() != Kind::Null),
        named_types: NamedTypes::default(),
    };
    if shape.types().any(TypeCode::is_open) {
        let mut ids = HashSet::new();
        seen.retain(|ty| ty.root().kind_in(ty.table()).name().is_none_or(|name| ids.insert(name.id.clone())));
        shape.named_types = NamedTypes::gather(&seen, libraries);
    }
    portable(shape)
}

fn types_within(value: &mut Value, found: &mut Vec<TypeCode>) {
    if let Value::Any(any) = value {
        found.push(any.ty.clone());
    }
    for_each_part(value, &mut |part| types_within(part, found));
}

/// The shape as it will be read from the store. One that could not be stored or sent is refused.
pub(crate) fn portable(mut shape: EventShape) -> Result<EventShape, String> {
    let mut room = MAX_SHAPE_BYTES;
    let mut carried = |ty: &TypeCode| {
        let text = type_text(ty).map_err(|error| error.to_string())?;
        room = room
            .checked_sub(text.len())
            .ok_or(format!("a shape's types may take at most {MAX_SHAPE_BYTES} bytes"))?;
        parse_type(&text, &|_| None).map_err(|_| "a type is beyond the limits on TypeCodes".to_owned())
    };
    if let Some(field) = shape.fields.iter().find(|field| field.name.contains('\0')) {
        return Err(format!("the name {} has a NUL character", quoted(&field.name)));
    }
    for ty in shape.fields.iter_mut().map(|field| &mut field.ty).chain(&mut shape.body) {
        *ty = carried(ty)?;
    }
    shape.named_types = NamedTypes::from_type_code(&carried(shape.named_types.as_type_code())?);
    Ok(shape)
}
