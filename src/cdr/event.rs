//! Takes events in from a connection, and writes them out in the form that another one needs.

use std::sync::LazyLock;

use super::encoder::Encoder;
use super::input::Input;
use super::type_parser::TK_STRUCT;
use super::walk::Skip;
use super::{Error, Reader, Result, Writer, write_any, write_type_code};
use crate::model::{Any, Contents, Encoding, Event, EventType, Form, STRUCTURED_EVENT, Shape, WideText};

/// An event that one consumer's connection cannot carry, such as wide text in GIOP 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub(crate) struct Unencodable(pub Error);

/// Checks one event and keeps its bytes. Those that only make sense where they stand are rewritten.
#[inline]
pub(crate) fn read_event(reader: &mut Reader<'_>, shape: Shape) -> Result<Event> {
    reader.align(4);
    let start = reader.position();
    if let Some(event) = copy_event(reader, shape)? {
        return Ok(event);
    }
    reader.seek(start)?;
    rewrite(reader, shape, |writer| Encoder::new(writer))
}

/// Checks a tag and bytes of the kind that [`Event::to_stored`] gives, when they come from a peer.
pub(crate) fn checked_event(tag: u16, bytes: &[u8]) -> Result<Event> {
    let form = Form::from_tag(tag).ok_or(Error::Malformed("an event's form is unknown"))?;
    let mut reader = Reader::at_offset(bytes, form.phase.into(), form.encoding);
    let event = read_event(&mut reader, form.shape)?;
    if reader.remaining() > 0 {
        return Err(Error::Malformed("an event is followed by stray bytes"));
    }
    Ok(event)
}

/// An event that is a plain any.
pub(crate) fn any_event(any: &Any) -> Result<Event> {
    let mut writer = Writer::new(Encoding::NATIVE);
    write_any(&mut writer, any)?;
    read_event(&mut Reader::new(writer.as_bytes(), Encoding::NATIVE), Shape::Any)
}

/// Writes an event as an any or a StructuredEvent, wrapping or unwrapping it as need be.
/// After an error the writer is as it was.
#[inline]
pub(crate) fn write_event(
    writer: &mut Writer,
    event: &Event,
    shape: Shape,
) -> std::result::Result<(), Unencodable> {
    let start = writer.position();
    translate(writer, event, shape).map_err(|error| {
        writer.truncate(start);
        Unencodable(error)
    })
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

/// The same event with its value types out of their chunks.
pub(super) fn flatten(event: &Event) -> Result<Event> {
    rewrite(&mut reader_of(event), event.form().shape, |writer| Encoder::flattening(writer))
}

#[inline]
fn copy_event(reader: &mut Reader<'_>, shape: Shape) -> Result<Option<Event>> {
    let start = reader.position();
    let form = Form { shape, encoding: reader.encoding(), phase: reader.phase() as u8 };
    let mut input = Input::new(reader);
    input.checking_from = Some(start);
    if input.event(&mut Skip, shape)? {
        input.contents.add(Contents::OTHER_SHAPE);
    }
    let needs_rewriting = input.irregular || input.unportable && !input.has_unknown_state;
    let contents = input.contents;
    Ok((!needs_rewriting && !reader.is_fragmented()).then(|| Event::new(form, contents, reader.since(start))))
}

#[cold]
fn rewrite(reader: &mut Reader<'_>, shape: Shape, encoder: fn(&mut Writer) -> Encoder<'_>) -> Result<Event> {
    // Its own code set, since a Latin-1 char may have no place in UTF-8.
    let encoding = Encoding { chars: reader.encoding().chars, ..Encoding::NATIVE };
    let mut writer = Writer::new(encoding);
    Input::new(reader).event(&mut encoder(&mut writer), shape)?;
    copy_event(&mut Reader::new(writer.as_bytes(), encoding), shape)?
        .ok_or(Error::Malformed("an event cannot stand on its own"))
}

#[inline]
fn translate(writer: &mut Writer, event: &Event, shape: Shape) -> Result<()> {
    let own_shape = event.form().shape;
    if shape != own_shape {
        if event.contents().has(Contents::OTHER_SHAPE) {
            return write_rest(writer, event, reader_of_wrapped(event)?, shape);
        }
        write_wrapper(writer, shape);
    }
    write_rest(writer, event, reader_of(event), own_shape)
}

/// What makes an event of `shape` out of one of the other shape that follows it.
fn write_wrapper(writer: &mut Writer, shape: Shape) {
    static STRUCTURED_EVENT_PARAMETERS: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut writer = Writer::new(Encoding::NATIVE);
        write_type_code(&mut writer, &STRUCTURED_EVENT).expect("the standard type is ASCII and shallow");
        writer.into_bytes().split_off(8)
    });
    match shape {
        Shape::Any => {
            writer.u32(TK_STRUCT);
            writer.octets(&STRUCTURED_EVENT_PARAMETERS);
        }
        Shape::Structured => {
            for name in ["", EventType::ANY, ""] {
                writer.string_bytes(name.as_bytes());
            }
            writer.count(0);
            writer.count(0);
        }
    }
}

/// Writes the event's bytes from where `reader` stands, which are a value of `shape`.
#[inline]
fn write_rest(writer: &mut Writer, event: &Event, mut reader: Reader<'_>, shape: Shape) -> Result<()> {
    writer.align(4);
    let contents = event.contents();
    let from = Form { shape, encoding: reader.encoding(), phase: reader.phase() as u8 };
    // Differences that do not matter to this event are left out, so that they share one variant.
    let mut to = from;
    to.encoding.order = writer.encoding().order;
    if contents.has(Contents::ALIGNED_TO_8) {
        to.phase = writer.phase() as u8;
    }
    if contents.has(Contents::NON_ASCII) {
        to.encoding.chars = writer.encoding().chars;
    }
    if contents.has(Contents::WIDE_TEXT) {
        to.encoding.wide = writer.encoding().wide;
    }
    let may_refer_back = reader.position() > 0 && contents.has(Contents::VALUE_TYPES);
    let wide_is_illegal = contents.has(Contents::WIDE_TEXT) && to.encoding.wide == WideText::Illegal;
    if to == from && !may_refer_back && !wide_is_illegal {
        writer.raw(&event.bytes()[reader.position()..]);
    } else if let Some(bytes) = event.variant(to) {
        writer.raw(bytes);
    } else {
        let start = writer.position();
        Input::new(&mut reader).event(&mut Encoder::new(writer), shape)?;
        event.keep_variant(to, &writer.as_bytes()[start..]);
    }
    Ok(())
}
