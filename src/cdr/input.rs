//! Reads the leaves of a value, across the chunks of value types, and notes what it meets.

use std::borrow::Cow;

use super::leaf::{self, Leaf};
use super::limits::MAX_DEPTH;
use super::value_header::VALUE_TAG;
use super::{Error, Reader, Result, codeset};
use crate::model::{CharSet, Contents, Kind, ObjectRef, WideText};

pub(super) struct Input<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub contents: Contents,
    /// The bytes cannot be passed on as they are: they refer to their surroundings, or bend a rule.
    pub irregular: bool,
    /// The bytes are legal, but some ORB cannot read them.
    pub unportable: bool,
    /// A value type has state that its TypeCode does not describe, which only a copy preserves.
    pub has_unknown_state: bool,
    /// Where the event starts, while one is being checked.
    pub checking_from: Option<usize>,
    pub chunks: Chunks,
    depth: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Chunks {
    /// Where the current chunk ends, if the data is chunked.
    pub end: Option<usize>,
    /// How many chunked values are open.
    pub level: u32,
    /// The outermost level that an end tag has already closed.
    pub closed_to: Option<u32>,
    /// Where the latest end tag ends.
    pub after_end_tag: usize,
}

impl<'r, 'a> Input<'r, 'a> {
    #[inline]
    pub fn new(reader: &'r mut Reader<'a>) -> Self {
        let (contents, irregular, unportable, has_unknown_state, checking_from, chunks, depth) =
            Default::default();
        Self { reader, contents, irregular, unportable, has_unknown_state, checking_from, chunks, depth }
    }

    /// Runs `read` one level deeper.
    #[inline]
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(Error::Limit("values are nested too deeply"));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// The reader, ready for a primitive of this alignment.
    #[inline]
    pub fn data(&mut self, alignment: usize) -> Result<&mut Reader<'a>> {
        if self.chunks.end.is_some() && self.leave_spent_chunk(alignment)? {
            let length = self.reader.u32()?;
            self.open_chunk(length)?;
        }
        Ok(self.reader)
    }

    /// Moves to the end of the current chunk, if it has no room for a primitive of this alignment.
    #[cold]
    pub fn leave_spent_chunk(&mut self, alignment: usize) -> Result<bool> {
        let Some(end) = self.chunks.end else { return Ok(false) };
        if self.chunks.closed_to.is_some() || self.reader.position() > end {
            return Err(Error::Malformed("a value type's state runs past its chunks"));
        }
        let spent = self.reader.padded(alignment) >= end;
        if spent {
            self.reader.seek(end)?;
        }
        Ok(spent)
    }

    #[cold]
    pub fn open_chunk(&mut self, length: u32) -> Result<()> {
        if !(1..VALUE_TAG).contains(&length) || length as usize > self.reader.remaining() {
            return Err(Error::Malformed("a chunk of a value type has an impossible length"));
        }
        self.chunks.end = Some(self.reader.position() + length as usize);
        Ok(())
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.data(4)?.u32()
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<Cow<'a, [u8]>> {
        match self.chunks.end {
            None => self.reader.take(count).map(Cow::Borrowed),
            Some(_) => self.gather(count).map(Cow::Owned),
        }
    }

    #[cold]
    fn gather(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut gathered = Vec::new();
        while gathered.len() < count {
            let position = self.data(1)?.position();
            let in_chunk = self.chunks.end.map_or(0, |end| end - position);
            gathered.extend_from_slice(self.reader.take(in_chunk.min(count - gathered.len()))?);
        }
        Ok(gathered)
    }

    #[inline(always)]
    pub fn string(&mut self, bound: u32) -> Result<Leaf<'a>> {
        let length = self.u32()?;
        let text = match self.bytes(length as usize)? {
            Cow::Borrowed(bytes) => Cow::Borrowed(codeset::strip_nul(bytes)?),
            Cow::Owned(bytes) => Cow::Owned(codeset::strip_nul(&bytes)?.to_vec()),
        };
        self.irregular |= length == 0;
        if !text.is_ascii() {
            return self.non_ascii(text, bound);
        }
        check_bound(text.len(), bound)?;
        Ok(Leaf::Ascii(text))
    }

    fn non_ascii(&mut self, bytes: Cow<'a, [u8]>, bound: u32) -> Result<Leaf<'a>> {
        self.contents.add(Contents::NON_ASCII);
        let chars: CharSet = self.reader.encoding().chars;
        let text = match bytes {
            Cow::Borrowed(bytes) => codeset::decode(bytes, chars)?,
            Cow::Owned(bytes) => codeset::decode(&bytes, chars)?.into_owned().into(),
        };
        bounded_text(text, bound)
    }

    fn wide_string(&mut self, bound: u32) -> Result<Leaf<'a>> {
        self.contents.add(Contents::WIDE_TEXT);
        let encoding = self.reader.encoding();
        let length = self.u32()? as usize;
        self.irregular |= length == 0 && encoding.wide != WideText::Bytes;
        let bytes = self.bytes(length.saturating_mul(codeset::wide_length_unit(encoding)))?;
        bounded_text(codeset::decode_wide(&bytes, encoding)?.into(), bound)
    }

    pub fn object(&mut self) -> Result<Leaf<'a>> {
        let type_id = self.string(0)?.into_text()?.into_owned();
        let mut profiles = Vec::new();
        for _ in 0..self.u32()? {
            let (tag, length) = (self.u32()?, self.u32()?);
            profiles.push((tag, self.bytes(length as usize)?.into_owned()));
        }
        Ok(Leaf::Object(Cow::Owned(ObjectRef { type_id, profiles })))
    }

    /// A value of any type that may discriminate a union.
    #[inline(always)]
    pub fn integer(&mut self, kind: &Kind) -> Result<i128> {
        let alignment = match kind {
            Kind::Enum { .. } => 4,
            Kind::WChar => codeset::wide_length_unit(self.reader.encoding()),
            _ => leaf::number_width(kind).unwrap_or(1),
        };
        let integer = leaf::read_integer(self.data(alignment)?, kind)?;
        match kind {
            Kind::LongLong | Kind::ULongLong => self.contents.add(Contents::ALIGNED_TO_8),
            Kind::WChar => self.contents.add(Contents::WIDE_TEXT),
            Kind::Char if integer > 0x7f => self.contents.add(Contents::HIGH_CHAR),
            Kind::Boolean if integer > 1 => {
                self.irregular = true;
                return Ok(1);
            }
            Kind::Enum { labels, .. } if integer >= labels.len() as i128 => {
                return Err(Error::Malformed("an enum has no such label"));
            }
            _ => {}
        }
        Ok(integer)
    }

    /// A value of a kind that has no parts.
    #[inline(always)]
    pub fn leaf(&mut self, kind: &Kind) -> Result<Leaf<'a>> {
        Ok(match *kind {
            Kind::Null | Kind::Void => Leaf::Empty,
            Kind::String { bound } => self.string(bound)?,
            Kind::WString { bound } => self.wide_string(bound)?,
            Kind::Float => Leaf::Float(self.data(4)?.f32()?),
            Kind::Double => Leaf::Double(self.data_aligned_to_8()?.f64()?),
            Kind::LongDouble => Leaf::LongDouble(self.data_aligned_to_8()?.long_double()?),
            Kind::Fixed { digits, .. } => Leaf::Integer(self.fixed(digits)?),
            _ => Leaf::Integer(self.integer(kind)?),
        })
    }

    /// JacORB leaves out leading zeros. The sign, which is no digit, shows where the value ends.
    fn fixed(&mut self, digits: u16) -> Result<i128> {
        let size = leaf::fixed_size(digits);
        let mut packed = Vec::with_capacity(size);
        while packed.len() < size && packed.last().is_none_or(|last: &u8| last & 0xf < 10) {
            packed.push(self.data(1)?.u8()?);
        }
        self.irregular |= packed.len() < size;
        leaf::unpack_fixed(&packed, digits)
    }

    /// The string in a value box. JacORB sends it as wide text, which is taken if the value's header says so
    /// or the bytes cannot be narrow.
    pub fn boxed_string(&mut self, bound: u32, is_said_wide: bool) -> Result<Leaf<'a>> {
        let (start, chunks) = (self.reader.position(), self.chunks);
        let length = self.u32()?;
        let is_narrow = match &*self.bytes(length as usize)? {
            [text @ .., 0] => !text.contains(&0),
            other => other.is_empty(),
        };
        self.reader.seek(start)?;
        self.chunks = chunks;
        let may_be_wide = length.is_multiple_of(2) && self.reader.encoding().wide == WideText::Bytes;
        if !is_said_wide && (is_narrow || !may_be_wide) {
            return self.string(bound);
        }
        self.irregular = true;
        self.wide_string(bound)
    }

    #[inline]
    pub fn data_aligned_to_8(&mut self) -> Result<&mut Reader<'a>> {
        self.contents.add(Contents::ALIGNED_TO_8);
        self.data(8)
    }
}

/// A consumer's ORB would refuse the value, and the consumer would take the blame.
#[inline]
pub(super) fn check_bound(length: usize, bound: u32) -> Result<()> {
    if bound != 0 && length > bound as usize {
        return Err(Error::Malformed("a string or sequence is longer than its type's bound"));
    }
    Ok(())
}

fn bounded_text(text: Cow<'_, str>, bound: u32) -> Result<Leaf<'_>> {
    if bound != 0 {
        check_bound(text.chars().count(), bound)?;
    }
    Ok(Leaf::Text(text))
}
