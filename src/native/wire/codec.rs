//! Frames to and from bytes. This is the only module that knows bincode.

use std::fmt;
use std::marker::PhantomData;

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bytes::Bytes;
use serde::de::{DeserializeOwned, Error as _, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{MAX_LIST, MAX_MESSAGE_BYTES, Malformed};

/// bincode allocates for a string before reading it, and counts each integer at its full width.
const DECODE_BUDGET: usize = 2 * MAX_MESSAGE_BYTES;
const FORMAT: Configuration<LittleEndian, Varint, Limit<DECODE_BUDGET>> =
    bincode::config::standard().with_limit();

/// The messages of one direction: an enum whose variant number is the kind.
pub(crate) trait Message: Serialize + DeserializeOwned {
    /// How many kinds this version knows.
    const KINDS: u8;

    /// Reads the fields that the message's kind has gained since its first release, which serde skips.
    fn read_appended(&mut self, _: &mut Appended<'_>) -> Result<(), Malformed> {
        Ok(())
    }
}

/// The bytes after a message's original fields.
pub(crate) struct Appended<'a>(&'a [u8]);

impl Appended<'_> {
    /// Reads the next field. It keeps its default if the sender is older than the field.
    pub(super) fn read<T: DeserializeOwned>(&mut self, field: &mut T) -> Result<(), Malformed> {
        if !self.0.is_empty() {
            (*field, self.0) = take(self.0)?;
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Frame<M> {
    /// Its bytes on the wire.
    pub size: usize,
    pub session: u32,
    /// `None` is a kind that a later release added.
    pub message: Option<M>,
    pub payload: Bytes,
}

/// The three little-endian numbers that start a frame.
pub(super) struct Header {
    pub message_bytes: usize,
    pub payload_bytes: usize,
    pub session: u32,
}

impl Header {
    pub const BYTES: usize = 12;

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let number = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        Some(Self {
            message_bytes: number(0)? as usize,
            payload_bytes: number(4)? as usize,
            session: number(8)?,
        })
    }
}

pub(crate) fn put_frame(out: &mut Vec<u8>, session: u32, message: &impl Message, payload: &[u8]) {
    put_frame_head(out, session, message, payload.len());
    out.extend_from_slice(payload);
}

/// All of a frame but its payload, which must follow.
pub(crate) fn put_frame_head(out: &mut Vec<u8>, session: u32, message: &impl Message, payload_bytes: usize) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    out.extend_from_slice(&(payload_bytes as u32).to_le_bytes());
    out.extend_from_slice(&session.to_le_bytes());
    let size = bincode::serde::encode_into_std_write(message, out, FORMAT)
        .expect("messages are plain data, and writing to a vector cannot fail");
    out[start..start + 4].copy_from_slice(&(size as u32).to_le_bytes());
}

/// Bytes after the last known field are ignored, so that a later release can add fields.
pub(super) fn decode<M: Message>(bytes: &[u8]) -> Result<Option<M>, Malformed> {
    if bytes.first().is_some_and(|&kind| kind >= M::KINDS) {
        return Ok(None);
    }
    let (mut message, rest) = take::<M>(bytes)?;
    message.read_appended(&mut Appended(rest))?;
    Ok(Some(message))
}

/// A value, and the bytes after it.
fn take<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8]), Malformed> {
    match bincode::serde::decode_from_slice(bytes, FORMAT) {
        Ok((value, size)) => Ok((value, &bytes[size..])),
        Err(error) => Err(Malformed::Message(error.to_string())),
    }
}

/// Reads a list, and refuses an excessive count before making room for it.
pub(super) fn capped<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    struct List<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
        type Value = Vec<T>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(out, "at most {MAX_LIST} entries")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Vec<T>, A::Error> {
            let count = entries.size_hint().unwrap_or(usize::MAX);
            if count > MAX_LIST {
                return Err(A::Error::invalid_length(count, &self));
            }
            let mut list = Vec::with_capacity(count);
            while let Some(entry) = entries.next_element()? {
                list.push(entry);
            }
            Ok(list)
        }
    }

    input.deserialize_seq(List(PhantomData))
}
