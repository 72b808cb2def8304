//! Persistent events that a consumer did not get, kept for an operator.

use std::collections::BTreeMap;

use super::common::Common;
use crate::model::DeadLetter;

/// The most that a channel's dead letters may take on disk, whatever MaxDeadLetters allows.
const MAX_DEAD_LETTER_BYTES: u64 = 256 << 20;

#[derive(Debug, Default)]
pub(super) struct DeadLetters {
    pub by_id: BTreeMap<u64, DeadLetter>,
    pub last_id: u64,
    /// MaxDeadLetters; `None` is no limit.
    pub limit: Option<u64>,
    bytes: u64,
}

impl Common {
    /// Keeps a letter, and makes room by forgetting the oldest.
    pub fn keep_dead_letter(&mut self, letter: DeadLetter) {
        self.log.pin(letter.position);
        let dead = &mut self.dead_letters;
        dead.bytes += letter.bytes;
        dead.last_id = letter.id;
        dead.by_id.insert(letter.id, letter);
        while self.dead_letters.is_over()
            && let Some(&oldest) = self.dead_letters.by_id.keys().next()
        {
            self.forget_dead_letter(oldest);
        }
    }

    pub fn forget_dead_letter(&mut self, id: u64) -> bool {
        let Some(letter) = self.dead_letters.by_id.remove(&id) else { return false };
        self.dead_letters.bytes -= letter.bytes;
        self.log.unpin(letter.position);
        // One that was never stored needs no record.
        if !self.dirty.new_dead_letters.remove(&id) {
            self.dirty.old_dead_letters.insert(id);
        }
        true
    }
}

impl DeadLetters {
    fn is_over(&self) -> bool {
        self.bytes > MAX_DEAD_LETTER_BYTES || self.limit.is_some_and(|limit| self.by_id.len() as u64 > limit)
    }
}
