//! Turns the bytes that arrive on a connection into whole messages.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::message::{self, HEADER_BYTES, Header, Kind, Message, ProtocolError};
use crate::cdr::Reader;
use crate::model::CharSet;

/// The room offered to a read starts small, as most connections are quiet, and follows the traffic.
const MIN_READ_BYTES: usize = 1 << 10;
const MAX_READ_BYTES: usize = 256 << 10;
/// How many fragmented messages may be under way on one connection.
const MAX_PARTIAL_MESSAGES: usize = 256;

pub(super) struct Inbox {
    buffer: BytesMut,
    read_bytes: usize,
    /// Whether the buffer has grown beyond what is worth keeping.
    oversized: bool,
    partials: Vec<Partial>,
    max_message_bytes: usize,
}

struct Partial {
    header: Header,
    /// `None` in GIOP 1.1, whose fragments carry no id and so cannot interleave.
    id: Option<u32>,
    bytes: Vec<u8>,
    fragment_starts: Vec<usize>,
}

impl Partial {
    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.fragment_starts[..])
    }

    fn request_id(&self) -> Option<u32> {
        let body = &self.bytes[HEADER_BYTES..];
        let mut body = Reader::at_offset(body, HEADER_BYTES, self.header.encoding(CharSet::Latin1));
        message::request_id(&self.header, &mut body).ok()
    }
}

impl Inbox {
    pub fn new(max_message_bytes: usize) -> Self {
        let (buffer, partials) = (BytesMut::new(), Vec::new());
        Self { buffer, read_bytes: MIN_READ_BYTES, oversized: false, partials, max_message_bytes }
    }

    /// Whether part of a message has arrived.
    pub fn is_waiting(&self) -> bool {
        !self.buffer.is_empty() || !self.partials.is_empty()
    }

    /// Reads once, and gives 0 at the end of the stream. Memory follows what arrives, not what a header claims.
    pub fn poll_fill(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        context: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        if self.oversized && self.buffer.is_empty() {
            (self.buffer, self.oversized) = (BytesMut::new(), false);
        }
        self.buffer.reserve(self.read_bytes);
        self.oversized |= self.buffer.capacity() > 4 * MAX_READ_BYTES;
        let count = ready!(pin!(stream.read_buf(&mut self.buffer)).poll(context))?;
        self.read_bytes = self.read_bytes.max(2 * count).min(MAX_READ_BYTES);
        Poll::Ready(Ok(count))
    }

    /// The next whole message among the bytes read so far.
    pub fn next(&mut self) -> Result<Option<Message>, ProtocolError> {
        while let Some(header) = Header::parse(&self.buffer)? {
            if header.body_bytes > self.max_message_bytes {
                return Err(ProtocolError::TooLarge(self.max_message_bytes));
            }
            if self.buffer.len() < HEADER_BYTES + header.body_bytes {
                break;
            }
            let bytes = self.buffer.split_to(HEADER_BYTES + header.body_bytes).freeze();
            let piece = Message { header, bytes, fragment_starts: Vec::new() };
            let whole = match header.kind {
                Kind::Fragment => self.append(&piece)?,
                _ if header.more_fragments => self.start(&piece).map(|()| None)?,
                _ => Some(piece),
            };
            if whole.is_some() {
                return Ok(whole);
            }
        }
        Ok(None)
    }

    /// Forgets the fragments of a cancelled request.
    pub fn cancel(&mut self, id: u32) {
        self.partials
            .retain(|partial| partial.header.kind == Kind::Reply || partial.request_id() != Some(id));
    }

    fn start(&mut self, piece: &Message) -> Result<(), ProtocolError> {
        let id = fragment_id(piece)?;
        if self.partials.iter().any(|partial| partial.id == id) {
            return Err(ProtocolError::Fragments("a message starts before its predecessor has ended"));
        }
        if self.partials.len() == MAX_PARTIAL_MESSAGES {
            return Err(ProtocolError::Fragments("too many messages are unfinished"));
        }
        let (header, bytes) = (piece.header, piece.bytes.to_vec());
        self.partials.push(Partial { header, id, bytes, fragment_starts: Vec::new() });
        self.check_total()
    }

    fn append(&mut self, piece: &Message) -> Result<Option<Message>, ProtocolError> {
        let id = fragment_id(piece)?;
        // The rest of a cancelled request may still arrive.
        let Some(index) = self.partials.iter().position(|partial| partial.id == id) else { return Ok(None) };
        let partial = &mut self.partials[index];
        if partial.header.order != piece.header.order {
            return Err(ProtocolError::Fragments("the byte order changes within a message"));
        }
        let data = &piece.bytes[HEADER_BYTES + id.map_or(0, |id| size_of_val(&id))..];
        if id.is_none() && !data.is_empty() {
            partial.fragment_starts.push(partial.bytes.len());
        }
        if partial.size() - HEADER_BYTES + data.len() > self.max_message_bytes {
            return Err(ProtocolError::TooLarge(self.max_message_bytes));
        }
        partial.bytes.extend_from_slice(data);
        if piece.header.more_fragments {
            return self.check_total().map(|()| None);
        }
        let Partial { header, bytes, fragment_starts, .. } = self.partials.swap_remove(index);
        Ok(Some(Message { header, bytes: bytes.into(), fragment_starts }))
    }

    fn check_total(&self) -> Result<(), ProtocolError> {
        if self.partials.iter().map(Partial::size).sum::<usize>() / 2 > self.max_message_bytes {
            return Err(ProtocolError::Fragments(
                "unfinished messages take more than twice the message limit",
            ));
        }
        Ok(())
    }
}

fn fragment_id(piece: &Message) -> Result<Option<u32>, ProtocolError> {
    Ok(if piece.header.minor_version < 2 { None } else { Some(piece.request_id()?) })
}
