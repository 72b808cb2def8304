//! The positions of one priority.

use std::collections::VecDeque;
use std::ops::Range;

use roaring::RoaringTreemap;

use crate::model::Position;

/// How many runs of consecutive positions are kept uncompressed.
const FRONT_RUNS: usize = 128;

/// A sorted set. Taking the least of a compressed set moves or scans kilobytes, so the oldest are kept apart.
/// A consumer that gets every event has one run, however long its queue.
#[derive(Clone, Debug, Default)]
pub(super) struct Lane {
    /// Sorted, none empty, and below all of `rest`. It is empty only if that is too.
    front: VecDeque<Range<Position>>,
    rest: RoaringTreemap,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.front.is_empty()
    }

    pub fn min(&self) -> Option<Position> {
        self.front.front().map(|run| run.start)
    }

    pub fn max(&self) -> Option<Position> {
        self.rest.max().or(self.front.back().map(|run| run.end - 1))
    }

    /// How many positions follow each other from the least on, or fewer.
    pub fn first_run(&self) -> u64 {
        self.front.front().map_or(0, |run| run.end - run.start)
    }

    /// `count` is at most [`Self::first_run`].
    pub fn remove_first(&mut self, count: u64) {
        self.front[0].start += count;
        if self.front.pop_front_if(|run| run.is_empty()).is_some() && self.front.is_empty() {
            self.refill();
        }
    }

    pub fn contains(&self, position: Position) -> bool {
        self.find(position).is_ok() || self.rest.contains(position)
    }

    #[inline]
    pub fn insert(&mut self, position: Position) -> bool {
        match self.front.back_mut() {
            Some(last) if last.end <= position && !self.rest.is_empty() => return self.rest.insert(position),
            Some(last) if last.end == position => last.end += 1,
            _ => match self.find(position) {
                Ok(_) => return false,
                Err(index) => self.add_run(index, position..position + 1),
            },
        }
        true
    }

    #[inline]
    pub fn remove(&mut self, position: Position) -> bool {
        if self.min() == Some(position) {
            self.remove_first(1);
            return true;
        }
        let Ok(index) = self.find(position) else { return self.rest.remove(position) };
        let before = self.front[index].start..position;
        self.front[index].start = position + 1;
        if self.front[index].is_empty() {
            self.front.remove(index);
        }
        if !before.is_empty() {
            self.add_run(index, before);
        }
        true
    }

    pub fn iter(&self) -> impl Iterator<Item = Position> {
        self.front.iter().cloned().flatten().chain(&self.rest)
    }

    pub fn to_set(&self) -> RoaringTreemap {
        let mut set = self.rest.clone();
        for run in &self.front {
            set.insert_range(run.clone());
        }
        set
    }

    /// The run that has the position, or else where one would go.
    fn find(&self, position: Position) -> Result<usize, usize> {
        let index = self.front.partition_point(|run| run.end <= position);
        if self.front.get(index).is_some_and(|run| run.start <= position) { Ok(index) } else { Err(index) }
    }

    fn add_run(&mut self, index: usize, run: Range<Position>) {
        self.front.insert(index, run);
        if self.front.len() == FRONT_RUNS
            && let Some(last) = self.front.pop_back()
        {
            self.rest.insert_range(last);
        }
    }

    fn refill(&mut self) {
        if self.rest.is_empty() {
            return;
        }
        for position in self.rest.iter().take(FRONT_RUNS - 1) {
            match self.front.back_mut() {
                Some(last) if last.end == position => last.end += 1,
                _ => self.front.push_back(position..position + 1),
            }
        }
        self.rest.remove_range(..self.front[self.front.len() - 1].end);
    }
}

impl From<RoaringTreemap> for Lane {
    fn from(rest: RoaringTreemap) -> Self {
        let mut lane = Self { front: VecDeque::new(), rest };
        lane.refill();
        lane
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_lane_agrees_with_a_sorted_set_as_it_grows_past_its_front_and_drains() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut lane, mut set) = (Lane::default(), BTreeSet::new());
        for step in 0..24_000 {
            // The positions straddle the point at which the compressed set starts a second bitmap.
            let any = (1 << 32) + random.u64(0..2000) - 1000;
            let position = match random.u8(0..3) {
                0 => any,
                1 => set.first().copied().unwrap_or(any),
                _ => set.last().map_or(any, |last| last + 1),
            };
            if random.u8(0..10) < if step / 2000 % 4 == 0 { 9 } else { 1 } {
                assert_eq!(lane.insert(position), set.insert(position));
            } else {
                assert_eq!(lane.remove(position), set.remove(&position));
            }
            assert_eq!((lane.min(), lane.max()), (set.first().copied(), set.last().copied()));
            assert_eq!((lane.contains(any), lane.is_empty()), (set.contains(&any), set.is_empty()));
            if step % 500 == 0 {
                lane = Lane::from(lane.to_set());
                assert!(lane.to_set().iter().eq(set.iter().copied()));
            }
        }
    }
}
