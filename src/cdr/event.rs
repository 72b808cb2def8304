//! Takes events in from a connection.

use super::encoder::{Encoder, TOO_LARGE};
use super::input::Input;
use super::instance::Follow;
use super::sink::Skip;
use super::{Error, Reader, Result, Writer, flat};
use crate::model::{CharSet, Contents, Encoding, Event, Form, Shape};

/// Checks one event and keeps its bytes. Those that only make sense where they stand are rewritten.
#[inline]
pub(crate) fn read_event(reader: &mut Reader<'_>, shape: Shape) -> Result<Event> {
    reader.align(4);
    let start = reader.position();
    let form = form_at(reader, shape);
    let rest = reader.take(reader.remaining())?;
    if let Some((size, contents)) = flat::measure(rest, form).filter(|_| !reader.is_fragmented()) {
        reader.seek(start + size)?;
        return Ok(Event::new(form, contents, &rest[..size]));
    }
    read_intricate_event(reader, shape, start)
}

/// The event, if it is a flat one that fills `bytes`. It spares the reader, which costs as much as the check.
#[inline]
pub(crate) fn flat_event(bytes: &[u8], form: Form) -> Option<Event> {
    let (size, contents) = flat::measure(bytes, form)?;
    (size == bytes.len()).then(|| Event::new(form, contents, bytes))
}

#[inline(never)]
fn read_intricate_event(reader: &mut Reader<'_>, shape: Shape, start: usize) -> Result<Event> {
    reader.seek(start)?;
    if let Some(event) = walk_event(reader, shape)? {
        return Ok(event);
    }
    reader.seek(start)?;
    rewrite(reader, shape, |writer| Encoder::new(writer))
}

#[inline]
fn form_at(reader: &Reader<'_>, shape: Shape) -> Form {
    Form {
        shape,
        encoding: Encoding { chars: kept_chars(reader), ..reader.encoding() },
        phase: reader.phase() as u8,
    }
}

/// The code set in which what `reader` holds is kept: its own, unless the store has no tag for that.
#[inline]
fn kept_chars(reader: &Reader<'_>) -> CharSet {
    match reader.encoding().chars {
        CharSet::Latin1 => CharSet::Latin1,
        _ => CharSet::Utf8,
    }
}

/// An event that is a plain any.
#[cfg(feature = "server")]
pub(crate) fn any_event(any: &crate::model::Any) -> Result<Event> {
    let mut writer = Writer::new(Encoding::NATIVE);
    super::write_any(&mut writer, any)?;
    read_event(&mut Reader::new(writer.as_bytes(), Encoding::NATIVE), Shape::Any)
}

/// A reader at the start of an event's bytes.
#[inline]
pub(super) fn reader_of(event: &Event) -> Reader<'_> {
    Reader::at_offset(event.bytes(), event.form().phase.into(), event.form().encoding)
}

/// A reader at the event of the other shape that `event` wraps.
pub(super) fn reader_of_wrapped(event: &Event) -> Result<Reader<'_>> {
    let mut reader = reader_of(event);
    match event.form().shape {
        Shape::Any => drop(Input::new(&mut reader).type_code()?),
        Shape::Structured => drop(Input::new(&mut reader).structured_head(&mut Skip)?),
    }
    reader.align(4);
    Ok(reader)
}

/// Checks an event of any kind. `None` is one that needs rewriting.
pub(super) fn walk_event(reader: &mut Reader<'_>, shape: Shape) -> Result<Option<Event>> {
    let (start, form) = (reader.position(), form_at(reader, shape));
    let steps = reader.steps;
    let mut input = Input::new(reader);
    input.checking_from = Some(start);
    if input.event(&mut Skip, shape)? {
        input.contents.add(Contents::OTHER_SHAPE);
    }
    let changes_chars = form.encoding != input.reader.encoding() && input.contents.has(Contents::NON_ASCII);
    let needs_rewriting = input.irregular || changes_chars || input.unportable && !input.has_unknown_state;
    let (contents, has_unknown_state) = (input.contents, input.has_unknown_state);
    if !needs_rewriting {
        if has_unknown_state {
            reader.seek(start)?;
            Input::new(reader).event(&mut Follow::default(), shape)?;
        }
        reader.check_event_steps(start, steps)?;
    }
    Ok((!needs_rewriting && !reader.is_fragmented()).then(|| Event::new(form, contents, reader.since(start))))
}

#[cold]
pub(super) fn rewrite(
    reader: &mut Reader<'_>,
    shape: Shape,
    encoder: fn(&mut Writer) -> Encoder<'_>,
) -> Result<Event> {
    let mut writer = Writer::new(Encoding::NATIVE);
    let room = reader.max_expanded_bytes().checked_sub(reader.rewritten_bytes).ok_or(TOO_LARGE)?;
    Input::new(reader).event(&mut encoder(&mut writer).writing_at_most(room), shape)?;
    reader.rewritten_bytes += writer.position();
    walk_event(&mut Reader::new(writer.as_bytes(), Encoding::NATIVE), shape)?
        .ok_or(Error::Malformed("an event cannot stand on its own"))
}
