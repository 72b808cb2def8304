//! Moves events out of memory, and says where to read them back from.
//!
//! A stored event is simply dropped, and a volatile one goes to the spill file. So do the stored events of a
//! page that is consumed out of order, as by priority: the store would read the whole page for each of them.

use std::ops::Range;
use std::sync::Arc;

use super::page::{Page, State};
use super::{Log, page_of};
use crate::model::{Body, Extent, PAGE_POSITIONS, PageNumber, Position, SpillRead, SpillWrite};

/// The most that one read from the spill file takes beyond the event that is wanted.
const READ_AHEAD_BYTES: u64 = 512 << 10;

/// Some of a page's events in the spill file.
#[derive(Debug)]
pub(super) struct Spilled {
    extent: Arc<Extent>,
    /// The events' offsets in the page, rising, and where each ends in the extent.
    offsets: Box<[u8]>,
    ends: Box<[u32]>,
    /// How many of them consumers still hold.
    held: usize,
    is_cache: bool,
}

/// Where events that are not in memory are to be read from.
#[derive(Debug)]
pub(crate) enum Read {
    Store(PageNumber),
    SpillFile(Vec<SpillRead>),
}

impl Spilled {
    fn bookkeeping(&self) -> usize {
        size_of::<Self>() + size_of::<Extent>() + self.offsets.len() + size_of_val(&*self.ends)
    }

    /// What counts as the channel's use of the disk. A cache does not: it goes when space is short.
    fn charged_bytes(&self) -> u64 {
        if self.is_cache { 0 } else { self.extent.bytes.end - self.extent.bytes.start }
    }
}

impl Page {
    /// Which of its extents has an event, and the event's bytes in the file.
    pub fn in_spill_file(&self, offset: u8) -> Option<(usize, Range<u64>)> {
        self.spilled.iter().enumerate().find_map(|(which, spilled)| {
            let index = spilled.offsets.binary_search(&offset).ok()?;
            let start = index.checked_sub(1).map_or(0, |before| spilled.ends[before]);
            let base = spilled.extent.bytes.start;
            Some((which, base + u64::from(start)..base + u64::from(spilled.ends[index])))
        })
    }

    /// Its events of that state which are in memory, and not in the spill file.
    fn unspilled(&self, number: PageNumber, state: State) -> Vec<(Position, Body)> {
        let slots = self.slots.iter().zip(&self.bodies);
        let wanted =
            slots.filter(|(slot, _)| slot.state == state && self.in_spill_file(slot.offset).is_none());
        let position = |offset| number * PAGE_POSITIONS + u64::from(offset);
        wanted.filter_map(|(slot, body)| Some((position(slot.offset), body.clone()?))).collect()
    }

    /// Drops from memory the events that are on disk too. Returns the bytes freed.
    fn evict(&mut self) -> usize {
        let mut freed = 0;
        for index in 0..self.bodies.len() {
            let slot = self.slots[index];
            if slot.state == State::Stored || self.in_spill_file(slot.offset).is_some() {
                freed += self.take_body(index).map_or(0, |body| body.bytes());
            }
        }
        if self.bodies.iter().all(Option::is_none) {
            self.bodies = Vec::new();
        }
        freed
    }
}

impl Log {
    /// Frees about `bytes` of memory. What must first be written is returned, up to `room` bytes of it.
    /// [`Self::spilled`] follows for each write that succeeds, before this is called again.
    pub fn free_memory(&mut self, bytes: usize, mut room: u64) -> Vec<SpillWrite> {
        let (mut writes, mut freed) = (Vec::new(), 0);
        let mut plan = |events: Vec<(Position, Body)>, is_cache| {
            let size: usize = events.iter().map(|(_, body)| body.event.size()).sum();
            room = room.checked_sub(size as u64).filter(|_| size > 0)?;
            writes.push(SpillWrite { events, is_cache });
            Some(size)
        };
        let mut from = 0;
        while freed < bytes
            && let Some((&since, &number)) = self.resident.range(from..).next()
        {
            from = since + 1;
            let page = self.pages.get(&number).filter(|_| self.scattered.contains(&number));
            let cached = page.and_then(|page| plan(page.unspilled(number, State::Stored), true));
            freed += cached.unwrap_or_else(|| self.evict(number));
        }
        let mut is_first = true;
        for &number in self.order.range(self.unspilled_from..) {
            if is_first {
                self.unspilled_from = number;
            }
            if freed >= bytes {
                break;
            }
            let events = self.pages[&number].unspilled(number, State::Volatile);
            if !events.is_empty() {
                let Some(size) = plan(events, false) else { break };
                (freed, is_first) = (freed + size, false);
            }
        }
        writes
    }

    fn evict(&mut self, number: PageNumber) -> usize {
        let Some(page) = self.pages.get_mut(&number) else { return 0 };
        page.resident_since.take().and_then(|since| self.resident.remove(&since));
        let freed = page.evict();
        self.usage.memory -= freed;
        freed
    }

    /// The events are in the spill file, and so leave memory.
    pub fn spilled(&mut self, SpillWrite { events, is_cache }: SpillWrite, extent: Extent) {
        let Some(number) = events.first().map(|&(position, _)| page_of(position)) else { return };
        let Some(page) = self.pages.get_mut(&number) else { return };
        let offsets: Box<[u8]> = events.iter().map(|&(position, _)| position as u8).collect();
        let ends = events.iter().scan(0, |end, (_, body)| {
            *end += body.event.size() as u32;
            Some(*end)
        });
        let is_held = |offset: &&u8| page.find(**offset).is_some_and(|index| page.slots[index].needs_body());
        let held = offsets.iter().filter(is_held).count();
        if held > 0 && (!is_cache || self.scattered.contains(&number)) {
            let spilled = Spilled { extent: Arc::new(extent), offsets, ends: ends.collect(), held, is_cache };
            self.usage.bookkeeping += spilled.bookkeeping();
            self.usage.spilled += spilled.charged_bytes();
            page.spilled.push(spilled);
        }
        self.evict(number);
    }

    /// To be called when the last consumer lets go of an event whose page has some in the spill file.
    pub(super) fn release_spilled(&mut self, position: Position) {
        let Some(page) = self.pages.get_mut(&page_of(position)) else { return };
        let Some((which, _)) = page.in_spill_file(position as u8) else { return };
        page.spilled[which].held -= 1;
        if page.spilled[which].held == 0 {
            let spilled = page.spilled.swap_remove(which);
            self.usage.bookkeeping -= spilled.bookkeeping();
            self.usage.spilled -= spilled.charged_bytes();
        }
    }

    /// Where to read an event from. `upcoming` are those that will be wanted next, unless that is its neighbours.
    pub fn plan_read(&mut self, wanted: Position, upcoming: Option<Vec<Position>>) -> Read {
        let number = page_of(wanted);
        let Some(first) = self.spill_read(wanted) else {
            self.scattered.extend(upcoming.is_some().then_some(number));
            return Read::Store(number);
        };
        let others = upcoming.unwrap_or_else(|| (wanted..(number + 1) * PAGE_POSITIONS).collect());
        let mut bytes = 0;
        let others = others
            .into_iter()
            .filter(|&other| other != wanted && self.get(other).is_some_and(|entry| entry.event.is_none()));
        let others = others.filter_map(|other| self.spill_read(other));
        let ahead = others.take_while(|read| {
            bytes += read.bytes.end - read.bytes.start;
            bytes <= READ_AHEAD_BYTES
        });
        Read::SpillFile([first].into_iter().chain(ahead).collect())
    }

    /// `None` unless the event is held, and in the spill file.
    pub(super) fn spill_read(&self, position: Position) -> Option<SpillRead> {
        let page = self.pages.get(&page_of(position))?;
        page.find(position as u8).filter(|&index| page.slots[index].needs_body())?;
        let (which, bytes) = page.in_spill_file(position as u8)?;
        Some(SpillRead { position, bytes, _extent: page.spilled[which].extent.clone() })
    }

    /// Gives up the spill file's copies of stored events, and lets their pages be rewritten again.
    pub fn drop_caches(&mut self) {
        for number in std::mem::take(&mut self.scattered) {
            let Some(page) = self.pages.get_mut(&number) else { continue };
            for cache in page.spilled.extract_if(.., |spilled| spilled.is_cache) {
                self.usage.bookkeeping -= cache.bookkeeping();
            }
            self.touched.insert(number);
        }
    }
}
