//! A channel's current state: the newest event of each key.

use std::collections::BTreeSet;

use foldhash::HashMap;
use roaring::RoaringTreemap;

use crate::model::{Position, StateChange, Utc};

const MAX_STATE_KEYS: u64 = 4_000_000;
/// The keys are in this many tables, so that none takes long to grow or to tidy.
const TABLES: usize = 64;

/// An event leaves the state by leaving `events`. What else names it is tidied away later.
#[derive(Debug, Default)]
pub(in crate::broker::engine) struct State {
    pub events: RoaringTreemap,
    pub keys: u64,
    by_key: Vec<HashMap<[u64; 2], Position>>,
    expiries: BTreeSet<(Utc, Position)>,
    /// The StateKey was another for earlier events, which are no longer state even if they are still listed.
    pub from: Position,
    pub keyless: u64,
    pub logged_keyless: u64,
}

impl State {
    pub fn bookkeeping(&self) -> usize {
        (self.keys as usize + self.expiries.len()) * 48
    }

    /// Returns the event that this one replaces or clears.
    pub fn apply(&mut self, position: Position, change: StateChange) -> Option<Position> {
        self.by_key.resize_with(TABLES, HashMap::default);
        let table = &mut self.by_key[change.key[0] as usize % TABLES];
        if table.len() as u64 > 16 + 2 * self.keys / TABLES as u64 {
            table.retain(|_, position| self.events.contains(*position));
        }
        let old = match change.clears {
            true => table.remove(&change.key),
            false => table.insert(change.key, position),
        };
        let old = old.filter(|&old| self.remove(old));
        if !change.clears && self.keys >= MAX_STATE_KEYS {
            self.keyless += 1;
        } else if !change.clears {
            self.keys += u64::from(self.events.insert(position));
            self.expiries.extend(change.expires.map(|at| (at, position)));
            if self.expiries.len() as u64 > 1024 + 2 * self.keys {
                self.expiries.retain(|&(_, position)| self.events.contains(position));
            }
        }
        old
    }

    pub fn position_of(&self, key: [u64; 2]) -> Option<Position> {
        self.by_key.get(key[0] as usize % TABLES)?.get(&key).copied().filter(|&at| self.events.contains(at))
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, position: Position) -> bool {
        let was_there = self.events.remove(position);
        self.keys -= u64::from(was_there);
        was_there
    }

    /// When [`Self::pop_due`] has something next.
    pub fn next_due(&self) -> Option<Utc> {
        match self.from > 0 && self.events.min().is_some_and(|oldest| oldest < self.from) {
            true => Some(Utc(0)),
            false => self.expiries.first().map(|&(at, _)| at),
        }
    }

    /// An event that has expired or is of an earlier StateKey. It may have left already.
    pub fn pop_due(&mut self, now: Utc) -> Option<Position> {
        match self.next_due().filter(|&at| at <= now)? {
            Utc(0) if let Some(oldest) = self.events.min().filter(|&oldest| oldest < self.from) => {
                Some(oldest)
            }
            _ => self.expiries.pop_first().map(|(_, position)| position),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_state_counts_new_keys_and_still_replaces_old_ones() {
        let mut state = State { keys: MAX_STATE_KEYS - 1, ..State::default() };
        let of = |key| StateChange { key: [key, 0], clears: false, expires: None };
        assert_eq!(
            [1, 2, 1].into_iter().zip(10..).map(|(key, at)| state.apply(at, of(key))).last(),
            Some(Some(10))
        );
        assert_eq!((Vec::from_iter(&state.events), state.keyless), (vec![12], 1));
    }
}
