//! Events on their way from a supplier, and to a consumer.

use std::sync::Arc;

use crate::model::{Event, Loss, Position, Source, StoredEvent, Uid, Utc};

/// A publisher's own numbers for a batch, by which a repeat is recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Numbering {
    /// The number of the batch's first event. Events at or below the source's mark are dropped.
    pub first: u64,
    /// The batch is refused unless the mark has reached this, so that it never moves past a refused event.
    pub requires: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub accepted: usize,
    pub duplicates: usize,
}

/// What a session has room for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    /// `None` leaves it to MaximumBatchSize. A CORBA proxy that is not a sequence one always gives one.
    pub events: Option<usize>,
    /// A single larger event is handed out alone.
    pub bytes: usize,
    /// Whether a sequence proxy holds a partial batch back for its PacingInterval.
    pub paced: bool,
}

/// What a session is given, in this order. Only native clients get notices.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub losses: Vec<Loss>,
    pub events: Vec<Delivery>,
    /// Sources that are gone, and of which nothing more will come.
    pub ended_sources: Vec<Uid>,
    /// It was cut short by its size, or by an event that is on disk.
    pub has_more: bool,
    /// For a session that can be rewound: the number of the last loss notice that it has been given.
    pub losses_sent: u64,
    /// For such a session: no event that it has yet to be given lies below this position.
    pub first_unsent: Position,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.losses.is_empty() && self.events.is_empty() && self.ended_sources.is_empty()
    }

    pub fn clear(&mut self) {
        self.losses.clear();
        self.events.clear();
        self.ended_sources.clear();
        (self.has_more, self.losses_sent, self.first_unsent) = (false, 0, 0);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Delivery {
    pub position: Position,
    pub event: Event,
    pub source: Arc<Source>,
    pub sequence: u64,
    /// When the channel accepted it.
    pub arrival: Utc,
    pub stored: bool,
    pub redelivered: bool,
}

impl From<StoredEvent> for Delivery {
    fn from(StoredEvent { position, event, source, sequence, arrival, .. }: StoredEvent) -> Self {
        Self { position, event, source, sequence, arrival, stored: true, redelivered: false }
    }
}

/// A consumer's answer for an event in flight. One for any other position is ignored.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Settlement {
    Acknowledge(Position),
    /// Also acknowledges all that the session was given before it.
    AcknowledgeThrough(Position),
    /// The event comes again, or after MaxEventRetries becomes a dead letter.
    Reject(Position),
    /// The event was not sent after all, and returns to the head of the queue.
    GiveBack(Position),
}
