//! A channel's events. Each is here once, for as long as a queue, a session or a dead letter holds it, or it is
//! kept as history or current state.

mod disk;
mod kept;
mod offsets;
mod page;
mod pins;
mod spill;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use roaring::RoaringTreemap;

pub(crate) use self::kept::KeptEvents;
pub(super) use self::offsets::Offsets;
use self::page::{Page, State};
use self::pins::Pins;
pub(crate) use self::spill::Read;
use crate::broker::types::{Delivery, Usage};
use crate::model::{Body, Event, Moment, Now, PAGE_POSITIONS, PageNumber, Position, Source, Utc};

/// A page takes no more events once it has this much, which bounds one read from the store.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Log {
    /// Each event is looked up several times, and the pages' order is seldom needed.
    pages: HashMap<PageNumber, Page>,
    order: BTreeSet<PageNumber>,
    /// No earlier page has an event that a consumer holds.
    held_from: Cell<PageNumber>,
    next: Position,
    open_page_bytes: usize,
    pins: Pins,
    /// The held events that are on disk.
    pub stored: RoaringTreemap,
    /// Pages with events that are both in memory and on disk, the longest there first.
    resident: BTreeMap<u64, PageNumber>,
    residence_clock: u64,
    /// No earlier page has a volatile event that is in memory alone.
    unspilled_from: PageNumber,
    /// Pages whose stored events are being consumed out of order.
    scattered: BTreeSet<PageNumber>,
    /// Pages that may be worth rewriting, and those that a failed commit left in an unknown state.
    touched: BTreeSet<PageNumber>,
    suspect: BTreeSet<PageNumber>,
    pub usage: Usage,
}

/// An event on its way in.
pub(super) struct Arrival<'a> {
    pub position: Position,
    pub source: &'a Arc<Source>,
    pub sequence: u64,
    pub at: Now,
    /// `None` for one that stays on disk.
    pub event: Option<Event>,
    /// What it takes on disk, if it is stored.
    pub stored_bytes: Option<u64>,
    pub holders: u32,
    /// It is history or current state.
    pub is_kept: bool,
}

/// What the log knows of one event.
pub(super) struct LogEntry<'a> {
    /// `None` while it is on disk alone.
    pub event: Option<&'a Event>,
    pub source: &'a Arc<Source>,
    pub sequence: u64,
    /// For an event on disk alone, the arrival of the first in its page.
    pub arrival: Moment,
    /// Its arrival by the wall clock; 0 while it is on disk alone.
    pub time: Utc,
    /// For an event on disk alone, the average of its page.
    pub bytes: u64,
    pub stored: bool,
}

impl LogEntry<'_> {
    /// `None` unless the event is in memory.
    #[inline]
    pub fn delivery(&self, position: Position, redelivered: bool) -> Option<Delivery> {
        let &Self { event, source, sequence, time: arrival, stored, .. } = self;
        Some(Delivery {
            position,
            event: event?.clone(),
            source: source.clone(),
            sequence,
            arrival,
            stored,
            redelivered,
        })
    }
}

/// What a holder let go of.
#[derive(Clone, Copy)]
pub(super) struct Released {
    /// An estimate, for an event on disk alone.
    pub bytes: u64,
    pub stored: bool,
    pub arrival: Moment,
}

pub(super) fn page_of(position: Position) -> PageNumber {
    position / PAGE_POSITIONS
}

impl Log {
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// No event has this position yet, or a later one.
    pub fn head(&self) -> Position {
        self.next
    }

    /// Goes on in a fresh page at or beyond `position`.
    pub fn skip_to(&mut self, position: Position) {
        self.next = self.next.max(position).next_multiple_of(PAGE_POSITIONS);
    }

    pub fn allocate(&mut self, bytes: usize) -> Position {
        if self.open_page_bytes >= PAGE_BYTES {
            self.skip_to(self.next);
        }
        if self.next.is_multiple_of(PAGE_POSITIONS) {
            self.open_page_bytes = 0;
        }
        self.open_page_bytes += bytes;
        self.next += 1;
        self.next - 1
    }

    /// Positions must rise. An event that nobody holds stays only if it is pinned or kept.
    #[inline]
    pub fn append(&mut self, arrival: Arrival<'_>) {
        let Arrival { position, source, sequence, at, event, stored_bytes, holders, is_kept } = arrival;
        let number = page_of(position);
        let page = match self.pages.get_mut(&number) {
            Some(page) => page,
            None => {
                let previous = self.order.last().and_then(|last| self.pages.get(last));
                let previous = previous.filter(|_| holders > 0 || stored_bytes.is_none());
                let page =
                    previous.map_or_else(|| Page::new(at.moment), |previous| previous.successor(at.moment));
                self.order.insert(number);
                self.usage.bookkeeping += page.bookkeeping();
                self.pages.entry(number).or_insert(page)
            }
        };
        if let Some(bytes) = stored_bytes {
            page.disk.events += 1;
            page.disk.bytes += bytes;
        }
        let is_pinned = holders == 0 && self.pins.contains(position);
        if holders == 0 && !is_pinned && !is_kept {
            match page.live == 0 && page.disk.events == 0 {
                true => self.remove_page(number),
                false => drop(self.touched.insert(number)),
            }
            return;
        }
        if is_kept {
            page.kept.insert(position);
            self.usage.kept_volatile += u64::from(stored_bytes.is_none());
        }
        if let Some(bytes) = stored_bytes {
            page.disk.kept_events += 1;
            page.disk.kept_bytes += bytes;
            self.usage.stored += bytes;
            if holders == 0 && !is_pinned {
                return;
            }
        }
        let before = page.bookkeeping();
        let state = if stored_bytes.is_some() { State::Stored } else { State::Volatile };
        let index = page.push(position as u8, source, sequence, state, holders);
        self.usage.bookkeeping += page.bookkeeping() - before;
        if is_pinned {
            self.usage.dead += 1;
            return;
        }
        self.usage.events += u64::from(holders > 0);
        if stored_bytes.is_some() {
            self.stored.insert(position);
        }
        if let Some(event) = event {
            let body = Body { event, arrival: at };
            self.usage.memory += body.bytes();
            page.set_body(index, body);
            if stored_bytes.is_some() && page.resident_since.is_none() {
                self.mark_resident(number);
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, position: Position) -> Option<LogEntry<'_>> {
        let page = self.pages.get(&page_of(position))?;
        let index = page.find(position as u8)?;
        let ((source, sequence), (bytes, arrival)) = (page.origin(index), page.size_and_arrival(index));
        Some(LogEntry {
            event: page.body(index).map(|body| &body.event),
            source,
            sequence,
            arrival,
            time: page.body(index).map_or(Utc(0), |body| body.arrival.utc),
            bytes,
            stored: page.slots[index].state == State::Stored,
        })
    }

    pub fn oldest_held(&self) -> Option<Position> {
        self.order.range(self.held_from.get()..).find_map(|number| {
            self.held_from.set(*number);
            let held = self.pages[number].slots.iter().find(|slot| slot.holders > 0)?;
            Some(number * PAGE_POSITIONS + u64::from(held.offset))
        })
    }

    /// Lets go of one hold on an event.
    #[inline]
    pub fn release(&mut self, position: Position) -> Option<Released> {
        let number = page_of(position);
        let page = self.pages.get_mut(&number)?;
        let index = page.find(position as u8)?;
        let stored = page.slots[index].state == State::Stored;
        let (bytes, arrival) = page.size_and_arrival(index);
        page.slots[index].holders = page.slots[index].holders.checked_sub(1)?;
        if page.slots[index].holders > 0 {
            return Some(Released { bytes, stored, arrival });
        }
        self.usage.events -= 1;
        if !stored && page.kept.contains(position) {
            return Some(Released { bytes, stored, arrival });
        }
        self.usage.memory -= page.take_body(index).map_or(0, |body| body.bytes());
        if !stored && page.is_crowded() && page.spilled.is_empty() {
            page.free(index);
            return Some(Released { bytes, stored, arrival });
        }
        if !page.spilled.is_empty() {
            self.release_spilled(position);
        }
        if stored && self.stored.remove(position) && self.pins.contains(position) {
            self.usage.dead += 1;
        } else {
            self.free(number, index, bytes);
        }
        Some(Released { bytes, stored, arrival })
    }

    /// Keeps a stored event on disk whether or not it is held.
    pub fn pin(&mut self, position: Position) {
        self.pins.add(position);
    }

    pub fn unpin(&mut self, position: Position) {
        if self.pins.remove(position)
            && let Some(page) = self.pages.get(&page_of(position))
            && let Some(index) = page.find(position as u8).filter(|&at| page.slots[at].holders == 0)
        {
            self.usage.dead -= 1;
            self.free(page_of(position), index, page.size_and_arrival(index).0);
        }
    }

    /// `bytes` may be an estimate.
    fn free(&mut self, number: PageNumber, index: usize, bytes: u64) {
        let Some(page) = self.pages.get_mut(&number) else { return };
        let is_freed =
            page.free(index) == State::Stored && !page.kept.contains(page.slots[index].offset.into());
        self.usage.bookkeeping -= page.bookkeeping();
        page.squeeze();
        self.usage.bookkeeping += page.bookkeeping();
        if is_freed {
            self.free_stored(number, bytes);
        } else if page.live == 0 && page.disk.events == 0 {
            self.remove_page(number);
        }
    }

    /// Nothing needs a stored event any more. `bytes` may be an estimate.
    fn free_stored(&mut self, number: PageNumber, bytes: u64) {
        let Some(page) = self.pages.get_mut(&number) else { return };
        page.disk.kept_events -= 1;
        let share = if page.disk.kept_events == 0 { u64::MAX } else { bytes }.min(page.disk.kept_bytes);
        page.disk.kept_bytes -= share;
        self.usage.stored -= share;
        self.touched.insert(number);
    }

    fn remove_page(&mut self, number: PageNumber) {
        if let Some(page) = self.pages.remove(&number) {
            self.order.remove(&number);
            self.scattered.remove(&number);
            self.usage.bookkeeping -= page.bookkeeping();
            page.resident_since.and_then(|since| self.resident.remove(&since));
            if self.pages.len() < self.pages.capacity() / 8 {
                self.pages.shrink_to_fit();
            }
        }
    }
}
