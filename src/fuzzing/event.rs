//! TypeCodes and values, as events of either shape.

use serde_json::{Map, Value};

use crate::cdr::{self, Error, Reader, StructuredEvent, Writer};
use crate::data;
use crate::model::{ByteOrder, Contents, Encoding, Event, Form, Shape};

/// The form that it comes in, the form that it goes out in, where a GIOP 1.1 fragment starts, and the event.
pub fn event(data: &[u8]) {
    let [from, to, fragment, bytes @ ..] = data else { return };
    cdr::fuzzing::compare_short_cut(bytes, form(*from));
    let fragment_starts = [usize::from(*fragment) * 4];
    let is_fragmented = (1..bytes.len()).contains(&fragment_starts[0]);
    let reader = reader(form(*from), bytes).with_fragments(&fragment_starts[..usize::from(is_fragmented)]);
    let Ok(event) = cdr::read_event(&mut { reader }, form(*from).shape) else { return };
    use_up(&event);
    assert_eq!(read_whole(event.form(), event.bytes()).as_ref(), Ok(&event), "what is kept stands alone");

    let to = form(*to);
    let shown = json(&event);
    let Some(carried) = carry(&event, to) else { return };
    assert_eq!(carry(&event, to).as_ref(), Some(&carried), "a kept variant is what was first written");
    let loses_wrapper = event.form().shape == Shape::Structured
        && to.shape == Shape::Any
        && event.contents().has(Contents::OTHER_SHAPE);
    if loses_wrapper {
        return;
    }
    if let (Some(sent), Some(received)) = (shown, json(&carried)) {
        assert_eq!(sent, received);
    }
    if let (Some(sent), Some(received)) = (canonical(&event), canonical(&carried)) {
        assert_eq!(sent.bytes(), received.bytes());
    }
}

/// The low four bits choose the encoding, the next the shape, and the next the phase.
pub(super) fn form(byte: u8) -> Form {
    Form {
        encoding: Encoding::from_byte(byte & 0xf).unwrap_or(Encoding::NATIVE),
        shape: if byte & 0x10 == 0 { Shape::Any } else { Shape::Structured },
        phase: if byte & 0x20 == 0 { 0 } else { 4 },
    }
}

pub(super) fn reader(form: Form, bytes: &[u8]) -> Reader<'_> {
    Reader::at_offset(bytes, form.phase.into(), form.encoding)
}

fn read_whole(form: Form, bytes: &[u8]) -> cdr::Result<Event> {
    let mut reader = reader(form, bytes);
    cdr::read_event(&mut reader, form.shape).inspect(|_| assert_eq!(reader.remaining(), 0))
}

/// Sends an accepted event over a connection and takes it in again. Only its text or a limit may stop that.
pub(super) fn carry(event: &Event, to: Form) -> Option<Event> {
    let mut writer = Writer::new(to.encoding);
    writer.raw(&[0; 4][..to.phase.into()]);
    match cdr::write_event(&mut writer, event, to.shape).map_err(|unencodable| unencodable.0) {
        Ok(()) => within_limits(read_whole(to, &writer.as_bytes()[to.phase.into()..])),
        Err(Error::Conversion(_) | Error::WideTextIllegal | Error::Limit(_)) => None,
        Err(error) => panic!("an accepted event cannot be written: {error}"),
    }
}

fn within_limits<T>(outcome: cdr::Result<T>) -> Option<T> {
    match outcome {
        Err(Error::Limit(_)) => None,
        other => Some(other.expect("an accepted event stays readable")),
    }
}

fn json(event: &Event) -> Option<Map<String, Value>> {
    within_limits(StructuredEvent::decode(event))?;
    Some(
        data::Contents::of(event)
            .and_then(|contents| contents.to_json())
            .expect("every tree has a JSON form"),
    )
}

/// Trees that went through the same writer are equal exactly if their bytes are.
fn canonical(event: &Event) -> Option<Event> {
    StructuredEvent::decode(event).and_then(|tree| tree.encode()).ok()
}

/// Does all that the service does with an event, which may be a damaged one from a store.
pub(super) fn use_up(event: &Event) {
    let _ = (cdr::event_names(event), cdr::header_qos(event));
    let _ = data::Contents::of(event).and_then(|contents| contents.to_json());
    let big = Encoding { order: ByteOrder::Big, ..Encoding::NATIVE };
    let _ = cdr::write_event(&mut Writer::new(big), event, Shape::Structured);
}
