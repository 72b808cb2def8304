//! The header that all GIOP messages share, and the parts that several kinds do.

use bytes::Bytes;

use crate::cdr::{self, Reader, Writer};
use crate::model::{ByteOrder, CharSet, Encoding, WideText};

pub(super) const HEADER_BYTES: usize = 12;
pub(super) const NEWEST_MINOR_VERSION: u8 = 2;
const MAGIC: &[u8] = b"GIOP";
const MORE_FRAGMENTS: u8 = 2;
const SIZE_POSITION: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Request,
    Reply,
    CancelRequest,
    LocateRequest,
    LocateReply,
    CloseConnection,
    MessageError,
    Fragment,
}

/// The values of a Reply's status.
pub(super) mod status {
    pub const OK: u32 = 0;
    pub const USER_EXCEPTION: u32 = 1;
    pub const SYSTEM_EXCEPTION: u32 = 2;
    pub const FORWARD: u32 = 3;
    pub const FORWARD_PERMANENTLY: u32 = 4;
    pub const NEEDS_ADDRESSING_MODE: u32 = 5;
}

/// The ways in which GIOP 1.2 names a request's target.
pub(super) mod addressing {
    pub const KEY: i16 = 0;
    pub const PROFILE: i16 = 1;
    pub const REFERENCE: i16 = 2;
}

/// Why the bytes on a connection are not GIOP that we accept. Nothing after them can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ProtocolError {
    #[error("the data is not GIOP")]
    Magic,
    #[error("GIOP {0}.{1} is not supported")]
    Version(u8, u8),
    #[error("message type {0} is unknown")]
    Kind(u8),
    #[error("a message is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("bad fragments: {0}")]
    Fragments(&'static str),
    #[error("a message has no readable request id: {0}")]
    Header(#[from] cdr::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub minor_version: u8,
    pub order: ByteOrder,
    pub more_fragments: bool,
    pub kind: Kind,
    pub body_bytes: usize,
}

impl Header {
    /// `None` until all of it has arrived. A wrong magic is reported at its first byte.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>, ProtocolError> {
        use Kind::*;
        const KINDS: [Kind; 8] = [
            Request,
            Reply,
            CancelRequest,
            LocateRequest,
            LocateReply,
            CloseConnection,
            MessageError,
            Fragment,
        ];

        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(ProtocolError::Magic);
        }
        let Some(&[_, _, _, _, major, minor_version, flags, kind, ref size @ ..]) =
            bytes.first_chunk::<HEADER_BYTES>()
        else {
            return Ok(None);
        };
        if major != 1 || minor_version > NEWEST_MINOR_VERSION {
            return Err(ProtocolError::Version(major, minor_version));
        }
        let known = KINDS.get(usize::from(kind)).filter(|&&kind| kind != Fragment || minor_version > 0);
        let order = ByteOrder::from_flag(flags);
        Ok(Some(Self {
            minor_version,
            order,
            more_fragments: minor_version > 0 && flags & MORE_FRAGMENTS != 0,
            kind: *known.ok_or(ProtocolError::Kind(kind))?,
            body_bytes: Reader::new(size, Encoding { order, ..Encoding::NATIVE }).u32()? as usize,
        }))
    }

    /// GIOP 1.0 has no code sets but the default.
    pub fn encoding(&self, negotiated: CharSet) -> Encoding {
        let chars = if self.minor_version == 0 { CharSet::Latin1 } else { negotiated };
        Encoding { order: self.order, chars, wide: WideText::of_giop(self.minor_version) }
    }
}

/// A whole message, with its fragments joined.
#[derive(Debug)]
pub(super) struct Message {
    pub header: Header,
    /// Header and body.
    pub bytes: Bytes,
    /// Where the data of each GIOP 1.1 fragment starts.
    pub fragment_starts: Vec<usize>,
}

impl Message {
    /// A reader at the start of the body.
    pub fn body(&self, chars: CharSet) -> Reader<'_> {
        self.reader_at(HEADER_BYTES, chars)
    }

    /// A reader at a position that an earlier one reached.
    pub fn reader_at(&self, position: usize, chars: CharSet) -> Reader<'_> {
        let mut reader =
            Reader::new(&self.bytes, self.header.encoding(chars)).with_fragments(&self.fragment_starts);
        let _reached_before = reader.take(position);
        reader
    }

    pub fn request_id(&self) -> cdr::Result<u32> {
        request_id(&self.header, &mut self.body(CharSet::Latin1))
    }
}

/// Reads up to and including the request id.
pub(super) fn request_id(header: &Header, body: &mut Reader<'_>) -> cdr::Result<u32> {
    if header.minor_version < 2 && matches!(header.kind, Kind::Request | Kind::Reply) {
        read_contexts(body, |_, _| ())?;
    }
    body.u32()
}

pub(super) fn read_contexts<'a>(
    input: &mut Reader<'a>,
    mut each: impl FnMut(u32, &'a [u8]),
) -> cdr::Result<()> {
    for _ in 0..input.count(8)? {
        each(input.u32()?, input.octets()?);
    }
    Ok(())
}

/// Starts a message, which [`finish`] completes.
pub(super) fn begin(kind: Kind, minor_version: u8, encoding: Encoding, capacity: usize) -> Writer {
    let mut out = Writer::appending(Vec::with_capacity(capacity), encoding);
    out.raw(MAGIC);
    out.raw(&[1, minor_version, encoding.order.flag(), kind as u8]);
    out.u32(0);
    out
}

pub(super) fn finish(mut out: Writer) -> Vec<u8> {
    out.patch_size(SIZE_POSITION);
    out.into_bytes()
}

/// A message whose body is just these numbers.
pub(super) fn short(kind: Kind, minor_version: u8, numbers: &[u32]) -> Vec<u8> {
    let mut out = begin(kind, minor_version, Encoding::NATIVE, HEADER_BYTES + size_of_val(numbers));
    numbers.iter().for_each(|&number| out.u32(number));
    finish(out)
}
