//! The memory ceiling, which all channels share.
//!
//! From 7/8 of it one task moves events to disk, beginning with the channel that has the most. Above the ceiling,
//! that channel's suppliers wait for it. Events are discarded only if the disk cannot take them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::task::spawn_blocking;
use tracing::{info, warn};

use super::engine::{ChannelState, Pressure};
use super::{Broker, Channel, Error};
use crate::model::{ChannelId, QosName, Uid};
use crate::store::SpillFile;

/// No event is written into the last of the disk, and with less than the other there is a warning.
const DISK_FLOOR: u64 = 16 << 20;
const DISK_WARNING: u64 = 512 << 20;
/// A channel with no more than this in memory is not the cause of a shortage, and never waits.
const SMALL_SHARE: usize = 16 << 10;
/// The most that is moved or discarded under one hold of a channel's lock.
const STEP_BYTES: usize = 2 << 20;
/// How many reads from the disk may be under way. Each may bring a megabyte.
const READS_AT_ONCE: usize = 4;

pub(super) struct Gauge {
    /// Of events, and of bookkeeping.
    totals: [AtomicUsize; 2],
    /// The bytes of events in each channel that has had some since the last look.
    holders: Mutex<BTreeMap<(ChannelId, Uid), Arc<AtomicUsize>>>,
    /// The task is woken when events take more than this.
    threshold: AtomicUsize,
    is_short: Notify,
    relieved: Notify,
    is_shedding: AtomicBool,
    pub reads: Semaphore,
    pub spill_file: Option<Arc<SpillFile>>,
    /// Why the spill file could not be written, if it could not.
    spill_failure: Mutex<Option<String>>,
}

impl Gauge {
    pub fn new(spill_file: Option<Arc<SpillFile>>) -> Arc<Self> {
        let (totals, holders, threshold, is_short, relieved, is_shedding, spill_failure) = Default::default();
        let reads = Semaphore::new(READS_AT_ONCE);
        Arc::new(Self {
            totals,
            holders,
            threshold,
            is_short,
            relieved,
            is_shedding,
            reads,
            spill_file,
            spill_failure,
        })
    }
}

/// One channel's part of the gauge.
pub(super) struct Share {
    gauge: Arc<Gauge>,
    channel: (ChannelId, Uid),
    own: [usize; 2],
    /// Its bytes of events, for reading without its lock.
    events: Arc<AtomicUsize>,
    listed: bool,
}

impl Share {
    pub fn new(gauge: &Arc<Gauge>, state: &ChannelState, events: Arc<AtomicUsize>) -> Self {
        let channel = (state.record().id, state.record().uid);
        Self { gauge: gauge.clone(), channel, own: [0; 2], events, listed: false }
    }

    /// Returns whether its events have grown.
    pub fn set(&mut self, (events, bookkeeping): (usize, usize)) -> bool {
        let has_grown = events > self.own[0];
        for ((total, own), new) in self.gauge.totals.iter().zip(&mut self.own).zip([events, bookkeeping]) {
            if new != *own {
                total.fetch_add(new.wrapping_sub(std::mem::replace(own, new)), Relaxed);
            }
        }
        self.events.store(events, Relaxed);
        if has_grown && !std::mem::replace(&mut self.listed, true) {
            self.gauge.holders.lock().insert(self.channel, self.events.clone());
        }
        has_grown
    }

    fn unlist_if_empty(&mut self) {
        if self.own[0] == 0 && std::mem::take(&mut self.listed) {
            self.gauge.holders.lock().remove(&self.channel);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set((0, 0));
        self.unlist_if_empty();
    }
}

impl Broker {
    /// The bytes that count against the ceiling. Bookkeeping counts for at most half of it and output buffers for
    /// a quarter, so that there is always room for live traffic.
    pub fn memory_used(&self) -> usize {
        let [events, bookkeeping] = &self.0.memory.totals;
        events.load(Relaxed)
            + bookkeeping.load(Relaxed).min(self.0.options.max_memory / 2)
            + self.0.buffers.used()
    }

    fn sixteenths(&self, count: usize) -> usize {
        self.0.options.max_memory / 16 * count
    }

    /// How much is used beyond that many sixteenths of the ceiling.
    fn excess(&self, sixteenths: usize) -> usize {
        self.memory_used().saturating_sub(self.sixteenths(sixteenths))
    }

    /// To be called when a channel's events have grown.
    pub(super) fn check_memory(&self) {
        if self.memory_used() > self.0.memory.threshold.load(Relaxed) {
            self.0.memory.is_short.notify_one();
        }
    }

    pub(super) async fn keep_under_ceiling(self) {
        let gauge = &self.0.memory;
        loop {
            // If little could be freed, another look is of no use before there is some more.
            let next =
                (self.memory_used() + self.sixteenths(1) / 4).clamp(self.sixteenths(14), self.sixteenths(16));
            gauge.threshold.store(next, Relaxed);
            gauge.relieved.notify_waiters();
            match &gauge.spill_file {
                Some(file) => tokio::select! {
                    () = gauge.is_short.notified() => {}
                    () = file.has_released.notified() => self.reclaim_spill_file().await,
                },
                None => gauge.is_short.notified().await,
            }
            while self.excess(14) > 0 && self.relieve().await {
                if self.excess(16) == 0 {
                    gauge.relieved.notify_waiters();
                }
            }
        }
    }

    async fn reclaim_spill_file(&self) {
        if let Some(file) = self.0.memory.spill_file.clone() {
            spawn_blocking(move || file.reclaim()).await.ok();
        }
    }

    /// Takes memory from the channels that have the most. Returns whether it got any.
    async fn relieve(&self) -> bool {
        let holders = self.0.memory.holders.lock().clone();
        let mut holders: Vec<_> =
            holders.into_iter().map(|((id, _), bytes)| (bytes.load(Relaxed), id)).collect();
        holders.sort_unstable_by(|one, other| other.cmp(one));
        let (mut relieved, mut most_that_may_lose) = (false, 0);
        for (bytes, id) in holders {
            let Some(channel) = self.local_channel(id) else { continue };
            if bytes == 0 {
                channel.run(false, |locked, _| locked.memory.unlist_if_empty());
                continue;
            }
            // The small are left alone for as long as that is possible.
            let is_small = bytes < self.sixteenths(1) / 4;
            if self.excess(if is_small && !relieved { 16 } else { 13 }) == 0 {
                continue;
            }
            while self.excess(13) > 0 && channel.spill(self.excess(13).min(STEP_BYTES)).await {
                relieved = true;
            }
            if self.excess(15) > 0
                && channel.update(|state, now| {
                    state.keeps_volatile()
                        && state.shed_history(STEP_BYTES.min(self.sixteenths(1)) as u64, "max_memory", now)
                })
            {
                tokio::task::yield_now().await;
                return true;
            }
            if self.excess(16) > 0 && bytes >= most_that_may_lose / 2 && channel.may_lose_events() {
                most_that_may_lose = most_that_may_lose.max(bytes);
                // A part at a time, so that consumers which hold about as much lose about as much.
                let step = self.sixteenths(1).div_ceil(2).min(STEP_BYTES) as u64;
                if channel.0.memory_held.load(Relaxed) > 0
                    && channel
                        .update(|state, now| state.shed_volatile(step, now) || state.shed_volatile_state())
                {
                    tokio::task::yield_now().await;
                    return true;
                }
            }
        }
        relieved
    }

    /// What a channel that has `own` bytes in memory is short of.
    fn pressure(&self, own: usize) -> Pressure {
        let free = self.0.store.free_bytes();
        Pressure {
            memory_full: self.excess(if own > self.sixteenths(1) { 15 } else { 16 }) > 0,
            disk_filling: free.is_some_and(|free| free < DISK_WARNING),
            disk_room: free.map(|free| free.saturating_sub(DISK_FLOOR)),
            replaying: false,
        }
    }

    /// A channel has been refused disk space, so the longest history of all gives some up.
    pub(super) async fn shed_longest_history(self) {
        let lengths =
            self.channels().into_iter().map(|channel| (channel.status().past.history_bytes, channel));
        if let Some((bytes @ 1.., channel)) = lengths.max_by_key(|(bytes, _)| *bytes) {
            channel.update(|state, now| {
                state.shed_history((bytes / 8).clamp(1, STEP_BYTES as u64), "disk", now)
            });
        }
        self.0.memory.is_shedding.store(false, Relaxed);
    }

    pub(super) fn note_disk_refusal(&self) {
        if !self.0.memory.is_shedding.swap(true, Relaxed) {
            self.spawn(self.clone().shed_longest_history());
        }
    }

    fn note_spill(&self, failure: Option<String>) {
        match (std::mem::replace(&mut *self.0.memory.spill_failure.lock(), failure.clone()), failure) {
            (None, Some(cause)) => {
                warn!(cause, "events cannot spill to disk, and may be discarded at the memory ceiling")
            }
            (Some(_), None) => info!("events spill to disk again"),
            _ => {}
        }
    }
}

impl Channel {
    /// It may ask the file system, so no lock should be held.
    pub(super) fn pressure(&self) -> Pressure {
        self.broker().pressure(self.0.memory_held.load(Relaxed))
    }

    /// Why persistent events are refused at present, if that is for lack of disk space.
    pub fn disk_shortage(&self) -> Option<Error> {
        let pressure = self.pressure();
        self.read(|state, _| state.disk_shortage(pressure))
    }

    fn may_lose_events(&self) -> bool {
        self.read(|state, _| !state.record().qos.is_on(QosName::RejectNewEvents))
    }

    /// Whether more events of this channel should wait for [`Self::wait_for_memory`].
    pub(super) fn is_short_of_memory(&self) -> bool {
        self.0.memory_held.load(Relaxed) > SMALL_SHARE && self.broker().excess(15) > 0
    }

    /// Waits until memory has been freed, or it is clear that none can be.
    pub(super) async fn wait_for_memory(&self) {
        let gauge = &self.broker().0.memory;
        if self.is_short_of_memory() {
            let relieved = gauge.relieved.notified();
            gauge.is_short.notify_one();
            relieved.await;
        }
    }

    /// Moves about `bytes` of its events out of memory. Returns whether any went.
    async fn spill(&self, bytes: usize) -> bool {
        let (broker, file) = (self.broker(), self.broker().0.memory.spill_file.clone());
        let free = file.as_ref().map_or(Ok(0), |file| file.free_bytes());
        let free = free.inspect_err(|cause| broker.note_spill(Some(cause.to_string()))).unwrap_or(0);
        self.until_free().await;
        let (writes, evicted) = self.update(|state, _| {
            let before = state.memory().0;
            (state.free_memory(bytes, free.saturating_sub(DISK_FLOOR)), state.memory().0 < before)
        });
        let Some(file) = file.filter(|_| !writes.is_empty()) else {
            tokio::task::yield_now().await;
            return evicted;
        };
        let write_all = move || {
            file.reclaim();
            writes
                .into_iter()
                .map(|write| Ok((file.write(&write)?, write)))
                .collect::<std::io::Result<Vec<_>>>()
        };
        let written = spawn_blocking(write_all).await.unwrap_or_else(|error| Err(error.into()));
        broker.note_spill(written.as_ref().err().map(ToString::to_string));
        self.update(|state, _| match written {
            Ok(written) => {
                written.into_iter().for_each(|(extent, write)| state.spilled(write, extent));
                true
            }
            // Stored events need no spill file.
            Err(_) => {
                let before = state.memory().0;
                state.evict(bytes);
                evicted || state.memory().0 < before
            }
        })
    }
}
