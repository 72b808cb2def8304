//! Log positions grouped by priority.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;

use super::lane::Lane;
use crate::model::{Pick, Position};

/// A set of positions for each priority in use.
#[derive(Clone, Debug, Default)]
pub(super) struct Lanes {
    /// No lane is empty.
    lanes: BTreeMap<i16, Lane>,
    /// Both ends of every lane while there are several, so that finding the oldest does not visit them all.
    ends: BTreeMap<Position, i16>,
    len: u64,
}

impl Lanes {
    pub fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub fn insert(&mut self, position: Position, priority: i16) {
        self.len += u64::from(self.edit(priority, |lane| lane.insert(position)));
    }

    #[inline]
    pub fn remove(&mut self, position: Position, priority: i16) -> bool {
        let removed = self.lanes.contains_key(&priority) && self.edit(priority, |lane| lane.remove(position));
        self.len -= u64::from(removed);
        removed
    }

    /// With a single priority in use, how many positions follow each other from the oldest on. Otherwise 1.
    pub fn first_run(&self) -> u64 {
        self.lanes.first_key_value().filter(|_| self.ends.is_empty()).map_or(1, |(_, only)| only.first_run())
    }

    /// Removes the oldest of a priority. `count` is at most [`Self::first_run`].
    pub fn remove_first(&mut self, priority: i16, count: u64) {
        self.edit(priority, |lane| lane.remove_first(count));
        self.len -= count;
    }

    /// The position that `pick` selects, with its priority. Ties go to the oldest, and so do deadlines.
    pub fn first(&self, pick: Pick) -> Option<(Position, i16)> {
        let end = |(&position, &priority): (&Position, &i16)| (position, priority);
        match pick {
            Pick::Newest if self.lanes.len() > 1 => self.ends.last_key_value().map(end),
            Pick::Oldest | Pick::EarliestDeadline if self.lanes.len() > 1 => {
                self.ends.first_key_value().map(end)
            }
            _ => {
                let highest = pick == Pick::HighestPriority;
                let (&priority, lane) =
                    if highest { self.lanes.last_key_value() } else { self.lanes.first_key_value() }?;
                Some((if pick == Pick::Newest { lane.max() } else { lane.min() }?, priority))
            }
        }
    }

    /// The positions from the highest priority down. `None` if there is only one priority.
    pub fn by_priority(&self) -> Option<impl Iterator<Item = Position>> {
        (self.lanes.len() > 1).then(|| self.lanes.values().rev().flat_map(Lane::iter))
    }

    /// Looks in the `likely` lane first.
    pub fn priority_of(&self, position: Position, likely: i16) -> Option<i16> {
        let mut lanes = self.lanes.get_key_value(&likely).into_iter().chain(&self.lanes);
        lanes.find(|(_, lane)| lane.contains(position)).map(|(&priority, _)| priority)
    }

    pub fn sets(&self) -> impl Iterator<Item = (i16, RoaringTreemap)> {
        self.lanes.iter().map(|(&priority, lane)| (priority, lane.to_set()))
    }

    /// A copy in which each lane is what `select` makes of it.
    pub fn selection(&self, select: impl Fn(&RoaringTreemap) -> RoaringTreemap) -> Self {
        let mut copy = Self::default();
        for (priority, lane) in self.sets() {
            let selected = select(&lane);
            copy.len += selected.len();
            copy.edit(priority, |lane| *lane = selected.into());
        }
        copy
    }

    #[inline]
    fn edit<T>(&mut self, priority: i16, change: impl FnOnce(&mut Lane) -> T) -> T {
        let Some(mut only) =
            self.lanes.first_entry().filter(|first| *first.key() == priority && self.ends.is_empty())
        else {
            return self.edit_among_others(priority, change);
        };
        let result = change(only.get_mut());
        if only.get().is_empty() {
            only.remove();
        }
        result
    }

    fn edit_among_others<T>(&mut self, priority: i16, change: impl FnOnce(&mut Lane) -> T) -> T {
        if self.lanes.len() == 1 && !self.lanes.contains_key(&priority) {
            self.ends.extend(
                self.lanes.iter().flat_map(|(&only, lane)| ends_of(lane).map(move |end| (end, only))),
            );
        }
        let several = !self.ends.is_empty();
        let lane = self.lanes.entry(priority).or_default();
        if several {
            for end in ends_of(lane) {
                self.ends.remove(&end);
            }
        }
        let result = change(lane);
        if lane.is_empty() {
            self.lanes.remove(&priority);
            if self.lanes.len() < 2 {
                self.ends.clear();
            }
        } else if several {
            self.ends.extend(ends_of(lane).map(|end| (end, priority)));
        }
        result
    }
}

fn ends_of(lane: &Lane) -> impl Iterator<Item = Position> + use<> {
    lane.min().into_iter().chain(lane.max())
}
