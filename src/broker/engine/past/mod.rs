//! What a channel remembers: its history and its current state. Both are holders of events in its log.

mod history;
mod reading;
mod record_log;
mod state;

use std::sync::Arc;

use self::history::History;
pub(crate) use self::reading::PastPage;
pub(super) use self::record_log::RecordLog;
use self::state::State;
use super::common::Common;
use crate::broker::routing::StateRule;
use crate::broker::types::PastStatus;
use crate::model::{Moment, Now, PastRecord, Position, StateChange, Utc};

/// How many events one hold of the lock lets go of.
const TRIM_BUDGET: usize = 8192;

#[derive(Debug, Default)]
pub(super) struct Past {
    pub history: History,
    pub state: State,
    pub rule: Option<Arc<StateRule>>,
    /// It has had retained messages, which are state without a StateKey.
    pub has_retained: bool,
    /// Rises when the StateKey changes, and when a consumer starts from the past.
    pub revision: u64,
    /// The revisions at which each of those last happened.
    pub rule_revision: u64,
    pub start_revision: u64,
    /// Positions below this are not used again after a crash.
    pub reserved: Position,
    /// It has had volatile events since the service started.
    pub has_volatile: bool,
    /// Where and when a restart last lost such events.
    pub gap: Option<(Position, Utc)>,
    /// When something is next to be let go of.
    pub trim_at: Option<Moment>,
    /// How many events consumers hold because they are catching up.
    pub lent: u64,
    pub record_log: Option<Box<RecordLog>>,
}

impl Past {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.history.is_on || self.keeps_state()
    }

    #[inline]
    pub fn keeps_state(&self) -> bool {
        self.rule.is_some() || self.has_retained
    }

    /// Enters an event, which arrived within `times`. Returns whether it is kept, and the event that it displaces.
    #[inline]
    pub fn enter(
        &mut self,
        position: Position,
        bytes: u64,
        times: (Utc, Utc),
        change: Option<StateChange>,
    ) -> (bool, Option<Position>) {
        let is_history = self.history.covers(position);
        if is_history {
            self.history.add(position, bytes, times);
        }
        let Some(change) = change.filter(|_| position >= self.state.from) else { return (is_history, None) };
        let old = self.state.apply(position, change);
        (is_history || self.state.events.contains(position), old.filter(|&old| !self.history.contains(old)))
    }

    pub fn status(&self, now: Utc) -> PastStatus {
        let Self { history, state, .. } = self;
        PastStatus {
            history_events: history.events,
            history_bytes: history.bytes,
            history_since: history.since(now),
            keys: state.keys,
            keyless: state.keyless,
            unlogged: self.record_log.as_ref().map(|log| log.unlogged),
        }
    }

    /// Every event before `horizon` has been entered.
    pub fn record(&mut self, horizon: Position) -> PastRecord {
        let Self { history, state, .. } = self;
        history.deleted.remove_range(..history.from);
        history.deleted.optimize();
        let mut events = state.events.clone();
        events.remove_range(..state.from);
        events.optimize();
        PastRecord {
            history_from: history.from,
            deleted: history.deleted.clone(),
            dropped_until: history.dropped_until,
            has_volatile: self.has_volatile,
            gap: self.gap,
            horizon: horizon.max(state.from),
            state: events,
            reserved: self.reserved,
            has_retained: self.has_retained,
            log: self.record_log.as_ref().map(|log| log.settings.clone()),
        }
    }
}

impl Common {
    /// Lets go of a bounded part of what is beyond its bounds, and notes when more will be.
    pub fn trim_past(&mut self, now: Now) {
        for _ in 0..TRIM_BUDGET {
            if self.past.history.is_over(now.utc) {
                self.drop_oldest_history();
            } else if let Some(position) = self.past.state.pop_due(now.utc) {
                self.drop_state(position);
            } else {
                let next =
                    self.past.history.next_expiry().into_iter().chain(self.past.state.next_due()).min();
                self.past.trim_at = next.map(|at| now.moment_of(at));
                return;
            }
        }
        self.past.trim_at = Some(now.moment);
    }

    fn drop_oldest_history(&mut self) {
        if let Some(position) = self.past.history.pop_oldest() {
            self.let_go(position);
        }
    }

    /// Returns whether it was history.
    pub fn drop_history(&mut self, position: Position) -> bool {
        let was_there = self.past.history.remove(position);
        if was_there {
            self.past.history.deleted.insert(position);
            self.let_go(position);
        }
        was_there
    }

    /// Returns whether it was state.
    pub fn drop_state(&mut self, position: Position) -> bool {
        let was_there = self.past.state.remove(position);
        if was_there {
            self.let_go(position);
        }
        was_there
    }

    fn let_go(&mut self, position: Position) {
        self.dirty.past = true;
        if self
            .past
            .record_log
            .as_mut()
            .is_some_and(|log| !self.past.history.contains(position) && log.annotate(position, None))
        {
            self.dirty.attributes.insert(position);
        }
        if !self.past.state.events.contains(position) && !self.past.history.contains(position) {
            self.log.forget(position);
        }
    }

    /// Drops about `bytes` of the oldest history, while that can free anything. Returns how many events went.
    pub fn shed_history(&mut self, bytes: u64) -> u64 {
        let (before, goal) = (self.past.history.events, self.past.history.bytes.saturating_sub(bytes));
        while self.past.history.bytes > goal
            && let Some(oldest) = self.past.history.oldest()
            && (!self.log.is_needed(oldest)
                || self.past.history.events > self.log.usage.events + self.log.usage.dead)
        {
            self.drop_oldest_history();
        }
        before - self.past.history.events
    }
}
