//! The records of a segment file. Each is a batch, after a header of little-endian numbers:
//!
//! | Bytes | Meaning |
//! |---|---|
//! | 8 | The first sequence number |
//! | 4 | The count of events |
//! | 4 | The size of the events |
//! | 4 | CRC-32 of the events |
//! | 4 | CRC-32 of the 20 bytes above |

use bytes::Buf;

use crate::client::publisher::batch::Batch;

pub(super) const EXTENSION: &str = "events";
pub(super) const HEADER_BYTES: usize = 24;
const CHECKED_BYTES: usize = 20;
/// A last record that fails its check and ends in this many zeros was never wholly written.
const UNWRITTEN_TAIL_BYTES: usize = 32;

pub(super) fn put_record(out: &mut Vec<u8>, batch: &Batch) {
    let start = out.len();
    out.extend_from_slice(&batch.first.to_le_bytes());
    for number in [batch.count as u32, batch.payload.len() as u32, crc32fast::hash(&batch.payload)] {
        out.extend_from_slice(&number.to_le_bytes());
    }
    out.extend_from_slice(&crc32fast::hash(&out[start..]).to_le_bytes());
    out.extend_from_slice(&batch.payload);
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
            Ok(batch) => {
                bytes += HEADER_BYTES + batch.payload.len();
                batches.push(batch);
            }
            Err(rest) => return Records { batches, bytes, rest },
        }
    }
}

fn read_record(bytes: &[u8]) -> Result<Batch, Rest> {
    let Some((header, after)) = bytes.split_at_checked(HEADER_BYTES) else {
        return Err(if bytes.is_empty() { Rest::Nothing } else { Rest::Unfinished });
    };
    // After a power cut a file may have its new length, with zeros where the data should be.
    let unwritten_from = |at: usize| bytes[at..].iter().all(|&byte| byte == 0);
    let mut fields = header;
    let (first, count, size) = (fields.get_u64_le(), fields.get_u32_le(), fields.get_u32_le() as usize);
    let (payload_sum, header_sum) = (fields.get_u32_le(), fields.get_u32_le());
    if header_sum != crc32fast::hash(&header[..CHECKED_BYTES]) || count == 0 || first > i64::MAX as u64 {
        return Err(if unwritten_from(HEADER_BYTES) { Rest::Unfinished } else { Rest::Damaged });
    }
    let payload = after.get(..size).ok_or(Rest::Unfinished)?;
    if crc32fast::hash(payload) != payload_sum {
        let tail = (HEADER_BYTES + size).saturating_sub(UNWRITTEN_TAIL_BYTES).max(HEADER_BYTES);
        return Err(if unwritten_from(tail) { Rest::Unfinished } else { Rest::Damaged });
    }
    Ok(Batch::stored(first, count.into(), payload.into()))
}
