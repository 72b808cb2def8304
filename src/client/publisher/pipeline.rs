//! A publisher's batches on their way: what is sent next, and what follows from each answer or its absence.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::batch::Batch;
use super::queue::Queue;
use super::storage::{Storage, StorageRules};
use super::throttle::Throttle;
use super::{Outbox, Outcome};
use crate::client::connection::LinkSession;
use crate::client::{Error, Result};
use crate::native::wire::{Code, Failure, Opened, Request};

/// With this many batches unanswered, the one being filled waits, so that batches grow with the load.
const EAGER_BATCHES: usize = 2;

/// All but volatile batches are in order across `refused`, `in_flight`, `stored`, the queue's files and `ready`.
pub(super) struct Pipeline {
    pub outbox: Arc<Outbox>,
    queue: Option<Queue>,
    /// From the application, and not yet sent.
    ready: VecDeque<Batch>,
    /// Read from the client-side queue, and not yet sent.
    stored: VecDeque<Batch>,
    in_flight: VecDeque<Batch>,
    in_flight_bytes: usize,
    /// To be sent again. Nothing is sent until all in flight have been answered.
    refused: Vec<Batch>,
    throttle: Throttle,
}

impl Pipeline {
    pub fn new(outbox: Arc<Outbox>, queue: Option<Queue>, retry_interval: Duration) -> Self {
        let (ready, stored, in_flight, in_flight_bytes, refused) = Default::default();
        let throttle = Throttle::new(retry_interval);
        Self { outbox, queue, ready, stored, in_flight, in_flight_bytes, refused, throttle }
    }

    pub fn has_queue(&self) -> bool {
        self.queue.is_some()
    }

    /// When `advance` should be called again, though nothing else has happened.
    pub fn paused_until(&self) -> Option<Instant> {
        self.throttle.paused_until()
    }

    pub async fn connected(&mut self, session: &LinkSession, opened: Opened) -> Result<()> {
        self.outbox.limit_batches(session.welcome().max_payload as usize);
        let (source_id, rules) = (opened.state, StorageRules::of(opened));
        self.outbox.learn(rules.clone());
        match &self.queue {
            Some(queue) => queue.remember(source_id, rules).await,
            None => Ok(()),
        }
    }

    /// Sends what can be sent, and tells how many batches that was.
    pub async fn advance(&mut self, session: &LinkSession) -> Result<usize> {
        let before = self.in_flight.len();
        let max_payload = session.welcome().max_payload as usize;
        self.throttle.note_time();
        while self.refused.is_empty() || self.in_flight.is_empty() {
            let refused = std::mem::take(&mut self.refused);
            self.put_back(refused);
            self.collect().await?;
            match self.next_batch() {
                Some(batch) if batch.payload.len() <= max_payload => self.transmit(session, batch).await?,
                // It is refused in its turn, since the client-side queue is released in order.
                Some(batch) if !self.in_flight.is_empty() => {
                    self.put_back(vec![batch]);
                    break;
                }
                Some(batch) => {
                    let error = Error::too_large(batch.payload.len(), max_payload);
                    self.refuse(batch, error).await?;
                }
                None => break,
            }
        }
        Ok(self.in_flight.len() - before)
    }

    fn put_back(&mut self, batches: Vec<Batch>) {
        for batch in batches.into_iter().rev() {
            if batch.is_stored() { &mut self.stored } else { &mut self.ready }.push_front(batch);
        }
    }

    async fn collect(&mut self) -> Result<()> {
        self.ready.extend(self.outbox.take(self.in_flight.len() >= EAGER_BATCHES));
        let Some(queue) = &self.queue else { return Ok(()) };
        if !self.stored.is_empty() || queue.has_unread() || self.throttle.is_holding_back() {
            let (behind, others): (Vec<_>, Vec<_>) = self.ready.drain(..).partition(Batch::is_ordered);
            self.ready = others.into();
            self.store(queue, behind).await;
        }
        if self.stored.is_empty() && queue.has_unread() {
            self.stored = queue.read().await?.into();
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Option<Batch> {
        if let Some(batch) = self.ready.pop_front() {
            return Some(batch);
        }
        let busy = || self.in_flight.iter().any(Batch::is_stored);
        let most = self.throttle.allowance(busy).filter(|_| self.in_flight_bytes < self.outbox.window())?;
        let mut batch = self.stored.pop_front()?;
        if let Some(rest) = batch.split_off(most) {
            self.stored.push_front(rest);
        }
        Some(batch)
    }

    async fn transmit(&mut self, session: &LinkSession, batch: Batch) -> Result<()> {
        let first = batch.first;
        // Volatile batches are never sent twice, so they need not depend on each other.
        let preceding = self
            .in_flight
            .iter()
            .rev()
            .take_while(|_| batch.is_ordered())
            .find(|earlier| earlier.is_ordered());
        let requires = preceding.map_or(0, Batch::last);
        if let Some(queue) = &self.queue
            && let Err(error) = queue.reserve(batch.last()).await
        {
            self.put_back(vec![batch]);
            return Err(error);
        }
        let request = if self.outbox.persistent().is_some() {
            let guaranteed = (batch.storage != Storage::Unmarked).then_some(batch.is_ordered());
            // A stored event that does not fit is found by halving, like any other that is refused.
            Request::PublishBatch { guaranteed, first, requires, skip_unfit: !batch.is_stored() }
        } else {
            Request::Publish { guaranteed: batch.is_ordered(), first, requires }
        };
        session.send(&request, &batch.payload);
        self.in_flight_bytes += batch.payload.len();
        self.in_flight.push_back(batch);
        Ok(())
    }

    /// Takes the service's answer to the oldest batch in flight.
    pub async fn answered(&mut self, refusal: Option<Failure>) -> Result<()> {
        let batch = self.pop_answered()?;
        if self.must_wait_its_turn(&batch)
            || refusal.as_ref().is_some_and(|failure| failure.code == Code::OUT_OF_ORDER)
        {
            self.refused.push(batch);
            return Ok(());
        }
        match refusal.map(Error::from_failure) {
            None => {
                if batch.is_stored() {
                    self.throttle.accepted(self.outbox.counts().queued == batch.count);
                }
                self.finish(batch, Ok(Outcome::Accepted)).await
            }
            Some(error) if error.is_transient() && batch.is_ordered() && self.has_queue() => {
                self.throttle.refused(batch.count, &error);
                self.refused.push(batch);
                Ok(())
            }
            Some(error) => self.refuse(batch, error).await,
        }
    }

    /// The service has accepted the oldest batch in flight, but for the events at these places.
    pub fn accepted_except(&mut self, unfit: Vec<(u16, String)>) -> Result<()> {
        let fits =
            |batch: &Batch| !batch.is_stored() && unfit.iter().all(|&(at, _)| u64::from(at) < batch.count);
        if !self.in_flight.front().is_some_and(fits) {
            return Err(Error::unexpected_reply());
        }
        let batch = self.pop_answered()?;
        if self.must_wait_its_turn(&batch) {
            self.refused.push(batch);
        } else {
            let unfit = unfit.into_iter().map(|(at, cause)| (at, Error::Data(cause))).collect();
            self.outbox.settle_except(batch, Ok(Outcome::Accepted), unfit);
        }
        Ok(())
    }

    fn pop_answered(&mut self) -> Result<Batch> {
        let batch = self.in_flight.pop_front().ok_or_else(Error::unexpected_reply)?;
        self.in_flight_bytes -= batch.payload.len();
        Ok(batch)
    }

    /// With a client-side queue the fate of a batch is not final before that of those ahead of it.
    fn must_wait_its_turn(&self, batch: &Batch) -> bool {
        batch.is_ordered() && self.has_queue() && !self.refused.is_empty()
    }

    /// Nobody waits for a stored event any more, so those at fault are found by halving, and set aside.
    async fn refuse(&mut self, mut batch: Batch, error: Error) -> Result<()> {
        if let Some(queue) = self.queue.as_ref().filter(|_| batch.is_stored()) {
            self.throttle.go_carefully(batch.count);
            if let Some(rest) = batch.split_off(batch.count.div_ceil(2)) {
                self.refused.extend([batch, rest]);
                return Ok(());
            }
            queue.set_aside(batch.payload.clone(), error.to_string()).await?;
        }
        self.finish(batch, Err(error)).await
    }

    async fn finish(&mut self, batch: Batch, outcome: Result<Outcome>) -> Result<()> {
        if let Some(queue) = self.queue.as_ref().filter(|_| batch.is_stored()) {
            queue.release(batch.last()).await?;
        }
        self.outbox.settle(batch, outcome);
        Ok(())
    }

    /// The connection broke. Guaranteed batches can be sent again, since the service drops what it has seen.
    pub fn connection_lost(&mut self, cause: &Error) {
        let mut again = std::mem::take(&mut self.refused);
        for mut batch in self.in_flight.drain(..) {
            if is_guaranteed(&self.outbox, &batch) {
                batch.callers.iter_mut().for_each(|callers| callers.in_doubt = true);
                again.push(batch);
            } else {
                discard(&self.outbox, batch, cause);
            }
        }
        self.in_flight_bytes = 0;
        self.put_back(again);
    }

    /// Gives every batch the outcome that it has when there is no service.
    pub async fn do_without_service(&mut self, cause: &Error) {
        let mut storable = Vec::new();
        for batch in self.ready.drain(..).chain(self.outbox.take(false)) {
            match is_guaranteed(&self.outbox, &batch) {
                true if self.queue.is_some() => storable.push(batch),
                false if cause.is_transient() => discard(&self.outbox, batch, cause),
                _ => fail(&self.outbox, batch, cause),
            }
        }
        if let Some(queue) = &self.queue {
            self.store(queue, storable).await;
        }
    }

    async fn store(&self, queue: &Queue, batches: Vec<Batch>) {
        for (batch, stored) in queue.append(batches).await {
            match stored {
                Ok(()) => self.outbox.settle(batch, Ok(Outcome::Queued)),
                Err(error) => fail(&self.outbox, batch, &error),
            }
        }
    }
}

/// Whether a batch outlasts its connection. What has entered the client-side queue always does.
fn is_guaranteed(outbox: &Outbox, batch: &Batch) -> bool {
    match batch.storage {
        Storage::Unmarked => batch.is_stored() || outbox.persistent() != Some(false),
        stated => stated == Storage::Guaranteed,
    }
}

fn discard(outbox: &Outbox, batch: Batch, cause: &Error) {
    outbox.settle(batch, Err(Error::Discarded(cause.to_string())));
}

fn fail(outbox: &Outbox, batch: Batch, cause: &Error) {
    let in_doubt = batch.callers.as_ref().is_some_and(|callers| callers.in_doubt);
    outbox
        .settle(batch, Err(if in_doubt { Error::OutcomeUnknown(cause.to_string()) } else { cause.clone() }));
}
