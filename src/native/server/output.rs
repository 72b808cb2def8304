//! A connection's outgoing bytes. Sessions add frames, and all that have gathered go in one write.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::broker::Charge;
use crate::cdr;
use crate::model::{Contents, Encoding, Event, Form, Shape};
use crate::native::wire::{Reply, put_event, put_frame_head};
use crate::net::WriteHalf;

/// With this much unwritten, the connection takes no more events and reads no more requests.
const HIGH_WATER_BYTES: usize = 64 << 10;
/// Bytes of this size are written from where they are. Fewer are copied to the frames around them.
const UNCOPIED_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Output {
    state: Mutex<State>,
    wake_writer: Notify,
    room: Notify,
    /// Sessions queue here for room, so that a write wakes one of them and not all.
    line: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    waiting: Payload,
    /// The bytes that the writer has taken, and not yet finished.
    writing: usize,
    /// The writer stops after these bytes.
    finished: bool,
}

/// Bytes to be written: `pieces` in their order, and then `tail`.
#[derive(Default)]
pub(super) struct Payload {
    pieces: Vec<Bytes>,
    pieces_bytes: usize,
    tail: Vec<u8>,
    /// They count the bytes against the memory ceiling until these are written.
    charges: Vec<Charge>,
}

struct EventBytes(Event);

impl AsRef<[u8]> for EventBytes {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Payload {
    /// With room for those of the events that will be copied.
    pub fn for_events<'a>(events: impl Iterator<Item = &'a Event>) -> Self {
        let copied = events.map(|event| 8 + if is_shareable(event) { 0 } else { event.bytes().len() });
        Self { tail: Vec::with_capacity(copied.sum()), ..Self::default() }
    }

    /// Returns the event's size, or why it cannot be sent. All connections share the one copy of a large event.
    #[inline]
    pub fn put_event(&mut self, event: Event) -> Result<usize, String> {
        if !is_shareable(&event) {
            let written = put_event(&mut self.tail, |out| cdr::write_event(out, &event, Shape::Structured));
            return written.map_err(|cause| cause.to_string());
        }
        let size = event.bytes().len();
        self.tail.extend_from_slice(&(size as u32).to_le_bytes());
        self.put_piece(Bytes::from_owner(EventBytes(event)));
        Ok(size)
    }

    /// Charges these bytes. If they stay unwritten while others need the memory, `connection` is cancelled.
    pub fn hold(&mut self, mut charge: Charge, connection: &CancellationToken) {
        charge.resize(self.len());
        charge.cuts(connection);
        self.charges.push(charge);
    }

    fn len(&self) -> usize {
        self.pieces_bytes + self.tail.len()
    }

    fn put_piece(&mut self, piece: Bytes) {
        self.pieces_bytes += self.tail.len() + piece.len();
        self.pieces.extend([std::mem::take(&mut self.tail).into(), piece]);
    }

    fn append(&mut self, other: Self) {
        self.charges.extend(other.charges);
        other.pieces.into_iter().for_each(|piece| self.put_piece(piece));
        if other.tail.len() < UNCOPIED_BYTES {
            self.tail.extend_from_slice(&other.tail);
        } else {
            self.put_piece(other.tail.into());
        }
    }
}

#[inline]
fn is_shareable(event: &Event) -> bool {
    event.bytes().len() >= UNCOPIED_BYTES
        && event.form() == (Form { shape: Shape::Structured, encoding: Encoding::NATIVE, phase: 0 })
        && !event.contents().has(Contents::WIDE_TEXT)
}

impl Output {
    pub fn put(&self, session: u32, reply: &Reply) {
        self.put_with_payload(session, reply, Payload::default());
    }

    pub fn put_with_payload(&self, session: u32, reply: &Reply, payload: Payload) {
        let state = &mut *self.state.lock();
        if state.finished {
            return;
        }
        put_frame_head(&mut state.waiting.tail, session, reply, payload.len());
        state.waiting.append(payload);
        self.wake_writer.notify_one();
    }

    /// Later frames are dropped, and nobody waits for room any more.
    pub fn finish(&self) {
        self.state.lock().finished = true;
        self.wake_writer.notify_one();
        self.room.notify_waiters();
    }

    fn has_room(&self) -> bool {
        let state = self.state.lock();
        state.finished || state.writing + state.waiting.len() < HIGH_WATER_BYTES
    }

    pub async fn room(&self) {
        loop {
            let room = self.room.notified();
            if self.has_room() {
                return;
            }
            room.await;
        }
    }

    /// Waits for room behind the sessions that are already waiting.
    pub async fn turn(&self) {
        if !self.has_room() {
            // Boxed, so that an idle session does not carry room for it.
            Box::pin(async {
                let _first = self.line.lock().await;
                self.room().await;
            })
            .await;
        }
    }

    /// Runs `work` only while there is room. One task runs all sessions, so the room is still there when it ends.
    pub async fn with_room<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.turn().await;
            let step = poll_fn(|task| match self.has_room() {
                true => work.as_mut().poll(task).map(Some),
                false => Poll::Ready(None),
            });
            if let Some(result) = step.await {
                return result;
            }
        }
    }

    /// Writes until it is finished. A client that reads nothing for `patience` is given up.
    pub async fn write_to(&self, mut stream: WriteHalf, patience: Duration) -> io::Result<()> {
        let stalled = |_| io::Error::new(io::ErrorKind::TimedOut, "it has stopped reading");
        loop {
            self.wake_writer.notified().await;
            // The buffers are not kept, so an idle connection holds none.
            let (bytes, finished) = {
                let mut state = self.state.lock();
                state.writing = state.waiting.len();
                (std::mem::take(&mut state.waiting), state.finished)
            };
            let all = bytes.pieces.iter().map(|piece| &piece[..]).chain([&bytes.tail[..]]);
            let mut slices: Vec<_> = all.filter(|piece| !piece.is_empty()).map(IoSlice::new).collect();
            let mut unwritten = &mut slices[..];
            while !unwritten.is_empty() {
                match timeout(patience, stream.write_vectored(unwritten)).await.map_err(stalled)?? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    written => IoSlice::advance_slices(&mut unwritten, written),
                }
            }
            timeout(patience, stream.flush()).await.map_err(stalled)??;
            if finished {
                return timeout(patience, stream.shutdown()).await?;
            }
            self.state.lock().writing = 0;
            self.room.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn sessions_that_get_events_together_fill_the_buffer_only_once() {
        let (output, events) = (Output::default(), Notify::new());
        let session = async |number| {
            output.with_room(events.notified()).await;
            let payload = Payload { tail: vec![0; 10_000], ..Payload::default() };
            output.put_with_payload(number, &Reply::Done, payload);
        };
        let mut sessions = pin!(join_all((1..=1000).map(session)));
        for _ in 0..2 {
            assert!(timeout(Duration::from_secs(1), &mut sessions).await.is_err());
            events.notify_waiters();
        }
        let waiting = output.state.lock().waiting.len();
        assert!((HIGH_WATER_BYTES..HIGH_WATER_BYTES + 10_100).contains(&waiting), "{waiting}");
    }
}
