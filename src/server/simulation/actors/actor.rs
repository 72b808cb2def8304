//! What every client has: its part of the plan, the network and the journal.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, sleep_until};

use crate::server::simulation::journal::{Contents, EventId, Journal, Observation, Seen, SubscriptionId};
use crate::server::simulation::network::Network;
use crate::server::simulation::plan::{Client, Plan};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub(in crate::server::simulation) struct Actor {
    plan: Arc<Plan>,
    index: usize,
    pub(super) network: Network,
    journal: Journal,
    /// How many events it has offered, or subscriptions it has begun.
    count: usize,
}

/// An event that is being published.
pub(super) struct Offer {
    id: EventId,
    pub contents: Contents,
    pub is_volatile: bool,
}

#[derive(Clone)]
pub(super) struct Subscription(SubscriptionId, Journal);

impl Subscription {
    pub fn saw(&self, seen: Seen) {
        self.1.record(Observation::Seen(self.0, seen));
    }
}

impl Actor {
    pub fn new(plan: Arc<Plan>, index: usize, network: Network, journal: Journal) -> Self {
        Self { plan, index, network, journal, count: 0 }
    }

    /// A publisher returns after its last event. A consumer never does.
    pub async fn run(self) {
        sleep_until(self.journal.began + self.client().start).await;
        (self.client().role.run)(self).await;
    }

    pub(super) fn client(&self) -> &Client {
        &self.plan.clients[self.index]
    }

    pub(super) fn service_host(&self) -> &'static str {
        self.plan.sites[self.client().site].host
    }

    pub(super) fn constraint(&self) -> Option<String> {
        self.client().unwanted.map(|colour| format!("$colour != {colour}"))
    }

    /// Waits until the next event is due.
    pub(super) async fn next_offer(&mut self) -> Option<Offer> {
        let (id, event) =
            (EventId { publisher: self.index, number: self.count }, *self.client().events.get(self.count)?);
        self.count += 1;
        sleep_until(self.journal.began + event.at).await;
        self.journal.record(Observation::Offered(id));
        Some(Offer { id, contents: Contents::of(&self.plan, id), is_volatile: event.is_volatile })
    }

    pub(super) fn resent(&self, offer: &Offer) {
        self.journal.record(Observation::Resent(offer.id));
    }

    pub(super) fn accepted(&self, offer: &Offer) {
        self.journal.record(Observation::Accepted(offer.id));
    }

    pub(super) fn new_subscription(&mut self) -> Subscription {
        self.count += 1;
        let id = SubscriptionId { consumer: self.index, count: self.count - 1 };
        self.journal.record(Observation::Seen(id, Seen::Begun));
        Subscription(id, self.journal.clone())
    }

    /// The subscription to go on with, once the service has ended a session.
    pub(super) fn after_session(&mut self, subscription: Subscription) -> Subscription {
        if self.client().is_durable {
            return subscription;
        }
        subscription.saw(Seen::Ended);
        self.new_subscription()
    }

    pub(super) fn pause_after<T: Debug>(&self, failure: T) -> impl Future<Output = ()> + use<T> {
        self.journal.remark(&(&self.client().name, failure));
        sleep(RETRY_PAUSE)
    }
}
