//! Events that travel together, and the word on what became of them.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::Shared;
use tokio::sync::oneshot;

use crate::client::{Error, Result};
use crate::native::wire::event_ranges;

/// What became of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The service has it; on disk, if it is guaranteed.
    Accepted,
    /// It is on this machine's disk, in the client-side queue.
    Queued,
    /// It was volatile, and the service could not be reached. If the connection broke under it, it may have arrived.
    Discarded,
}

/// Resolves to an event's outcome. Dropping it does not withdraw the event.
#[derive(Clone, Debug)]
pub struct Receipt(Shared<oneshot::Receiver<Result<Outcome>>>);

impl Future for Receipt {
    type Output = Result<Outcome>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(task).map(|outcome| outcome.unwrap_or(Err(Error::Closed)))
    }
}

/// Consecutive events of one storage type, which are accepted or refused together.
pub(super) struct Batch {
    pub guaranteed: bool,
    pub first: u64,
    pub count: u64,
    pub payload: Vec<u8>,
    /// `None` for a batch that was read from the client-side queue.
    pub promise: Option<Promise>,
}

/// The callers who wait for a batch.
pub(super) struct Promise {
    pub outcome: oneshot::Sender<Result<Outcome>>,
    /// Until the service has accepted a type, its events travel alone, so that a refusal hits no others.
    pub untried_type: Option<String>,
    /// Some caller may have dropped its receipt.
    pub detached: bool,
    /// It was sent on a connection that broke before the answer.
    pub in_doubt: bool,
}

impl Promise {
    pub fn new(untried_type: Option<&str>) -> (Self, Receipt) {
        let (outcome, receiver) = oneshot::channel();
        let untried_type = untried_type.map(str::to_owned);
        (Self { outcome, untried_type, detached: false, in_doubt: false }, Receipt(receiver.shared()))
    }
}

impl Batch {
    pub fn stored(first: u64, count: u64, payload: Vec<u8>) -> Self {
        Self { guaranteed: true, first, count, payload, promise: None }
    }

    pub fn is_stored(&self) -> bool {
        self.promise.is_none()
    }

    pub fn last(&self) -> u64 {
        self.first + self.count - 1
    }

    /// Takes the events after the first `keep` off a stored batch, if there are any.
    pub fn split_off(&mut self, keep: u64) -> Option<Self> {
        let count = self.count.checked_sub(keep).filter(|&rest| rest > 0)?;
        let end = event_ranges(&self.payload).flatten().take(keep as usize).last()?.end;
        self.count = keep;
        Some(Self::stored(self.first + keep, count, self.payload.split_off(end)))
    }
}
