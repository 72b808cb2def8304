//! The records of a segment file. Each is a batch, after a header of little-endian numbers:
//!
//! | Bytes | Meaning |
//! |---|---|
//! | 8 | The first sequence number |
//! | 2 | The count of events |
//! | 2 | The size of the optional fields |
//! | 4 | The size of the body |
//! | 4 | CRC-32 of the body |
//! | 4 | CRC-32 of the 20 bytes above |
//!
//! The body is the optional fields, as a JSON object if there are any, and then the events.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use crate::client::publisher::batch::Batch;
use crate::client::publisher::storage::Storage;

pub(super) const EXTENSION: &str = "events";
pub(super) const HEADER_BYTES: usize = 24;
const CHECKED_BYTES: usize = 20;
/// A last record that fails its check and ends in this many zeros was never wholly written.
const UNWRITTEN_TAIL_BYTES: usize = 32;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Optional {
    /// The events follow their channel. Otherwise they are Guaranteed.
    unmarked: bool,
}

fn optional_fields(batch: &Batch) -> Vec<u8> {
    let fields = Optional { unmarked: batch.storage == Storage::Unmarked };
    if fields == Optional::default() {
        Vec::new()
    } else {
        serde_json::to_vec(&fields).expect("it is plain data")
    }
}

pub(super) fn record_bytes(batch: &Batch) -> usize {
    HEADER_BYTES + optional_fields(batch).len() + batch.payload.len()
}

pub(super) fn put_record(out: &mut Vec<u8>, batch: &Batch) {
    let (start, optional) = (out.len(), optional_fields(batch));
    let body = [&optional[..], &batch.payload].concat();
    out.put_u64_le(batch.first);
    out.put_u16_le(batch.count as u16);
    out.put_u16_le(optional.len() as u16);
    out.put_u32_le(body.len() as u32);
    out.put_u32_le(crc32fast::hash(&body));
    out.put_u32_le(crc32fast::hash(&out[start..]));
    out.extend_from_slice(&body);
}

/// What follows a file's sound records.
#[derive(Debug, PartialEq)]
pub(super) enum Rest {
    Nothing,
    /// What a write that was cut short leaves: part of a record, or zeros.
    Unfinished,
    Damaged,
}

pub(super) struct Records {
    pub batches: Vec<Batch>,
    pub bytes: usize,
    pub rest: Rest,
}

pub(super) fn read_records(file: &[u8]) -> Records {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    loop {
        match read_record(&file[bytes..]) {
            Ok((batch, size)) => {
                bytes += size;
                batches.push(batch);
            }
            Err(rest) => return Records { batches, bytes, rest },
        }
    }
}

/// A batch, and the size of its record.
fn read_record(bytes: &[u8]) -> Result<(Batch, usize), Rest> {
    let Some((header, after)) = bytes.split_at_checked(HEADER_BYTES) else {
        return Err(if bytes.is_empty() { Rest::Nothing } else { Rest::Unfinished });
    };
    // After a power cut a file may have its new length, with zeros where the data should be.
    let unwritten_from = |at: usize| bytes[at..].iter().all(|&byte| byte == 0);
    let mut fields = header;
    let (first, count, optional_bytes) = (fields.get_u64_le(), fields.get_u16_le(), fields.get_u16_le());
    let size = fields.get_u32_le() as usize;
    let (body_sum, header_sum) = (fields.get_u32_le(), fields.get_u32_le());
    if header_sum != crc32fast::hash(&header[..CHECKED_BYTES]) || count == 0 || first > i64::MAX as u64 {
        return Err(if unwritten_from(HEADER_BYTES) { Rest::Unfinished } else { Rest::Damaged });
    }
    let body = after.get(..size).ok_or(Rest::Unfinished)?;
    if crc32fast::hash(body) != body_sum {
        let tail = (HEADER_BYTES + size).saturating_sub(UNWRITTEN_TAIL_BYTES).max(HEADER_BYTES);
        return Err(if unwritten_from(tail) { Rest::Unfinished } else { Rest::Damaged });
    }
    let (optional, events) = body.split_at_checked(optional_bytes.into()).ok_or(Rest::Damaged)?;
    let Optional { unmarked } = match optional {
        [] => Optional::default(),
        json => serde_json::from_slice(json).map_err(|_| Rest::Damaged)?,
    };
    let storage = if unmarked { Storage::Unmarked } else { Storage::Guaranteed };
    Ok((Batch::stored(storage, first, count.into(), events.into()), HEADER_BYTES + size))
}
