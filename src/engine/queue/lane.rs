//! The positions of one priority.

use std::collections::VecDeque;

use roaring::RoaringTreemap;

use crate::model::Position;

/// How many positions are kept uncompressed.
const FRONT_POSITIONS: usize = 256;

/// A sorted set. Taking the least of a compressed set moves or scans kilobytes, so the oldest are kept apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Lane {
    /// Sorted, and below all of `rest`. It is empty only if that is too.
    front: VecDeque<Position>,
    rest: RoaringTreemap,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.front.is_empty()
    }

    pub fn min(&self) -> Option<Position> {
        self.front.front().copied()
    }

    pub fn max(&self) -> Option<Position> {
        self.rest.max().or(self.front.back().copied())
    }

    pub fn contains(&self, position: Position) -> bool {
        self.front.binary_search(&position).is_ok() || self.rest.contains(position)
    }

    pub fn insert(&mut self, position: Position) -> bool {
        if self.is_beyond_front(position) {
            if self.front.len() == FRONT_POSITIONS || !self.rest.is_empty() {
                return self.rest.insert(position);
            }
            self.front.push_back(position);
            return true;
        }
        let Err(index) = self.front.binary_search(&position) else { return false };
        if self.front.len() == FRONT_POSITIONS {
            self.rest.extend(self.front.pop_back());
        }
        self.front.insert(index, position);
        true
    }

    pub fn remove(&mut self, position: Position) -> bool {
        if self.min() == Some(position) {
            self.front.pop_front();
        } else if let Ok(index) = self.front.binary_search(&position) {
            self.front.remove(index);
        } else {
            return self.rest.remove(position);
        }
        self.refill();
        true
    }

    pub fn to_set(&self) -> RoaringTreemap {
        let mut set = self.rest.clone();
        set.extend(&self.front);
        set
    }

    fn is_beyond_front(&self, position: Position) -> bool {
        self.front.back().is_none_or(|&last| last < position)
    }

    fn refill(&mut self) {
        if self.front.is_empty() && !self.rest.is_empty() {
            self.front.extend(self.rest.iter().take(FRONT_POSITIONS));
            self.rest.remove_range(..=self.front[self.front.len() - 1]);
        }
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
