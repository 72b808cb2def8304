//! Events that the log keeps as history or current state.
//!
//! A stored one that no queue holds is just a bit in its page, so a long history takes little memory. It gets a
//! slot again while a consumer is being sent it.

use std::sync::Arc;

use super::page::State;
use super::{Log, page_of};
use crate::broker::types::Delivery;
use crate::model::{Body, Now, PageNumber, Position, Source, SpillRead};

/// Kept events of one page, by where they are to be had.
#[derive(Debug, Default)]
pub(crate) struct KeptEvents {
    pub page: PageNumber,
    pub in_memory: Vec<Delivery>,
    /// Each with its source and its number.
    pub spilled: Vec<(SpillRead, Arc<Source>, u64)>,
    pub stored: Vec<Position>,
}

impl KeptEvents {
    pub fn count(&self) -> usize {
        self.in_memory.len() + self.spilled.len() + self.stored.len()
    }
}

impl Log {
    pub fn keeps(&self, position: Position) -> bool {
        self.pages.get(&page_of(position)).is_some_and(|page| page.kept.contains(position))
    }

    /// Whether a queue, a session or a dead letter needs the event.
    pub fn is_needed(&self, position: Position) -> bool {
        let slot =
            self.pages.get(&page_of(position)).and_then(|page| Some(page.slots[page.find(position as u8)?]));
        slot.is_some_and(|slot| slot.holders > 0 || slot.state == State::Stored)
    }

    /// Stops keeping an event. It stays for as long as it is needed otherwise.
    pub fn forget(&mut self, position: Position) {
        let number = page_of(position);
        let Some(page) = self.pages.get_mut(&number) else { return };
        if !page.kept.remove(position) {
            return;
        }
        let Some(index) = page.find(position as u8) else {
            let bytes = page.disk.average_bytes();
            return self.free_stored(number, bytes);
        };
        if page.slots[index].state == State::Volatile {
            self.usage.kept_volatile -= 1;
            if page.slots[index].holders == 0 {
                self.usage.memory -= page.take_body(index).map_or(0, |body| body.bytes());
                self.release_spilled(position);
                self.free(number, index, 0);
            }
        }
    }

    /// Sorts kept events, which are all of one page.
    pub fn locate_kept(&self, positions: impl Iterator<Item = Position>) -> KeptEvents {
        let mut found = KeptEvents::default();
        for position in positions {
            found.page = page_of(position);
            match self.get(position) {
                Some(entry) if let Some(delivery) = entry.delivery(position, false) => {
                    found.in_memory.push(delivery)
                }
                Some(entry) if !entry.stored => {
                    let read = self.spill_read(position);
                    found.spilled.extend(read.map(|read| (read, entry.source.clone(), entry.sequence)));
                }
                _ => found.stored.push(position),
            }
        }
        found
    }

    /// Takes one more hold on a kept event, which has just been read.
    pub fn hold(&mut self, read: Delivery, now: Now) {
        let Delivery { position, event, source, sequence, arrival, .. } = read;
        let number = page_of(position);
        let Some(page) = self.pages.get_mut(&number) else { return };
        let before = page.bookkeeping();
        let index =
            page.find(position as u8).unwrap_or_else(|| page.revive(position as u8, &source, sequence));
        self.usage.bookkeeping += page.bookkeeping() - before;
        page.slots[index].holders += 1;
        if page.slots[index].holders == 1 {
            self.usage.events += 1;
            self.held_from.set(self.held_from.get().min(number));
            if page.slots[index].state == State::Stored {
                self.stored.insert(position);
                self.usage.dead -= u64::from(self.pins.contains(position));
            }
        }
        self.install([(
            position,
            Body { event, arrival: Now { moment: now.moment_of(arrival), utc: arrival } },
        )]);
    }
}
