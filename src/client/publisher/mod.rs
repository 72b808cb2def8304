//! Publishing events.

mod batch;
mod builder;
mod dispatcher;
mod draft;
mod outbox;
mod pipeline;
mod queue;
mod storage;
mod throttle;

use std::fmt;
use std::sync::Arc;

pub use batch::{Outcome, Receipt};
pub use builder::PublisherBuilder;
pub use draft::Draft;
pub use outbox::Counts;
use outbox::Outbox;
use serde::Serialize;
use storage::Storage;

use super::Result;
use super::connection::Control;
use crate::native::wire::Request;

/// One source of events on one channel. Clones are the same source, and may publish from many tasks at once.
///
/// An event is Guaranteed on a Persistent channel and Volatile on a BestEffort one, unless the event, its
/// publisher or its type says otherwise. Until the publisher has reached its channel, it counts as Guaranteed.
///
/// Events reach the service in the order that they were handed over. A lost connection is restored unnoticed;
/// what happens to an event in the meantime depends on its storage type:
///
/// | Storage | Client-side queue | Result |
/// |---|---|---|
/// | Volatile | either | [`Error::Discarded`](super::Error::Discarded) |
/// | Guaranteed | configured | [`Outcome::Queued`] |
/// | Guaranteed | none | [`Error::Unreachable`](super::Error::Unreachable) |
#[derive(Clone)]
pub struct Publisher {
    outbox: Arc<Outbox>,
    control: Control,
    storage: Storage,
}

impl Publisher {
    /// Publishes an event of the type `DOMAIN/TYPE`, and waits to learn what became of it.
    ///
    /// The fields of a struct or map are what filters and CORBA consumers see as filterable data.
    pub async fn publish(&self, event_type: &str, data: &(impl Serialize + ?Sized)) -> Result<Outcome> {
        self.event(event_type).publish(data).await
    }

    /// Like [`publish`](Self::publish), but waits only for room in the publish window, which is far faster.
    /// A later failure is reported by the receipt, and also by the next [`flush`](Self::flush).
    pub async fn send(&self, event_type: &str, data: &(impl Serialize + ?Sized)) -> Result<Receipt> {
        self.event(event_type).send(data).await
    }

    /// Sends an event that is already in the native encoding.
    #[cfg(feature = "server")]
    pub(crate) async fn send_encoded(&self, event: &crate::model::Event) -> Result<Receipt> {
        let names = crate::cdr::event_names(event);
        let event_type = format!("{}/{}", names.domain, names.type_name);
        self.event(&event_type).send_encoded(event.bytes()).await
    }

    /// Starts an event that has its own storage type, name, priority or lifetime.
    pub fn event<'a>(&'a self, event_type: &'a str) -> Draft<'a> {
        Draft::new(&self.outbox, event_type, self.storage)
    }

    /// Waits until every event handed over so far has its outcome. Fails with the first error since the last flush
    /// among those given to [`send`](Self::send), or that the service refused from the client-side queue.
    pub async fn flush(&self) -> Result<()> {
        self.outbox.flush().await
    }

    /// Waits until the client-side queue is empty, however long the service is away.
    pub async fn drained(&self) -> Result<()> {
        self.outbox.drained().await
    }

    /// What has become of this publisher's events.
    pub fn counts(&self) -> Counts {
        self.outbox.counts()
    }

    session_operations!();

    /// Flushes, sends as much of the client-side queue as the service will take now, and ends the session, for
    /// every clone. Dropping the last clone does the same in the background, if the runtime lasts.
    pub async fn close(self) -> Result<()> {
        self.finish(false).await
    }

    /// Closes, and destroys the client state whatever its life cycle.
    pub async fn destroy(self) -> Result<()> {
        self.finish(true).await
    }

    async fn finish(self, destroy: bool) -> Result<()> {
        let closed = self.control.run(Request::Close { destroy }).await;
        // The client-side queue is free for another publisher only once the task has gone.
        self.ended().await;
        self.flush().await.and(closed.or_else(|error| if destroy { Err(error) } else { Ok(()) }))
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Publisher").field("client_id", &self.client_id()).finish_non_exhaustive()
    }
}
