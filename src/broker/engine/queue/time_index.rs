//! Positions ordered by a time, at 12 bytes each.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::model::{Moment, Position};

const BLOCK_BITS: u32 = u8::BITS;

/// Neighbouring positions share a block, which is short enough to scan.
#[derive(Debug, Default)]
pub(super) struct TimeIndex {
    /// Each block is sorted by time, then position, and none is empty.
    blocks: BTreeMap<u64, VecDeque<Timed>>,
    /// The earliest time of each block.
    heads: BTreeSet<(Moment, u64)>,
    len: usize,
}

#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
struct Timed {
    at: Moment,
    priority: i16,
    offset: u8,
}

impl TimeIndex {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn bytes(&self) -> usize {
        const BLOCK_OVERHEAD: usize = 160;
        self.len * size_of::<Timed>() + self.blocks.len() * BLOCK_OVERHEAD
    }

    pub fn insert(&mut self, position: Position, priority: i16, at: Moment) {
        let (number, offset) = split(position);
        let block = self.blocks.entry(number).or_default();
        let index = block.partition_point(|entry| (entry.at, entry.offset) < (at, offset));
        if index == 0 {
            if let Some(head) = block.front() {
                self.heads.remove(&(head.at, number));
            }
            self.heads.insert((at, number));
        }
        block.insert(index, Timed { at, priority, offset });
        self.len += 1;
    }

    pub fn get(&self, position: Position) -> Option<Moment> {
        let (number, offset) = split(position);
        self.blocks.get(&number)?.iter().find(|entry| entry.offset == offset).map(|entry| entry.at)
    }

    pub fn remove(&mut self, position: Position) -> Option<Moment> {
        let (number, offset) = split(position);
        let block = self.blocks.get_mut(&number)?;
        let index = block.iter().position(|entry| entry.offset == offset)?;
        let at = block.remove(index)?.at;
        self.len -= 1;
        if index == 0 {
            self.heads.remove(&(at, number));
            match block.front() {
                Some(head) => drop(self.heads.insert((head.at, number))),
                None => drop(self.blocks.remove(&number)),
            }
        }
        Some(at)
    }

    pub fn earliest(&self) -> Option<Moment> {
        self.heads.first().map(|&(at, _)| at)
    }

    /// The earliest entry's position and priority; of several, the oldest.
    pub fn first(&self) -> Option<(Position, i16)> {
        let &(_, number) = self.heads.first()?;
        let head = self.blocks.get(&number)?.front()?;
        Some((number << BLOCK_BITS | u64::from(head.offset), head.priority))
    }

    /// The positions of up to `count` of the earliest entries, in order.
    pub fn earliest_positions(&self, count: usize) -> Vec<Position> {
        let mut heads = self.heads.iter();
        let (mut next, mut positions) = (BTreeSet::new(), Vec::new());
        while positions.len() < count {
            next.extend(heads.next().map(|&(at, number)| (at, number, 0)));
            let Some((_, number, index)) = next.pop_first() else { break };
            let block = &self.blocks[&number];
            positions.push(number << BLOCK_BITS | u64::from(block[index].offset));
            next.extend(block.get(index + 1).map(|entry| (entry.at, number, index + 1)));
        }
        positions
    }

    pub fn iter(&self) -> impl Iterator<Item = (Position, i16, Moment)> {
        self.blocks.iter().flat_map(|(&number, block)| {
            block
                .iter()
                .map(move |entry| (number << BLOCK_BITS | u64::from(entry.offset), entry.priority, entry.at))
        })
    }
}

fn split(position: Position) -> (u64, u8) {
    (position >> BLOCK_BITS, position as u8)
}
