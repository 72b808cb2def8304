//! A set of queued events from which any order or discard policy can pick.

use roaring::RoaringTreemap;

use super::lanes::Lanes;
use super::time_index::TimeIndex;
use crate::model::{Moment, Pick, Position};

/// One event in one consumer's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueItem {
    pub position: Position,
    pub priority: i16,
    pub deadline: Option<Moment>,
}

impl QueueItem {
    /// Orders items so that the one which `pick` selects is least.
    pub fn rank(&self, pick: Pick) -> (i128, Position) {
        let key = match pick {
            Pick::Oldest => 0,
            Pick::Newest => -i128::from(self.position),
            Pick::HighestPriority => -i128::from(self.priority),
            Pick::LowestPriority => self.priority.into(),
            Pick::EarliestDeadline => self.deadline.map_or(i128::MAX, |deadline| deadline.0.into()),
        };
        (key, self.position)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Subqueue {
    pub(super) lanes: Lanes,
    pub(super) deadlines: TimeIndex,
}

impl Subqueue {
    pub fn len(&self) -> u64 {
        self.lanes.len()
    }

    pub fn insert(&mut self, item: QueueItem) {
        self.lanes.insert(item.position, item.priority);
        if let Some(deadline) = item.deadline {
            self.deadlines.insert(item.position, item.priority, deadline);
        }
    }

    pub fn remove(&mut self, position: Position, priority: i16) -> Option<QueueItem> {
        let found = self.lanes.remove(position, priority);
        found.then(|| QueueItem { position, priority, deadline: self.deadlines.remove(position) })
    }

    pub fn first(&self, pick: Pick) -> Option<QueueItem> {
        let by_deadline = if pick == Pick::EarliestDeadline { self.deadlines.first() } else { None };
        by_deadline
            .or_else(|| self.lanes.first(pick))
            .map(|(position, priority)| self.item(position, priority))
    }

    pub fn pop(&mut self, pick: Pick) -> Option<QueueItem> {
        self.first(pick).and_then(|first| self.remove(first.position, first.priority))
    }

    pub(super) fn item(&self, position: Position, priority: i16) -> QueueItem {
        QueueItem { position, priority, deadline: self.deadlines.get(position) }
    }

    /// A copy with the positions that are in `set`, or with those that are not.
    pub(super) fn selection(&self, set: &RoaringTreemap, inside: bool, pick: Pick) -> Self {
        let lanes = self.lanes.selection(|lane| if inside { lane & set } else { lane - set });
        let mut deadlines = TimeIndex::default();
        if pick == Pick::EarliestDeadline {
            for (position, priority, at) in self.deadlines.iter().filter(|one| set.contains(one.0) == inside)
            {
                deadlines.insert(position, priority, at);
            }
        }
        Self { lanes, deadlines }
    }
}
