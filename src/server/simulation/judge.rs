//! The rule: an accepted event reaches, unchanged and in order, every consumer whose filters pass it. Where the
//! manual allows a loss, the consumer is told if its protocol can say so. Repeats are marked.
//! A consumer that starts from the past is also owed the history, or the newest event of each key.

use std::collections::{BTreeMap, BTreeSet};

use super::journal::{Contents, EventId, Journal, Observation, Seen, SubscriptionId};
use super::plan::{BRIDGE_CLIENT, CLEARING, Client, Fault, Plan};

#[derive(Debug, thiserror::Error)]
pub(super) enum Violation {
    #[error("{0} got an event that nobody published: {1:?}")]
    Changed(String, Box<Contents>),
    #[error("{0} got {1:?}, which is not for it")]
    Unwanted(String, EventId),
    #[error("{0} got {1:?} as state, though it had been replaced or cleared")]
    Stale(String, EventId),
    #[error("{0} got {1:?} after a later one")]
    OutOfOrder(String, EventId),
    #[error("{0} got {1:?} again, with no mark or no cause")]
    Repeated(String, EventId),
    #[error("{0} never got {1:?}, which had to be kept for it")]
    Lost(String, EventId),
    #[error("{0} never got {1:?}, and was not told")]
    LostInSilence(String, EventId),
    #[error("{0} never managed to subscribe")]
    NeverSubscribed(String),
    #[error("{0:?} was not accepted, though nothing went wrong")]
    Refused(EventId),
    #[error("a publisher or a service is stuck")]
    Stuck,
    #[error("a task panicked")]
    Panic,
}

/// Times are places in the journal.
#[derive(Default)]
struct Facts<'a> {
    offered: BTreeMap<EventId, usize>,
    resent: BTreeSet<EventId>,
    accepted: BTreeMap<EventId, usize>,
    subscriptions: BTreeMap<SubscriptionId, Vec<(usize, &'a Seen)>>,
}

pub(super) fn judge(plan: &Plan, journal: &Journal) -> Result<(), Violation> {
    let (entries, mut facts) = (journal.entries(), Facts::default());
    for (time, entry) in entries.iter().enumerate() {
        match entry {
            Observation::Offered(id) => _ = facts.offered.insert(*id, time),
            Observation::Resent(id) => _ = facts.resent.insert(*id),
            Observation::Accepted(id) => _ = facts.accepted.insert(*id, time),
            Observation::Seen(id, seen) => facts.subscriptions.entry(*id).or_default().push((time, seen)),
        }
    }
    if let Some(id) =
        facts.offered.keys().find(|id| plan.faults.is_empty() && !facts.accepted.contains_key(id))
    {
        return Err(Violation::Refused(*id));
    }
    let mut subscribed = BTreeSet::new();
    for (id, seen) in &facts.subscriptions {
        let case = Case { plan, facts: &facts, consumer: &plan.clients[id.consumer], seen };
        let received = case.check_arrivals()?;
        if let Some(&(since, _)) = seen.iter().find(|(_, seen)| matches!(seen, Seen::Subscribed)) {
            subscribed.insert(id.consumer);
            case.check_losses(since, &received)?;
        }
    }
    let mut consumers = plan.clients.iter().enumerate().filter(|(_, client)| client.events.is_empty());
    match consumers.find(|(index, _)| !subscribed.contains(index)) {
        Some((_, client)) => Err(Violation::NeverSubscribed(client.name.clone())),
        None => Ok(()),
    }
}

/// One subscription.
struct Case<'a> {
    plan: &'a Plan,
    facts: &'a Facts<'a>,
    consumer: &'a Client,
    seen: &'a [(usize, &'a Seen)],
}

impl Case<'_> {
    fn check_arrivals(&self) -> Result<BTreeSet<EventId>, Violation> {
        let (mut received, mut latest) = (BTreeSet::new(), BTreeMap::new());
        let (mut is_subscribed, mut before_subscribed) = (false, BTreeSet::new());
        for (_, seen) in self.seen {
            is_subscribed |= matches!(seen, Seen::Subscribed);
            let Seen::Event(contents, mark) = seen else { continue };
            let name = || self.consumer.name.clone();
            let is_genuine = |id: &EventId| {
                self.facts.offered.contains_key(id) && Contents::of(self.plan, *id) == *contents
            };
            let changed = || Violation::Changed(name(), contents.clone().into());
            let id = contents.id().filter(is_genuine).ok_or_else(changed)?;
            // If its creation failed and a stop forgot it, the second try made another client.
            let may_be_anew = before_subscribed.contains(&id) && self.stops(self.consumer.site);
            before_subscribed.extend((!is_subscribed && self.consumer.role.is_webhook).then_some(id));
            if !self.wants(id) {
                return Err(Violation::Unwanted(name(), id));
            } else if self.is_stale(id) {
                return Err(Violation::Stale(name(), id));
            } else if self.may_get_state_anew() {
                received.insert(id);
            } else if !received.insert(id) {
                let is_marked = mark.unwrap_or(true) && !self.plan.faults.is_empty()
                    || self.plan.stops_while_unable_to_write(self.consumer.site);
                if !is_marked && !may_be_anew && !self.may_be_published_twice(id) {
                    return Err(Violation::Repeated(name(), id));
                }
            } else if self.facts.accepted.contains_key(&id)
                && latest.insert(self.series_of(id), id.number) > Some(id.number)
                && !self.may_die_with_a_service(id)
            {
                return Err(Violation::OutOfOrder(name(), id));
            }
        }
        Ok(received)
    }

    fn check_losses(&self, since: usize, received: &BTreeSet<EventId>) -> Result<(), Violation> {
        let offers = self.facts.offered.iter().map(|(&id, &time)| (time, id));
        let is_owed = |&(time, id): &(usize, EventId)| {
            (time > since || self.is_owed_from_the_past(id))
                && self.facts.accepted.contains_key(&id)
                && self.wants(id)
                && !received.contains(&id)
        };
        let mut missing: Vec<_> = offers.filter(is_owed).collect();
        // The latest first, as they have the fewest notices to choose from.
        missing.sort_unstable_by(|one, other| other.cmp(one));
        let (mut counted, mut in_failed_pulls) = (0, 0);
        for (offered, id) in missing {
            let after = || self.seen.iter().filter(|(time, _)| *time > offered).map(|(_, seen)| *seen);
            let may_drop = self.may_die_with_a_service(id) || self.may_be_purged(id);
            let may_end = !self.consumer.is_durable && !self.plan.faults.is_empty();
            let has_ended = self.seen.iter().any(|(_, seen)| matches!(seen, Seen::Ended));
            if may_end && has_ended || may_drop && !self.consumer.role.has_loss_notices() {
                continue;
            } else if after().filter(|seen| matches!(seen, Seen::FailedPull)).count() > in_failed_pulls {
                in_failed_pulls += 1;
            } else if !may_drop && !may_end {
                return Err(Violation::Lost(self.consumer.name.clone(), id));
            } else if !after().any(|seen| matches!(seen, Seen::Loss(None))) {
                counted += 1;
                let counts =
                    after().filter_map(|seen| if let Seen::Loss(count) = seen { *count } else { None });
                if counts.sum::<u64>() < counted {
                    return Err(Violation::LostInSilence(self.consumer.name.clone(), id));
                }
            }
        }
        Ok(())
    }

    fn is_owed_from_the_past(&self, id: EventId) -> bool {
        let is_outdated_by = |other: &EventId| other.number > id.number || !self.keeps_its_place(*other);
        !self.may_die_with_a_service(id)
            && !self.may_be_purged(id)
            && match self.consumer.from {
                Some("state") => id.number != CLEARING && !self.of_same_key(id).any(is_outdated_by),
                from => from.is_some(),
            }
    }

    /// Before the consumer asked for the state, the event was known to be none.
    fn is_stale(&self, id: EventId) -> bool {
        let was_in_force = |other: &EventId| {
            self.keeps_its_place(*other)
                && self.facts.accepted[other] < self.seen[0].0
                && !self.may_die_with_a_service(*other)
        };
        let ends_it = |other: &EventId| other.number > id.number || other.number == CLEARING && *other == id;
        self.consumer.from == Some("state")
            && self.publisher(id).site == self.consumer.site
            && self.keeps_its_place(id)
            && self.of_same_key(id).any(|other| ends_it(other) && was_in_force(other))
    }

    /// The offered events with its key, itself included.
    fn of_same_key(&self, id: EventId) -> impl Iterator<Item = &EventId> {
        let colour = move |one: EventId| self.publisher(one).events[one.number].colour;
        self.facts
            .offered
            .keys()
            .filter(move |&&other| other.publisher == id.publisher && colour(other) == colour(id))
    }

    /// It cannot have reached the channel after its publisher's next event.
    fn keeps_its_place(&self, id: EventId) -> bool {
        self.facts.accepted.contains_key(&id) && !self.may_be_published_twice(id)
    }

    /// A consumer that has no state of its own begins again after a cut.
    fn may_get_state_anew(&self) -> bool {
        self.consumer.from == Some("state") && !self.consumer.is_durable && !self.plan.faults.is_empty()
    }

    /// Events of one series keep their order. State that comes a second time is in order only for each key.
    fn series_of(&self, id: EventId) -> (usize, Option<u8>) {
        let Client { role, from, .. } = self.consumer;
        let is_by_key = role.subscribes_again && *from == Some("state") && !self.plan.faults.is_empty();
        (id.publisher, is_by_key.then(|| self.publisher(id).events[id.number].colour))
    }

    fn publisher(&self, id: EventId) -> &Client {
        &self.plan.clients[id.publisher]
    }

    fn wants(&self, id: EventId) -> bool {
        let publisher = self.publisher(id);
        self.plan.joins(publisher.site, self.consumer.site)
            && self.consumer.unwanted != Some(publisher.events[id.number].colour)
    }

    /// It passes through a service that does not store it, and that stops.
    fn may_die_with_a_service(&self, id: EventId) -> bool {
        let publisher = self.publisher(id);
        [publisher.site, self.consumer.site].into_iter().any(|site| {
            (publisher.events[id.number].is_volatile || !self.plan.sites[site].is_persistent)
                && self.stops(site)
        })
    }

    fn stops(&self, site: usize) -> bool {
        self.plan.has_fault(|fault| matches!(fault, Fault::Stop { site: stopped, .. } if *stopped == site))
    }

    fn may_be_purged(&self, id: EventId) -> bool {
        let is_sent_over = self.publisher(id).site < self.consumer.site;
        self.plan.has_fault(|fault| {
            matches!(fault, Fault::Purge(_, client) if *client == self.consumer.name || is_sent_over && client == BRIDGE_CLIENT)
        })
    }

    /// Whoever sent it again had become a new source, so that no service can know it for a repeat.
    fn may_be_published_twice(&self, id: EventId) -> bool {
        let publisher = self.publisher(id);
        let loses_its_session = |fault: &Fault| match fault {
            Fault::Hang(..) => true,
            Fault::Disconnect(_, client) => *client == publisher.name,
            _ => false,
        };
        self.facts.resent.contains(&id)
            || self.may_die_with_a_service(id)
            || publisher.role.resends_as_new_source
                && (self.stops(publisher.site) || self.plan.has_fault(loses_its_session))
    }
}
