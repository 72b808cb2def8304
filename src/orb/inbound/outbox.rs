//! Gathers the messages that are to be written, so that one write serves many.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;

use super::call::{Answer, Receipt};

/// With this much unwritten, a connection starts no more requests, and its pulls take no more events.
const FULL_BYTES: usize = 64 << 10;
const KEPT_CAPACITY: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    written: usize,
    /// Each with the end of its message in `bytes`.
    receipts: VecDeque<(usize, Receipt)>,
    broken: bool,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL_BYTES
    }

    pub fn push(&mut self, message: Vec<u8>) {
        if self.broken {
            return;
        }
        if self.bytes.is_empty() && message.len() > self.bytes.capacity() {
            self.bytes = message;
        } else {
            self.bytes.extend_from_slice(&message);
        }
    }

    pub fn push_answer(&mut self, answer: Answer) {
        self.push(answer.bytes);
        if let Some(receipt) = answer.receipt.filter(|_| !self.broken) {
            self.receipts.push_back((self.bytes.len(), receipt));
        }
    }

    /// Drops what is unwritten, and whatever is pushed later.
    pub fn give_up(&mut self) {
        *self = Self { broken: true, ..Self::default() };
    }

    /// Ready when it has made progress. The outbox must not be empty.
    pub fn poll_write(
        &mut self,
        stream: &mut (impl AsyncWrite + Unpin),
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        let mut stream = Pin::new(stream);
        let before = self.written;
        if self.written < self.bytes.len() {
            match ready!(stream.as_mut().poll_write(context, &self.bytes[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        // TLS holds on to what it was given until it is flushed.
        if stream.poll_flush(context)?.is_pending() {
            return if self.written > before { Poll::Ready(Ok(())) } else { Poll::Pending };
        }
        while let Some((_, confirm)) = self.receipts.pop_front_if(|(end, _)| *end <= self.written) {
            confirm();
        }
        if self.written == self.bytes.len() {
            self.written = 0;
            self.bytes.clear();
            self.bytes.shrink_to(KEPT_CAPACITY);
        }
        Poll::Ready(Ok(()))
    }
}
