//! Describing a consumer.

use std::sync::Arc;

use super::Consumer;
use super::driver::Driver;
use super::inbox::{Inbox, Rules};
use crate::client::Result;
use crate::client::connection::{Connector, Identity, Pool};
use crate::model::{EventType, StartFrom};
use crate::native::wire::{self, Role, Sharing, TypeName};

/// Which events a consumer wants: a pattern for their type, and perhaps a filter on their contents.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscription(pub(super) wire::Subscription);

impl Subscription {
    /// Events whose type matches `DOMAIN/TYPE`, where `*` stands for any text. `TYPE` alone is in any domain.
    pub fn to(pattern: &str) -> Self {
        let EventType { domain, name } = EventType::parse(pattern);
        Self(wire::Subscription { pattern: TypeName { domain, name }, filter: None })
    }

    /// Only those for which a constraint holds, such as `$severity > 2 and $zone == 'north'`.
    #[must_use]
    pub fn filter(mut self, expression: impl Into<String>) -> Self {
        self.0.filter = Some(expression.into());
        self
    }

    /// The pattern, as `DOMAIN/TYPE`.
    pub fn pattern(&self) -> String {
        format!("{}/{}", self.0.pattern.domain, self.0.pattern.name)
    }

    /// The filter's constraint, if there is one.
    pub fn expression(&self) -> Option<&str> {
        self.0.filter.as_deref()
    }
}

impl From<&str> for Subscription {
    fn from(pattern: &str) -> Self {
        Self::to(pattern)
    }
}

/// How the sessions of a shared state divide its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// While a session holds an unacknowledged event of a publisher, that publisher's later events go to it too.
    ByPublisher,
    /// Each event goes to whichever session has room.
    Unordered,
}

/// Describes a [`Consumer`]. It comes from [`Client::consumer`](crate::client::Client::consumer).
#[derive(Clone)]
#[must_use]
pub struct ConsumerBuilder {
    pool: Arc<Pool>,
    identity: Identity,
    subscriptions: Vec<wire::Subscription>,
    sharing: Sharing,
    manual_ack: bool,
    prefetch: u32,
    limit: u64,
}

impl ConsumerBuilder {
    pub(in crate::client) fn new(pool: Arc<Pool>, identity: Identity) -> Self {
        let prefetch = pool.settings.prefetch;
        Self {
            pool,
            identity,
            subscriptions: Vec::new(),
            sharing: Sharing::Exclusive,
            manual_ack: false,
            prefetch,
            limit: u64::MAX,
        }
    }

    identity_setters!();

    /// Adds a subscription. Those given here replace the ones that the client state has. With none, a state that
    /// exists keeps its own, and a new one gets every type that its group allows.
    pub fn subscribe(mut self, subscription: impl Into<Subscription>) -> Self {
        self.subscriptions.push(subscription.into().0);
        self
    }

    /// Adds a subscription to the events of any type for which a constraint holds.
    pub fn filter(self, expression: impl Into<String>) -> Self {
        self.subscribe(Subscription::to("*/*").filter(expression))
    }

    /// Begins with the channel's current state or with its history, and then goes on to live events. It counts
    /// only when the client state is new. Without it, the channel's own `StartFrom` counts.
    pub fn start_from(mut self, start: StartFrom) -> Self {
        self.identity.start = Some(start);
        self
    }

    /// Lets several sessions drain the state's queue. Each must give the same client id and order.
    pub fn shared(mut self, order: Order) -> Self {
        self.sharing = match order {
            Order::ByPublisher => Sharing::ByPublisher,
            Order::Unordered => Sharing::Unordered,
        };
        self
    }

    /// Leaves acknowledging to the application, through [`Event::ack`](super::Event::ack).
    pub fn manual_ack(mut self) -> Self {
        self.manual_ack = true;
        self
    }

    /// How many events a push consumer is sent ahead, instead of the factory's number. At least 1.
    pub fn prefetch(mut self, events: u32) -> Self {
        self.prefetch = events.max(1);
        self
    }

    /// Asks for no more than this many events in all, so that none is fetched only to be given back.
    #[cfg(feature = "server")]
    pub(crate) fn limit(mut self, events: u64) -> Self {
        self.limit = events;
        self
    }

    /// Opens a push consumer, to which the service sends events ahead of need.
    pub async fn open(self) -> Result<Consumer> {
        self.start(false).await
    }

    /// Opens a pull consumer, whose events stay in the service until it asks for one.
    pub async fn open_pull(self) -> Result<Consumer> {
        self.start(true).await
    }

    async fn start(self, pull: bool) -> Result<Consumer> {
        let Self { pool, identity, subscriptions, sharing, manual_ack, prefetch, limit } = self;
        let inbox = Arc::new(Inbox::new(Rules {
            prefetch: (!pull).then_some(prefetch),
            prefetch_bytes: pool.settings.prefetch_bytes,
            shared: sharing != Sharing::Exclusive,
            manual_ack,
            limit,
        }));
        let role =
            Role::Consumer { pull, sharing, replace_subscriptions: !subscriptions.is_empty(), subscriptions };
        let client_id = identity.id_or_new("consumer")?;
        let (connector, control) = Connector::new(pool, identity, client_id, role)?;
        let (session, opened) = connector.first().await?;
        Driver::start(connector, inbox.clone(), session, &opened);
        Ok(Consumer { inbox, control, finished: false })
    }
}
