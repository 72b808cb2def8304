//! A publisher's batches on their way: what is sent next, and what follows from each answer or its absence.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::batch::Batch;
use super::queue::Queue;
use super::{Outbox, Outcome};
use crate::client::connection::Session;
use crate::client::{Error, Result};
use crate::native::wire::{Code, Failure, Opened, Request};

/// With this many batches unanswered, the one being filled waits, so that batches grow with the load.
const EAGER_BATCHES: usize = 2;

pub(super) struct Pipeline {
    pub outbox: Arc<Outbox>,
    queue: Option<Queue>,
    retry_interval: Duration,
    /// Batches are in order across `refused`, `in_flight` and `ready`. Stored ones precede other guaranteed ones.
    ready: VecDeque<Batch>,
    in_flight: VecDeque<Batch>,
    /// To be sent again. Nothing is sent until all in flight have been answered.
    refused: Vec<Batch>,
    /// The service cannot take guaranteed events now, so they go to the client-side queue until then.
    paused_until: Option<Instant>,
}

impl Pipeline {
    pub fn new(outbox: Arc<Outbox>, queue: Option<Queue>, retry_interval: Duration) -> Self {
        let (ready, in_flight) = Default::default();
        Self { outbox, queue, retry_interval, ready, in_flight, refused: Vec::new(), paused_until: None }
    }

    pub fn has_queue(&self) -> bool {
        self.queue.is_some()
    }

    pub fn paused_until(&self) -> Option<Instant> {
        self.paused_until
    }

    pub fn unpause(&mut self) {
        self.paused_until = None;
    }

    /// After `advance`, whether there is nothing more to send for now.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub async fn connected(&mut self, session: &Session, opened: Opened) -> Result<()> {
        self.outbox.limit_batches(session.welcome().max_payload as usize);
        self.outbox.learn_types(opened.guaranteed_types.clone());
        self.unpause();
        match &self.queue {
            Some(queue) => queue.remember(opened).await,
            None => Ok(()),
        }
    }

    /// Sends what can be sent, and tells how many batches that was.
    pub async fn advance(&mut self, session: &Session) -> Result<usize> {
        let before = self.in_flight.len();
        loop {
            if !self.refused.is_empty() {
                if !self.in_flight.is_empty() {
                    return Ok(self.in_flight.len() - before);
                }
                self.ready = self.refused.drain(..).chain(self.ready.drain(..)).collect();
            }
            self.collect().await?;
            let max_payload = session.welcome().max_payload as usize;
            while let Some(batch) = self.ready.pop_front_if(|batch| batch.payload.len() <= max_payload) {
                self.transmit(session, batch).await?;
            }
            // What is left starts with a batch that is too large. It is refused in its turn.
            match self.ready.pop_front_if(|_| self.in_flight.is_empty()) {
                Some(batch) => {
                    let error = Error::too_large(batch.payload.len(), max_payload);
                    self.refuse(batch, error).await?;
                }
                None => return Ok(self.in_flight.len() - before),
            }
        }
    }

    async fn collect(&mut self) -> Result<()> {
        self.ready.extend(self.outbox.take(self.in_flight.len() >= EAGER_BATCHES));
        let Some(queue) = self.queue.clone() else { return Ok(()) };
        // A pause starts with a refusal, so no guaranteed batch is in flight by now.
        if self.paused_until.is_some() {
            self.ready.retain(|batch| !batch.is_stored());
            queue.rewind();
        }
        if self.paused_until.is_some() || queue.has_unread() {
            let (behind, others): (Vec<_>, Vec<_>) =
                self.ready.drain(..).partition(|batch| batch.guaranteed && !batch.is_stored());
            self.ready = others.into();
            self.store(&queue, behind).await;
        }
        let unanswered =
            || self.in_flight.iter().chain(&self.ready).map(|batch| batch.payload.len()).sum::<usize>();
        if self.paused_until.is_none() && queue.has_unread() && unanswered() < self.outbox.window() {
            self.ready.extend(queue.read().await?);
        }
        Ok(())
    }

    async fn transmit(&mut self, session: &Session, batch: Batch) -> Result<()> {
        let Batch { guaranteed, first, .. } = batch;
        // Volatile batches are never sent twice, so they need not depend on each other.
        let preceding =
            self.in_flight.iter().rev().take_while(|_| guaranteed).find(|earlier| earlier.guaranteed);
        let requires = preceding.map_or(0, Batch::last);
        if let Some(queue) = &self.queue
            && let Err(error) = queue.reserve(batch.last()).await
        {
            self.ready.push_front(batch);
            return Err(error);
        }
        session.send(&Request::Publish { guaranteed, first, requires }, &batch.payload);
        self.in_flight.push_back(batch);
        Ok(())
    }

    /// Takes the service's answer to the oldest batch in flight.
    pub async fn answered(&mut self, refusal: Option<Failure>) -> Result<()> {
        let batch = self.in_flight.pop_front().ok_or_else(Error::unexpected_reply)?;
        // The client-side queue is released in order, so a stored batch waits for those refused before it.
        let early = batch.is_stored() && !self.refused.is_empty();
        if early || refusal.as_ref().is_some_and(|failure| failure.code == Code::OUT_OF_ORDER) {
            self.refused.push(batch);
            return Ok(());
        }
        let Some(failure) = refusal else { return self.finish(batch, Ok(Outcome::Accepted)).await };
        match Error::from_failure(failure) {
            error if error.is_transient() && batch.guaranteed && self.has_queue() => {
                tracing::warn!(%error, "the service takes no guaranteed events; they wait in the client-side queue");
                self.paused_until = Some(Instant::now() + self.retry_interval);
                self.refused.push(batch);
                Ok(())
            }
            Error::Unreachable(_) if !batch.guaranteed => self.finish(batch, Ok(Outcome::Discarded)).await,
            error => self.refuse(batch, error).await,
        }
    }

    /// Nobody waits for a stored event any more, so each is tried alone, and those refused again are set aside.
    async fn refuse(&mut self, batch: Batch, error: Error) -> Result<()> {
        if let Some(queue) = self.queue.as_ref().filter(|_| batch.is_stored()) {
            if batch.count > 1 {
                self.refused.extend(batch.singles());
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
    pub fn connection_lost(&mut self) {
        let mut again: VecDeque<_> = std::mem::take(&mut self.refused).into();
        for mut batch in self.in_flight.drain(..) {
            if batch.guaranteed {
                batch.promise.iter_mut().for_each(|promise| promise.in_doubt = true);
                again.push_back(batch);
            } else {
                self.outbox.settle(batch, Ok(Outcome::Discarded));
            }
        }
        again.append(&mut self.ready);
        self.ready = again;
    }

    /// Gives every batch the outcome that it has when there is no service.
    pub async fn do_without_service(&mut self, cause: &Error) {
        let mut storable = Vec::new();
        for batch in self.ready.drain(..).chain(self.outbox.take(false)).filter(|batch| !batch.is_stored()) {
            match batch.guaranteed {
                true if self.queue.is_some() => storable.push(batch),
                false if cause.is_transient() => self.outbox.settle(batch, Ok(Outcome::Discarded)),
                _ => fail(&self.outbox, batch, cause),
            }
        }
        if let Some(queue) = &self.queue {
            queue.rewind();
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

fn fail(outbox: &Outbox, batch: Batch, cause: &Error) {
    let in_doubt = batch.promise.as_ref().is_some_and(|promise| promise.in_doubt);
    outbox
        .settle(batch, Err(if in_doubt { Error::OutcomeUnknown(cause.to_string()) } else { cause.clone() }));
}
