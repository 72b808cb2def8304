//! Describing a publisher.

use std::path::PathBuf;
use std::sync::Arc;

use super::dispatcher::Dispatcher;
use super::pipeline::Pipeline;
use super::queue::Queue;
use super::{Outbox, Publisher};
use crate::client::Result;
use crate::client::connection::{Connector, Identity, Pool, new_source_name};
use crate::native::wire::Role;

const DEFAULT_QUEUE_BYTES: u64 = 1 << 30;

/// Describes a [`Publisher`]. It comes from [`Client::publisher`](crate::client::Client::publisher).
#[derive(Clone)]
#[must_use]
pub struct PublisherBuilder {
    pool: Arc<Pool>,
    identity: Identity,
    guaranteed: bool,
    queue: Option<PathBuf>,
    queue_limit: u64,
}

impl PublisherBuilder {
    pub(in crate::client) fn new(pool: Arc<Pool>, identity: Identity) -> Self {
        Self { pool, identity, guaranteed: false, queue: None, queue_limit: DEFAULT_QUEUE_BYTES }
    }

    identity_setters!();

    /// Makes all of its events Guaranteed. Otherwise they are Volatile, unless their type is declared Guaranteed.
    pub fn guaranteed(mut self) -> Self {
        self.guaranteed = true;
        self
    }

    /// Keeps guaranteed events in this directory while the service cannot take them, and sends them in order once
    /// it can. A publisher that opens the directory later is the same source, and sends what is left.
    ///
    /// Such a publisher opens even while the service is away, and never stops trying to reconnect.
    pub fn queue(mut self, directory: impl Into<PathBuf>) -> Self {
        self.queue = Some(directory.into());
        self
    }

    /// The most bytes that the client-side queue may hold. The default is 1 GiB.
    pub fn queue_limit(mut self, bytes: u64) -> Self {
        self.queue_limit = bytes;
        self
    }

    /// Opens the publisher.
    pub async fn open(self) -> Result<Publisher> {
        let Self { pool, identity, guaranteed, queue, queue_limit } = self;
        let label = identity.client_id.as_deref().or(identity.application.as_deref());
        let mut source = new_source_name(label.unwrap_or("publisher"))?;
        let outbox = Arc::new(Outbox::new(pool.settings.publish_window));
        let queue = match queue {
            Some(directory) => {
                let (queue, found) =
                    Queue::open(directory, identity.channel.clone(), source, queue_limit).await?;
                outbox.resume(found.next_sequence, found.events);
                outbox.learn_types(found.guaranteed_types);
                source = found.source;
                Some(queue)
            }
            None => None,
        };
        let role = Role::Publisher { source: source.clone(), queued: queue.is_some() };
        let (connector, control) = Connector::new(pool, identity, role)?;
        let first = match connector.first().await {
            Err(error) if queue.is_none() || !error.is_transient() => return Err(error),
            first => first,
        };
        let pipeline = Pipeline::new(outbox.clone(), queue, connector.settings().retry_interval);
        Dispatcher::start(connector, pipeline, first).await?;
        Ok(Publisher { outbox, control, guaranteed, source: source.into() })
    }
}
