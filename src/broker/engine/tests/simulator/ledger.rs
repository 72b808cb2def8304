//! What the clients know: what they were promised, and what they have seen.

use std::collections::{BTreeMap, BTreeSet};

use crate::broker::engine::tests::rig::*;

/// An event as its supplier made it. Its number rises with the order of first sending.
#[derive(Clone, Debug)]
pub struct Sent {
    pub number: u64,
    pub source: Uid,
    pub priority: i16,
    pub guaranteed: bool,
    pub start: Option<Moment>,
    pub stop: Option<Moment>,
}

/// One consumer's side of the bargain.
#[derive(Debug, Default)]
pub struct Account {
    /// Its filter passes the multiples of this.
    pub modulus: u64,
    /// It asked for deadline order, at some time, so no order is promised.
    pub unordered: bool,
    /// Accepted for it, and not yet acknowledged by it.
    pub owed: BTreeSet<u64>,
    /// Where each event lay when it was first seen. The same event at two places is a duplicate.
    seen: BTreeMap<u64, Position>,
    latest: BTreeMap<(Uid, i16, bool), u64>,
    /// Losses that were counted before a crash.
    forgiven: u64,
    /// It has been through a crash, after which events may come again or come unconfirmed.
    crashed: bool,
}

impl Account {
    pub fn new(modulus: u64) -> Self {
        Self { modulus, ..Self::default() }
    }

    pub fn crash(&mut self, lost: u64) {
        self.forgiven += lost;
        self.crashed = true;
        // An event that was discarded just before may be back, behind later ones that have been seen.
        if self.forgiven > 0 {
            self.latest.clear();
        }
    }

    pub fn receive(&mut self, delivery: &Delivery, sent: &Sent, now: Moment) {
        let number = sent.number;
        assert!(number.is_multiple_of(self.modulus), "event {number} got past a filter");
        assert!(self.crashed || self.owed.contains(&number), "event {number} was not owed");
        assert!(sent.start.is_none_or(|start| start <= now), "event {number} came before its start time");
        assert!(sent.stop.is_none_or(|stop| now < stop), "event {number} came after its stop time");
        match self.seen.insert(number, delivery.position) {
            Some(first) => {
                assert_eq!(first, delivery.position, "event {number} was accepted twice");
                assert!(self.crashed || delivery.redelivered, "event {number} came again unmarked");
            }
            None if self.unordered || sent.start.is_some() => {}
            None => {
                let before = self.latest.insert((sent.source, sent.priority, sent.guaranteed), number);
                assert!(before < Some(number), "event {number} came after {before:?}");
            }
        }
    }

    /// Each event is delivered, held or counted under a reason.
    pub fn audit(&self, status: &ProxyStatus, sent: &BTreeMap<u64, Sent>, now: Moment) {
        let (counters, held) = (&status.counters, status.queued + status.in_flight);
        assert_eq!(counters.enqueued, counters.delivered + counters.lost() + held, "the counters disagree");
        let (owed, accounted) = (self.owed.len() as u64, held + counters.lost() + self.forgiven);
        assert!(
            if self.crashed { owed <= accounted } else { owed == accounted },
            "{owed} owed, {accounted} accounted for"
        );
        let overdue = self.owed.iter().filter(|number| sent[number].stop.is_some_and(|stop| stop <= now));
        assert!(
            self.crashed || counters.dropped(DropReason::Expired) <= overdue.count() as u64,
            "an event expired early"
        );
        assert_eq!(
            counters.dropped(DropReason::Unreadable),
            0,
            "a stored event was reclaimed while it was held"
        );
    }
}

/// When the service may act on a client by itself.
#[derive(Debug, Default)]
pub struct Timing {
    pub last_event: Moment,
    /// The first and the latest failure of an outage, and how many there have been.
    pub outage: Option<(Moment, Moment, u64)>,
}

impl Timing {
    pub fn check_retry(&self, qos: &Qos, now: Moment) {
        let due =
            self.outage.zip(qos.interval(ReconnectInterval)).map(|((_, latest, _), wait)| latest + wait);
        assert!(due.is_none_or(|due| due <= now), "a retry came early");
    }

    pub fn check_teardown(&self, reason: Reason, qos: &Qos, now: Moment) {
        let passed = |since: Moment, bound| qos.interval(bound).is_some_and(|limit| since + limit <= now);
        let justified = match (reason, self.outage) {
            (Reason::Inactivity, _) => passed(self.last_event, MaxInactivityInterval),
            (Reason::DeliveryFailed, outage) => outage.is_some() && !qos.is_on(ConnectionReliability),
            (Reason::ReconnectsExhausted, Some((first, _, failures))) => {
                passed(first, MaxReconnectDuration)
                    || qos.limit(MaxReconnectAttempts).is_some_and(|most| failures > most)
            }
            (reason, _) => reason != Reason::ReconnectsExhausted,
        };
        assert!(justified, "torn down for {reason:?} too early: {self:?}");
    }
}
