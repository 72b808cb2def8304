//! Ranges of numbers that constraints test for, and a lookup of those that hold a value.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::operand::{Operand, character_code};
use super::syntax::{Comparison, Expr, Literal, Node, Path};

/// Numbers as integers in the same order. Rounding to a double keeps the order but not every difference, so
/// both ends are always included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bounds {
    low: u64,
    high: u64,
}

fn ordered(number: f64) -> u64 {
    // Adding zero makes the two zeros one.
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

impl Bounds {
    /// What a comparison of a field with a number asks of that field.
    pub fn of_test(how: Comparison, [left, right]: &[Expr; 2]) -> Option<(&Arc<Path>, Self)> {
        let (path, literal, field_first) = match (&left.node, &right.node) {
            (Node::Path(path) | Node::Name(path), Node::Literal(literal)) => (path, literal, true),
            (Node::Literal(literal), Node::Path(path) | Node::Name(path)) => (path, literal, false),
            _ => return None,
        };
        let bound = match *literal {
            Literal::Integer(integer) => ordered(integer as f64),
            Literal::Float(float) => ordered(float),
            Literal::Boolean(_) | Literal::Text(_) => return None,
        };
        let is_upper = match how {
            Comparison::Less | Comparison::LessOrEqual => field_first,
            Comparison::Greater | Comparison::GreaterOrEqual => !field_first,
            Comparison::Equal | Comparison::NotEqual => return None,
        };
        Some((
            path,
            if is_upper { Self { low: 0, high: bound } } else { Self { low: bound, high: u64::MAX } },
        ))
    }

    /// The literals that may count as equal to a field's value.
    pub fn of_value(value: &Operand<'_>) -> Option<Self> {
        let number = match *value {
            // A literal is rounded to single precision beside such a field.
            Operand::Single(single) => {
                let (low, high) = (ordered(single.next_down().into()), ordered(single.next_up().into()));
                return (!single.is_nan()).then_some(Self { low, high });
            }
            Operand::Double(double) => double,
            Operand::Integer(integer) => integer as f64,
            Operand::Boolean(boolean) => boolean.into(),
            Operand::Enum(ordinal, _) => ordinal.into(),
            Operand::Text(ref text) => character_code(text)? as f64,
            Operand::Opaque => return None,
        };
        Some(Self { low: ordered(number), high: ordered(number) })
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub fn has_both_ends(self) -> bool {
        self.low > 0 && self.high < u64::MAX
    }

    /// The low bits in which the ends differ. Ends that have crossed may still meet after rounding, so they
    /// are filed like any others.
    fn block_mask(self) -> u64 {
        u64::MAX.checked_shr((self.low ^ self.high).leading_zeros()).unwrap_or(0)
    }
}

/// An interval tree. Each range belongs to the smallest aligned block of 2ⁿ numbers that contains it, so it has
/// one end in each half of that block. A value in the lower half lies in the ranges that begin between the
/// block's start and itself, and likewise for the upper half.
pub(super) struct Ranges<V> {
    /// By block mask, and then by each end.
    blocks: BTreeMap<u64, BTreeMap<u64, V>>,
}

impl<V> Default for Ranges<V> {
    fn default() -> Self {
        Self { blocks: BTreeMap::new() }
    }
}

impl<V: Default> Ranges<V> {
    /// Calls `add` for the entry at each end.
    pub fn add(&mut self, range: Bounds, mut add: impl FnMut(&mut V)) {
        let ends = self.blocks.entry(range.block_mask()).or_default();
        [range.low, range.high].into_iter().for_each(|end| add(ends.entry(end).or_default()));
    }

    /// Calls `empties` for the entry at each end, and returns whether no range is left.
    pub fn remove(&mut self, range: Bounds, mut empties: impl FnMut(&mut V) -> bool) -> bool {
        if let Entry::Occupied(mut ends) = self.blocks.entry(range.block_mask()) {
            for end in [range.low, range.high] {
                if ends.get_mut().get_mut(&end).is_some_and(&mut empties) {
                    ends.get_mut().remove(&end);
                }
            }
            if ends.get().is_empty() {
                ends.remove();
            }
        }
        self.blocks.is_empty()
    }

    /// An entry of each range that overlaps these bounds.
    pub fn overlapping(&self, Bounds { low, high }: Bounds) -> impl Iterator<Item = &V> {
        self.blocks.iter().flat_map(move |(&mask, ends)| {
            let upper_half = mask ^ mask >> 1;
            let first = if low & upper_half == 0 { low & !mask } else { low };
            let last = if high & upper_half == 0 { high } else { high | mask };
            ends.range(first..=last).map(|(_, entry)| entry)
        })
    }
}
