//! What a channel does when the service is short of memory, and how its events come back.

use super::ChannelState;
use super::persist::CACHE_LIFETIME;
use crate::broker::engine::Read;
use crate::broker::engine::past::Past;
use crate::model::{Body, Extent, Now, Position, SpillWrite, Uid};

/// How many events are read at once for a consumer that takes them out of order.
const READ_AHEAD_EVENTS: usize = 128;

impl ChannelState {
    /// The memory taken by events, and by keeping track of them.
    pub fn memory(&self) -> (usize, usize) {
        let (usage, Past { history, state, record_log, .. }) = (&self.common.log.usage, &self.common.past);
        (
            usage.memory + self.journal.unsynced_bytes,
            usage.bookkeeping
                + self.common.queue_bytes
                + history.bookkeeping()
                + state.bookkeeping()
                + record_log.as_ref().map_or(0, |log| log.attribute_bytes),
        )
    }

    /// Moves about `bytes` of events out of memory, within the channel's share of a spill file that has `disk_room`.
    /// It returns those that must be written first. [`Self::spilled`] follows for each write that succeeds.
    pub fn free_memory(&mut self, bytes: usize, disk_room: u64) -> Vec<SpillWrite> {
        let room = self.disk_limit(Some(disk_room)).saturating_sub(self.disk_used());
        self.common.log.free_memory(bytes, room.min(disk_room))
    }

    /// Drops from memory about `bytes` of the events that are on disk already.
    pub fn evict(&mut self, bytes: usize) {
        self.common.log.free_memory(bytes, 0);
    }

    pub fn spilled(&mut self, write: SpillWrite, extent: Extent) {
        self.common.log.spilled(write, extent);
    }

    /// Whether volatile history or state takes memory or room in the spill file.
    pub fn keeps_volatile(&self) -> bool {
        self.common.log.usage.kept_volatile > 0
    }

    /// The last resort: the consumer that holds the most loses about `bytes` of its volatile events.
    /// Returns whether it lost any.
    pub fn shed_volatile(&mut self, bytes: u64, now: Now) -> bool {
        let Some((held, uid)) = self.heaviest(|proxy| proxy.consumer.volatile_bytes) else {
            return false;
        };
        self.shed_queued_volatile(uid, bytes, now)
            || self.with_proxy(uid, now, |proxy, common| {
                proxy.drop_sent_volatile(bytes, common, now);
                Ok(proxy.consumer.volatile_bytes < held)
            }) == Ok(true)
    }

    /// Discards about `bytes` of the volatile events that a consumer has never been sent. Returns whether any went.
    pub fn shed_queued_volatile(&mut self, consumer: Uid, bytes: u64, now: Now) -> bool {
        self.shed_from(consumer, false, bytes, "max_memory", now) > 0
    }

    /// Where to read an event that is not in memory, with those that this consumer will want next.
    pub fn plan_read(&mut self, consumer: Option<Uid>, wanted: Position, now: Now) -> Read {
        let proxy = consumer.and_then(|uid| self.proxies.get(&uid));
        let upcoming =
            proxy.and_then(|proxy| proxy.consumer.queue.upcoming(proxy.qos().order(), READ_AHEAD_EVENTS));
        if upcoming.is_some() {
            self.journal.drop_caches_at = Some(now.moment + CACHE_LIFETIME);
        }
        self.common.log.plan_read(wanted, upcoming)
    }

    /// Brings the held ones among these events into memory.
    pub fn install(&mut self, events: impl IntoIterator<Item = (Position, Body)>) {
        self.common.log.install(events);
    }
}
