//! How events enter and leave a consumer's hands. Every one leaves through [`Proxy::settle`].

use std::collections::BTreeMap;

use foldhash::HashMap;
use roaring::RoaringTreemap;

use super::notices::Losses;
use super::{CatchUp, Proxy};
use crate::broker::engine::common::Common;
use crate::broker::engine::queue::{Queue, QueueItem};
use crate::broker::engine::{Effect, Report};
use crate::broker::routing::Subscriptions;
use crate::model::{DeadLetter, DropReason, Exposure, Moment, Now, Pick, Position, QosName, TimeT, Uid, Utc};

/// How many events one pass expires or starts, so that a large backlog does not hold the lock for long.
const SWEEP_BUDGET: usize = 8192;
/// One queue logs an overflow at most this often.
const QUIET_PERIOD: TimeT = TimeT::from_secs(60);

#[derive(Debug, Default)]
pub(in crate::broker::engine) struct Consumer {
    pub queue: Queue,
    /// A native client's, compiled.
    pub subscriptions: Option<Subscriptions>,
    /// When the oldest ready event became so, for pacing.
    pub ready_since: Option<Moment>,
    /// What is left of a batch that was due but had to be cut short.
    pub owed: u64,
    /// Queued events that have been sent before.
    pub sent: RoaringTreemap,
    /// How often the consumer has refused each event.
    pub rejections: HashMap<Position, u64>,
    /// Under order by publisher: the session that holds events of a source, and how many.
    pub holders: HashMap<Uid, (u64, u32)>,
    pub losses: Losses,
    pub catch_up: Option<Box<CatchUp>>,
    /// The channel's revision when it started from the past. A batch that was routed earlier does not name it.
    pub start_revision: u64,
    /// It began where an earlier state of its client had stopped.
    pub is_resumed: bool,
    /// It has been given volatile events since the service started.
    pub took_volatile: bool,
    /// As much of its exposure to a crash as the store is known to have.
    pub stored_exposure: Exposure,
    pub lost_at_stop: u64,
    /// The priorities and deadlines that remote mapping filters have given to its stored events.
    pub remapped: BTreeMap<Position, (i16, Option<Utc>)>,
    /// Once it is destroyed: the id of the dead letters that its backlog has become.
    pub backlog_letters: Option<u64>,
    /// Of what it holds, the bytes of the volatile events and the number of the stored ones.
    pub volatile_bytes: u64,
    pub stored_events: u64,
    /// The offered events that it was not there for, less those it found in its queue after a restart. It wraps.
    pub offered_or_absent: u64,
    /// Its share of [`Common::queue_bytes`].
    pub charged: usize,
    /// The batch being admitted has reached it.
    pub touched: bool,
    /// A task is asking its remote filters.
    pub evaluating: bool,
    /// An overflow has been logged, and the queue has not been empty since.
    pub overflowing: bool,
    pub overflow_logged: Option<Moment>,
}

/// How an event leaves a consumer's hands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::broker::engine) enum Outcome {
    Delivered,
    Dropped(DropReason),
}

impl Proxy {
    /// `volatile_bytes` is `None` for a stored event.
    pub fn enqueue(
        &mut self,
        item: QueueItem,
        start: Option<Moment>,
        evaluated: bool,
        volatile_bytes: Option<u64>,
        common: &mut Common,
    ) {
        self.count_enqueued(volatile_bytes, common);
        let consumer = &mut self.consumer;
        if consumer.queue.push(item, start, evaluated) && !std::mem::replace(&mut consumer.evaluating, true) {
            common.emit(Effect::Evaluate(self.uid()));
        }
    }

    #[inline]
    pub(super) fn count_enqueued(&mut self, volatile_bytes: Option<u64>, common: &mut Common) {
        match volatile_bytes {
            Some(bytes) => self.consumer.volatile_bytes += bytes,
            None => self.consumer.stored_events += 1,
        }
        self.counters.enqueued += 1;
        common.counters.enqueued += 1;
    }

    /// Discards one event if the queue is over its limit: lowering a limit evicts nothing.
    pub fn enforce_limit(&mut self, common: &mut Common, now: Now) {
        let limit = self.qos().limit(QosName::MaxEventsPerConsumer).unwrap_or(u64::MAX);
        if self.consumer.queue.limited_len() > limit {
            self.sweep(common, now);
        }
        if self.consumer.queue.limited_len() > limit
            && let Some(victim) = self.consumer.queue.victim(self.qos().discard())
        {
            self.overflow(victim, QosName::MaxEventsPerConsumer.name(), common, now);
        }
    }

    /// Discards a queued event because of the named limit. Returns whether it was in the queue.
    pub fn overflow(
        &mut self,
        victim: QueueItem,
        limit: &'static str,
        common: &mut Common,
        now: Now,
    ) -> bool {
        if self.consumer.queue.remove(victim.position, victim.priority).is_none() {
            return false;
        }
        self.settle(victim.position, Outcome::Dropped(DropReason::Overflow), common, now);
        if !std::mem::replace(&mut self.consumer.overflowing, true)
            && self.consumer.overflow_logged.is_none_or(|then| now.moment - then >= QUIET_PERIOD)
        {
            self.consumer.overflow_logged = Some(now.moment);
            common.report(Report::Overflow { proxy: self.label(common), limit });
        }
        true
    }

    /// Drops what has expired and lets go of what may start. Returns whether it got through all of that.
    pub fn sweep(&mut self, common: &mut Common, now: Now) -> bool {
        let due = |at: Option<Moment>| at.is_some_and(|at| at <= now.moment);
        for _ in 0..SWEEP_BUDGET {
            let queue = &mut self.consumer.queue;
            if due(queue.next_expiry())
                && let Some(expired) = queue.pop(Pick::EarliestDeadline)
            {
                self.settle(expired.position, Outcome::Dropped(DropReason::Expired), common, now);
            } else if due(queue.next_start()) {
                queue.start_next();
            } else {
                return true;
            }
        }
        false
    }

    /// Accounts for an event that is neither in the queue nor in flight any more.
    pub fn settle(&mut self, position: Position, outcome: Outcome, common: &mut Common, now: Now) {
        if let Outcome::Dropped(reason) = outcome {
            self.counters.count_dropped(reason, 1);
            common.counters.count_dropped(reason, 1);
            if reason != DropReason::Filtered {
                self.note_loss(position, reason, common, now);
            }
        }
        let consumer = &mut self.consumer;
        if !consumer.sent.is_empty() {
            consumer.sent.remove(position);
        }
        if !consumer.rejections.is_empty() {
            consumer.rejections.remove(&position);
        }
        let is_past = consumer.catch_up.as_mut().is_some_and(|catch_up| catch_up.held.remove(position));
        common.past.lent -= u64::from(is_past);
        common.made_room();
        let Some(released) = common.log.release(position) else { return };
        if outcome == Outcome::Delivered {
            self.counters.delivered += 1;
            common.counters.delivered += 1;
            if !is_past {
                common.latency.record(now.moment - released.arrival);
            }
        }
        if !released.stored {
            consumer.volatile_bytes -= released.bytes;
            return;
        }
        consumer.stored_events -= 1;
        if !consumer.remapped.is_empty() {
            consumer.remapped.remove(&position);
        }
        if self.stored {
            common.dirty.progress.insert(self.record.uid);
        }
    }

    fn note_loss(&mut self, position: Position, reason: DropReason, common: &mut Common, now: Now) {
        let Some(entry) = common.log.get(position) else { return };
        if self.record.kind.is_native() && reason != DropReason::Teardown {
            self.consumer.losses.note(entry.source, entry.sequence, reason);
        }
        if !entry.stored || common.destroyed || self.is_for_testing() {
            return;
        } else if let Some(backlog) = self.consumer.backlog_letters {
            return common.take_over(backlog, position);
        }
        let wanted = match reason {
            DropReason::Purged | DropReason::Unreadable => false,
            // The oldest are kept, so the rest need not pass through the list.
            DropReason::Teardown => {
                !common.halted
                    && common.dead_letters.limit.is_none_or(|most| self.counters.dropped(reason) <= most)
            }
            _ => true,
        };
        if wanted {
            let letter = self.dead_letter(position, reason, common, now);
            common.dirty.new_dead_letters.insert(letter.id);
            common.keep_dead_letter(letter);
        }
    }

    fn is_for_testing(&self) -> bool {
        self.record.client.as_ref().is_some_and(|client| client.is_for_testing())
    }

    fn dead_letter(&self, position: Position, reason: DropReason, common: &Common, now: Now) -> DeadLetter {
        DeadLetter {
            id: common.dead_letters.last_id + 1,
            position,
            bytes: common.log.get(position).map_or(0, |entry| entry.bytes),
            reason,
            at: now.utc,
            consumer: self.uid(),
            admin: self.record.admin,
            proxy: self.record.id,
            name: self.record.name.clone(),
            backlog: RoaringTreemap::new(),
        }
    }

    /// Makes dead letters of a destroyed proxy's stored events. They are stored in the same commit as its end.
    pub fn keep_backlog(&mut self, common: &mut Common, now: Now) {
        let mut backlog = self.consumer.queue.positions() & &common.log.stored;
        backlog.optimize();
        let Some(first) = backlog.min().filter(|_| !self.is_for_testing()) else { return };
        let letters = DeadLetter { backlog, ..self.dead_letter(first, DropReason::Teardown, common, now) };
        self.consumer.backlog_letters = Some(letters.id);
        common.keep_backlog(letters);
    }

    /// Drops the volatile events that have been sent and not acknowledged, until `bytes` of them have gone.
    pub fn drop_sent_volatile(&mut self, bytes: u64, common: &mut Common, now: Now) {
        let goal = self.consumer.volatile_bytes.saturating_sub(bytes);
        for position in &self.consumer.sent - &common.log.stored {
            if self.consumer.volatile_bytes > goal {
                self.overflow(QueueItem { position, priority: 0, deadline: None }, "max_memory", common, now);
            }
        }
        for index in 0..self.sessions.len() {
            let mut at = 0;
            while self.consumer.volatile_bytes > goal
                && let Some(&(QueueItem { position, .. }, _)) = self.sessions[index].in_flight.get(at)
            {
                match common.log.stored.contains(position) {
                    true => at += 1,
                    false => self.drop_in_flight(index, at, DropReason::Overflow, "max_memory", common, now),
                }
            }
        }
    }

    /// Drops the oldest events of the queue, up to `budget` of them. Returns how many it dropped.
    pub fn drop_queued(&mut self, reason: DropReason, budget: u64, common: &mut Common, now: Now) -> u64 {
        let mut dropped = 0;
        while dropped < budget
            && let Some(oldest) = self.consumer.queue.pop(Pick::Oldest)
        {
            self.settle(oldest.position, Outcome::Dropped(reason), common, now);
            dropped += 1;
        }
        dropped
    }

    /// Logs the first, second, fourth, eighth… event that is dropped for this reason.
    pub fn report_undeliverable(&self, reason: DropReason, cause: &str, common: &mut Common) {
        let total = self.counters.dropped(reason);
        if total.is_power_of_two() {
            let proxy = self.label(common);
            common.report(Report::Undeliverable { proxy, reason: reason.name(), cause: cause.into(), total });
        }
    }
}
