//! A channel's history and current state: turning them on, reading them, and taking events out.

use std::sync::Arc;

use super::ChannelState;
use super::event_qos::ConsumerQos;
use crate::broker::engine::{PastPage, Report};
use crate::broker::routing::{Mapped, StateRule};
use crate::broker::types::{Error, LogNews, Result};
use crate::model::{
    HeaderQos, Now, PAGE_POSITIONS, PastCursor, Position, Qos, QosErrors, QosName, StartFrom, StateChange,
    TimeT,
};

/// How far ahead positions are reserved, so that a crash lets none be used twice.
const POSITION_RESERVE: u64 = 1 << 22;
/// History that gives way is logged at most this often.
const QUIET_PERIOD: TimeT = TimeT::from_secs(60);
/// How many keys one shortage of memory costs.
const KEYS_AT_ONCE: usize = 1024;

impl ChannelState {
    /// To be called before `qos` becomes the channel's.
    pub(super) fn follow_past(&mut self, qos: &Qos, now: Now) -> Result<(), QosErrors> {
        self.check_log_keeps_records(qos)?;
        let has_changed = |property| qos.text(property) != self.record.qos.text(property);
        let (past, head) = (&mut self.common.past, self.common.log.head());
        let was_on = past.is_on();
        let old_rule = past.rule.clone();
        if has_changed(QosName::StateKey) || has_changed(QosName::StateClear) {
            past.rule = StateRule::of(qos)?.map(Arc::new);
            self.common.effects.reroute = true;
        }
        if past.rule.as_deref().map(StateRule::key) != old_rule.as_deref().map(StateRule::key) {
            past.revision += 1;
            (past.rule_revision, past.state.from) = (past.revision, head);
        }
        if qos.keeps_history() != past.history.is_on {
            let has_had_events = self.was_restored || self.common.offered > 0 || !self.unsynced.is_empty();
            (past.history.from, past.history.dropped_until) = (head, has_had_events.then_some(now.utc));
            let news = past.record_log.as_ref().map(|_| LogNews::Enabled(qos.keeps_history()));
            self.common.effects.log_news.extend(news);
        }
        past.history.follow(qos);
        if was_on || past.is_on() {
            past.reserved = past.reserved.max(head + POSITION_RESERVE);
            self.journal.urgent_past = true;
            self.common.trim_past(now);
        }
        Ok(())
    }

    /// What the router needs of the past: the revision, and how to find an event's key.
    pub fn past_rules(&self) -> (u64, Option<Arc<StateRule>>) {
        (self.common.past.revision, self.common.past.rule.clone())
    }

    /// Gives a change of state the time at which its event expires, by its header or by the channel's QoS.
    pub(super) fn with_expiry(&self, change: StateChange, header: &HeaderQos, now: Now) -> StateChange {
        let qos = ConsumerQos::of(Mapped::default(), &self.record.qos);
        let deadline = qos.event_qos(header, now.moment, &self.common.compatibility, now).deadline;
        StateChange { expires: deadline.map(|at| now.utc_of(at)), ..change }
    }

    /// Whether the key's event is stored, or about to be.
    pub(super) fn is_stored_key(&self, key: [u64; 2]) -> bool {
        let current = self.common.past.state.position_of(key);
        self.journal.unsynced_keys.contains(&key)
            || current.is_some_and(|at| self.common.log.get(at).is_none_or(|it| it.stored))
    }

    /// Has it stored what a crash would otherwise hide of events that have just been given their positions.
    /// Returns whether their supplier must wait for that, as it must for the first volatile event that is kept.
    pub(super) fn protect_past(&mut self, keeps_volatile: bool) -> bool {
        let must_wait = keeps_volatile && self.is_stored() && !self.journal.past_is_exposed;
        let (past, head) = (&mut self.common.past, self.common.log.head());
        past.has_volatile |= keeps_volatile;
        if must_wait || head + POSITION_RESERVE / 2 > past.reserved {
            past.reserved = head + POSITION_RESERVE;
            self.journal.urgent_past = true;
            self.common.effects.commit |= self.is_stored();
        }
        must_wait
    }

    pub(super) fn count_keyless(&mut self, events: u64) {
        let state = &mut self.common.past.state;
        let before = std::mem::replace(&mut state.logged_keyless, state.keyless + events);
        state.keyless += events;
        if state.keyless.checked_ilog2() > before.checked_ilog2() {
            let total = state.keyless;
            self.common.report(Report::Keyless { channel: self.record.id, total });
        }
    }

    /// Drops about `bytes` of the oldest history because of the named limit. Returns whether any went.
    pub fn shed_history(&mut self, bytes: u64, limit: &'static str, now: Now) -> bool {
        // A log that halts refuses new records in place of losing old ones.
        let halts =
            limit == "disk" && self.common.past.record_log.as_ref().is_some_and(|log| log.settings.halts);
        let has_shed = !halts && self.common.shed_history(bytes) > 0;
        if has_shed && self.shed_logged.is_none_or(|then| now.moment - then >= QUIET_PERIOD) {
            self.shed_logged = Some(now.moment);
            self.common.report(Report::PastShed { channel: self.record.id, what: "history", limit });
        }
        has_shed
    }

    /// The last resort when neither memory nor the disk has room. Returns whether any key went.
    pub fn shed_volatile_state(&mut self) -> bool {
        let (log, state) = (&self.common.log, &self.common.past.state);
        let is_volatile = |position: &Position| {
            log.get(*position).is_some_and(|entry| !entry.stored && entry.event.is_some())
        };
        let oldest: Vec<_> = state.events.iter().filter(is_volatile).take(KEYS_AT_ONCE).collect();
        if !oldest.is_empty() {
            self.common.report(Report::PastShed {
                channel: self.record.id,
                what: "state",
                limit: "max_memory",
            });
        }
        oldest.into_iter().filter(|&position| self.common.drop_state(position)).count() > 0
    }

    /// Begins a reading of what has been accepted for good. Also tells whether a part is known to be missing.
    pub fn begin_reading(&self, from: StartFrom, until: StartFrom, now: Now) -> Result<(PastCursor, bool)> {
        self.level_of(self.record.uid)?;
        let head = self.common.log.head();
        if [from, until].into_iter().any(|point| matches!(point, StartFrom::Position(at) if at > head)) {
            return Err(Error::NotKept(
                "the channel has not reached that position; a duration needs its unit, and a time its colon",
            ));
        }
        let kind = if from == StartFrom::State { from } else { StartFrom::Oldest };
        match self
            .record
            .qos
            .lacks_for(kind)
            .filter(|_| kind != StartFrom::State || !self.common.past.has_retained)
        {
            Some(cause) => Err(Error::NotKept(cause)),
            None => Ok(self.common.past.cursor(from, until, self.admitted_head(), now.utc)),
        }
    }

    /// The next page of such a reading.
    pub fn read_past(&mut self, mut cursor: PastCursor, is_open: bool, now: Now) -> Result<PastPage> {
        self.common.trim_past(now);
        // A key that changes meanwhile moves to the head, so an open reading of the state goes on to there.
        let head = self.admitted_head();
        cursor.end = if cursor.of_state && is_open { head } else { cursor.end.min(head) };
        self.common.past.next_page(cursor, head, &self.common.log, now.utc).ok_or(Error::Gone)
    }

    /// Where a topic's retained message is. `None` if the topic may have several, under the channel's StateKey.
    pub fn retained_range(&self, key: [u64; 2]) -> Option<std::ops::Range<Position>> {
        let past = &self.common.past;
        past.rule.is_none().then(|| past.state.position_of(key).map_or(0..0, |at| at..at + 1))
    }

    /// Divides a consumer's events, if the channel keeps any: from the returned position on, it gets those that
    /// its subscriptions now want.
    pub fn begin_live(&mut self, uid: crate::model::Uid) -> Option<Position> {
        let (past, proxy) = (&mut self.common.past, self.proxies.get_mut(&uid)?);
        past.is_on().then(|| {
            past.revision += 1;
            (past.start_revision, proxy.consumer.start_revision) = (past.revision, past.revision);
            self.common.effects.reroute = true;
            self.common.log.head()
        })
    }

    pub fn has_admitted(&self, end: Position) -> bool {
        self.admitted_head() >= end
    }

    pub fn history_reaches(&self, position: Position) -> bool {
        let past = &self.common.past;
        (past.history.from..=self.common.log.head()).contains(&position)
            && !past.has_gap_after(&PastCursor { next: position, ..PastCursor::default() })
    }

    /// A reading of the newest page of history before a position.
    pub fn history_before(&self, end: Position) -> Option<PastCursor> {
        let next = self.common.past.history.newest_page_before(end)? * PAGE_POSITIONS;
        Some(PastCursor { next, end: next + PAGE_POSITIONS, ..PastCursor::default() })
    }

    /// Takes events out of the history, or out of the state. Returns how many were there.
    pub fn delete_past(&mut self, of_state: bool, positions: &[Position]) -> u64 {
        let mut delete = |&position: &Position| match of_state {
            true => self.common.drop_state(position),
            false => self.common.drop_history(position),
        };
        let deleted = positions.iter().filter(|position| delete(position)).count() as u64;
        self.checkpoint_now();
        deleted
    }
}
