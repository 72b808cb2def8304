//! Reads CDR primitives from borrowed bytes.

use std::borrow::Cow;

use super::limits::{BASE_STEPS, EVENT_BASE_STEPS, STEPS_PER_BYTE, max_expanded_bytes};
use super::{Error, Result, codeset};
use crate::model::{ByteOrder, Encoding, WideText};

/// The data of a GIOP 1.1 fragment aligns as if it still followed its 12-byte header.
const FRAGMENT_HEADER: usize = 12;
const TOO_MANY_PARTS: Error = Error::Limit("a value has far more parts than bytes");

/// A cursor over CDR. Positions index the whole buffer, also inside encapsulations.
#[derive(Clone, Debug)]
pub(crate) struct Reader<'a> {
    /// From the start of the buffer to the end of what may be read.
    bytes: &'a [u8],
    position: usize,
    /// The position that alignment counts from. It wraps when that lies before the buffer.
    origin: usize,
    /// Where the current fragment ends, or else the data. No primitive straddles it.
    limit: usize,
    /// Where each later GIOP 1.1 fragment starts.
    fragments: &'a [usize],
    /// Where every fragment but the first starts, and the origin of the first.
    all_fragments: &'a [usize],
    first_origin: usize,
    encoding: Encoding,
    /// Work spent on values, which the size of the data limits.
    pub(super) steps: usize,
    /// The size of the events that have been rewritten from the data.
    pub(super) rewritten_bytes: usize,
    /// The position and chunk nesting of each value type met so far, which later values may refer to.
    pub(super) instances: Vec<(usize, u32)>,
}

macro_rules! numbers {
    ($($name:ident),*) => {$(
        #[inline]
        pub(crate) fn $name(&mut self) -> Result<$name> {
            let bytes = self.aligned(size_of::<$name>())?;
            Ok(match self.encoding.order {
                ByteOrder::Little => $name::from_le_bytes(bytes),
                ByteOrder::Big => $name::from_be_bytes(bytes),
            })
        }
    )*};
}

impl<'a> Reader<'a> {
    /// Reads `bytes`, whose first byte is aligned to 8.
    pub(crate) fn new(bytes: &'a [u8], encoding: Encoding) -> Self {
        Self::at_offset(bytes, 0, encoding)
    }

    /// Reads `bytes` that were cut from `offset` in their stream.
    pub(crate) fn at_offset(bytes: &'a [u8], offset: usize, encoding: Encoding) -> Self {
        Self::window(bytes, 0, offset.wrapping_neg(), encoding)
    }

    fn window(bytes: &'a [u8], position: usize, origin: usize, encoding: Encoding) -> Self {
        Self {
            bytes,
            position,
            origin,
            limit: bytes.len(),
            fragments: &[],
            all_fragments: &[],
            first_origin: origin,
            encoding,
            steps: 0,
            rewritten_bytes: 0,
            instances: Vec::new(),
        }
    }

    /// Reads the contents of an encapsulation, which start with their byte order.
    pub(crate) fn encapsulated(bytes: &'a [u8], encoding: Encoding) -> Result<Self> {
        Self::new(bytes, encoding).read_byte_order()
    }

    /// Declares the ascending positions at which the data of GIOP 1.1 fragments was appended.
    #[cfg(feature = "server")]
    pub(crate) fn with_fragments(mut self, starts: &'a [usize]) -> Self {
        self.all_fragments = starts;
        self.set_fragments(starts);
        self
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub(crate) fn set_encoding(&mut self, encoding: Encoding) {
        self.encoding = encoding;
    }

    #[inline]
    pub(crate) fn position(&self) -> usize {
        self.position
    }

    /// The distance from the alignment origin, modulo 8.
    #[inline]
    pub(crate) fn phase(&self) -> usize {
        self.position.wrapping_sub(self.origin) % 8
    }

    #[inline]
    pub(crate) fn remaining(&self) -> usize {
        self.bytes.len() - self.position
    }

    /// Whether alignment restarts within the buffer, so that its bytes cannot be copied as they are.
    pub(crate) fn is_fragmented(&self) -> bool {
        !self.all_fragments.is_empty()
    }

    /// Moves forwards or backwards.
    pub(super) fn seek(&mut self, position: usize) -> Result<()> {
        if position > self.bytes.len() {
            return Err(Error::Truncated);
        }
        self.position = position;
        let (begun, later) =
            self.all_fragments.split_at(self.all_fragments.partition_point(|&at| at <= position));
        self.origin = begun.last().map_or(self.first_origin, |start| start.wrapping_sub(FRAGMENT_HEADER));
        self.set_fragments(later);
        Ok(())
    }

    /// A second reader of the same data.
    pub(super) fn at(&self, position: usize) -> Result<Self> {
        let mut other = Self { instances: Vec::new(), ..*self };
        other.seek(position)?;
        Ok(other)
    }

    /// Reads the offset of an indirection and gives the earlier position that it names.
    pub(super) fn indirection(&mut self) -> Result<usize> {
        let offset = self.i32()?;
        let target = (self.position - 4).checked_add_signed(offset as isize).filter(|_| offset < -4);
        target.ok_or(Error::Malformed("an indirection does not point back into the message"))
    }

    /// Accounts for work that reads no bytes, or the same bytes again.
    #[inline]
    pub(super) fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > BASE_STEPS
            && self.steps - BASE_STEPS > self.bytes.len().saturating_mul(STEPS_PER_BYTE)
        {
            return Err(TOO_MANY_PARTS);
        }
        Ok(())
    }

    /// Checks the work on an event that began at `start`, when [`Self::steps`] stood at `steps`.
    #[inline]
    pub(super) fn check_event_steps(&self, start: usize, steps: usize) -> Result<()> {
        let allowed = EVENT_BASE_STEPS + (self.position - start) * STEPS_PER_BYTE;
        if self.steps - steps > allowed { Err(TOO_MANY_PARTS) } else { Ok(()) }
    }

    /// How large the data may grow, as a tree or when it is rewritten.
    pub(super) fn max_expanded_bytes(&self) -> usize {
        max_expanded_bytes(self.bytes.len())
    }

    /// The bytes from an earlier position up to the current one.
    pub(crate) fn since(&self, start: usize) -> &'a [u8] {
        &self.bytes[start..self.position]
    }

    /// Skips padding, which may be missing at the very end.
    #[inline]
    pub(crate) fn align(&mut self, alignment: usize) {
        while self.padded(alignment) >= self.limit && self.next_fragment() {}
        self.position = self.padded(alignment).min(self.bytes.len());
    }

    /// Unaligned bytes.
    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let taken = self.bytes[self.position..].get(..count).ok_or(Error::Truncated)?;
        self.position += count;
        Ok(taken)
    }

    #[inline]
    pub(crate) fn u8(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    #[cfg(feature = "server")]
    pub(crate) fn bool(&mut self) -> Result<bool> {
        Ok(self.u8()? != 0)
    }

    numbers!(i16, u16, i32, u32, i64, u64, f32, f64);

    /// The bits of a `long double`.
    pub(crate) fn long_double(&mut self) -> Result<u128> {
        let (first, second) = (u128::from(self.u64()?), u128::from(self.u64()?));
        Ok(match self.encoding.order {
            ByteOrder::Little => second << 64 | first,
            ByteOrder::Big => first << 64 | second,
        })
    }

    /// The length of a sequence whose elements take at least `element_size` bytes each.
    #[inline]
    pub(crate) fn count(&mut self, element_size: usize) -> Result<usize> {
        let count = self.u32()?;
        match (count as usize).checked_mul(element_size) {
            Some(size) if size <= self.remaining() => Ok(count as usize),
            _ => Err(Error::Count(count)),
        }
    }

    /// A sequence whose elements `read` reads and which take at least `element_size` bytes each.
    pub(crate) fn sequence<T, E: From<Error>>(
        &mut self,
        element_size: usize,
        mut read: impl FnMut(&mut Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<Vec<T>, E> {
        (0..self.count(element_size)?).map(|_| read(self)).collect()
    }

    /// A `sequence<octet>`.
    #[inline]
    pub(crate) fn octets(&mut self) -> Result<&'a [u8]> {
        let count = self.count(1)?;
        self.take(count)
    }

    /// A string in its transmission code set, without the NUL.
    #[inline]
    pub(crate) fn string_bytes(&mut self) -> Result<&'a [u8]> {
        codeset::strip_nul(self.octets()?)
    }

    #[inline]
    pub(crate) fn string(&mut self) -> Result<Cow<'a, str>> {
        codeset::decode(self.string_bytes()?, self.encoding.chars)
    }

    /// One UTF-16 unit.
    pub(crate) fn wchar(&mut self) -> Result<u16> {
        if self.encoding.wide != WideText::Bytes {
            return self.u16();
        }
        let size = self.u8()?;
        let (bytes, order) = match self.take(size.into())? {
            unit @ [_, _] => (unit, ByteOrder::Big),
            marked => codeset::strip_byte_order_mark(marked),
        };
        let mut units = codeset::units(bytes, order)?;
        match (units.next(), units.next()) {
            (Some(unit), None) => Ok(unit),
            _ => Err(Error::Conversion("a wchar is not one UTF-16 unit")),
        }
    }

    #[cfg(feature = "server")]
    pub(crate) fn wstring(&mut self) -> Result<String> {
        let unit = codeset::wide_length_unit(self.encoding);
        let count = self.count(unit)?;
        codeset::decode_wide(self.take(count * unit)?, self.encoding)
    }

    /// Steps over an encapsulation and returns a reader of its contents.
    pub(crate) fn encapsulation(&mut self) -> Result<Self> {
        let size = self.octets()?.len();
        let (start, end) = (self.position - size, self.position);
        Self::window(&self.bytes[..end], start, start, self.encoding).read_byte_order()
    }

    fn read_byte_order(mut self) -> Result<Self> {
        self.encoding.order = ByteOrder::from_flag(self.u8()?);
        Ok(self)
    }

    #[inline]
    pub(super) fn padded(&self, alignment: usize) -> usize {
        self.position + (self.origin.wrapping_sub(self.position) & (alignment - 1))
    }

    #[inline]
    fn aligned<const N: usize>(&mut self, alignment: usize) -> Result<[u8; N]> {
        while self.padded(alignment) + N > self.limit {
            if !self.next_fragment() {
                return Err(Error::Truncated);
            }
        }
        let start = self.padded(alignment);
        self.position = start + N;
        self.bytes[start..].first_chunk().copied().ok_or(Error::Truncated)
    }

    #[cold]
    fn next_fragment(&mut self) -> bool {
        let Some((_, later)) = self.fragments.split_first() else { return false };
        self.position = self.position.max(self.limit);
        self.origin = self.limit.wrapping_sub(FRAGMENT_HEADER);
        self.set_fragments(later);
        true
    }

    fn set_fragments(&mut self, starts: &'a [usize]) {
        self.fragments = starts;
        self.limit = starts.first().map_or(self.bytes.len(), |&start| start.min(self.bytes.len()));
    }
}
