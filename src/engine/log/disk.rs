//! The log's dealings with the store: evicting, reading back and reclaiming pages.

use super::page::{Body, State};
use super::{Log, page_of};
use crate::model::{Now, PAGE_POSITIONS, PageNumber, Position, Record, StoredEvent};

/// A page stored in more pieces than this is rewritten as one, to keep recovery short.
const MAX_CHUNKS: usize = 8;
/// How many pages one commit rewrites, and how many it removes.
const MAX_REWRITES: usize = 64;
const MAX_REMOVALS: usize = 2048;

impl Log {
    pub fn may_evict(&self) -> bool {
        !self.resident.is_empty()
    }

    /// Drops stored events from memory until `bytes` are free or none is left. Returns what it freed.
    pub fn evict(&mut self, bytes: usize) -> usize {
        let mut freed = 0;
        while freed < bytes
            && let Some((_, number)) = self.resident.pop_first()
            && let Some(page) = self.pages.get_mut(&number)
        {
            page.resident_since = None;
            for (slot, body) in page.slots.iter().zip(&mut page.bodies) {
                freed += body.take_if(|_| slot.state == State::Stored).map_or(0, |body| body.bytes());
            }
            if page.bodies.iter().all(Option::is_none) {
                page.bodies = Vec::new();
            }
        }
        self.usage.memory -= freed;
        freed
    }

    /// Brings the held ones among a page's events back into memory.
    pub fn install(&mut self, events: Vec<StoredEvent>, now: Now) {
        let Some(number) = events.first().map(|first| page_of(first.position)) else { return };
        let Some(page) = self.pages.get_mut(&number) else { return };
        for stored in events.into_iter().filter(|stored| page_of(stored.position) == number) {
            let Some(index) = page.find(stored.position as u8) else { continue };
            if page.slots[index].holders > 0 && page.body(index).is_none() {
                let body = Body {
                    event: stored.event,
                    arrival: Now { moment: now.moment_of(stored.arrival), utc: stored.arrival },
                };
                self.usage.memory += body.bytes();
                page.set_body(index, body);
            }
        }
        self.mark_resident(number);
    }

    pub(super) fn mark_resident(&mut self, number: PageNumber) {
        let Some(page) = self.pages.get_mut(&number) else { return };
        self.residence_clock += 1;
        page.resident_since.replace(self.residence_clock).and_then(|since| self.resident.remove(&since));
        self.resident.insert(self.residence_clock, number);
    }

    /// Notes that the store has one more piece of a page.
    pub fn count_chunk(&mut self, number: PageNumber) {
        let Some(page) = self.pages.get_mut(&number) else { return };
        page.disk.chunks += 1;
        // The page before has just been completed.
        if page.disk.chunks == 1
            && let Some(&earlier) = self.order.range(..number).next_back()
            && self.pages[&earlier].disk.chunks > MAX_CHUNKS
        {
            self.touched.insert(earlier);
        }
    }

    /// Has a page rewritten from what the log knows, since a commit that touched it may or may not have held.
    pub fn distrust(&mut self, number: PageNumber) {
        self.suspect.insert(number);
    }

    /// After a restart nothing is known of what an earlier run meant to reclaim.
    pub fn inspect_all_pages(&mut self) {
        self.touched.extend(self.pages.keys());
    }

    pub fn has_suspects(&self) -> bool {
        !self.suspect.is_empty()
    }

    pub fn may_reclaim(&self) -> bool {
        !self.touched.is_empty() || !self.suspect.is_empty()
    }

    /// Asks the store to remove the pages that nobody needs, and to rewrite the sparse and the scattered.
    pub fn reclaim(&mut self, records: &mut Vec<Record>) {
        let (mut rewrites, mut removals) = (0, 0);
        while rewrites < MAX_REWRITES && removals < MAX_REMOVALS {
            let forced = self.suspect.pop_first();
            let Some(number) = forced.or_else(|| self.touched.pop_first()) else { break };
            let Some(kept) = self.compact(number, forced.is_some()) else { continue };
            *(if kept.is_empty() { &mut removals } else { &mut rewrites }) += 1;
            records.push(Record::Compact(number, kept));
        }
    }

    fn compact(&mut self, number: PageNumber, forced: bool) -> Option<Vec<Position>> {
        let Some(page) = self.pages.get_mut(&number) else { return forced.then(Vec::new) };
        let kept = page.stored_offsets().count();
        let disk = &page.disk;
        let sparse = kept < disk.events && (kept * 2 <= disk.events || disk.held_bytes * 2 <= disk.bytes);
        let complete = number < page_of(self.next);
        let worthwhile = if kept == 0 { sparse } else { complete && (sparse || disk.chunks > MAX_CHUNKS) };
        if !forced && !worthwhile {
            return None;
        }
        (page.disk.events, page.disk.bytes, page.disk.chunks) = (kept, page.disk.held_bytes, kept.min(1));
        let kept = page.stored_offsets().map(|offset| number * PAGE_POSITIONS + u64::from(offset)).collect();
        if page.live == 0 {
            self.remove_page(number);
        }
        Some(kept)
    }
}
