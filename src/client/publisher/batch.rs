//! Events that travel together, and the word on what became of them.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::Shared;
use tokio::sync::oneshot;

use super::storage::Storage;
use crate::client::{Error, Result};
use crate::native::wire::event_ranges;

/// Where a published event is. One that is in neither place gives an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The service has it; on disk, if it is guaranteed.
    Accepted,
    /// It is on this machine's disk, in the client-side queue.
    Queued,
}

/// Resolves to an event's outcome. Dropping it does not withdraw the event.
#[derive(Clone, Debug)]
pub struct Receipt {
    batch: Shared<oneshot::Receiver<BatchOutcome>>,
    /// The event's place in its batch.
    index: u16,
}

/// The outcome of a batch's events, and the errors of any that the service left out, by their places.
pub(super) type BatchOutcome = (Result<Outcome>, Option<Arc<BTreeMap<u16, Error>>>);

impl Receipt {
    /// The receipt of another event of the same batch.
    pub(super) fn at(&self, index: u16) -> Self {
        Self { batch: self.batch.clone(), index }
    }
}

impl Future for Receipt {
    type Output = Result<Outcome>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let (outcome, unfit) = ready!(self.batch.poll_unpin(task)).unwrap_or((Err(Error::Closed), None));
        Poll::Ready(unfit.and_then(|unfit| unfit.get(&self.index).cloned()).map_or(outcome, Err))
    }
}

/// Consecutive events of one storage type, which travel in one frame.
pub(super) struct Batch {
    pub storage: Storage,
    pub first: u64,
    pub count: u64,
    pub payload: Vec<u8>,
    /// `None` for a batch that was read from the client-side queue.
    pub callers: Option<Callers>,
}

/// The callers who wait for a batch.
pub(super) struct Callers {
    pub outcome: oneshot::Sender<BatchOutcome>,
    /// Until the service has accepted a type, its events travel alone, so that a refusal hits no others.
    pub untried_type: Option<String>,
    /// Some caller may have dropped its receipt.
    pub detached: bool,
    /// It was sent on a connection that broke before the answer.
    pub in_doubt: bool,
}

impl Callers {
    pub fn new(untried_type: Option<&str>) -> (Self, Receipt) {
        let (outcome, receiver) = oneshot::channel();
        let untried_type = untried_type.map(str::to_owned);
        (
            Self { outcome, untried_type, detached: false, in_doubt: false },
            Receipt { batch: receiver.shared(), index: 0 },
        )
    }
}

impl Batch {
    pub fn stored(storage: Storage, first: u64, count: u64, payload: Vec<u8>) -> Self {
        Self { storage, first, count, payload, callers: None }
    }

    pub fn is_stored(&self) -> bool {
        self.callers.is_none()
    }

    /// Guaranteed and unmarked batches are kept in order, and may be sent again. Volatile ones may overtake them.
    pub fn is_ordered(&self) -> bool {
        self.storage != Storage::Volatile
    }

    pub fn last(&self) -> u64 {
        self.first + self.count - 1
    }

    /// Takes the events after the first `keep` off a stored batch, if there are any.
    pub fn split_off(&mut self, keep: u64) -> Option<Self> {
        let count = self.count.checked_sub(keep).filter(|&rest| rest > 0)?;
        let end = event_ranges(&self.payload).flatten().take(keep as usize).last()?.end;
        self.count = keep;
        Some(Self::stored(self.storage, self.first + keep, count, self.payload.split_off(end)))
    }
}
