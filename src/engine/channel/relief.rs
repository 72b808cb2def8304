//! What happens at a limit that is the channel's or the service's: its length, its disk quota, the memory.

use std::collections::BTreeMap;

use super::publish::Plan;
use super::{ChannelState, Pressure};
use crate::engine::proxy::Proxy;
use crate::engine::{Error, Report, Result, Routed};
use crate::model::{DropReason, Now, QosName, TimeT, Uid};

/// Suppliers wait for the store once this much has been accepted and not committed.
const MAX_UNSYNCED_BYTES: usize = 32 << 20;
const LONGEST_WAIT_FOR_STORE: TimeT = TimeT::from_secs(60);
/// The share of a disk quota, in per cent, at which it warns, and below which it would warn again.
const WARN_PERCENT: u64 = 75;
const CALM_PERCENT: u64 = 50;

impl ChannelState {
    /// What MaxQueueLength bounds.
    pub(super) fn held_events(&self) -> u64 {
        self.common.log.usage.events + self.journal.unsynced_events
    }

    /// The memory taken by events, and by keeping track of them.
    pub fn memory(&self) -> (usize, usize) {
        let usage = &self.common.log.usage;
        (usage.memory + self.journal.unsynced_bytes, usage.bookkeeping + self.common.queue_bytes)
    }

    /// How long a batch should wait for room, if there is none. [`crate::engine::Effects::room`] ends it.
    pub fn wait_for_room(&mut self, routed: &Routed) -> Option<TimeT> {
        let wait = match self.journal.unsynced_bytes {
            MAX_UNSYNCED_BYTES.. => Some(LONGEST_WAIT_FOR_STORE),
            _ if self.may_block => self.blocking_policy_for(routed),
            _ => None,
        };
        self.common.room_wanted |= wait.is_some();
        wait
    }

    fn blocking_policy_for(&self, routed: &Routed) -> Option<TimeT> {
        routed.check().ok()?;
        let mut consumers = BTreeMap::<Uid, usize>::new();
        for events in routed.events.chunk_by(|one, next| one.targets == next.targets) {
            for target in &routed.targets[events[0].targets.clone().unwrap_or_default()] {
                *consumers.entry(target.consumer).or_default() += events.len();
            }
        }
        // A batch that is larger than the limit can only wait for an empty queue.
        let overflows = |held: u64, more: usize, limit: u64| held > 0 && held + more as u64 > limit;
        let queues = consumers.iter().filter_map(|(&consumer, &events)| {
            let proxy = self.proxy(consumer).ok()?;
            let limit = proxy.qos().limit(QosName::MaxEventsPerConsumer)?;
            overflows(proxy.consumer.queue.limited_len(), events, limit).then(|| proxy.qos())
        });
        let limit = self.record.qos.limit(QosName::MaxQueueLength).filter(|_| !consumers.is_empty());
        let channel = limit.filter(|&limit| overflows(self.held_events(), routed.events.len(), limit));
        queues
            .chain(channel.map(|_| &self.record.qos))
            .filter_map(|qos| qos.interval(QosName::BlockingPolicy))
            .max()
    }

    /// Refuses a batch that does not fit, or makes room for it where the operator chose to discard.
    pub(super) fn check_room(&mut self, plan: &Plan, pressure: Pressure, now: Now) -> Result<()> {
        let qos = &self.record.qos;
        let stored: u64 =
            plan.events.iter().filter(|one| one.stored).map(|one| one.event.size() as u64).sum();
        if qos.is_on(QosName::RejectNewEvents) && !plan.events.is_empty() {
            let limit = qos.limit(QosName::MaxQueueLength).unwrap_or(u64::MAX);
            if self.held_events() + plan.events.len() as u64 > limit {
                return Err(Error::QueueFull);
            } else if pressure.memory_full && stored < plan.bytes as u64 {
                return Err(Error::MemoryFull);
            }
        }
        if stored == 0 {
            return Ok(());
        }
        let (quota, discards) =
            (qos.limit(QosName::DiskQuota).unwrap_or(u64::MAX), qos.is_on(QosName::DiscardAtDiskQuota));
        let used = self.common.log.usage.disk + self.journal.unsynced_bytes as u64 + stored;
        self.warn_of_disk(used, quota, pressure);
        let (excess, refusal) = match used.checked_sub(quota) {
            Some(excess @ 1..) => (excess, Error::QuotaFull),
            _ if pressure.disk_full => (stored, Error::DiskFull),
            _ => return Ok(()),
        };
        // Best-effort consumers were promised nothing, so they never keep a supplier out.
        let goal = self.common.log.usage.disk.checked_sub(excess).ok_or(refusal.clone())?;
        let slack = if discards { quota.min(self.common.log.usage.disk) / 100 } else { 0 };
        while self.common.log.usage.disk > goal {
            let holder = self
                .heaviest(|proxy| if discards || !proxy.stored { proxy.consumer.stored_events } else { 0 });
            let bytes = self.common.log.usage.disk - goal + slack;
            if holder.is_none_or(|(_, holder)| self.shed_from(holder, true, bytes, now) == 0) {
                return Err(refusal);
            }
        }
        Ok(())
    }

    fn warn_of_disk(&mut self, used: u64, quota: u64, pressure: Pressure) {
        let near_quota = used / WARN_PERCENT >= quota / 100;
        if !near_quota && !pressure.disk_filling {
            self.disk_warned &= used / CALM_PERCENT >= quota / 100;
        } else if !self.disk_warned
            && let Some((events, holder)) = self.heaviest(|proxy| proxy.consumer.stored_events)
            && let Ok(proxy) = self.proxy(holder).map(|proxy| proxy.label(&self.common))
        {
            self.disk_warned = true;
            let limit = if near_quota { QosName::DiskQuota.name() } else { "free_disk_space" };
            self.common.report(Report::DiskFilling { proxy, limit, used, events });
        }
    }

    /// Discards by the channel's policy. Lowering the limit evicts nothing: it only stops the growth.
    pub(super) fn enforce_queue_length(&mut self, held_before: u64, now: Now) {
        let qos = &self.record.qos;
        let Some(limit) = qos.limit(QosName::MaxQueueLength).filter(|_| !qos.is_on(QosName::RejectNewEvents))
        else {
            return;
        };
        let pick = qos.discard();
        while self.common.log.usage.events > limit.max(held_before) {
            let victims = self.proxies.values().filter_map(|proxy| proxy.consumer.queue.victim(pick));
            let Some(victim) = victims.min_by_key(|victim| victim.rank(pick)) else { return };
            for proxy in self.proxies.values_mut() {
                if proxy.overflow(victim, QosName::MaxQueueLength.name(), &mut self.common, now) {
                    proxy.review(&mut self.common, now.moment);
                }
            }
        }
    }

    /// Whether some of its stored events may be in memory too.
    pub fn may_evict(&self) -> bool {
        self.common.log.may_evict()
    }

    /// Drops stored events from memory, and returns the bytes freed.
    pub fn evict(&mut self, bytes: usize) -> usize {
        self.common.log.evict(bytes)
    }

    /// The consumer that holds the most bytes of events which are in memory alone, if it may lose some.
    pub fn heaviest_in_memory(&self) -> Option<(u64, Uid)> {
        let rejects = self.record.qos.is_on(QosName::RejectNewEvents);
        self.heaviest(|proxy| proxy.consumer.volatile_bytes).filter(|_| !rejects)
    }

    fn heaviest(&self, weight: impl Fn(&Proxy) -> u64) -> Option<(u64, Uid)> {
        let queueing = self.proxies.values().filter(|proxy| proxy.consumer.queue.limited_len() > 0);
        queueing.map(|proxy| (weight(proxy), proxy.uid())).max().filter(|&(weight, _)| weight > 0)
    }

    /// Discards about `bytes` of a consumer's stored events, or of its volatile ones, by its own policy.
    /// Returns how many events went.
    pub fn shed_from(&mut self, consumer: Uid, stored: bool, bytes: u64, now: Now) -> u64 {
        let limit = if stored { "disk" } else { "max_memory" };
        let shed = self.with_proxy(consumer, now, |proxy, common| {
            let (mut freed, mut events) = (0, 0);
            for victim in proxy.consumer.queue.victims(proxy.qos().discard(), &common.log.stored, stored) {
                freed += common.log.get(victim.position).map_or(0, |entry| entry.bytes);
                events += u64::from(proxy.overflow(victim, limit, common, now));
                if freed >= bytes {
                    break;
                }
            }
            Ok(events)
        });
        shed.unwrap_or(0)
    }

    /// Drops up to `budget` of a consumer's queued events, oldest first, and returns how many.
    pub fn purge(&mut self, consumer: Uid, budget: u64, now: Now) -> Result<u64> {
        let purged = self.with_proxy(consumer, now, |proxy, common| {
            Ok(proxy.drop_queued(DropReason::Purged, budget, common, now))
        })?;
        self.checkpoint_now();
        Ok(purged)
    }
}
