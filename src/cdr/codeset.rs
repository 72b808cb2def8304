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
    if chars != CharSet::Utf8 && !bytes.is_ascii() {
        let changed = |byte| changes(chars).iter().find(|(code, _)| *code == byte).map(|&(_, letter)| letter);
        return Ok(Cow::Owned(bytes.iter().map(|&byte| changed(byte).unwrap_or(byte.into())).collect()));
    }
    str::from_utf8(bytes).map(Cow::Borrowed).map_err(|_| Error::Conversion("a string is not valid UTF-8"))
}

pub(super) fn encode(text: &str, chars: CharSet) -> Result<Cow<'_, [u8]>> {
    if chars == CharSet::Utf8 || text.is_ascii() {
        return Ok(Cow::Borrowed(text.as_bytes()));
    }
    let byte = |letter| {
        let changed = changes(chars).iter().find(|(_, other)| *other == letter).map(|&(code, _)| code);
        let kept =
            || u8::try_from(letter).ok().filter(|byte| changes(chars).iter().all(|(code, _)| code != byte));
        changed.or_else(kept).ok_or(Error::Conversion("a character is not in the peer's code set"))
    };
    text.chars().map(byte).collect::<Result<_>>().map(Cow::Owned)
}

/// Where a code set of one byte for each character differs from Latin-1.
fn changes(chars: CharSet) -> &'static [(u8, char)] {
    match chars {
        #[cfg(feature = "server")]
        CharSet::Latin9 => &[
            (0xa4, '€'),
            (0xa6, 'Š'),
            (0xa8, 'š'),
            (0xb4, 'Ž'),
            (0xb8, 'ž'),
            (0xbc, 'Œ'),
            (0xbd, 'œ'),
            (0xbe, 'Ÿ'),
        ],
        _ => &[],
    }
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
