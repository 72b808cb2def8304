//! What lies between the application and the dispatcher: events being gathered into batches, and their outcomes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::batch::{Batch, Callers};
use super::storage::{Storage, StorageRules};
use super::{Outcome, Receipt};
use crate::client::{Error, Result};
use crate::native::wire::MAX_LIST;

/// A batch is closed at this size. A larger event makes a batch of its own.
const MAX_BATCH_BYTES: usize = 64 << 10;
/// How many types' facts are kept, for applications that make up types without end.
const MAX_KNOWN_TYPES: usize = 4096;

/// How many of a publisher's events have come to each end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The service took them, at once or from the client-side queue.
    pub accepted: u64,
    /// They are in the client-side queue now.
    pub queued: u64,
    /// They were volatile, and the service could not be reached.
    pub discarded: u64,
    /// They ended in another error.
    pub failed: u64,
}

pub(super) struct Outbox {
    state: Mutex<State>,
    window: usize,
    /// A batch has been started.
    pub wake_dispatcher: Notify,
    /// A batch has been settled, or the publisher has ended.
    progress: Notify,
}

#[derive(Default)]
struct State {
    batches: VecDeque<Batch>,
    /// Those of all unsettled batches, by first sequence number.
    receipts: BTreeMap<u64, Receipt>,
    unsettled_bytes: usize,
    batch_bytes: usize,
    next_sequence: u64,
    rules: StorageRules,
    known_types: HashMap<String, TypeFacts>,
    counts: Counts,
    unreported: Option<Error>,
    ended: Option<Error>,
}

#[derive(Clone, Copy)]
struct TypeFacts {
    declared: Storage,
    accepted: bool,
}

impl Outbox {
    pub fn new(window: u32) -> Self {
        let state = State { next_sequence: 1, batch_bytes: MAX_BATCH_BYTES, ..State::default() };
        Self {
            state: Mutex::new(state),
            window: window as usize,
            wake_dispatcher: Notify::new(),
            progress: Notify::new(),
        }
    }

    pub fn window(&self) -> usize {
        self.window
    }

    /// Goes on where a client-side queue's last publisher stopped.
    pub fn resume(&self, next_sequence: u64, queued: u64) {
        let mut state = self.state.lock();
        (state.next_sequence, state.counts.queued) = (next_sequence, queued);
    }

    pub fn learn(&self, rules: StorageRules) {
        let mut state = self.state.lock();
        state.rules = rules;
        state.known_types.clear();
    }

    /// Whether the channel's EventReliability is Persistent, if that is known.
    pub fn persistent(&self) -> Option<bool> {
        self.state.lock().rules.persistent
    }

    pub fn limit_batches(&self, max_payload: usize) {
        self.state.lock().batch_bytes = max_payload.min(MAX_BATCH_BYTES);
    }

    /// Adds an event, with its length before it, once the window has room.
    pub async fn push(
        &self,
        event_type: &str,
        storage: Storage,
        event: &[u8],
        detached: bool,
    ) -> Result<Receipt> {
        // A caller that never has to wait must still let the dispatcher run.
        tokio::task::coop::consume_budget().await;
        let push = |state: &mut State| {
            (state.unsettled_bytes < self.window).then(|| state.push(event_type, storage, event, detached))
        };
        let (receipt, started) = self.when(push).await?;
        if started {
            self.wake_dispatcher.notify_one();
        }
        Ok(receipt)
    }

    /// Waits until `attempt` succeeds or the publisher ends.
    async fn when<T>(&self, attempt: impl Fn(&mut State) -> Option<T>) -> Result<T> {
        loop {
            let progress = {
                let mut state = self.state.lock();
                if let Some(error) = &state.ended {
                    return Err(error.clone());
                }
                if let Some(result) = attempt(&mut state) {
                    return Ok(result);
                }
                self.progress.notified()
            };
            progress.await;
        }
    }

    pub async fn flush(&self) -> Result<()> {
        let receipts: Vec<_> = self.state.lock().receipts.values().cloned().collect();
        for receipt in receipts {
            receipt.await.ok();
        }
        self.state.lock().unreported.take().map_or(Ok(()), Err)
    }

    pub async fn drained(&self) -> Result<()> {
        self.flush().await?;
        self.when(|state| (state.counts.queued == 0).then_some(())).await?;
        self.flush().await
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    /// Takes the batches, perhaps leaving the last to fill up.
    pub fn take(&self, leave_last: bool) -> Vec<Batch> {
        let mut state = self.state.lock();
        let count = state.batches.len().saturating_sub(leave_last.into());
        state.batches.drain(..count).collect()
    }

    pub fn settle(&self, batch: Batch, outcome: Result<Outcome>) {
        self.settle_except(batch, outcome, BTreeMap::new());
    }

    /// `unfit` has the errors of those events that do not share the batch's outcome, by their places.
    pub fn settle_except(&self, batch: Batch, outcome: Result<Outcome>, unfit: BTreeMap<u16, Error>) {
        let Batch { first, count, payload, callers, .. } = batch;
        let mut state = self.state.lock();
        let counts = &mut state.counts;
        counts.failed += unfit.len() as u64;
        *match outcome {
            Ok(Outcome::Accepted) => &mut counts.accepted,
            Ok(Outcome::Queued) => &mut counts.queued,
            Err(Error::Discarded(_)) => &mut counts.discarded,
            Err(_) => &mut counts.failed,
        } += count - unfit.len() as u64;
        if state.unreported.is_none() && callers.as_ref().is_none_or(|callers| callers.detached) {
            state.unreported = outcome.as_ref().err().or(unfit.values().next()).cloned();
        }
        match callers {
            Some(callers) => {
                state.receipts.remove(&first);
                state.unsettled_bytes -= payload.len();
                match callers.untried_type.and_then(|name| state.known_types.get_mut(&name)) {
                    Some(facts) => facts.accepted |= outcome == Ok(Outcome::Accepted),
                    // The rules have changed since these types were tried.
                    None if matches!(outcome, Err(Error::ForbiddenType(_))) => state.known_types.clear(),
                    None => {}
                }
                callers.outcome.send((outcome, (!unfit.is_empty()).then(|| Arc::new(unfit)))).ok();
            }
            None => state.counts.queued -= count,
        }
        drop(state);
        self.progress.notify_waiters();
    }

    /// Refuses further events.
    pub fn end(&self, error: Error) {
        self.state.lock().ended = Some(error);
        self.progress.notify_waiters();
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        if let Some(error) = &self.state.get_mut().unreported {
            tracing::error!(%error, "events failed, and their publisher was dropped without a flush");
        }
    }
}

impl State {
    /// Gives the event's receipt, and whether it started a batch.
    fn push(&mut self, event_type: &str, storage: Storage, event: &[u8], detached: bool) -> (Receipt, bool) {
        let facts = self.facts(event_type);
        let storage = storage.given(facts.declared);
        let untried_type = (!facts.accepted).then_some(event_type);
        let sequence = self.next_sequence;
        self.next_sequence += 1;
        self.unsettled_bytes += event.len();

        if let Some(Batch { storage: open, count, payload, callers: Some(callers), .. }) =
            self.batches.back_mut()
            && (*open, callers.untried_type.as_deref()) == (storage, untried_type)
            && *count < MAX_LIST as u64
            && payload.len() + event.len() <= self.batch_bytes
            && let Some((_, receipt)) = self.receipts.last_key_value()
        {
            let receipt = receipt.at(*count as u16);
            *count += 1;
            payload.extend_from_slice(event);
            callers.detached |= detached;
            return (receipt, false);
        }
        let (callers, receipt) = Callers::new(untried_type);
        let callers = Some(Callers { detached, ..callers });
        self.batches.push_back(Batch { storage, first: sequence, count: 1, payload: event.into(), callers });
        self.receipts.insert(sequence, receipt.clone());
        (receipt, true)
    }

    fn facts(&mut self, event_type: &str) -> TypeFacts {
        if let Some(facts) = self.known_types.get(event_type) {
            return *facts;
        }
        if self.known_types.len() == MAX_KNOWN_TYPES {
            self.known_types.clear();
        }
        let declared = self.rules.declared(event_type);
        *self.known_types.entry(event_type.into()).or_insert(TypeFacts { declared, accepted: false })
    }
}
