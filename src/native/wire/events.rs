//! A frame's payload: events, each a length and then a StructuredEvent in little-endian CDR.

use std::ops::Range;

use super::{MAX_LIST, Malformed};
use crate::cdr::Writer;
use crate::model::Encoding;

const LENGTH_BYTES: usize = 4;

/// Appends the event that `write` writes, and returns its size. On failure `payload` is as it was.
#[inline]
pub(crate) fn put_event<E>(
    payload: &mut Vec<u8>,
    write: impl FnOnce(&mut Writer) -> Result<(), E>,
) -> Result<usize, E> {
    let start = payload.len();
    payload.extend_from_slice(&[0; LENGTH_BYTES]);
    let mut writer = Writer::appending(std::mem::take(payload), Encoding::NATIVE);
    let written = write(&mut writer);
    *payload = writer.into_bytes();
    written.inspect_err(|_| payload.truncate(start))?;
    let size = payload.len() - start - LENGTH_BYTES;
    payload[start..start + LENGTH_BYTES].copy_from_slice(&(size as u32).to_le_bytes());
    Ok(size)
}

/// Where each event's bytes lie. The iterator ends after an error.
pub(crate) fn event_ranges(payload: &[u8]) -> impl Iterator<Item = Result<Range<usize>, Malformed>> {
    let (mut at, mut count) = (0, 0);
    std::iter::from_fn(move || {
        let rest = payload.get(at..).filter(|rest| !rest.is_empty())?;
        let start = at + LENGTH_BYTES;
        let size = rest.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
        count += 1;
        let range = match size.filter(|&size| size <= payload.len() - start) {
            None => Err(Malformed::Truncated),
            Some(_) if count > MAX_LIST => Err(Malformed::TooManyEvents),
            Some(size) => Ok(start..start + size),
        };
        at = range.as_ref().map_or(payload.len(), |range| range.end);
        Some(range)
    })
}
