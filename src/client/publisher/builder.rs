//! Describing a publisher.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::dispatcher::Dispatcher;
use super::pipeline::Pipeline;
use super::queue::Queue;
use super::storage::Storage;
use super::{Outbox, Publisher};
use crate::client::connection::{Connector, Identity, Pool};
use crate::client::{Error, Result};
use crate::model::TimeT;
use crate::native::wire::Role;

const DEFAULT_QUEUE_BYTES: u64 = 1 << 30;
const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(10);

/// Describes a [`Publisher`]. It comes from [`Client::publisher`](crate::client::Client::publisher).
#[derive(Clone)]
#[must_use]
pub struct PublisherBuilder {
    pool: Arc<Pool>,
    identity: Identity,
    storage: Storage,
    queue: Option<PathBuf>,
    queue_limit: u64,
    grace_period: Duration,
}

impl PublisherBuilder {
    pub(in crate::client) fn new(pool: Arc<Pool>, identity: Identity) -> Self {
        Self {
            pool,
            identity,
            storage: Storage::Unmarked,
            queue: None,
            queue_limit: DEFAULT_QUEUE_BYTES,
            grace_period: DEFAULT_GRACE_PERIOD,
        }
    }

    identity_setters!();

    /// Makes all of its events Guaranteed. A channel that cannot store then refuses them.
    pub fn guaranteed(mut self) -> Self {
        self.storage = Storage::Guaranteed;
        self
    }

    /// Makes its events Volatile, unless an event or its type's declaration says Guaranteed. That is faster, since
    /// nothing waits for the disk, but a restart of the service loses those that are queued.
    pub fn volatile(mut self) -> Self {
        self.storage = Storage::Volatile;
        self
    }

    /// Keeps all but volatile events in this directory while the service cannot take them, and sends them in order once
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

    /// How long the service waits for it after a lost connection. If it returns later it is a new source, unless it
    /// has a client-side queue. The default is 10 s, the most an hour.
    pub fn grace_period(mut self, period: Duration) -> Self {
        self.grace_period = period;
        self
    }

    /// Opens the publisher.
    pub async fn open(self) -> Result<Publisher> {
        let Self { pool, identity, storage, queue, queue_limit, grace_period } = self;
        let (mut client_id, mut returning_to) = (identity.id_or_new("publisher")?, None);
        let outbox = Arc::new(Outbox::new(pool.settings.publish_window));
        let queue = match queue {
            Some(directory) => {
                let (queue, found) =
                    Queue::open(directory, identity.channel.clone(), client_id.clone(), queue_limit).await?;
                outbox.resume(found.next_sequence, found.events);
                outbox.learn(found.rules);
                if identity.client_id.is_some() && found.client_id != client_id {
                    return Err(Error::Queue(format!("it belongs to the client id {:?}", found.client_id)));
                }
                (client_id, returning_to) = (found.client_id, found.source_id);
                Some(queue)
            }
            None => None,
        };
        let role =
            Role::Publisher { returning_to, queued: queue.is_some(), grace: TimeT::from(grace_period).0 };
        let (connector, control) = Connector::new(pool, identity, client_id, role)?;
        let first = match connector.first().await {
            Err(error) if queue.is_none() || !error.is_transient() => return Err(error),
            first => first,
        };
        let pipeline = Pipeline::new(outbox.clone(), queue, connector.settings().retry_interval);
        Dispatcher::start(connector, pipeline, first).await?;
        Ok(Publisher { outbox, control, storage })
    }
}
