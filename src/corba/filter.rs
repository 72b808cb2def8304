//! `Filter` and `MappingFilter`. A mapping filter's constraints each have a result, and are otherwise the same.

use std::mem::discriminant;
use std::sync::Arc;

use super::dispatch::{Caller, Outcome};
use super::faults::{no_such_operation, omg};
use super::marshal::{
    pack_any, read_event_types, read_ids, read_reference, unpack_any, write_event_types, write_ids,
    write_sequence,
};
use super::qos::only_reads;
use crate::broker::{Clause, ConstraintText, Error, Filter, long_work_if};
use crate::cdr::{self, Reader, StructuredEvent, Writer};
use crate::model::{Any, Event, EventType, Kind, MappedValue, Shape, Uid};
use crate::orb::{Call, ExceptionKind, Fault};

/// The fewest bytes that a constraint takes: a list of types and an expression.
const MIN_CONSTRAINT_BYTES: usize = 8;
/// Compiling or listing more text is long work, and so is deleting more constraints.
const MUCH_TEXT_BYTES: usize = 8 << 10;
const MANY_CONSTRAINTS: usize = 500;

impl Caller<'_> {
    pub async fn filter(&self, uid: Uid, call: &mut Call<'_>) -> Outcome {
        let broker = &self.corba.broker;
        let filter = broker.filter(uid)?;
        if !only_reads(call.operation) {
            self.require_authorship(&filter)?;
        }
        let default = filter.header.default_value.as_ref().map(|value| unpack_any(&value.any)).transpose()?;
        let is_large = filter.text_bytes() > MUCH_TEXT_BYTES || filter.clauses().len() > MANY_CONSTRAINTS;
        match (call.operation, &default) {
            ("_get_constraint_grammar", _) => call.out.string(&filter.header.grammar)?,
            ("_get_default_value", Some(default)) => cdr::write_any(&mut call.out, default)?,
            ("_get_value_type", Some(default)) => cdr::write_type_code(&mut call.out, &default.ty)?,
            ("add_constraints", None) | ("add_mapping_constraints", Some(_)) => {
                let texts = call.args.sequence(MIN_CONSTRAINT_BYTES, |input| {
                    with_result(read_expression(input)?, input, default.as_ref())
                })?;
                let add = |filter: &mut Filter| clauses_of(&filter.add(texts.clone())?, filter);
                let added = long_work_if(is_much(&texts), || broker.edit_filter(uid, add))
                    .await
                    .map_err(|error| refusal(error, texts))?;
                write_clauses(&mut call.out, &added)?;
            }
            ("modify_constraints", None) | ("modify_mapping_constraints", Some(_)) => {
                let deleted = read_ids(&mut call.args)?;
                let replaced = call.args.sequence(MIN_CONSTRAINT_BYTES, |input| {
                    let (text, id) = (read_expression(input)?, input.u32()?);
                    with_result(text, input, default.as_ref()).map(|text| (id, text))
                })?;
                let is_long =
                    deleted.len() > MANY_CONSTRAINTS || is_much(replaced.iter().map(|(_, text)| text));
                let modified = long_work_if(is_long, || {
                    broker.edit_filter(uid, |filter| filter.modify(&deleted, replaced.clone()))
                })
                .await;
                modified.map_err(|error| refusal(error, replaced.into_iter().map(|(_, text)| text)))?;
            }
            ("get_constraints", None) | ("get_mapping_constraints", Some(_)) => {
                write_clauses(&mut call.out, &clauses_of(&read_ids(&mut call.args)?, &filter)?)?;
            }
            ("get_all_constraints", None) | ("get_all_mapping_constraints", Some(_)) => {
                let list = || write_clauses(&mut call.out, &Vec::from_iter(filter.clauses().iter().cloned()));
                long_work_if(is_large, list)?;
            }
            ("remove_all_constraints", None) | ("remove_all_mapping_constraints", Some(_)) => {
                let clear = |filter: &mut Filter| {
                    filter.clear();
                    Ok(())
                };
                long_work_if(is_large, || broker.edit_filter(uid, clear)).await?;
            }
            ("destroy", _) => broker.destroy_filter(uid).await?,
            ("match" | "match_structured" | "match_typed", _) => {
                let event = read_subject(call.operation, &mut call.args)?;
                let clause = broker.run_filters(&event, |subject| {
                    filter.first_match(&if call.operation == "match_typed" {
                        subject.of_body()
                    } else {
                        subject
                    })
                });
                call.out.bool(clause.is_some());
                write_result(
                    &mut call.out,
                    clause.map_or(&filter.header.default_value, |clause| &clause.result),
                )?;
            }
            ("attach_callback", None) => {
                let nil = || ExceptionKind::BadParam.because("the callback is nil");
                let callback = self.corba.peer(read_reference(&mut call.args)?.ok_or_else(nil)?)?;
                call.out.u32(broker.edit_filter(uid, |filter| filter.attach_callback(callback)).await?);
            }
            ("detach_callback", None) => {
                let id = call.args.u32()?;
                broker.edit_filter(uid, |filter| filter.detach_callback(id)).await?;
            }
            ("get_callbacks", None) => {
                write_ids(&mut call.out, filter.callbacks().entries().map(|(id, _)| *id))
            }
            _ => return Err(no_such_operation()),
        }
        Ok(())
    }
}

pub(super) fn mapped_value(value: &Any) -> cdr::Result<MappedValue> {
    Ok(MappedValue { any: pack_any(value)?, integer: value.as_integer() })
}

fn is_much<'a>(texts: impl IntoIterator<Item = &'a ConstraintText>) -> bool {
    texts.into_iter().map(|text| MIN_CONSTRAINT_BYTES + text.bytes()).sum::<usize>() > MUCH_TEXT_BYTES
}

fn clauses_of(ids: &[u32], filter: &Filter) -> Result<Vec<Arc<Clause>>, Error> {
    ids.iter().map(|&id| filter.clause(id).cloned()).collect()
}

fn read_subject(operation: &str, input: &mut Reader<'_>) -> cdr::Result<Event> {
    match operation {
        "match" => cdr::read_event(input, Shape::Any),
        "match_structured" => cdr::read_event(input, Shape::Structured),
        _ => {
            let body = Any::properties(cdr::read_properties(input)?);
            let event_type = EventType::new("", EventType::TYPED);
            StructuredEvent { event_type, body, ..StructuredEvent::default() }.encode()
        }
    }
}

/// A `ConstraintExp`.
fn read_expression(input: &mut Reader<'_>) -> cdr::Result<ConstraintText> {
    Ok(ConstraintText { types: read_event_types(input)?, expression: input.string()?.into(), result: None })
}

fn write_expression(out: &mut Writer, types: &[EventType], expression: &str) -> cdr::Result<()> {
    write_event_types(out, types)?;
    out.string(expression)
}

/// Reads on to the result, if the filter is one with a `default`.
fn with_result(
    text: ConstraintText,
    input: &mut Reader<'_>,
    default: Option<&Any>,
) -> Outcome<ConstraintText> {
    let Some(default) = default else { return Ok(text) };
    let result = cdr::read_any(input)?;
    if has_type_of(&result, default) {
        return Ok(ConstraintText { result: Some(mapped_value(&result)?), ..text });
    }
    Err(Fault::user_with(omg!("CosNotifyFilter/InvalidValue"), move |out| {
        write_expression(out, &text.types, &text.expression)?;
        cdr::write_any(out, &result)
    }))
}

/// ORBs disagree on the width of a priority, so any integer stands for any other.
fn has_type_of(value: &Any, model: &Any) -> bool {
    let (kind, wanted) = (value.ty.kind(), model.ty.kind());
    let same_id = kind.name().map(|name| &name.id) == wanted.name().map(|name| &name.id);
    // An empty default names no type, so any result will do.
    matches!(wanted, Kind::Null | Kind::Void)
        || (value.as_integer().is_some() && model.as_integer().is_some())
        || (discriminant(kind) == discriminant(wanted) && same_id)
}

fn write_clauses(out: &mut Writer, clauses: &[Arc<Clause>]) -> cdr::Result<()> {
    write_sequence(out, clauses, |out, clause| {
        write_expression(out, clause.constraint.types(), clause.constraint.expression())?;
        out.u32(clause.id);
        write_result(out, &clause.result)
    })
}

fn write_result(out: &mut Writer, result: &Option<MappedValue>) -> cdr::Result<()> {
    result.iter().try_for_each(|result| cdr::write_any(out, &unpack_any(&result.any)?))
}

/// InvalidConstraint carries the one among the `given` constraints that is at fault.
fn refusal(error: Error, given: impl IntoIterator<Item = ConstraintText>) -> Fault {
    let index = if let Error::InvalidConstraint { index, .. } = error { Some(index) } else { None };
    match index.and_then(|index| given.into_iter().nth(index)) {
        Some(text) => Fault::user_with(omg!("CosNotifyFilter/InvalidConstraint"), move |out| {
            write_expression(out, &text.types, &text.expression)
        }),
        None => error.into(),
    }
}
