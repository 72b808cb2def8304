//! Cuts a byte stream into frames.

use std::io;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::codec::{Header, decode};
use super::{Frame, MAX_MESSAGE_BYTES, Malformed, Message};

/// Reads start small, since most connections are quiet, and grow while the peer fills them.
const MIN_READ_BYTES: usize = 1 << 10;
const MAX_READ_BYTES: usize = 256 << 10;
/// The most bytes that a message may have until the greetings are over.
const MAX_GREETING_BYTES: usize = 16 << 10;

pub(crate) struct FrameReader {
    buffer: BytesMut,
    read_bytes: usize,
    max_message: usize,
    max_payload: usize,
}

impl FrameReader {
    /// A reader that takes nothing larger than a greeting.
    pub fn new() -> Self {
        Self {
            buffer: BytesMut::new(),
            read_bytes: MIN_READ_BYTES,
            max_message: MAX_GREETING_BYTES,
            max_payload: 0,
        }
    }

    /// Raises the limits once the peer is known.
    pub fn trust(&mut self, max_payload: usize) {
        (self.max_message, self.max_payload) = (MAX_MESSAGE_BYTES, max_payload);
    }

    /// Reads once. The end of the stream is an error. Cancelling loses nothing.
    pub async fn fill(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        // Room follows the bytes that have come, never a length that the peer has merely stated.
        if self.buffer.capacity() - self.buffer.len() < self.read_bytes / 4 {
            self.buffer.reserve(self.read_bytes.max(self.buffer.len()));
        }
        let count = stream.read_buf(&mut self.buffer).await?;
        if count == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer closed the connection"));
        }
        self.read_bytes = self.read_bytes.max(count * 2).min(MAX_READ_BYTES);
        Ok(())
    }

    /// The next frame, if all of it has been read.
    pub fn next<M: Message>(&mut self) -> Result<Option<Frame<M>>, Malformed> {
        let Some(Header { message_bytes, payload_bytes, session }) = Header::read(&self.buffer) else {
            return Ok(None);
        };
        for (part, size, limit) in
            [("message", message_bytes, self.max_message), ("payload", payload_bytes, self.max_payload)]
        {
            if size > limit {
                return Err(Malformed::TooLarge { part, size, limit });
            }
        }
        let size = Header::BYTES + message_bytes + payload_bytes;
        if self.buffer.len() < size {
            return Ok(None);
        }
        let mut frame = self.buffer.split_to(size).freeze();
        if size > MAX_READ_BYTES {
            // Otherwise the large allocation would be reused for as long as the connection lasts.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        let payload = frame.split_off(Header::BYTES + message_bytes);
        Ok(Some(Frame { size, session, message: decode(&frame[Header::BYTES..])?, payload }))
    }

    /// After `next` has found no frame: whether part of one has been read.
    #[cfg(feature = "server")]
    pub fn is_mid_frame(&self) -> bool {
        !self.buffer.is_empty()
    }

    /// Waits for the next frame.
    pub async fn receive<M: Message>(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<Frame<M>> {
        loop {
            match self.next()? {
                Some(frame) => return Ok(frame),
                None => self.fill(stream).await?,
            }
        }
    }
}
