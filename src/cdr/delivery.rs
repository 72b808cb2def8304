//! Writes events out in the form that a consumer's connection needs.

use std::sync::LazyLock;

use super::dialect::Dialect;
use super::encoder::Encoder;
use super::event::{reader_of, reader_of_wrapped};
use super::input::Input;
use super::type_parser::TK_STRUCT;
use super::{Error, Reader, Result, Writer, write_type_code};
use crate::model::{Contents, Encoding, Event, EventType, Form, STRUCTURED_EVENT, Shape, TypeCode, WideText};

/// An event that one consumer's connection cannot carry, such as wide text in GIOP 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub(crate) struct Unencodable(pub Error);

/// Writes an event as an any or a StructuredEvent, wrapping or unwrapping it as need be.
/// After an error the writer is as it was.
#[inline]
pub(crate) fn write_event(
    writer: &mut Writer,
    event: &Event,
    shape: Shape,
) -> std::result::Result<(), Unencodable> {
    let start = writer.position();
    if event.form() == (Form { shape, encoding: writer.encoding(), phase: writer.phase() as u8 })
        && !event.contents().has(Contents::WIDE_TEXT)
        && !event.contents().has(Contents::DIALECT)
    {
        writer.raw(event.bytes());
        return Ok(());
    }
    translate(writer, event, shape).map_err(|error| {
        writer.truncate(start);
        Unencodable(error)
    })
}

/// How an event reaches a consumer of the other shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Wrapping {
    /// It is wrapped, unless it is itself a wrapper: then it is unwrapped.
    #[default]
    Standard,
    /// It is always wrapped, as by omniNotify.
    Always,
    /// As by TAO: always, and an any lies in one more any.
    Nested,
}

/// Like [`write_event`], for consumers that were written for another service.
#[inline]
pub(crate) fn write_wrapped_event(
    writer: &mut Writer,
    event: &Event,
    shape: Shape,
    wrapping: Wrapping,
) -> std::result::Result<(), Unencodable> {
    let (start, own_shape) = (writer.position(), event.form().shape);
    if wrapping == Wrapping::Standard || shape == own_shape {
        return write_event(writer, event, shape);
    }
    write_wrapper(writer, shape);
    if wrapping == Wrapping::Nested && shape == Shape::Structured {
        write_type_code(writer, &TypeCode::ANY).map_err(Unencodable)?;
    }
    write_event(writer, event, own_shape).inspect_err(|_| writer.truncate(start))
}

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
    if contents.has(Contents::DIALECT) && writer.dialect != Dialect::AsWritten {
        // Variants are kept by form alone, so this one cannot be.
        Input::new(&mut reader).event(&mut Encoder::new(writer), shape)?;
    } else if to == from && !may_refer_back && !wide_is_illegal {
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
