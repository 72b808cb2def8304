//! The requests of one connection that wait for an event, and can be given up without effect.

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::orb::exception::{ExceptionKind, Fault};

/// Half the bound on a connection's unfinished requests, so that waiting ones never stop it being read.
pub(super) const MAX_WAITING_REQUESTS: usize = 1024;

#[derive(Default)]
pub(super) struct Waits(Mutex<State>);

#[derive(Default)]
struct State {
    /// Dropping a sender ends the wait.
    waiting: Vec<(u32, oneshot::Sender<()>)>,
    closed: bool,
}

impl Waits {
    pub async fn wait<F: Future>(&self, id: u32, event: F) -> Result<F::Output, Fault> {
        let given_up = self.register(id)?;
        tokio::select! {
            biased;
            _ = given_up => Err(Fault::Abandoned),
            output = event => Ok(output),
        }
    }

    fn register(&self, id: u32) -> Result<oneshot::Receiver<()>, Fault> {
        let mut state = self.0.lock();
        if state.closed {
            return Err(Fault::Abandoned);
        }
        state.waiting.retain(|(_, sender)| !sender.is_closed());
        if state.waiting.len() >= MAX_WAITING_REQUESTS {
            return Err(ExceptionKind::NoResources.because("too many pulls wait on one connection").into());
        }
        let (sender, receiver) = oneshot::channel();
        state.waiting.push((id, sender));
        Ok(receiver)
    }

    pub fn cancel(&self, id: u32) {
        self.0.lock().waiting.retain(|(waiting, _)| *waiting != id);
    }

    pub fn close(&self) {
        *self.0.lock() = State { waiting: Vec::new(), closed: true };
    }
}
