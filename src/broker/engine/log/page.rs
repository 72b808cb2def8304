//! A run of the log that is evicted, read back and reclaimed as a whole.

use std::sync::Arc;

use super::Offsets;
use super::spill::Spilled;
use crate::model::{Body, Moment, Source};

/// What a page takes beside its slots.
const PAGE_OVERHEAD: usize = 288;
/// A page is squeezed when at most one slot in this many is live.
const SPARSE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// In memory, or in the spill file.
    Volatile,
    /// On disk, and perhaps in memory too.
    Stored,
    Free,
}

/// All that stays in memory of an event on disk: 8 bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    /// The queues and sessions that hold the event.
    pub holders: u32,
    pub offset: u8,
    pub state: State,
    /// An index into the page's origins, and how far the sequence number is beyond that origin's.
    origin: u8,
    step: u8,
}

/// What the store has of a page.
#[derive(Debug, Default)]
pub(super) struct Footprint {
    pub events: usize,
    pub bytes: u64,
    pub chunks: usize,
    /// The part that is still needed.
    pub kept_events: u64,
    pub kept_bytes: u64,
}

impl Footprint {
    pub fn average_bytes(&self) -> u64 {
        self.kept_bytes / self.kept_events.max(1)
    }
}

impl Slot {
    /// Whether the event must be in memory, or be read back when it is wanted.
    pub fn needs_body(self) -> bool {
        self.holders > 0 || self.state == State::Volatile
    }
}

#[derive(Debug)]
pub(super) struct Page {
    /// By rising offset.
    pub slots: Vec<Slot>,
    /// In step with `slots`, but shorter where the rest is not in memory.
    pub bodies: Vec<Option<Body>>,
    origins: Vec<(Arc<Source>, u64)>,
    /// The slots that are not free.
    pub live: usize,
    /// No event of the page came earlier.
    pub arrival: Moment,
    /// The events that are history or current state.
    pub kept: Offsets,
    pub disk: Footprint,
    pub spilled: Vec<Spilled>,
    /// Its place in the eviction order, while events of it are both in memory and on disk.
    pub resident_since: Option<u64>,
}

impl Page {
    pub fn new(arrival: Moment) -> Self {
        Self {
            slots: Vec::new(),
            bodies: Vec::new(),
            origins: Vec::new(),
            live: 0,
            arrival,
            kept: Offsets::default(),
            disk: Footprint::default(),
            spilled: Vec::new(),
            resident_since: None,
        }
    }

    /// A page with room for as much as this one has, so that a busy channel's pages need not grow.
    pub fn successor(&self, arrival: Moment) -> Self {
        let (slots, bodies) = (Vec::with_capacity(self.slots.len()), Vec::with_capacity(self.bodies.len()));
        Self { slots, bodies, ..Self::new(arrival) }
    }

    /// The memory that it takes without its events.
    #[inline]
    pub fn bookkeeping(&self) -> usize {
        PAGE_OVERHEAD + self.slots.len() * size_of::<Slot>() + size_of_val(self.origins.as_slice())
    }

    #[inline]
    pub fn push(
        &mut self,
        offset: u8,
        source: &Arc<Source>,
        sequence: u64,
        state: State,
        holders: u32,
    ) -> usize {
        let step_from = |base: u64| u8::try_from(sequence.checked_sub(base)?).ok();
        let mut origins = self.origins.iter().enumerate().rev();
        let known = origins.find(|(_, (known, _))| known.uid == source.uid);
        let (origin, step) =
            known.and_then(|(index, (_, base))| Some((index, step_from(*base)?))).unwrap_or_else(|| {
                self.origins.push((source.clone(), sequence));
                (self.origins.len() - 1, 0)
            });
        self.slots.push(Slot { holders, offset, state, origin: origin as u8, step });
        self.live += 1;
        self.slots.len() - 1
    }

    /// Gives a stored event a slot again, which nothing holds yet.
    pub fn revive(&mut self, offset: u8, source: &Arc<Source>, sequence: u64) -> usize {
        let index = self.slots.partition_point(|slot| slot.offset < offset);
        self.live += 1;
        if let Some(slot) = self.slots.get_mut(index).filter(|slot| slot.offset == offset) {
            slot.state = State::Stored;
            return index;
        }
        // Any origin that fits, so that no event ever adds a second one.
        let fits = |(known, base): &(Arc<Source>, u64)| {
            known.uid == source.uid && sequence.wrapping_sub(*base) < 256
        };
        let origin = self.origins.iter().rposition(fits).unwrap_or_else(|| {
            self.origins.push((source.clone(), sequence));
            self.origins.len() - 1
        });
        let step = (sequence - self.origins[origin].1) as u8;
        self.slots
            .insert(index, Slot { holders: 0, offset, state: State::Stored, origin: origin as u8, step });
        if index < self.bodies.len() {
            self.bodies.insert(index, None);
        }
        index
    }

    /// The index of the live slot at `offset`.
    #[inline]
    pub fn find(&self, offset: u8) -> Option<usize> {
        let guess = usize::from(offset.checked_sub(self.slots.first()?.offset)?);
        let index = match self.slots.get(guess) {
            Some(slot) if slot.offset == offset => guess,
            _ => self.slots.binary_search_by_key(&offset, |slot| slot.offset).ok()?,
        };
        (self.slots[index].state != State::Free).then_some(index)
    }

    #[inline]
    pub fn origin(&self, index: usize) -> (&Arc<Source>, u64) {
        let slot = self.slots[index];
        let (source, base) = &self.origins[usize::from(slot.origin)];
        (source, base + u64::from(slot.step))
    }

    #[inline]
    pub fn body(&self, index: usize) -> Option<&Body> {
        self.bodies.get(index)?.as_ref()
    }

    /// Estimates, for an event that is in the store alone.
    #[inline]
    pub fn size_and_arrival(&self, index: usize) -> (u64, Moment) {
        match self.body(index) {
            Some(body) => (body.event.size() as u64, body.arrival.moment),
            None => {
                let spilled = self.in_spill_file(self.slots[index].offset).map(|(_, at)| at.end - at.start);
                (spilled.unwrap_or(self.disk.average_bytes()), self.arrival)
            }
        }
    }

    #[inline]
    pub fn set_body(&mut self, index: usize, body: Body) {
        if self.bodies.len() < index {
            self.bodies.resize(index, None);
        }
        match self.bodies.get_mut(index) {
            Some(place) => *place = Some(body),
            None => self.bodies.push(Some(body)),
        }
    }

    #[inline]
    pub fn take_body(&mut self, index: usize) -> Option<Body> {
        self.bodies.get_mut(index)?.take()
    }

    /// Returns what the slot was.
    pub fn free(&mut self, index: usize) -> State {
        self.live -= 1;
        std::mem::replace(&mut self.slots[index].state, State::Free)
    }

    /// Whether it would need no squeezing with one slot fewer.
    pub fn is_crowded(&self) -> bool {
        (self.live - 1) * SPARSE > self.slots.len()
    }

    /// Drops the free slots once they are most of the page, so that one old event does not pin them all.
    pub fn squeeze(&mut self) {
        if self.live * SPARSE > self.slots.len() {
            return;
        }
        let mut slots = self.slots.iter();
        self.bodies.retain(|_| slots.next().is_some_and(|slot| slot.state != State::Free));
        self.slots.retain(|slot| slot.state != State::Free);
        self.bodies.shrink_to_fit();
        self.slots.shrink_to_fit();
        if self.live == 0 {
            self.origins = Vec::new();
        }
    }

    /// The offsets that the store must keep.
    pub fn stored_offsets(&self) -> Offsets {
        let mut stored = self.kept;
        for slot in &self.slots {
            match slot.state {
                State::Stored => stored.insert(slot.offset.into()),
                State::Volatile => drop(stored.remove(slot.offset.into())),
                State::Free => {}
            }
        }
        stored
    }
}
