//! Receiving events.

mod acknowledgements;
mod builder;
mod delivery;
mod driver;
mod handler;
mod inbox;
mod past;
mod per_source;

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

pub use builder::{ConsumerBuilder, Order, Subscription};
pub use delivery::{Delivery, Event, Loss, Source};
use futures_util::Stream;
pub use handler::{Handler, HandlerError};
use inbox::{Inbox, Taken};
pub use past::{Past, PastBuilder};
pub use per_source::PerSource;
use tokio::time::{Instant, timeout_at};

use super::connection::Control;
use super::{Error, Result};
use crate::native::wire::{Reply, Request};

/// A session of a client state, from which events are taken. It is also a [`Stream`] of deliveries.
///
/// Unless it was opened with [`manual_ack`](ConsumerBuilder::manual_ack), asking for the next event or closing
/// acknowledges the last one. Dropping it does not, so an event whose handling panicked is delivered again.
///
/// A lost connection is restored. If the client state did not outlast it, a [`Loss`] notice marks the gap.
/// Cancelling a call that waits for an event loses none.
pub struct Consumer {
    inbox: Arc<Inbox>,
    control: Control,
    /// The stream has yielded the error that ended it.
    finished: bool,
}

impl Consumer {
    /// Waits for the next event. Loss notices are logged and passed over; [`pull`](Self::pull) returns them.
    pub async fn receive(&mut self) -> Result<Event> {
        loop {
            match self.pull().await? {
                Delivery::Event(event) => return Ok(event),
                Delivery::Loss(loss) => loss.log(),
            }
        }
    }

    /// Waits for the next event or loss notice.
    pub async fn pull(&mut self) -> Result<Delivery> {
        poll_fn(|task| self.poll_delivery(task)).await
    }

    /// Like [`pull`](Self::pull), but gives up after `wait`.
    pub async fn pull_timeout(&mut self, wait: Duration) -> Result<Option<Delivery>> {
        let deadline = Instant::now().checked_add(wait);
        loop {
            match self.take_by(deadline).await? {
                Some(Taken::Delivery(delivery)) => return Ok(Some(delivery)),
                Some(_) => {}
                None => return Ok(None),
            }
        }
    }

    /// Takes what is ready now: a pull consumer asks the service, and a push consumer looks at what it was sent.
    pub async fn try_pull(&mut self) -> Result<Option<Delivery>> {
        self.pull_timeout(Duration::ZERO).await
    }

    /// Keeps a state for each source. `create` runs before a source's first delivery, and `delete` after its
    /// last: when the source is gone, or the consumer is closed or dropped.
    pub fn per_source<S>(
        self,
        create: impl FnMut(&Source) -> S + Send + 'static,
        delete: impl FnMut(&Source, S) + Send + 'static,
    ) -> PerSource<S> {
        PerSource::new(self, Box::new(create), Box::new(delete))
    }

    /// The client state's subscriptions. It gets the events that match any of them.
    pub async fn subscriptions(&self) -> Result<Vec<Subscription>> {
        match self.control.call(Request::GetSubscriptions).await? {
            Reply::Subscriptions(list) => Ok(list.into_iter().map(Subscription).collect()),
            _ => Err(Error::unexpected_reply()),
        }
    }

    /// Adds a subscription, for events that are published from now on.
    pub async fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<()> {
        self.control
            .run(Request::SetSubscribed { subscription: subscription.into().0, subscribed: true })
            .await
    }

    /// Removes the subscription with the same pattern and filter, if there is one.
    pub async fn unsubscribe(&self, subscription: impl Into<Subscription>) -> Result<()> {
        self.control
            .run(Request::SetSubscribed { subscription: subscription.into().0, subscribed: false })
            .await
    }

    session_operations!();

    /// Waits until the service has the acknowledgements made so far.
    pub async fn flush(&self) -> Result<()> {
        self.control.run(Request::Sync).await
    }

    /// Ends the session. What it has not acknowledged goes back to the queue, and its group's life cycle decides
    /// whether the state stays.
    pub async fn close(self) -> Result<()> {
        self.end_session(false).await
    }

    /// Ends the session and destroys the client state with its queue, whatever its life cycle.
    pub async fn destroy(self) -> Result<()> {
        self.end_session(true).await
    }

    pub(crate) async fn end_session(&self, destroy: bool) -> Result<()> {
        self.inbox.acknowledge_automatically();
        self.control.run(Request::Close { destroy }).await
    }

    /// Takes out the loss notices that have arrived and have not been pulled.
    pub(crate) fn unread_losses(&self) -> Vec<Loss> {
        self.inbox.take_losses()
    }

    fn poll_delivery(&self, task: &Context<'_>) -> Poll<Result<Delivery>> {
        loop {
            if let Taken::Delivery(delivery) = ready!(self.inbox.poll_take(task))? {
                return Poll::Ready(Ok(delivery));
            }
        }
    }

    async fn take_by(&self, deadline: Option<Instant>) -> Result<Option<Taken>> {
        let waiting = poll_fn(|task| self.inbox.poll_take(task));
        let Some(deadline) = deadline else { return waiting.await.map(Some) };
        if deadline > Instant::now()
            && let Ok(taken) = timeout_at(deadline, waiting).await
        {
            return taken.map(Some);
        }
        // A pull consumer takes its request back, so that no event is left waiting here for nobody.
        loop {
            let taken = self.inbox.try_take()?;
            if taken.is_some() || !self.inbox.ask() {
                return Ok(taken);
            }
            match self.control.run(Request::Drain).await {
                Err(error) if !error.is_transient() => return Err(error),
                _ if self.inbox.is_empty() => return Ok(None),
                _ => {}
            }
        }
    }
}

/// An error is the last item.
impl Stream for Consumer {
    type Item = Result<Delivery>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.finished {
            return Poll::Ready(None);
        }
        let next = ready!(self.poll_delivery(task));
        self.finished = next.is_err();
        Poll::Ready(Some(next))
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.unread_losses().iter().for_each(Loss::log);
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Consumer").field("client_id", &self.client_id()).finish_non_exhaustive()
    }
}
