//! A connection's outgoing bytes. Sessions add frames, and all that have gathered go in one write.

use std::io::{self, IoSlice};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::native::wire::{Reply, put_frame_head};
use crate::net::WriteHalf;

/// With this much unwritten, the connection takes no more events and reads no more requests.
const HIGH_WATER_BYTES: usize = 256 << 10;
/// A payload of this size is written from where it is. A smaller one is copied to the frames around it.
const UNCOPIED_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Output {
    state: Mutex<State>,
    wake_writer: Notify,
    room: Notify,
}

#[derive(Default)]
struct State {
    /// To be written in this order, and then `tail`.
    pieces: Vec<Vec<u8>>,
    pieces_bytes: usize,
    tail: Vec<u8>,
    /// The writer stops after these bytes.
    finished: bool,
}

impl Output {
    pub fn put(&self, session: u32, reply: &Reply) {
        self.put_with_payload(session, reply, Vec::new());
    }

    pub fn put_with_payload(&self, session: u32, reply: &Reply, payload: Vec<u8>) {
        let state = &mut *self.state.lock();
        if state.finished {
            return;
        }
        put_frame_head(&mut state.tail, session, reply, payload.len());
        if payload.len() < UNCOPIED_BYTES {
            state.tail.extend_from_slice(&payload);
        } else {
            state.pieces_bytes += state.tail.len() + payload.len();
            state.pieces.extend([std::mem::take(&mut state.tail), payload]);
        }
        self.wake_writer.notify_one();
    }

    /// Later frames are dropped, and nobody waits for room any more.
    pub fn finish(&self) {
        self.state.lock().finished = true;
        self.wake_writer.notify_one();
        self.room.notify_waiters();
    }

    pub async fn room(&self) {
        loop {
            let room = match &*self.state.lock() {
                state if state.finished || state.pieces_bytes + state.tail.len() < HIGH_WATER_BYTES => return,
                _ => self.room.notified(),
            };
            room.await;
        }
    }

    /// Writes until it is finished. A client that reads nothing for `patience` is given up.
    pub async fn write_to(&self, mut stream: WriteHalf, patience: Duration) -> io::Result<()> {
        loop {
            self.wake_writer.notified().await;
            // The buffers are not kept, so an idle connection holds none.
            let State { pieces, tail, finished, .. } = {
                let mut state = self.state.lock();
                let emptied = State { finished: state.finished, ..State::default() };
                std::mem::replace(&mut *state, emptied)
            };
            self.room.notify_waiters();
            let filled = pieces.iter().chain([&tail]).filter(|piece| !piece.is_empty());
            let mut slices: Vec<_> = filled.map(|piece| IoSlice::new(piece)).collect();
            let mut unwritten = &mut slices[..];
            while !unwritten.is_empty() {
                match timeout(patience, stream.write_vectored(unwritten)).await?? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    written => IoSlice::advance_slices(&mut unwritten, written),
                }
            }
            timeout(patience, stream.flush()).await??;
            if finished {
                return timeout(patience, stream.shutdown()).await?;
            }
        }
    }
}
