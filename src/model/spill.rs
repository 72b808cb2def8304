//! Events in the spill file, which takes what does not fit in memory. It is not synced, and ends with the process.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Event, Now, Position, StoredEvent};

/// An event as the log has it in memory.
#[derive(Clone, Debug)]
pub(crate) struct Body {
    pub event: Event,
    pub arrival: Now,
}

impl Body {
    pub fn bytes(&self) -> usize {
        self.event.size() + size_of::<Self>()
    }
}

impl StoredEvent {
    pub fn into_body(self, now: Now) -> (Position, Body) {
        let arrival = Now { moment: now.moment_of(self.arrival), utc: self.arrival };
        (self.position, Body { event: self.event, arrival })
    }
}

/// Events of one page, to be written one after the other. Each takes its [`Event::size`] in the file.
#[derive(Debug)]
pub(crate) struct SpillWrite {
    /// By rising position.
    pub events: Vec<(Position, Body)>,
    /// The store has them too, but can only read the whole page.
    pub is_cache: bool,
}

/// Where one event lies in the file.
#[derive(Clone, Debug)]
pub(crate) struct SpillRead {
    pub position: Position,
    pub bytes: Range<u64>,
    /// Keeps those bytes from being used for something else.
    pub _extent: Arc<Extent>,
}

/// A part of the file. It is free again once this is dropped.
pub(crate) struct Extent {
    pub bytes: Range<u64>,
    pub release: Box<dyn Fn(Range<u64>) + Send + Sync>,
}

impl Drop for Extent {
    fn drop(&mut self) {
        (self.release)(self.bytes.clone());
    }
}

impl fmt::Debug for Extent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes.fmt(out)
    }
}
