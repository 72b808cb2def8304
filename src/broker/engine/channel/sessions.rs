//! What a session does: take events, and answer for them.

mod resume;

use super::ChannelState;
use crate::broker::engine::common::Common;
use crate::broker::engine::proxy::{Outcome, Proxy};
use crate::broker::engine::{SessionHandle, SessionKey, Take};
use crate::broker::types::{Batch, Demand, Error, Result};
use crate::model::{Body, DropReason, Flow, Now, Position, ProxyKind, Side, Uid};

impl ChannelState {
    /// Opens the session of one CORBA `pull` or `try_pull`.
    pub fn begin_pull(&mut self, uid: Uid, now: Now) -> Result<SessionHandle> {
        self.last_session += 1;
        let id = self.last_session;
        self.with_proxy(uid, now, |proxy, common| match proxy.record.kind {
            ProxyKind::Corba { side: Side::Consumer, flow: Flow::Pull, .. } if proxy.record.connected => {
                proxy.note_success(common, now.moment);
                proxy.open_session(id, None, now.moment)
            }
            ProxyKind::Corba { side: Side::Consumer, flow: Flow::Pull, .. } => Err(Error::NotConnected),
            _ => Err(Error::WrongKind),
        })
    }

    pub(super) fn with_session<T>(
        &mut self,
        key: SessionKey,
        now: Now,
        change: impl FnOnce(&mut Proxy, usize, &mut Common) -> T,
    ) -> Result<T> {
        self.with_proxy(key.proxy, now, |proxy, common| {
            let index = proxy.session_index(key.id)?;
            Ok(change(proxy, index, common))
        })
    }

    /// Fills an empty batch with what the session may have now.
    pub fn take(&mut self, key: SessionKey, demand: Demand, batch: &mut Batch, now: Now) -> Result<Take> {
        let (taken, newly_seen) = self.with_session(key, now, |proxy, index, common| {
            (proxy.take(index, demand, batch, common, now), proxy.newly_seen(index, batch))
        })?;
        // A backlog outlasts its sources, so one may be gone before the session first hears from it.
        self.end_gone_sources(key, newly_seen, now)?;
        Ok(taken)
    }

    /// The size of the event that [`Self::take`] would begin with.
    pub fn next_size(&self, key: SessionKey) -> Option<u64> {
        self.proxy(key.proxy).ok()?.next_size(key.id, &self.common)
    }

    /// Has a session told of the end of sources that its client heard from in an earlier one.
    pub fn watch_sources(&mut self, key: SessionKey, mut sources: Vec<Uid>, now: Now) -> Result<()> {
        self.with_session(key, now, |proxy, index, _| {
            sources.retain(|&source| proxy.sessions[index].sources.see(source));
        })?;
        self.end_gone_sources(key, sources, now)
    }

    fn end_gone_sources(&mut self, key: SessionKey, sources: Vec<Uid>, now: Now) -> Result<()> {
        for source in sources {
            if self.source_is_gone(source) {
                let head = self.common.log.head();
                self.with_session(key, now, |proxy, index, _| {
                    proxy.sessions[index].sources.source_gone(source, head)
                })?;
            }
        }
        Ok(())
    }

    /// Acknowledges one event in flight. An unknown position is ignored.
    pub fn acknowledge(&mut self, key: SessionKey, position: Position, now: Now) -> Result<()> {
        self.answer(key, position, now, |proxy, index, at, common| {
            proxy.conclude(index, at..at + 1, Outcome::Delivered, common, now);
        })
    }

    /// Acknowledges an event, and all that the session was given before it.
    pub fn acknowledge_through(&mut self, key: SessionKey, position: Position, now: Now) -> Result<()> {
        self.answer(key, position, now, |proxy, index, at, common| {
            proxy.conclude(index, 0..at + 1, Outcome::Delivered, common, now);
        })
    }

    /// Acknowledges all that the session has in flight. For a called peer it ends an outage.
    pub fn acknowledge_all(&mut self, key: SessionKey, now: Now) -> Result<()> {
        self.with_session(key, now, |proxy, index, common| {
            let session = &mut proxy.sessions[index];
            let count = session.in_flight.len();
            if session.calling_since.take().is_some() && count > 0 {
                proxy.note_success(common, now.moment);
            }
            proxy.conclude(index, 0..count, Outcome::Delivered, common, now);
        })
    }

    /// The consumer refuses an event. It comes again, or after MaxEventRetries becomes a dead letter.
    pub fn reject(&mut self, key: SessionKey, position: Position, now: Now) -> Result<()> {
        self.answer(key, position, now, |proxy, index, at, common| match proxy.count_rejection(index, at) {
            true => {
                proxy.drop_in_flight(index, at, DropReason::Rejected, "refused by the consumer", common, now)
            }
            false => proxy.give_back(index, at, common),
        })
    }

    /// Returns an event that was taken but not sent after all, as when a batch outgrows its message.
    pub fn give_back(&mut self, key: SessionKey, position: Position, now: Now) -> Result<()> {
        self.answer(key, position, now, |proxy, index, at, common| proxy.give_back(index, at, common))
    }

    /// Drops an event in flight that this consumer's protocol cannot carry. The proxy stays.
    pub fn drop_unencodable(
        &mut self,
        key: SessionKey,
        position: Position,
        cause: &str,
        now: Now,
    ) -> Result<()> {
        self.answer(key, position, now, |proxy, index, at, common| {
            proxy.drop_in_flight(index, at, DropReason::Unencodable, cause, common, now);
        })
    }

    /// Drops an event in flight as filtered, for a consumer whose interface has no use for it.
    pub fn pass_over(&mut self, key: SessionKey, position: Position, now: Now) -> Result<()> {
        self.answer(key, position, now, |proxy, index, at, common| {
            proxy.conclude(index, at..at + 1, Outcome::Dropped(DropReason::Filtered), common, now);
        })
    }

    fn answer(
        &mut self,
        key: SessionKey,
        position: Position,
        now: Now,
        act: impl FnOnce(&mut Proxy, usize, usize, &mut Common),
    ) -> Result<()> {
        self.with_session(key, now, |proxy, index, common| {
            if let Some(at) = proxy.find_in_flight(index, position) {
                act(proxy, index, at, common);
            }
        })
    }

    /// Takes in what was read for `wanted`. If the store does not have that event, the consumer loses it.
    pub fn install_page(
        &mut self,
        consumer: Uid,
        wanted: Position,
        events: Vec<(Position, Body)>,
        now: Now,
    ) -> Result<()> {
        self.install(events);
        let missing = self.common.log.get(wanted).is_some_and(|entry| entry.event.is_none());
        self.with_proxy(consumer, now, |proxy, common| {
            let (reason, cause) = (DropReason::Unreadable, "the store does not have it");
            let in_flight = |index| Some((index, proxy.find_in_flight(index, wanted)?));
            if !missing {
                return Ok(());
            } else if let Some((index, at)) = (0..proxy.sessions.len()).find_map(in_flight) {
                proxy.drop_in_flight(index, at, reason, cause, common, now);
            } else if proxy.consumer.queue.remove(wanted, 0).is_some() {
                proxy.settle(wanted, Outcome::Dropped(reason), common, now);
                proxy.report_undeliverable(reason, cause, common);
            }
            Ok(())
        })
    }
}
