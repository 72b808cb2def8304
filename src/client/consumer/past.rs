//! Reading a channel's history or current state, without being one of its consumers.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::acknowledgements::DeliveryId;
use super::{Delivery, Event, Loss, Source, Subscription};
use crate::client::connection::{Connector, Identity, LinkSession, Pool};
use crate::client::{Error, Result};
use crate::model::StartFrom;
use crate::native::wire::{self, Item, Reply, Request, Role, event_ranges};

/// Describes a reading of the past. It comes from [`Client::history`](crate::client::Client::history) or
/// [`Client::state`](crate::client::Client::state).
#[derive(Clone)]
#[must_use]
pub struct PastBuilder {
    pool: Arc<Pool>,
    identity: Identity,
    subscriptions: Vec<wire::Subscription>,
    from: StartFrom,
    until: StartFrom,
}

impl PastBuilder {
    pub(in crate::client) fn new(pool: Arc<Pool>, identity: Identity, from: StartFrom) -> Self {
        Self { pool, identity, subscriptions: Vec::new(), from, until: StartFrom::Now }
    }

    /// Begins at a time, so long ago, or at a position.
    pub fn since(mut self, start: StartFrom) -> Self {
        self.from = start;
        self
    }

    /// Ends at a time, so long ago, or at a position. An event just there is included.
    pub fn until(mut self, end: StartFrom) -> Self {
        self.until = end;
        self
    }

    /// Reads the events that match this subscription, or any other that is given. With none, it reads all.
    pub fn subscribe(mut self, subscription: impl Into<Subscription>) -> Self {
        self.subscriptions.push(subscription.into().0);
        self
    }

    /// Reads the events of any type for which a constraint holds.
    pub fn filter(self, expression: impl Into<String>) -> Self {
        self.subscribe(Subscription::to("*/*").filter(expression))
    }

    /// The client group whose rights apply, instead of `transient`.
    pub fn group(mut self, name: impl Into<String>) -> Self {
        self.identity.group = Some(name.into());
        self
    }

    /// Begins to read. If the channel keeps nothing of the kind, the error names the property to set.
    pub async fn open(self) -> Result<Past> {
        let Self { pool, identity, subscriptions, from, until } = self;
        let (connector, _) = Connector::new(pool, identity, String::new(), Role::Reader(subscriptions))?;
        let (session, _) = connector.first().await?;
        let (from, until) = (from.to_string(), until.to_string());
        let mut past =
            Past { session, from, until, ready: VecDeque::new(), is_awaited: false, has_told: false };
        past.ask(None);
        past.receive().await?;
        Ok(past)
    }
}

/// Events of the past, oldest first. They need no acknowledgement. A lost connection ends it with an error.
pub struct Past {
    session: LinkSession,
    from: String,
    until: String,
    ready: VecDeque<Delivery>,
    is_awaited: bool,
    has_told: bool,
}

impl Past {
    /// The next event, or `None` after the last. A [`Loss`] says that a part of the range is no longer kept.
    pub async fn next(&mut self) -> Result<Option<Delivery>> {
        while self.ready.is_empty() && self.is_awaited {
            self.receive().await?;
        }
        Ok(self.ready.pop_front())
    }

    fn ask(&mut self, after: Option<(u64, u64)>) {
        self.session
            .send(&Request::ReadPast { from: self.from.clone(), until: self.until.clone(), after }, &[]);
        self.is_awaited = true;
    }

    /// Takes in one answer, and asks for the next.
    async fn receive(&mut self) -> Result<()> {
        loop {
            match self.session.receive().await? {
                (Reply::Deliver { sources, items, times, .. }, payload) => {
                    let sources: Vec<_> =
                        sources.into_iter().map(|source| Source(Arc::new(source))).collect();
                    for ((item, time), range) in
                        items.into_iter().zip(times.each()).zip(event_ranges(&payload))
                    {
                        let (Item::Event { source, sequence, position, guaranteed, redelivered }, Ok(range)) =
                            (item, range)
                        else {
                            return Err(Error::unexpected_reply());
                        };
                        let source =
                            sources.get(usize::from(source)).ok_or_else(Error::unexpected_reply)?.clone();
                        let delivery = DeliveryId {
                            source: source.id(),
                            sequence,
                            position,
                            guaranteed,
                            redelivered,
                            session: 0,
                        };
                        let bytes = payload.slice(range);
                        self.ready.push_back(Delivery::Event(Event {
                            bytes,
                            source,
                            delivery,
                            time,
                            tag: 0,
                            inbox: None,
                        }));
                    }
                }
                (Reply::Past { next, incomplete }, _) => {
                    if incomplete && !std::mem::replace(&mut self.has_told, true) {
                        self.ready.push_front(Delivery::Loss(Loss::of_unknown_events("not_kept")));
                    }
                    self.is_awaited = false;
                    next.into_iter().for_each(|next| self.ask(Some(next)));
                    return Ok(());
                }
                (Reply::Failed(failure), _) => return Err(Error::from_failure(failure)),
                _ => return Err(Error::unexpected_reply()),
            }
        }
    }
}

impl fmt::Debug for Past {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Past").field("from", &self.from).field("until", &self.until).finish_non_exhaustive()
    }
}
