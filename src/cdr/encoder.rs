//! The sink that writes what it is given as CDR.

use foldhash::HashMap;

use super::dialect::Dialect;
use super::leaf::{Leaf, MISMATCH};
use super::limits::MAX_EXPANDED_BYTES;
use super::sink::{Sink, Whole};
use super::type_cache::ReadType;
use super::type_writer::write_type_code_as_read;
use super::value_header::{CHUNKED, HAS_CODEBASE, ID_LIST, InstanceHeader, ONE_ID, VALUE_TAG};
use super::{Error, Result, Writer};
use crate::model::Kind;

pub(super) const TOO_LARGE: Error = Error::Limit("an event grows too large when it is re-encoded");

pub(super) struct Encoder<'w> {
    writer: &'w mut Writer,
    /// The position that the writer may not pass.
    end: usize,
    /// Whether value types that came in chunks are written in chunks.
    chunking: bool,
    chunk_level: u32,
    /// The position of the open chunk's length.
    open_chunk: Option<usize>,
    /// The position of the latest end tag.
    end_tag: Option<usize>,
    /// Absent until the first value type, which most events never have.
    written: Option<Box<Written>>,
}

/// The positions of what later value types may refer to.
#[derive(Default)]
struct Written {
    instances: HashMap<usize, usize>,
    texts: HashMap<String, usize>,
}

impl<'w> Encoder<'w> {
    pub fn new(writer: &'w mut Writer) -> Self {
        Self {
            end: writer.position() + MAX_EXPANDED_BYTES,
            writer,
            chunking: true,
            chunk_level: 0,
            open_chunk: None,
            end_tag: None,
            written: None,
        }
    }

    /// Writes no chunks, so that the result can be read from any point.
    #[cfg(feature = "server")]
    pub fn flattening(writer: &'w mut Writer) -> Self {
        Self { chunking: false, ..Self::new(writer) }
    }

    pub fn writing_at_most(self, bytes: usize) -> Self {
        Self { end: self.writer.position() + bytes, ..self }
    }

    /// The writer, ready for data.
    #[inline]
    fn data(&mut self) -> &mut Writer {
        if self.chunk_level > 0 && self.open_chunk.is_none() {
            self.open_chunk = Some(self.writer.reserve_u32());
        }
        self.writer
    }

    fn close_chunk(&mut self) {
        if let Some(length) = self.open_chunk.take() {
            self.writer.patch_size(length);
        }
    }

    #[inline]
    fn check_size(&self) -> Result<()> {
        if self.writer.position() > self.end {
            return Err(TOO_LARGE);
        }
        Ok(())
    }

    fn header_text(&mut self, text: &str) -> Result<()> {
        self.writer.align(4);
        let texts = &mut self.written.get_or_insert_default().texts;
        if let Some(&earlier) = texts.get(text) {
            self.writer.indirection(earlier);
            return Ok(());
        }
        texts.insert(text.into(), self.writer.position());
        self.writer.string(text)
    }

    fn position_of(&self, number: usize) -> Option<usize> {
        self.written.as_ref()?.instances.get(&number).copied()
    }
}

impl Sink for Encoder<'_> {
    fn dialect(&self) -> Dialect {
        self.writer.dialect
    }

    #[inline]
    fn leaf(&mut self, kind: &Kind, leaf: Leaf<'_>) -> Result<()> {
        match &leaf {
            // A chunk may not be empty.
            Leaf::Empty => Ok(()),
            Leaf::Run { bytes, .. } if bytes.is_empty() => Ok(()),
            _ => leaf.write(self.data(), kind),
        }
    }

    #[inline]
    fn length(&mut self, count: usize) {
        self.data().count(count);
    }

    #[inline]
    fn type_code(&mut self, read: &ReadType<'_>) -> Result<()> {
        self.check_size()?;
        let writer = self.data();
        let Some((tc_kind, encapsulation)) = &read.verbatim else {
            return write_type_code_as_read(writer, &read.ty, read.octet_defaults);
        };
        writer.u32(*tc_kind);
        writer.octets(encapsulation);
        Ok(())
    }

    fn begin_instance(&mut self, number: usize, header: &InstanceHeader<'_>) -> Result<()> {
        self.check_size()?;
        self.close_chunk();
        let chunked = self.chunk_level > 0 || header.chunked && self.chunking;
        let ids = if chunked { &header.ids[..] } else { header.ids.get(..1).unwrap_or_default() };
        let flags = [0, ONE_ID, ID_LIST][ids.len().min(2)]
            | if chunked { CHUNKED } else { 0 }
            | if header.codebase.is_some() { HAS_CODEBASE } else { 0 };
        self.writer.u32(VALUE_TAG | flags);
        self.written.get_or_insert_default().instances.insert(number, self.writer.position() - 4);
        header.codebase.iter().try_for_each(|url| self.header_text(url))?;
        if ids.len() > 1 {
            self.writer.count(ids.len());
        }
        self.chunk_level += u32::from(chunked);
        ids.iter().try_for_each(|id| self.header_text(id))
    }

    fn knows_instance(&self, number: usize) -> bool {
        self.position_of(number).is_some()
    }

    fn reference(&mut self, number: Option<usize>) -> Result<()> {
        match number.map(|number| self.position_of(number).ok_or(MISMATCH)).transpose()? {
            Some(position) => self.data().indirection(position),
            None => self.data().u32(0),
        }
        Ok(())
    }

    #[inline]
    fn finish(&mut self, whole: Whole<'_>) -> Result<()> {
        // Everything inside a chunked value is chunked, so the level is 0 exactly after one that is not.
        if matches!(whole, Whole::Instance(_)) && self.chunk_level > 0 {
            self.close_chunk();
            // One tag closes the values that end together. omniORB aborts on two in a row.
            let adjacent = self.end_tag.filter(|&tag| tag + 4 == self.writer.position());
            let tag = *self.end_tag.insert(adjacent.unwrap_or_else(|| self.writer.reserve_u32()));
            self.writer.patch_u32(tag, self.chunk_level.wrapping_neg());
            self.chunk_level -= 1;
        }
        Ok(())
    }
}
