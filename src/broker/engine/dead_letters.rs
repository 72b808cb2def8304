//! Persistent events that a consumer did not get, kept for an operator.
//!
//! Single letters are bounded in number. The backlog of a destroyed persistent proxy is one record, however
//! long it is, and is bounded only by the channel's share of the disk.

use std::collections::{BTreeMap, BTreeSet};

use super::Report;
use super::common::Common;
use crate::model::{DeadLetter, Position, Qos, QosName};

/// The most that a channel's single letters may take on disk, whatever MaxDeadLetters allows.
const MAX_DEAD_LETTER_BYTES: u64 = 256 << 20;
const MAX_BACKLOGS: usize = 100_000;

#[derive(Debug, Default)]
pub(super) struct DeadLetters {
    /// A backlog is listed under its first id.
    pub by_id: BTreeMap<u64, DeadLetter>,
    pub last_id: u64,
    pub count: u64,
    /// MaxDeadLetters; `None` is no limit.
    pub limit: Option<u64>,
    /// A user has set that limit, so it holds for backlogs too.
    pub limit_was_chosen: bool,
    /// How many have given way to newer ones.
    pushed_out: u64,
    singles: BTreeSet<u64>,
    single_bytes: u64,
    backlogs: BTreeSet<u64>,
    /// Backlogs that their proxy's queue still holds from this position on. Those events are not yet pinned.
    unpinned_from: BTreeMap<u64, Position>,
}

impl DeadLetters {
    pub fn follow(&mut self, qos: &Qos) {
        self.limit = qos.limit(QosName::MaxDeadLetters);
        self.limit_was_chosen = self.limit.is_some() && qos.set_at(QosName::MaxDeadLetters).is_some();
    }

    /// The records that have letters from id `from` on, and perhaps one before those.
    pub fn from(&self, from: u64) -> impl Iterator<Item = &DeadLetter> {
        let first = self.by_id.range(..=from).next_back().map_or(from, |(&first, _)| first);
        self.by_id.range(first..).map(|(_, record)| record)
    }

    fn has_too_many_singles(&self) -> bool {
        self.single_bytes > MAX_DEAD_LETTER_BYTES
            || self.limit.is_some_and(|limit| self.singles.len() as u64 > limit)
    }
}

impl Common {
    /// Keeps a letter, or a backlog from the store, and makes room by forgetting the oldest.
    pub fn keep_dead_letter(&mut self, letter: DeadLetter) {
        let single = letter.backlog.is_empty().then_some(letter.position);
        letter.backlog.iter().chain(single).for_each(|position| self.log.pin(position));
        self.list_dead_letter(letter);
    }

    /// Keeps the backlog of a proxy that is being destroyed. [`Self::take_over`] follows for each of its events.
    pub fn keep_backlog(&mut self, backlog: DeadLetter) {
        self.dirty.new_dead_letters.insert(backlog.id);
        self.dead_letters.unpinned_from.insert(backlog.id, backlog.position);
        self.list_dead_letter(backlog);
    }

    /// To be called, in rising order, before a destroyed proxy's queue lets go of an event.
    pub fn take_over(&mut self, backlog: u64, position: Position) {
        let dead = &mut self.dead_letters;
        if dead.by_id.get(&backlog).is_some_and(|record| record.backlog.contains(position)) {
            dead.unpinned_from.insert(backlog, position + 1);
            self.log.pin(position);
        }
    }

    fn list_dead_letter(&mut self, letter: DeadLetter) {
        let dead = &mut self.dead_letters;
        dead.count += letter.count();
        dead.last_id =
            letter.id + letter.backlog.max().map_or(0, |last| last.saturating_sub(letter.position));
        if letter.backlog.is_empty() {
            dead.single_bytes += letter.bytes;
            dead.singles.insert(letter.id);
        } else {
            dead.backlogs.insert(letter.id);
        }
        dead.by_id.insert(letter.id, letter);
        let before = dead.count;
        while self.dead_letters.has_too_many_singles()
            && let Some(&oldest) = self.dead_letters.singles.first()
        {
            self.forget_dead_letter(oldest);
        }
        if self.dead_letters.backlogs.len() > MAX_BACKLOGS
            && let Some(oldest) = self.dead_letters.backlogs.first().map(|id| &self.dead_letters.by_id[id])
        {
            for id in oldest.each(0).map(|letter| letter.id).collect::<Vec<_>>() {
                self.forget_dead_letter(id);
            }
        }
        self.count_pushed_out(before - self.dead_letters.count);
    }

    fn count_pushed_out(&mut self, letters: u64) {
        let before = self.dead_letters.pushed_out;
        let total = before + letters;
        self.dead_letters.pushed_out = total;
        if total.checked_ilog2() > before.checked_ilog2() {
            self.report(Report::DeadLettersForgotten { channel: self.id, total, limit: "MaxDeadLetters" });
        }
    }

    pub fn forget_dead_letter(&mut self, id: u64) -> bool {
        let dead = &mut self.dead_letters;
        let Some((&first, record)) = dead.by_id.range_mut(..=id).next_back() else { return false };
        let position = record.position.saturating_add(id - first);
        let found = if record.backlog.is_empty() { id == first } else { record.backlog.remove(position) };
        if !found {
            return false;
        }
        dead.count -= 1;
        if dead.unpinned_from.get(&first).is_none_or(|&from| position < from) {
            self.log.unpin(position);
        }
        if !record.backlog.is_empty() {
            self.dirty.new_dead_letters.insert(first);
            return true;
        }
        let is_single = dead.singles.remove(&first);
        dead.single_bytes -= if is_single { record.bytes } else { 0 };
        dead.by_id.remove(&first);
        dead.backlogs.remove(&first);
        dead.unpinned_from.remove(&first);
        // A single letter that was never stored needs no record.
        if !(self.dirty.new_dead_letters.remove(&first) && is_single) {
            self.dirty.old_dead_letters.insert(first);
        }
        true
    }

    /// Forgets the oldest letters whose events no consumer holds, until the store has at most `goal` bytes of the
    /// channel. Returns how many.
    pub fn forget_dead_letters_for_room(&mut self, goal: u64) -> u64 {
        let (mut from, mut forgotten) = (0, 0);
        while self.log.usage.dead > 0
            && self.log.usage.stored > goal
            && let Some((&first, record)) = self.dead_letters.by_id.range(from..).next()
        {
            from = first + 1;
            let (start, mut positions) = (record.position, record.backlog.clone());
            positions.extend(positions.is_empty().then_some(start));
            for position in positions - &self.log.stored {
                if self.log.usage.stored <= goal {
                    break;
                }
                forgotten += u64::from(self.forget_dead_letter(first + (position - start)));
            }
        }
        forgotten
    }
}
