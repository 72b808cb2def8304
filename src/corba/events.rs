//! Events as the argument of a push or the result of a pull: one, or a batch for a sequence proxy.

use super::interface::Axes;
use super::typed::call_as_any;
use crate::broker::{Delivery, Pushed, long_work_if};
use crate::cdr::{self, Reader, Wrapping, Writer};
use crate::model::{Event, Shape, Style};

/// The fewest bytes that a structured event takes: three strings, two lists and a TypeCode.
const MIN_EVENT_BYTES: usize = 24;
/// A batch is routed and accepted in one step, which takes memory and time for each event.
pub(super) const MAX_BATCH_EVENTS: usize = 65_536;
/// Checking or re-encoding more than this would hold up the thread's other tasks.
pub(super) const LONG_WORK_BYTES: usize = 1 << 20;
/// omniORB refuses a message over 2 MiB. A single larger event is still sent, alone.
pub(super) const MAX_BATCH_BYTES: usize = (2 << 20) - (16 << 10);

pub(super) fn read_events(input: &mut Reader<'_>, axes: Axes) -> cdr::Result<Vec<Event>> {
    let count = if axes.style == Style::Sequence { input.count(MIN_EVENT_BYTES)? } else { 1 };
    if count > MAX_BATCH_EVENTS {
        return Err(cdr::Error::Limit("a batch has more than 65,536 events"));
    }
    long_work_if(input.remaining() > LONG_WORK_BYTES, || {
        let mut events = Vec::with_capacity(count);
        for _ in 0..count {
            events.push(cdr::read_event(input, axes.shape())?);
        }
        Ok(events)
    })
}

/// Writes the events that the peer can take and that fit, and tells which those were not.
/// If that is all of them, the writer is left as it was.
pub(super) fn write_events(
    out: &mut Writer,
    axes: Axes,
    wrapping: Wrapping,
    deliveries: &[Delivery],
) -> Pushed {
    let (start, mut written, mut outcome) = (out.position(), 0, Pushed::default());
    let count = (axes.style == Style::Sequence).then(|| out.reserve_u32());
    for (index, delivery) in deliveries.iter().enumerate() {
        let before = out.position();
        let write = || {
            let call = (axes.shape() == Shape::Any).then(|| call_as_any(&delivery.event)).flatten();
            cdr::write_wrapped_event(out, call.as_ref().unwrap_or(&delivery.event), axes.shape(), wrapping)
        };
        if let Err(cause) = long_work_if(delivery.event.bytes().len() > LONG_WORK_BYTES, write) {
            outcome.unencodable.push((index, cause.to_string()));
        } else if written > 0 && (count.is_none() || out.position() > MAX_BATCH_BYTES) {
            out.truncate(before);
            outcome.unsent = deliveries.len() - index;
            break;
        } else {
            written += 1;
        }
    }
    match count {
        _ if written == 0 => out.truncate(start),
        Some(position) => out.patch_u32(position, written),
        None => {}
    }
    outcome
}

/// What a `try_pull` that has no event returns all the same.
pub(super) fn write_no_event(out: &mut Writer, axes: Axes) {
    if axes.style == Style::Structured {
        (0..3).for_each(|_name| out.string_bytes(b""));
        (0..2).for_each(|_list| out.count(0));
    }
    // An empty sequence, or an any of the null type.
    out.u32(0);
}
