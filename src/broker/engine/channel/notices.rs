//! Tells consumers of what they lose outside their queues' own rules: to a stop, a crash or a bridge.

use super::ChannelState;
use super::publish::Plan;
use crate::broker::engine::Report;
use crate::broker::engine::proxy::Outcome;
use crate::broker::types::Result;
use crate::model::{DropReason, Now, Progress, Side, Uid};

impl ChannelState {
    /// Has it stored that a consumer has a session, so that what a crash repeats can be marked.
    pub fn expect_deliveries(&mut self, consumer: Uid) -> Result<()> {
        let proxy = self.proxy(consumer)?;
        if proxy.stored && proxy.side() == Side::Consumer && !proxy.consumer.stored_exposure.repeats {
            self.journal.urgent_progress.insert(consumer);
            self.common.demand_commit();
        }
        Ok(())
    }

    /// Has it stored which consumers get volatile events. Returns whether the supplier must wait for that, as it
    /// must for the first such event of a consumer that can be told of a crash.
    pub(super) fn expect_volatile(&mut self, plan: &Plan) -> bool {
        let (mut latest, mut must_wait) = (&(0..0), false);
        for planned in plan.events.iter().filter(|planned| !planned.stored) {
            if std::mem::replace(&mut latest, &planned.placements) == latest {
                continue;
            }
            for placement in plan.placements[latest.clone()].iter().filter(|placement| placement.stored) {
                let Some(proxy) = self.proxies.get_mut(&placement.consumer) else { continue };
                let is_first = !std::mem::replace(&mut proxy.consumer.took_volatile, true);
                let waits = proxy.record.kind.is_native() && !proxy.consumer.stored_exposure.losses;
                if is_first || waits {
                    self.journal.urgent_progress.insert(placement.consumer);
                    self.common.effects.commit = true;
                }
                must_wait |= waits;
            }
        }
        must_wait
    }

    /// Drops the volatile events of a stored consumer, whose sessions have ended, as the service stops.
    pub(super) fn discard_volatile(&mut self, uid: Uid, now: Now) {
        let Some(proxy) = self.proxies.get_mut(&uid).filter(|proxy| proxy.side() == Side::Consumer) else {
            return;
        };
        let (common, mut priority) = (&mut self.common, 0);
        if proxy.consumer.volatile_bytes > 0 {
            for position in proxy.consumer.queue.positions() - &common.log.stored {
                priority = proxy.consumer.queue.remove(position, priority).map_or(0, |item| item.priority);
                proxy.settle(position, Outcome::Dropped(DropReason::Shutdown), common, now);
                proxy.consumer.lost_at_stop += 1;
            }
            let (proxy, events) = (proxy.label(common), Some(proxy.consumer.lost_at_stop));
            common.report(Report::VolatileLost { proxy, events });
        }
        // Batches that wait for a commit may yet bring it more.
        proxy.consumer.took_volatile &= !self.unsynced.is_empty();
        common.dirty.progress.insert(uid);
    }

    /// Gives a restored consumer its counts and notices, and one more if the service died while it had volatile events.
    pub(super) fn restore_losses(&mut self, uid: Uid, progress: &Progress) {
        let (Some(proxy), common) = (self.proxies.get_mut(&uid), &mut self.common) else { return };
        for &(reason, events) in &progress.lost {
            proxy.counters.enqueued += events;
            proxy.counters.count_dropped(reason, events);
            proxy.consumer.offered_or_absent = proxy.consumer.offered_or_absent.wrapping_sub(events);
        }
        proxy.consumer.losses.0.extend(progress.losses.iter().cloned());
        if progress.lost_at_stop > 0 {
            common.counters.enqueued += progress.lost_at_stop;
            common.counters.count_dropped(DropReason::Shutdown, progress.lost_at_stop);
            common.report(Report::VolatileLost {
                proxy: proxy.label(common),
                events: Some(progress.lost_at_stop),
            });
        }
        if progress.exposure.losses {
            common.report(Report::VolatileLost { proxy: proxy.label(common), events: None });
            if proxy.record.kind.is_native() {
                proxy.consumer.losses.note_unnumbered(None, None, DropReason::Crash);
            }
        }
        if progress.lost_at_stop > 0 || progress.exposure != Default::default() {
            common.dirty.progress.insert(uid);
        }
    }

    /// Tells the consumers that events of this supplier, a bridge, never reached the channel. `None` is "perhaps some".
    pub fn report_gap(&mut self, supplier: Uid, count: Option<u64>, now: Now) {
        let source =
            self.proxy(supplier).ok().and_then(|proxy| Some(proxy.supplier.as_ref()?.source.clone()));
        let consumers = self.proxies.values_mut().filter(|proxy| proxy.side() == Side::Consumer);
        for proxy in consumers.filter(|proxy| proxy.record.kind.is_native()) {
            proxy.consumer.losses.note_unnumbered(source.as_ref(), count, DropReason::Bridge);
            proxy.review(&mut self.common, now.moment);
            if proxy.stored {
                self.journal.urgent_progress.insert(proxy.uid());
                self.common.demand_commit();
            }
        }
    }
}
