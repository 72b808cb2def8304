//! Everything that a proxy waits for, and the inactivity reaper's rules.

use std::sync::atomic::Ordering::Relaxed;

use super::{Proxy, SessionState};
use crate::broker::engine::Effect;
use crate::broker::engine::common::Common;
use crate::model::{Flow, Level, LifeCycle, Moment, QosName, Reason, Side};

impl Proxy {
    /// To be called after any change: wakes the sessions that can go on, and sets the timer.
    pub fn review(&mut self, common: &mut Common, now: Moment) {
        let consumer = &mut self.consumer;
        consumer.catch_up.take_if(|one| one.cursor.is_done() && one.held.is_empty() && !one.is_reading);
        if consumer.queue.ready_len() == 0 {
            (consumer.ready_since, consumer.owed) = (None, 0);
            consumer.overflowing &= consumer.queue.len() > 0;
        } else {
            consumer.ready_since.get_or_insert(now);
        }
        let bytes = consumer.queue.bytes();
        common.queue_bytes = common.queue_bytes + bytes - std::mem::replace(&mut consumer.charged, bytes);
        self.wake_sessions(common, now);
        let deadline = self.next_deadline(common, now);
        common.set_timer(&mut self.timer, self.record.uid, deadline);
    }

    pub fn wake_all(&mut self, common: &mut Common) {
        for session in &mut self.sessions {
            if session.waiting_for.take().is_some() {
                common.emit(Effect::Wake(session.signal.clone()));
            }
        }
    }

    fn wake_sessions(&mut self, common: &mut Common, now: Moment) {
        if self.call_deadline().is_some_and(|at| at <= now) {
            common.emit(Effect::Wake(self.sessions[0].signal.clone()));
        }
        if !self.may_call(common, now) {
            return;
        }
        // The session that has waited longest for an event is woken first.
        let waiting = (0..self.sessions.len()).filter(|&index| self.sessions[index].waiting_for.is_some());
        let Some(first) = waiting.min_by_key(|&index| self.sessions[index].last_event) else { return };
        for index in (first..self.sessions.len()).chain(0..first) {
            let Some(wanted) = self.sessions[index].waiting_for else { continue };
            let has_work = match self.side() {
                Side::Supplier => self.poll_at().is_none_or(|at| at <= now),
                Side::Consumer => {
                    self.has_batch(index, wanted, common, now)
                        || !self.consumer.losses.0.is_empty()
                        || self.has_ended_source(index)
                        || self.consumer.catch_up.as_ref().is_some_and(|one| !one.is_reading)
                            && wanted != u64::MAX
                            && self.needs_page()
                }
            };
            if has_work {
                self.sessions[index].waiting_for = None;
                self.sessions[index].signal.gives_way.store(index != first, Relaxed);
                common.emit(Effect::Wake(self.sessions[index].signal.clone()));
            }
        }
    }

    fn next_deadline(&self, common: &Common, now: Moment) -> Option<Moment> {
        let paced = self.sessions.iter().any(|session| session.waiting_for.is_some_and(|wanted| wanted > 1));
        let pacing = if paced { self.pacing_ends(common) } else { None };
        // These only wake a session, which `review` has just done for those that are past.
        let wakes = [pacing, self.retry_at(), self.poll_at(), self.call_deadline()];
        let mut next = None;
        let mut consider = |at: Option<Moment>| next = next.into_iter().chain(at).min();
        wakes.into_iter().for_each(|at| consider(at.filter(|&at| at > now)));
        consider(self.consumer.queue.next_expiry());
        consider(self.consumer.queue.next_start());
        if !common.halted {
            consider(self.next_teardown(common).map(|(at, _)| at));
            consider(self.ping_at());
            self.sessions.iter().for_each(|session| consider(self.session_idles_out(session)));
        }
        next
    }

    /// When the proxy will be destroyed if nothing happens, and why.
    pub fn next_teardown(&self, common: &Common) -> Option<(Moment, Reason)> {
        let qos = self.qos();
        if let Some(client) = &self.record.client {
            let bound = QosName::MaxReconnectDuration;
            return match client.life_cycle {
                _ if !self.sessions.is_empty() => None,
                LifeCycle::DestroyOnDisconnect => {
                    Some((self.last_contact + client.linger, Reason::ConnectionClosed))
                }
                LifeCycle::ExplicitDestroy if qos.set_at(bound) == Some(Level::Proxy) => {
                    Some((self.last_contact + qos.interval(bound)?, Reason::ReconnectsExhausted))
                }
                LifeCycle::ExplicitDestroy => None,
            };
        }
        let inactive = qos.interval(QosName::MaxInactivityInterval).filter(|_| !self.record.kind.is_called());
        let unconnected = common.compatibility.unconnected_proxy_limit.filter(|_| !self.record.connected);
        let idle = [(inactive, Reason::Inactivity), (unconnected, Reason::NeverConnected)];
        let idle = idle.into_iter().filter_map(|(limit, reason)| Some((self.last_event + limit?, reason)));
        idle.chain(self.gives_up()).chain(self.gives_up_on_filter()).min()
    }

    /// When inactivity ends a native publisher's or pull consumer's session.
    pub fn session_idles_out(&self, session: &SessionState) -> Option<Moment> {
        let reaped = self.side() == Side::Supplier || session.info.as_ref()?.flow == Flow::Pull;
        let limit =
            self.qos().interval(QosName::MaxInactivityInterval).filter(|_| reaped && session.info.is_some());
        Some(session.last_event + limit?)
    }

    pub fn ping_if_due(&mut self, common: &mut Common, now: Moment) {
        if self.ping_at().is_some_and(|at| at <= now)
            && let Some(peer) = self.record.peer.clone()
        {
            self.pinging = true;
            common.emit(Effect::Ping(self.uid(), peer, self.callback_timeout()));
        }
    }
}
