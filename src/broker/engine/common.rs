//! The part of a channel that its proxies work on.

use std::collections::BTreeSet;

use super::dead_letters::DeadLetters;
use super::log::Log;
use super::past::Past;
use super::timers::{Timer, Timers};
use super::{Effect, Effects, Report};
use crate::broker::types::{Compatibility, Counters, LatencyHistogram};
use crate::model::{ChannelId, Moment, Position, Uid};

#[derive(Debug, Default)]
pub(super) struct Common {
    pub id: ChannelId,
    pub compatibility: Compatibility,
    pub log: Log,
    pub dead_letters: DeadLetters,
    pub past: Past,
    pub timers: Timers,
    pub effects: Effects,
    pub dirty: Dirty,
    /// Rises with each change that its caller should see stored before going on.
    pub writes: u64,
    pub counters: Counters,
    /// From an event's arrival to its acknowledgement.
    pub latency: LatencyHistogram,
    /// Events that have been offered to the consumers' side.
    pub offered: u64,
    /// Deliveries that are neither acknowledged nor given back.
    pub in_flight: u64,
    /// The memory that the queues themselves take.
    pub queue_bytes: usize,
    /// A supplier is waiting for an event to leave a queue.
    pub room_wanted: bool,
    /// The service is stopping, and no further call or delivery begins.
    pub halted: bool,
    pub destroyed: bool,
}

/// What the store has yet to hear of.
#[derive(Clone, Debug, Default)]
pub(super) struct Dirty {
    /// The channel, admins, proxies and filters that have changed or gone.
    pub objects: BTreeSet<Uid>,
    pub marks: BTreeSet<Uid>,
    /// The records of a log whose attributes have changed or gone.
    pub attributes: BTreeSet<Position>,
    /// The rest waits for the next checkpoint.
    pub progress: BTreeSet<Uid>,
    pub past: bool,
    pub new_dead_letters: BTreeSet<u64>,
    pub old_dead_letters: BTreeSet<u64>,
}

impl Dirty {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
            && self.marks.is_empty()
            && self.attributes.is_empty()
            && self.progress.is_empty()
            && !self.past
            && self.new_dead_letters.is_empty()
            && self.old_dead_letters.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.marks.extend(other.marks);
        self.attributes.extend(other.attributes);
        self.progress.extend(other.progress);
        self.past |= other.past;
        self.new_dead_letters.extend(other.new_dead_letters);
        self.old_dead_letters.extend(other.old_dead_letters);
    }
}

impl Common {
    pub fn emit(&mut self, effect: Effect) {
        self.effects.list.push(effect);
    }

    pub fn report(&mut self, report: Report) {
        self.emit(Effect::Report(Box::new(report)));
    }

    pub fn set_timer(&mut self, alarm: &mut Timer, object: Uid, at: Option<Moment>) {
        if let Some(at) = at {
            self.effects.reschedule |= self.timers.set(alarm, object, at);
        }
    }

    /// Has an object's present state stored, or its absence, before the caller is answered.
    pub fn store(&mut self, object: Uid) {
        self.dirty.objects.insert(object);
        self.demand_commit();
    }

    pub fn demand_commit(&mut self) {
        self.writes += 1;
        self.effects.commit = true;
    }

    pub fn made_room(&mut self) {
        self.effects.room |= std::mem::take(&mut self.room_wanted);
    }
}
