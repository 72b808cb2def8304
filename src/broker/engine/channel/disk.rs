//! A channel's share of the disk, and what gives way when it is used up.
//!
//! A channel may fill four fifths of the space that the others leave. So the one that holds the most is stopped
//! first, and there is room for the rest to go on.

use super::publish::Plan;
use super::{ChannelState, Pressure};
use crate::broker::engine::Report;
use crate::broker::types::{Error, Result};
use crate::model::{Moment, Now, QosName, TimeT};

const SHARE_PERCENT: u64 = 80;
/// The part of a channel's limit, in per cent, at which it warns, and below which it would warn again.
const WARN_PERCENT: u64 = 75;
const CALM_PERCENT: u64 = 50;
/// A channel that has refused a batch counts as stopped until it is below this part of its limit.
const NEAR_PERCENT: u64 = 80;
/// Dead letters that give way are logged at most this often.
const QUIET_PERIOD: TimeT = TimeT::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct DiskWatch {
    warned: bool,
    /// The size of the last batch that was refused, until there is room again.
    refused: Option<u64>,
    letters_forgotten: u64,
    letters_logged: Option<Moment>,
}

impl ChannelState {
    pub(super) fn disk_used(&self) -> u64 {
        self.common.log.usage.disk() + self.journal.unsynced_bytes as u64
    }

    fn quota(&self) -> u64 {
        self.record.qos.limit(QosName::DiskQuota).unwrap_or(u64::MAX)
    }

    /// The most that the channel may have on a disk with so much room left.
    pub(super) fn disk_limit(&self, room: Option<u64>) -> u64 {
        let share = room.map(|room| room.saturating_add(self.common.log.usage.disk()) / 100 * SHARE_PERCENT);
        self.quota().min(share.unwrap_or(u64::MAX))
    }

    /// Why the channel refuses persistent events at present, if that is for lack of disk space.
    pub fn disk_shortage(&self, pressure: Pressure) -> Option<Error> {
        let used = self.disk_used() + self.disk.refused?;
        // The free space wavers as the store tidies up, and the answer should not.
        let is_near_limit = used / NEAR_PERCENT >= self.disk_limit(pressure.disk_room) / 100;
        (is_near_limit && self.common.log.usage.dead == 0).then(|| self.disk_refusal(pressure.disk_room))
    }

    /// Names the channel, and the consumer that it keeps the most for.
    fn disk_refusal(&self, room: Option<u64>) -> Error {
        let channel = self.record.name.clone().unwrap_or_else(|| self.record.id.to_string());
        let holder = self.heaviest(|proxy| proxy.consumer.stored_events).and_then(|(events, uid)| {
            let record = self.proxy_record(uid).ok()?;
            let name = record.name.clone().unwrap_or_else(|| format!("c{}.{}", record.admin, record.id));
            Some(format!("; its client {name:?} holds {events} events"))
        });
        let holder = holder.unwrap_or_default();
        match self.disk_limit(room) == self.quota() {
            true => Error::QuotaFull(format!("the channel {channel:?} is at its DiskQuota{holder}")),
            false => Error::DiskFull(format!(
                "the disk is nearly full, and the channel {channel:?} may take no more of it{holder}"
            )),
        }
    }

    /// Makes room for a batch's stored events, or refuses it.
    pub(super) fn make_disk_room(&mut self, plan: &Plan, pressure: Pressure, now: Now) -> Result<()> {
        let new: u64 = plan.events.iter().filter(|one| one.stored).map(|one| one.event.size() as u64).sum();
        if new == 0 {
            return Ok(());
        } else if pressure.replaying {
            return if pressure.disk_room.is_none_or(|room| new <= room) {
                Ok(())
            } else {
                Err(self.disk_refusal(pressure.disk_room))
            };
        }
        let (used, limit) = (self.disk_used() + new, self.disk_limit(pressure.disk_room));
        self.warn_of_disk(used, limit, pressure);
        // Freed space shows on the disk only later, so a batch displaces no more than itself from the share.
        let excess = used.saturating_sub(self.quota()).max(used.saturating_sub(limit).min(new));
        let fits = excess == 0 || self.free_disk(excess, now);
        // A small batch that still fits does not show that the channel takes events again.
        let is_narrow = excess == 0 && used / NEAR_PERCENT >= limit / 100;
        self.disk.refused = if fits { self.disk.refused.filter(|_| is_narrow) } else { Some(new) };
        if fits { Ok(()) } else { Err(self.disk_refusal(pressure.disk_room)) }
    }

    /// History goes first, then dead letters, then what best-effort consumers hold, and the rest only where the operator chose that.
    fn free_disk(&mut self, bytes: u64, now: Now) -> bool {
        self.common.log.drop_caches();
        let Some(goal) = self.common.log.usage.disk().checked_sub(bytes) else { return false };
        // Some more is freed, so that not every batch has to do this.
        let (slack, discards) = (goal / 100, self.record.qos.is_on(QosName::DiscardAtDiskQuota));
        while let excess @ 1.. = self.common.log.usage.disk().saturating_sub(goal) {
            if self.shed_history(excess + slack, "disk", now)
                || self.forget_letters_for_room(excess + slack, now)
            {
                continue;
            }
            let volatile =
                (self.common.log.usage.spilled > 0).then(|| self.heaviest(|one| one.consumer.volatile_bytes));
            if volatile
                .flatten()
                .is_some_and(|(_, uid)| self.shed_from(uid, false, excess + slack, "disk", now) > 0)
            {
                continue;
            }
            let holder = self.heaviest(|proxy| {
                let may_lose = (discards || !proxy.stored) && proxy.consumer.queue.limited_len() > 0;
                if may_lose { proxy.consumer.stored_events } else { 0 }
            });
            let bytes = if discards { excess + slack } else { excess };
            if holder.is_none_or(|(_, uid)| self.shed_from(uid, true, bytes, "disk", now) == 0) {
                return false;
            }
        }
        true
    }

    fn forget_letters_for_room(&mut self, bytes: u64, now: Now) -> bool {
        let forgotten =
            self.common.forget_dead_letters_for_room(self.common.log.usage.stored.saturating_sub(bytes));
        self.disk.letters_forgotten += forgotten;
        if forgotten > 0 && self.disk.letters_logged.is_none_or(|then| now.moment - then >= QUIET_PERIOD) {
            self.disk.letters_logged = Some(now.moment);
            self.common.report(Report::DeadLettersForgotten {
                channel: self.record.id,
                total: self.disk.letters_forgotten,
                limit: "disk",
            });
        }
        forgotten > 0
    }

    fn warn_of_disk(&mut self, used: u64, limit: u64, pressure: Pressure) {
        let is_near = used / WARN_PERCENT >= limit / 100;
        if !is_near && !pressure.disk_filling {
            self.disk.warned &= used / CALM_PERCENT >= limit / 100;
        } else if !self.disk.warned
            && let Some((events, holder)) = self.heaviest(|proxy| proxy.consumer.stored_events)
            && let Ok(proxy) = self.proxy(holder).map(|proxy| proxy.label(&self.common))
        {
            self.disk.warned = true;
            let limit =
                if is_near && limit == self.quota() { QosName::DiskQuota.name() } else { "free_disk_space" };
            self.common.report(Report::DiskFilling { proxy, limit, used, events });
        }
    }
}
