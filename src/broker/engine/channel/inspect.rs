//! What operators and monitors can see. Nothing here changes a channel.

use super::ChannelState;
use crate::broker::engine::proxy::Proxy;
use crate::broker::types::{
    ChannelStatus, Counters, LoggedEvent, OutageStatus, ProxyStatus, QueuedEvent, Result, SessionStatus,
};
use crate::model::{DropReason, Now, Position, Side, Storage, TimeT, Uid};

impl ChannelState {
    pub fn status(&self, now: Now) -> ChannelStatus {
        ChannelStatus {
            proxies: self.proxy_counts,
            counters: self.common.counters,
            latency: self.common.latency,
            usage: self.common.log.usage,
            in_flight: self.common.in_flight,
            dead_letters: self.common.dead_letters.count,
            oldest: self.common.log.oldest_held().and_then(|oldest| self.age_of(oldest, now)),
            past: self.common.past.status(now.utc),
        }
    }

    pub fn proxy_status(&self, uid: Uid, now: Now) -> Result<ProxyStatus> {
        let proxy = self.proxy(uid)?;
        let sessions = proxy.sessions.iter().filter_map(|session| {
            Some(SessionStatus {
                id: session.id,
                info: session.info.clone()?,
                age: now.moment - session.opened,
                in_flight: session.in_flight.len(),
                idles_out: proxy.session_idles_out(session).map(|at| at - now.moment),
            })
        });
        Ok(ProxyStatus {
            label: proxy.label(&self.common),
            stored: proxy.stored,
            counters: self.counters_of(proxy),
            queued: proxy.consumer.queue.len(),
            in_flight: proxy.in_flight(),
            oldest: proxy.oldest_waiting().and_then(|oldest| self.age_of(oldest, now)),
            idle: now.moment - proxy.last_event,
            teardown: proxy.next_teardown(&self.common).map(|(at, reason)| (at - now.moment, reason)),
            outage: proxy.any_outage().map(|outage| OutageStatus {
                lasted: now.moment - outage.since,
                attempts: outage.attempts,
                next_try: proxy.next_try(outage) - now.moment,
                event_bytes: outage.event_bytes,
                likely_cause: outage.likely_cause(),
                last_error: outage.failure.name.clone(),
            }),
            is_catching_up: proxy.consumer.catch_up.is_some(),
            sessions: sessions.collect(),
        })
    }

    /// The highest number that a publisher has given to an accepted event of this series.
    pub fn highest_number(&self, publisher: Uid, series: Storage) -> Result<u64> {
        let supplier = self.proxy(publisher)?.supplier.as_ref();
        Ok(supplier.map_or(0, |supplier| supplier.marks.published[series as usize]))
    }

    /// The index never visits a consumer that an event is not for, so what it filtered is found by subtraction.
    fn counters_of(&self, proxy: &Proxy) -> Counters {
        let mut counters = proxy.counters;
        if proxy.side() == Side::Consumer && proxy.record.connected {
            let offered = self.common.offered.wrapping_sub(proxy.consumer.offered_or_absent);
            counters.count_dropped(DropReason::Filtered, offered.saturating_sub(counters.enqueued));
        }
        counters
    }

    fn age_of(&self, position: Position, now: Now) -> Option<TimeT> {
        self.common.log.get(position).map(|entry| now.moment - entry.arrival)
    }

    /// Up to `limit` of a consumer's queued events from position `from` on, oldest first.
    pub fn browse(&self, consumer: Uid, from: Position, limit: usize, now: Now) -> Result<Vec<QueuedEvent>> {
        let queued = self.proxy(consumer)?.consumer.queue.browse(from, limit).into_iter();
        let described = queued.map(|(item, start)| QueuedEvent {
            position: item.position,
            priority: item.priority,
            expires_in: item.deadline.map(|at| at - now.moment),
            starts_in: start.map(|at| at - now.moment),
        });
        Ok(described.collect())
    }

    pub fn logged(&self, position: Position) -> Option<LoggedEvent> {
        self.common.log.get(position).map(|entry| LoggedEvent {
            event: entry.event.cloned(),
            source: entry.source.clone(),
            sequence: entry.sequence,
            arrival: entry.arrival,
            stored: entry.stored,
        })
    }

    /// Whether a delivery is under way, or a consumer that will not come back could still be given events.
    pub fn is_draining(&self) -> bool {
        let can_go_on = |proxy: &Proxy| {
            let reachable = !proxy.sessions.is_empty() && proxy.outage.is_none() && !proxy.record.suspended;
            let volatile = proxy.consumer.volatile_bytes > 0 || !proxy.stored;
            reachable && volatile && proxy.consumer.queue.ready_len() > 0 && !self.common.halted
        };
        let polling = |proxy: &Proxy| {
            self.common.halted && proxy.sessions.iter().any(|one| one.calling_since.is_some())
        };
        (self.common.halted && self.common.in_flight > 0)
            || !self.unsynced.is_empty()
            || self.proxies.values().any(|proxy| can_go_on(proxy) || polling(proxy))
    }

    /// Whether the store has all of it: no best-effort admin, proxy or queued event.
    pub fn is_wholly_stored(&self) -> bool {
        self.is_stored()
            && self.common.log.usage.kept_volatile == 0
            && self.admins.values().all(|admin| admin.stored)
            && self.proxies.values().all(|proxy| proxy.stored && proxy.consumer.volatile_bytes == 0)
    }
}
