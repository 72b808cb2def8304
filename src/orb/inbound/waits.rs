//! The requests of one connection that wait for an event, and can be given up without effect.

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::orb::exception::{ExceptionKind, Fault};

/// Half the bound on a connection's unfinished requests, so that waiting ones never stop it being read.
pub(super) const MAX_WAITING_REQUESTS: usize = 1024;

pub(super) struct Waits {
    /// Waiting requests that took more would stop the connection being read, and so its end being seen.
    max_bytes: usize,
    state: Mutex<State>,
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
        Self { max_bytes, state: Mutex::default() }
    }

    pub async fn wait<F: Future>(&self, id: u32, bytes: usize, event: F) -> Result<F::Output, Fault> {
        let given_up = self.register(id, bytes)?;
        tokio::select! {
            biased;
            _ = given_up => Err(Fault::Abandoned),
            output = event => Ok(output),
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

    pub fn cancel(&self, id: u32) {
        self.state.lock().waiting.retain(|waiting| waiting.id != id);
    }

    pub fn close(&self) {
        *self.state.lock() = State { waiting: Vec::new(), closed: true };
    }
}
