//! The one way in which a proxy goes, and the timers that lead there.

use std::collections::BTreeSet;

use super::ChannelState;
use super::offers::weight;
use crate::broker::engine::{Effect, Report};
use crate::broker::types::{Named, Result, Teardown};
use crate::model::{DropReason, Now, Position, Reason, Side, Uid};

/// How many of a destroyed proxy's events are released under one hold of the lock.
const RELEASE_BUDGET: u64 = 8192;
/// The same, in the call that destroys it, which may be destroying many.
const FIRST_RELEASE_BUDGET: u64 = 256;

impl ChannelState {
    /// For a client's own disconnect, or an operator's.
    pub fn destroy_proxy(&mut self, uid: Uid, reason: Reason, now: Now) -> Result<()> {
        self.proxy(uid)?;
        self.remove_proxy(uid, reason, now);
        Ok(())
    }

    pub(super) fn remove_proxy(&mut self, uid: Uid, reason: Reason, now: Now) {
        let Some(mut proxy) = self.proxies.remove(&uid) else { return };
        let (side, common) = (proxy.side(), &mut self.common);
        proxy.end_all_sessions(reason, common, now.moment);
        proxy.unread_past(true, common, now);
        common.timers.clear(&mut proxy.timer, uid);
        common.queue_bytes -= std::mem::take(&mut proxy.consumer.charged);
        common.report(Report::Destroyed(Teardown {
            channel_name: self.record.name.clone(),
            proxy: proxy.label(common),
            reason,
            at: now.utc,
            attempts: proxy.any_outage().map_or(0, |outage| outage.attempts),
            last_error: proxy.any_outage().map(|outage| outage.failure.name.clone()),
            discarded: proxy.consumer.queue.len(),
        }));
        let unasked =
            reason != Reason::ClientRequest && !proxy.peer_is_gone() && proxy.record.kind.is_corba();
        if let Some(peer) =
            proxy.record.peer.clone().filter(|_| unasked && common.compatibility.disconnect_callbacks)
        {
            common.emit(Effect::DisconnectCallback(proxy.record.kind, peer));
        }
        if proxy.record.connected {
            self.stale_routes.insert(uid);
            common.effects.reroute = true;
            self.connected_consumers -= u64::from(side == Side::Consumer);
        }
        proxy.save(common);
        let stored = std::mem::take(&mut proxy.stored);
        self.proxy_counts[side as usize] -= 1;
        self.listed_type_bytes -= weight(proxy.record.rules.types.listed());
        self.watchers.remove(&uid);
        self.list(Named::Proxy, side, &proxy.record.name, &proxy.record.owner, None);
        self.release_filters(uid, &proxy.record.rules, stored);
        self.replace_announced(side, &proxy.announced, &BTreeSet::new());
        if let Some(admin) = self.admins.get_mut(&proxy.admin) {
            admin.proxies.remove(&proxy.record.id);
            admin.empty_since = now.moment;
            self.watch_empty_admin(proxy.admin);
        }
        if side == Side::Supplier {
            self.end_source_if_gone(uid, now);
        }
        self.note_departure(now);
        self.common.made_room();
        if stored && !self.common.destroyed && !self.common.dead_letters.limit_was_chosen {
            proxy.keep_backlog(&mut self.common, now);
        }
        proxy.drop_queued(DropReason::Teardown, FIRST_RELEASE_BUDGET, &mut self.common, now);
        if proxy.consumer.queue.len() > 0 {
            self.destroyed_proxies.push(*proxy);
        }
    }

    pub(super) fn release_backlogs(&mut self, now: Now) {
        let Some(proxy) = self.destroyed_proxies.last_mut() else { return };
        if proxy.drop_queued(DropReason::Teardown, RELEASE_BUDGET, &mut self.common, now) < RELEASE_BUDGET {
            self.destroyed_proxies.pop();
        }
    }

    /// Destroys the channel with all that is in it.
    pub fn destroy(&mut self, now: Now) -> Result<()> {
        self.qos(self.record.uid)?;
        self.common.destroyed = true;
        self.end_log();
        (self.common.past.history.from, self.common.past.state.from) = (Position::MAX, Position::MAX);
        self.common.trim_past(now);
        for admin in self.admin_ids.values().copied().collect::<Vec<_>>() {
            self.remove_admin(admin, Reason::ChannelDestroyed, now);
        }
        self.restate_stored();
        Ok(())
    }

    /// Begins no further call or delivery, and tears nothing down by itself. Those in progress may finish.
    pub fn halt(&mut self) {
        self.common.halted = true;
    }

    /// Ends every session, destroys the proxies that will not come back, and asks for a last checkpoint.
    pub fn shut_down(&mut self, now: Now) {
        self.halt();
        for uid in self.all_proxy_uids() {
            match self.proxies.get_mut(&uid) {
                Some(proxy) if proxy.stored => {
                    proxy.end_all_sessions(Reason::Shutdown, &mut self.common, now.moment);
                    proxy.unread_past(false, &mut self.common, now);
                    self.discard_volatile(uid, now);
                }
                _ => self.remove_proxy(uid, Reason::Shutdown, now),
            }
        }
        if self.common.past.is_on() {
            self.common.past.reserved = self.common.log.head();
            self.journal.urgent_past = true;
        }
        self.checkpoint_now();
    }

    /// In a fixed order, suppliers first.
    pub fn all_proxy_uids(&self) -> Vec<Uid> {
        self.admin_ids.values().rev().flat_map(|&admin| self.proxy_uids_of(admin)).collect()
    }

    pub(super) fn handle_proxy_timer(&mut self, uid: Uid, now: Now) {
        let Some(proxy) = self.proxies.get_mut(&uid) else { return };
        self.common.timers.clear(&mut proxy.timer, uid);
        proxy.sweep(&mut self.common, now);
        if self.common.halted {
            return self.review(uid, now);
        }
        if let Some((_, reason)) = proxy.next_teardown(&self.common).filter(|&(at, _)| at <= now.moment) {
            return self.remove_proxy(uid, reason, now);
        }
        proxy.ping_if_due(&mut self.common, now.moment);
        let idle = |session: &&_| proxy.session_idles_out(session).is_some_and(|at| at <= now.moment);
        for id in proxy.sessions.iter().filter(idle).map(|session| session.id).collect::<Vec<_>>() {
            self.end_client_session(uid, id, Reason::Inactivity, now);
        }
        self.review(uid, now);
    }
}
