//! Finds the call in an event, whoever made it, and writes its arguments.

use std::borrow::Cow;

use super::signature::{Operation, Signature, Signatures};
use crate::cdr::{self, OPERATION_FIELD, StructuredEvent, View, Writer};
use crate::data;
use crate::model::{Any, Event, EventType, Kind, Property, Shape, Value};

impl Signature {
    /// `None` unless the event is a call of one of its operations.
    pub fn operation_in(&self, event: &Event) -> Option<&Operation> {
        let view = View::new(Cow::Borrowed(event)).ok()?;
        let (outline, type_name) = (view.outline().ok()?, cdr::event_names(event).type_name);
        let name = match &outline {
            Some(outline) if type_name != EventType::ANY => {
                view.string(&view.property(outline, OPERATION_FIELD).ok()??).ok()??.into_owned()
            }
            _ if matches!(view.body(outline.as_ref()).ok()?.ty.kind(), Kind::Sequence { .. }) => {
                fields_of(event)?.iter().find(|one| one.name == OPERATION_FIELD)?.value.as_str()?.to_owned()
            }
            _ => return None,
        };
        // Events of other types may have such a field by chance.
        self.called(&name).filter(|_| type_name == EventType::TYPED || name.contains("::"))
    }
}

/// The filterable data of a structured event, or the name and value pairs that an any holds.
fn fields_of(event: &Event) -> Option<Vec<Property>> {
    let StructuredEvent { event_type, data, body, .. } = StructuredEvent::decode(event).ok()?;
    if event_type.name != EventType::ANY {
        return Some(data);
    }
    let Value::Sequence(pairs) = body.value else { return None };
    let property = |pair: Value| match pair {
        Value::Struct(fields) => match <[_; 2]>::try_from(fields).ok()? {
            [(_, Value::Text(name)), (_, Value::Any(value))] => Some(Property { name, value: *value }),
            _ => None,
        },
        _ => None,
    };
    pairs.into_iter().map(property).collect()
}

impl Signatures {
    /// Gives each argument its parameter's type. After an error the writer is as it was.
    pub(super) fn write_arguments(
        &self,
        out: &mut Writer,
        event: &Event,
        operation: &Operation,
    ) -> Result<(), String> {
        let start = out.position();
        if cdr::copy_arguments(out, event, &operation.parameters) == Ok(true) {
            return Ok(());
        }
        out.truncate(start);
        let written = self.convert_arguments(out, event, operation);
        written.inspect_err(|_| out.truncate(start)).map_err(|cause| format!("{}: {cause}", operation.scoped))
    }

    fn convert_arguments(
        &self,
        out: &mut Writer,
        event: &Event,
        operation: &Operation,
    ) -> Result<(), String> {
        let mut fields = fields_of(event).ok_or("the event cannot be decoded")?;
        let mut take =
            |name: &str| fields.iter().position(|one| one.name == name).map(|at| fields.remove(at).value);
        take(OPERATION_FIELD);
        for parameter in &operation.parameters {
            let name = &parameter.name;
            // JSON shows a parameter that is itself named `operation` as a repeat of that name.
            let given = take(name)
                .or_else(|| take(&format!("{name}#2")))
                .ok_or_else(|| format!("the argument {name} is missing"))?;
            let written = match given {
                given if parameter.is_any() => cdr::write_any(out, &given),
                given if parameter.takes(&given.ty) => cdr::write_value(out, &given),
                given => {
                    let converted = data::convert_to(&parameter.ty, &given, &self.idl.types);
                    cdr::write_value(out, &converted.map_err(|cause| format!("{name}: {cause}"))?)
                }
            };
            written.map_err(|cause| format!("{name}: {cause}"))?;
        }
        Ok(())
    }
}

/// A call as an any consumer gets it: a PropertySeq that starts with the operation. `None` for other events.
pub(in crate::corba) fn call_as_any(event: &Event) -> Option<Event> {
    if event.form().shape != Shape::Structured || cdr::event_names(event).type_name != EventType::TYPED {
        return None;
    }
    let StructuredEvent { mut data, body, .. } = StructuredEvent::decode(event).ok()?;
    let operation =
        data.iter().position(|one| one.name == OPERATION_FIELD).filter(|_| body.value == Value::Null)?;
    data[..=operation].rotate_right(1);
    cdr::any_event(&Any::properties(data)).ok()
}
