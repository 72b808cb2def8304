//! What happens at a limit on the length of a channel or of a queue.

use std::collections::BTreeMap;

use super::publish::Plan;
use super::{ChannelState, Pressure};
use crate::broker::engine::proxy::Proxy;
use crate::broker::routing::Routed;
use crate::broker::types::{Error, Result};
use crate::model::{DropReason, Now, QosName, TimeT, Uid};

/// Suppliers wait for the store once this much has been accepted and not committed.
const MAX_UNSYNCED_BYTES: usize = 32 << 20;
const LONGEST_WAIT_FOR_STORE: TimeT = TimeT::from_secs(60);

impl ChannelState {
    /// What MaxQueueLength bounds.
    pub(super) fn held_events(&self) -> u64 {
        self.queued_events() + self.journal.unsynced_events
    }

    /// Without the past that consumers are being sent.
    pub(super) fn queued_events(&self) -> u64 {
        self.common.log.usage.events.saturating_sub(self.common.past.lent)
    }

    /// How long a batch should wait for room, if there is none. [`crate::broker::engine::Effects::room`] ends it.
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

    /// Refuses a batch that does not fit in a channel that rejects new events.
    pub(super) fn check_room(&self, plan: &Plan, pressure: Pressure) -> Result<()> {
        let qos = &self.record.qos;
        let queued = || plan.events.iter().filter(|planned| !planned.placements.is_empty()).count() as u64;
        if !qos.is_on(QosName::RejectNewEvents) || plan.events.is_empty() {
            Ok(())
        } else if qos
            .limit(QosName::MaxQueueLength)
            .is_some_and(|limit| queued() > 0 && self.held_events() + queued() > limit)
        {
            Err(Error::QueueFull)
        } else if pressure.memory_full && plan.events.iter().any(|planned| !planned.stored) {
            Err(Error::MemoryFull)
        } else {
            Ok(())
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
        while self.queued_events() > limit.max(held_before) {
            let victims = self.proxies.values().filter_map(|proxy| proxy.consumer.queue.victim(pick));
            let Some(victim) = victims.min_by_key(|victim| victim.rank(pick)) else { return };
            for proxy in self.proxies.values_mut() {
                if proxy.overflow(victim, QosName::MaxQueueLength.name(), &mut self.common, now) {
                    proxy.review(&mut self.common, now.moment);
                }
            }
        }
    }

    /// The consumer with the greatest weight, if any has some.
    pub(super) fn heaviest(&self, weight: impl Fn(&Proxy) -> u64) -> Option<(u64, Uid)> {
        self.proxies
            .values()
            .map(|proxy| (weight(proxy), proxy.uid()))
            .max()
            .filter(|&(weight, _)| weight > 0)
    }

    /// Discards about `bytes` of a consumer's stored events, or of its volatile ones, by its own policy.
    /// Returns how many events went.
    pub(super) fn shed_from(
        &mut self,
        consumer: Uid,
        stored: bool,
        bytes: u64,
        limit: &'static str,
        now: Now,
    ) -> u64 {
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
