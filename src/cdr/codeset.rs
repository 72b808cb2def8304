//! Conversion between Rust text and the transmission code sets.

use std::borrow::Cow;

use super::{Error, Result};
use crate::model::{ByteOrder, CharSet, Encoding, WideText};

#[inline]
pub(super) fn strip_nul(bytes: &[u8]) -> Result<&[u8]> {
    match bytes {
        // Some old ORBs send the empty string without its NUL.
        [] => Ok(&[]),
        [text @ .., 0] => Ok(text),
        _ => Err(Error::Malformed("a string does not end with a NUL")),
    }
}

pub(super) fn decode(bytes: &[u8], chars: CharSet) -> Result<Cow<'_, str>> {
    if chars == CharSet::Latin1 && !bytes.is_ascii() {
        return Ok(Cow::Owned(bytes.iter().copied().map(char::from).collect()));
    }
    str::from_utf8(bytes).map(Cow::Borrowed).map_err(|_| Error::Conversion("a string is not valid UTF-8"))
}

pub(super) fn encode(text: &str, chars: CharSet) -> Result<Cow<'_, [u8]>> {
    if chars == CharSet::Utf8 || text.is_ascii() {
        return Ok(Cow::Borrowed(text.as_bytes()));
    }
    let latin1 = |c| u8::try_from(c).map_err(|_| Error::Conversion("a character is not in Latin-1"));
    text.chars().map(latin1).collect::<Result<_>>().map(Cow::Owned)
}

pub(super) fn units(bytes: &[u8], order: ByteOrder) -> Result<impl Iterator<Item = u16>> {
    let (pairs, []) = bytes.as_chunks::<2>() else {
        return Err(Error::Malformed("wide text has an odd number of bytes"));
    };
    Ok(pairs.iter().map(move |&pair| match order {
        ByteOrder::Big => u16::from_be_bytes(pair),
        ByteOrder::Little => u16::from_le_bytes(pair),
    }))
}

/// GIOP 1.2 wide text is big-endian, whatever the message's order, unless it starts with a mark.
pub(super) fn strip_byte_order_mark(bytes: &[u8]) -> (&[u8], ByteOrder) {
    match bytes {
        [0xff, 0xfe, rest @ ..] => (rest, ByteOrder::Little),
        [0xfe, 0xff, rest @ ..] => (rest, ByteOrder::Big),
        _ => (bytes, ByteOrder::Big),
    }
}

/// How many bytes a wide string has for each one that its length counts.
pub(super) fn wide_length_unit(encoding: Encoding) -> usize {
    if encoding.wide == WideText::Bytes { 1 } else { 2 }
}

/// Decodes what follows a wide string's length.
pub(super) fn decode_wide(bytes: &[u8], encoding: Encoding) -> Result<String> {
    let (text, order) = match bytes {
        _ if encoding.wide == WideText::Bytes => strip_byte_order_mark(bytes),
        [] => (bytes, encoding.order),
        [text @ .., 0, 0] => (text, encoding.order),
        _ => return Err(Error::Malformed("a wide string does not end with a NUL")),
    };
    decode_utf16(units(text, order)?)
}

fn decode_utf16(units: impl Iterator<Item = u16>) -> Result<String> {
    char::decode_utf16(units)
        .map(|c| c.map_err(|_| Error::Conversion("wide text has an unpaired surrogate")))
        .collect()
}
