//! For sessions that outlive their connections: going on from what the client really got, or really sent.

use crate::broker::engine::SessionKey;
use crate::broker::engine::channel::ChannelState;
use crate::broker::engine::proxy::Outcome;
use crate::broker::types::{Error, Result};
use crate::model::{Now, Pick, Position, Storage};

/// How many events are acknowledged under one hold of the lock.
const ACKNOWLEDGE_BUDGET: usize = 4096;

impl ChannelState {
    /// Has the session take its events in flight and its unconfirmed loss notices again.
    pub fn rewind(&mut self, key: SessionKey, now: Now) -> Result<()> {
        self.with_session(key, now, |proxy, index, _| proxy.sessions[index].rewind())
    }

    /// The client has the session's loss notices up to this number. They count from 1.
    /// The acknowledgement of a later event confirms a notice too.
    pub fn confirm_losses(&mut self, key: SessionKey, through: u64, now: Now) -> Result<()> {
        self.with_session(key, now, |proxy, index, common| {
            if let Some(repeats) = proxy.sessions[index].repeats.as_mut().filter(|one| !one.losses.is_empty())
            {
                repeats.confirm_losses(through);
                common.dirty.progress.extend(proxy.stored.then_some(key.proxy));
            }
        })
    }

    /// How many events the session has in flight.
    pub fn unacknowledged(&self, key: SessionKey) -> Result<usize> {
        let proxy = self.proxy(key.proxy)?;
        Ok(proxy.sessions[proxy.session_index(key.id)?].in_flight.len())
    }

    /// Whether an event is in flight to the session, or in its client's queue.
    pub fn is_outstanding(&self, key: SessionKey, position: Position) -> bool {
        self.proxy(key.proxy).is_ok_and(|proxy| {
            proxy.session_index(key.id).is_ok_and(|index| proxy.find_in_flight(index, position).is_some())
                || proxy.consumer.queue.positions().contains(position)
        })
    }

    /// Whether all positions below this one have been given out.
    pub fn has_reached(&self, position: Position) -> bool {
        position <= self.common.log.head()
    }

    /// Acknowledges the queued events below a position, which an earlier session delivered.
    /// Returns false if it has to be called again.
    pub fn acknowledge_below(&mut self, key: SessionKey, position: Position, now: Now) -> Result<bool> {
        self.with_session(key, now, |proxy, _, common| {
            // A live event that has been sent would come again ahead of what is read anew.
            if proxy.consumer.catch_up.as_ref().is_some_and(|one| proxy.consumer.sent.is_subset(&one.held)) {
                proxy.unread_past(true, common, now);
            }
            if let Some(catch_up) = proxy.consumer.catch_up.as_mut().filter(|one| !one.is_replay) {
                catch_up.cursor.next = catch_up.cursor.next.max(position);
            }
            for _ in 0..ACKNOWLEDGE_BUDGET {
                let queue = &mut proxy.consumer.queue;
                let Some(oldest) = queue.first(Pick::Oldest).filter(|oldest| oldest.position < position)
                else {
                    return true;
                };
                queue.remove(oldest.position, oldest.priority);
                proxy.settle(oldest.position, Outcome::Delivered, common, now);
            }
            false
        })
    }

    /// The session's publisher has one series of numbers for its volatile and its guaranteed events.
    pub fn number_in_one_series(&mut self, key: SessionKey, now: Now) -> Result<()> {
        self.with_session(key, now, |proxy, index, _| proxy.sessions[index].one_series = true)
    }

    /// The last number in that series which is accepted for good. A batch that awaits its commit may yet fail.
    pub fn last_published(&self, key: SessionKey) -> Result<u64> {
        let marks = self.proxy(key.proxy)?.supplier.as_ref().ok_or(Error::WrongKind)?.marks;
        let own = self.unsynced.iter().filter(|plan| plan.source.uid == key.proxy);
        let before_those =
            own.filter_map(|plan| plan.confirm).find(|(series, _)| *series == Storage::Guaranteed);
        Ok(before_those.map_or(marks.published[0].max(marks.published[1]), |(_, mark)| mark))
    }
}
