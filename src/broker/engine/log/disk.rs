//! The log's dealings with the store: taking events back, and reclaiming pages.

use super::{Log, page_of};
use crate::model::{Body, PageNumber, Position, Record};

/// A page stored in more pieces than this is rewritten as one, to keep recovery short.
const MAX_CHUNKS: usize = 8;
/// How many pages one commit rewrites, and how many it removes.
const MAX_REWRITES: usize = 64;
const MAX_REMOVALS: usize = 2048;

impl Log {
    /// Brings the held ones among these events back into memory.
    pub fn install(&mut self, events: impl IntoIterator<Item = (Position, Body)>) {
        let mut latest = None;
        for (position, body) in events {
            let number = page_of(position);
            let Some(page) = self.pages.get_mut(&number) else { continue };
            let Some(index) = page.find(position as u8) else { continue };
            if page.slots[index].needs_body() && page.body(index).is_none() {
                self.usage.memory += body.bytes();
                page.set_body(index, body);
                if latest.replace(number) != Some(number) {
                    self.mark_resident(number);
                }
            }
        }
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
        let offsets = page.stored_offsets();
        let kept = offsets.len() as usize;
        let disk = &page.disk;
        let sparse = kept < disk.events && (kept * 2 <= disk.events || disk.kept_bytes * 2 <= disk.bytes);
        // A page that is being consumed out of order would be rewritten again and again.
        let complete = number < page_of(self.next) && !self.scattered.contains(&number);
        let worthwhile = if kept == 0 { sparse } else { complete && (sparse || disk.chunks > MAX_CHUNKS) };
        if !forced && !worthwhile {
            return None;
        }
        (page.disk.events, page.disk.bytes, page.disk.chunks) = (kept, page.disk.kept_bytes, kept.min(1));
        if page.live == 0 && kept == 0 {
            self.remove_page(number);
        }
        Some(offsets.positions(number).collect())
    }
}
