//! What is stored of a channel's history and current state, beside their events.

use roaring::RoaringTreemap;

use super::{LogSettings, Position, Utc};

/// What an event does to the current state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StateChange {
    /// A hash of its components.
    pub key: [u64; 2],
    /// It removes the key. Otherwise it becomes the key's event.
    pub clears: bool,
    pub expires: Option<Utc>,
}

/// Which of a channel's stored events are history, and which are state.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PastRecord {
    /// History has the events from here on, but for those in `deleted`.
    pub history_from: Position,
    pub deleted: RoaringTreemap,
    /// No event that history has dropped, or never had, arrived later.
    pub dropped_until: Option<Utc>,
    /// History has volatile events, which a restart loses.
    pub has_volatile: bool,
    /// Where and when a restart last did that.
    pub gap: Option<(Position, Utc)>,
    /// The state is `state`, with the changes of the events from `horizon` on.
    pub horizon: Position,
    pub state: RoaringTreemap,
    /// No event, stored or not, has this position or a later one.
    pub reserved: Position,
    /// It has had retained messages, which are state without a StateKey.
    pub has_retained: bool,
    /// Present if the history is a log of the Telecom Log Service.
    pub log: Option<LogSettings>,
}

/// How far a reading of the past has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PastCursor {
    /// It reads the current state, and not the history.
    pub of_state: bool,
    pub next: Position,
    pub end: Position,
    /// Until it has reached the first event of this time or later.
    pub since: Option<Utc>,
    pub until: Option<Utc>,
    /// Events after `since` may have been dropped. One from before it shows that none was.
    pub is_in_doubt: bool,
    /// It is to begin with whatever is oldest, and has not begun.
    pub takes_oldest: bool,
}

impl PastCursor {
    pub fn is_done(&self) -> bool {
        self.next >= self.end
    }
}
