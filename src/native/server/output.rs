//! A connection's outgoing bytes. Sessions add frames, and all that have gathered go in one write.

use std::io;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::native::wire::{Reply, put_frame};
use crate::net::WriteHalf;

/// With this much unwritten, the connection takes no more events and reads no more requests.
const HIGH_WATER_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Output {
    state: Mutex<State>,
    wake_writer: Notify,
    room: Notify,
}

#[derive(Default)]
struct State {
    bytes: Vec<u8>,
    /// The writer stops after these bytes.
    finished: bool,
}

impl Output {
    pub fn put(&self, session: u32, reply: &Reply, payload: &[u8]) {
        let mut state = self.state.lock();
        if !state.finished {
            put_frame(&mut state.bytes, session, reply, payload);
            self.wake_writer.notify_one();
        }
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
                state if state.finished || state.bytes.len() < HIGH_WATER_BYTES => return,
                _ => self.room.notified(),
            };
            room.await;
        }
    }

    /// Writes until it is finished. A client that reads nothing for `patience` is given up.
    pub async fn write_to(&self, mut stream: WriteHalf, patience: Duration) -> io::Result<()> {
        loop {
            self.wake_writer.notified().await;
            // The buffer is not kept, so an idle connection holds none.
            let (bytes, finished) = {
                let mut state = self.state.lock();
                (std::mem::take(&mut state.bytes), state.finished)
            };
            self.room.notify_waiters();
            for piece in bytes.chunks(HIGH_WATER_BYTES * 2) {
                timeout(patience, stream.write_all(piece)).await??;
            }
            timeout(patience, stream.flush()).await??;
            if finished {
                return timeout(patience, stream.shutdown()).await?;
            }
        }
    }
}
