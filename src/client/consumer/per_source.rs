//! The application's own state for each source.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::inbox::Taken;
use super::{Consumer, Delivery, Source};
use crate::client::{Error, Result};

type Create<S> = Box<dyn FnMut(&Source) -> S + Send>;
type Delete<S> = Box<dyn FnMut(&Source, S) + Send>;

/// A consumer that hands over each delivery with the state of its source. It comes from [`Consumer::per_source`].
///
/// The callbacks run inside these methods, on the application's own task.
pub struct PerSource<S> {
    consumer: Consumer,
    states: States<S>,
}

struct States<S> {
    by_source: BTreeMap<u64, (Source, S)>,
    create: Create<S>,
    delete: Delete<S>,
}

impl<S> PerSource<S> {
    pub(super) fn new(consumer: Consumer, create: Create<S>, delete: Delete<S>) -> Self {
        Self { consumer, states: States { by_source: BTreeMap::new(), create, delete } }
    }

    /// Waits for the next event or loss notice.
    pub async fn pull(&mut self) -> Result<(Delivery, &mut S)> {
        self.next(None).await?.ok_or(Error::Closed)
    }

    /// Like [`pull`](Self::pull), but gives up after `wait`.
    pub async fn pull_timeout(&mut self, wait: Duration) -> Result<Option<(Delivery, &mut S)>> {
        self.next(Instant::now().checked_add(wait)).await
    }

    /// Takes what is ready now, as [`Consumer::try_pull`] does.
    pub async fn try_pull(&mut self) -> Result<Option<(Delivery, &mut S)>> {
        self.pull_timeout(Duration::ZERO).await
    }

    /// The consumer beneath, for its QoS and subscriptions.
    pub fn consumer(&self) -> &Consumer {
        &self.consumer
    }

    /// Deletes every source's state, and closes the consumer.
    pub async fn close(self) -> Result<()> {
        drop(self.states);
        self.consumer.close().await
    }

    async fn next(&mut self, deadline: Option<Instant>) -> Result<Option<(Delivery, &mut S)>> {
        loop {
            match self.consumer.take_by(deadline).await.inspect_err(|_| self.states.end_all())? {
                Some(Taken::Delivery(delivery)) => {
                    let state = self.states.of(delivery.source());
                    return Ok(Some((delivery, state)));
                }
                Some(Taken::EndOfSource(id)) => self.states.end(id),
                None => return Ok(None),
            }
        }
    }
}

impl<S> States<S> {
    fn of(&mut self, source: &Source) -> &mut S {
        &mut self.by_source.entry(source.id()).or_insert_with(|| (source.clone(), (self.create)(source))).1
    }

    fn end(&mut self, id: u64) {
        if let Some((source, state)) = self.by_source.remove(&id) {
            (self.delete)(&source, state);
        }
    }

    fn end_all(&mut self) {
        while let Some((_, (source, state))) = self.by_source.pop_first() {
            (self.delete)(&source, state);
        }
    }
}

impl<S> Drop for States<S> {
    fn drop(&mut self) {
        self.end_all();
    }
}
