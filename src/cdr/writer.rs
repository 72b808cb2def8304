//! Writes CDR primitives to a growing buffer.

use super::dialect::Dialect;
use super::{Result, codeset};
use crate::model::{ByteOrder, Encoding, WideText};

/// Appends CDR to a buffer. Positions index the whole buffer, also inside encapsulations.
#[derive(Clone, Debug)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    /// The position that alignment counts from. It wraps when that lies before the buffer.
    origin: usize,
    encoding: Encoding,
    pub(crate) dialect: Dialect,
}

macro_rules! numbers {
    ($($name:ident),*) => {$(
        #[inline]
        pub(crate) fn $name(&mut self, value: $name) {
            self.align(size_of::<$name>());
            self.raw(&match self.encoding.order {
                ByteOrder::Little => value.to_le_bytes(),
                ByteOrder::Big => value.to_be_bytes(),
            });
        }
    )*};
}

impl Writer {
    pub(crate) fn new(encoding: Encoding) -> Self {
        Self::appending(Vec::new(), encoding)
    }

    /// Starts a stream, aligned to 8, at the end of `bytes`.
    pub(crate) fn appending(bytes: Vec<u8>, encoding: Encoding) -> Self {
        Self { origin: bytes.len(), bytes, encoding, dialect: Dialect::default() }
    }

    /// Writes bytes that will be placed at `offset` in their stream.
    #[cfg(test)]
    pub(crate) fn at_offset(offset: usize, encoding: Encoding) -> Self {
        Self { origin: offset.wrapping_neg(), ..Self::new(encoding) }
    }

    /// Starts the contents of an encapsulation that stands alone.
    pub(crate) fn encapsulated(encoding: Encoding) -> Self {
        let mut writer = Self::new(encoding);
        writer.u8(encoding.order.flag());
        writer
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.encoding
    }

    #[inline]
    pub(crate) fn position(&self) -> usize {
        self.bytes.len()
    }

    /// The distance from the alignment origin, modulo 8.
    #[inline]
    pub(crate) fn phase(&self) -> usize {
        self.bytes.len().wrapping_sub(self.origin) % 8
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Takes back everything written since `position`.
    #[cfg(feature = "server")]
    pub(crate) fn truncate(&mut self, position: usize) {
        self.bytes.truncate(position);
    }

    #[inline]
    pub(crate) fn align(&mut self, alignment: usize) {
        let padding = self.origin.wrapping_sub(self.bytes.len()) & (alignment - 1);
        if padding != 0 {
            // A copy of fixed size is a single store; one of `padding` bytes would be a call.
            let end = self.bytes.len() + padding;
            self.raw(&[0; 8]);
            self.bytes.truncate(end);
        }
    }

    /// Unaligned bytes.
    #[inline]
    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn u8(&mut self, value: u8) {
        self.bytes.push(value);
    }

    #[inline]
    #[cfg(feature = "server")]
    pub(crate) fn bool(&mut self, value: bool) {
        self.u8(value.into());
    }

    numbers!(i16, u16, i32, u32, i64, u64, f32, f64);

    /// One or more numbers that are `width` bytes wide and laid out in `order`.
    pub(super) fn numbers(&mut self, bytes: &[u8], width: usize, order: ByteOrder) {
        self.align(width);
        let start = self.bytes.len();
        self.raw(bytes);
        if order != self.encoding.order && width > 1 {
            self.bytes[start..].chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
    }

    /// The marker and offset that refer to the earlier position `target`.
    pub(super) fn indirection(&mut self, target: usize) {
        self.i32(-1);
        self.u32((target as u32).wrapping_sub(self.bytes.len() as u32));
    }

    /// The bits of a `long double`.
    pub(crate) fn long_double(&mut self, bits: u128) {
        self.align(8);
        self.raw(&match self.encoding.order {
            ByteOrder::Little => bits.to_le_bytes(),
            ByteOrder::Big => bits.to_be_bytes(),
        });
    }

    /// The length of a sequence. Message limits keep it far below 2^32.
    #[inline]
    pub(crate) fn count(&mut self, count: usize) {
        self.u32(u32::try_from(count).unwrap_or(u32::MAX));
    }

    /// Leaves room for a `ulong` that `patch_u32` fills in, and returns its position.
    #[inline]
    pub(crate) fn reserve_u32(&mut self) -> usize {
        self.u32(0);
        self.bytes.len() - 4
    }

    #[inline]
    pub(crate) fn patch_u32(&mut self, position: usize, value: u32) {
        self.bytes[position..position + 4].copy_from_slice(&match self.encoding.order {
            ByteOrder::Little => value.to_le_bytes(),
            ByteOrder::Big => value.to_be_bytes(),
        });
    }

    /// Fills a reserved `ulong` with the number of bytes that follow it.
    #[inline]
    pub(crate) fn patch_size(&mut self, position: usize) {
        self.patch_u32(position, u32::try_from(self.bytes.len() - position - 4).unwrap_or(u32::MAX));
    }

    /// A `sequence<octet>`.
    #[inline]
    pub(crate) fn octets(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.raw(bytes);
    }

    /// A string that is ASCII or already in the transmission code set, given without its NUL.
    #[inline]
    pub(crate) fn string_bytes(&mut self, text: &[u8]) {
        self.count(text.len() + 1);
        self.raw(text);
        self.u8(0);
    }

    #[inline]
    pub(crate) fn string(&mut self, text: &str) -> Result<()> {
        self.string_bytes(&codeset::encode(text, self.encoding.chars)?);
        Ok(())
    }

    /// One UTF-16 unit.
    pub(crate) fn wchar(&mut self, unit: u16) -> Result<()> {
        match self.encoding.wide {
            #[cfg(feature = "server")]
            WideText::Illegal => return Err(super::Error::WideTextIllegal),
            #[cfg(feature = "server")]
            WideText::Units => self.u16(unit),
            WideText::Bytes => {
                self.u8(2);
                self.raw(&unit.to_be_bytes());
            }
        }
        Ok(())
    }

    pub(crate) fn wstring(&mut self, text: &str) -> Result<()> {
        match self.encoding.wide {
            #[cfg(feature = "server")]
            WideText::Illegal => return Err(super::Error::WideTextIllegal),
            #[cfg(feature = "server")]
            WideText::Units => {
                self.count(text.encode_utf16().count() + 1);
                text.encode_utf16().chain([0]).for_each(|unit| self.u16(unit));
            }
            WideText::Bytes => {
                let size = self.reserve_u32();
                // The reader would take these for a byte-order mark, unless a real one leads.
                if text.starts_with(['\u{feff}', '\u{fffe}']) {
                    self.raw(&[0xfe, 0xff]);
                }
                text.encode_utf16().for_each(|unit| self.raw(&unit.to_be_bytes()));
                self.patch_size(size);
            }
        }
        Ok(())
    }

    /// An encapsulation whose contents `write` writes.
    pub(crate) fn encapsulation<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let size = self.reserve_u32();
        let outer = std::mem::replace(&mut self.origin, self.bytes.len());
        self.u8(self.encoding.order.flag());
        let result = write(self);
        self.origin = outer;
        self.patch_size(size);
        result
    }
}
