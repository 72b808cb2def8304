//! A set of the positions in one page.

use crate::model::{PAGE_POSITIONS, PageNumber, Position};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::broker::engine) struct Offsets([u64; 4]);

/// The word and the bit of a position, of which only the low 8 bits count.
fn place(position: Position) -> (usize, u64) {
    (usize::from(position as u8) / 64, 1 << (position % 64))
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.0 == [0; 4]
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    #[inline]
    pub fn contains(&self, position: Position) -> bool {
        let (word, bit) = place(position);
        self.0[word] & bit != 0
    }

    #[inline]
    pub fn insert(&mut self, position: Position) {
        let (word, bit) = place(position);
        self.0[word] |= bit;
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, position: Position) -> bool {
        let ((word, bit), was_there) = (place(position), self.contains(position));
        self.0[word] &= !bit;
        was_there
    }

    /// In rising order.
    pub fn positions(self, page: PageNumber) -> impl Iterator<Item = Position> {
        (0..).zip(self.0).flat_map(move |(index, word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            let bits = rests.take_while(|&rest| rest != 0).map(u64::trailing_zeros);
            bits.map(move |bit| page * PAGE_POSITIONS + index * 64 + u64::from(bit))
        })
    }
}
