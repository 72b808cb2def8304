//! The requests of one connection that wait for an event, and can be given up without effect.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use crate::orb::exception::{ExceptionKind, Fault};

/// Half the bound on a connection's unfinished requests, so that waiting ones never stop it being read.
pub(super) const MAX_WAITING_REQUESTS: usize = 1024;

pub(super) struct Waits {
    /// Waiting requests that took more would stop the connection being read, and so its end being seen.
    max_bytes: usize,
    state: Mutex<State>,
    /// The peer is not reading its replies, so that no more should be made.
    is_backed_up: AtomicBool,
    drained: Notify,
    /// Cancelled to end a connection that does not read.
    pub cut: CancellationToken,
}

struct Waiting {
    id: u32,
    bytes: usize,
    /// Dropping it ends the wait.
    sender: oneshot::Sender<()>,
}

#[derive(Default)]
struct State {
    waiting: Vec<Waiting>,
    closed: bool,
}

impl Waits {
    pub fn new(max_bytes: usize) -> Self {
        let (state, is_backed_up, drained, cut) = Default::default();
        Self { max_bytes, state, is_backed_up, drained, cut }
    }

    pub fn set_backed_up(&self, is_backed_up: bool) {
        if self.is_backed_up.load(Relaxed) != is_backed_up {
            self.is_backed_up.store(is_backed_up, Relaxed);
            self.drained.notify_waiters();
        }
    }

    /// Runs `event`, but not while the connection is backed up. Only the connection's own task polls this.
    async fn while_reading<F: Future>(&self, event: F) -> F::Output {
        let mut event = pin!(event);
        loop {
            let poll = poll_fn(|context| match self.is_backed_up.load(Relaxed) {
                true => Poll::Ready(None),
                false => event.as_mut().poll(context).map(Some),
            });
            if let Some(output) = poll.await {
                return output;
            }
            self.drained.notified().await;
        }
    }

    pub async fn wait<F: Future>(&self, id: u32, bytes: usize, event: F) -> Result<F::Output, Fault> {
        let given_up = self.register(id, bytes)?;
        tokio::select! {
            biased;
            _ = given_up => Err(Fault::Abandoned),
            output = self.while_reading(event) => Ok(output),
        }
    }

    fn register(&self, id: u32, bytes: usize) -> Result<oneshot::Receiver<()>, Fault> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(Fault::Abandoned);
        }
        state.waiting.retain(|waiting| !waiting.sender.is_closed());
        let total = bytes + state.waiting.iter().map(|waiting| waiting.bytes).sum::<usize>();
        if state.waiting.len() >= MAX_WAITING_REQUESTS || total > self.max_bytes {
            return Err(ExceptionKind::NoResources.because("too many pulls wait on one connection").into());
        }
        let (sender, receiver) = oneshot::channel();
        state.waiting.push(Waiting { id, bytes, sender });
        Ok(receiver)
    }

    /// Of the requests that are waiting.
    pub fn bytes(&self) -> usize {
        self.state.lock().waiting.iter().filter(|one| !one.sender.is_closed()).map(|one| one.bytes).sum()
    }

    pub fn cancel(&self, id: u32) {
        self.state.lock().waiting.retain(|waiting| waiting.id != id);
    }

    pub fn close(&self) {
        *self.state.lock() = State { waiting: Vec::new(), closed: true };
    }
}
