//! The memory ceiling, which all channels share.
//!
//! From 7/8 of it, stored events leave memory, and a channel that rejects new events and holds much refuses
//! its suppliers. Only above the ceiling itself is anything discarded.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Broker, Channel, ChannelState, Pressure};
use crate::model::{ChannelId, Uid};

/// With less free disk than this, persistent events are refused, and with less than the other there is a warning.
const DISK_RESERVE: u64 = 16 << 20;
const DISK_WARNING: u64 = 512 << 20;

#[derive(Default)]
pub(super) struct Gauge {
    /// Of events, and of bookkeeping.
    totals: [AtomicUsize; 2],
    /// The channels that have something to spill. One hung consumer keeps the service near its ceiling, and
    /// then no publish may cost a visit to every channel.
    spillable: Mutex<BTreeSet<(ChannelId, Uid)>>,
    /// Held while relieving, so that two threads do not both discard for the same excess.
    relieving: Mutex<()>,
}

/// One channel's part of the gauge.
pub(super) struct Share {
    gauge: Arc<Gauge>,
    channel: (ChannelId, Uid),
    own: [usize; 2],
    spillable: bool,
}

impl Share {
    pub fn new(gauge: &Arc<Gauge>, state: &ChannelState) -> Self {
        let channel = (state.record().id, state.record().uid);
        Self { gauge: gauge.clone(), channel, own: [0; 2], spillable: false }
    }

    pub fn set(&mut self, (events, bookkeeping): (usize, usize), spillable: bool) {
        for ((total, own), new) in self.gauge.totals.iter().zip(&mut self.own).zip([events, bookkeeping]) {
            if new != *own {
                total.fetch_add(new.wrapping_sub(std::mem::replace(own, new)), Relaxed);
            }
        }
        if std::mem::replace(&mut self.spillable, spillable) != spillable {
            let mut listed = self.gauge.spillable.lock();
            if spillable {
                listed.insert(self.channel)
            } else {
                listed.remove(&self.channel)
            };
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set((0, 0), false);
    }
}

impl Broker {
    /// The bytes that count against the ceiling. Bookkeeping counts for at most half of it, so that a huge
    /// backlog on disk leaves room for live traffic.
    pub fn memory_used(&self) -> usize {
        let [events, bookkeeping] = &self.0.memory.totals;
        events.load(Relaxed)
            + bookkeeping.load(Relaxed).min(self.0.options.max_memory / 2)
            + self.0.buffers.used()
    }

    /// How much is used beyond that many sixteenths of the ceiling.
    fn excess(&self, sixteenths: usize) -> usize {
        self.memory_used().saturating_sub(self.0.options.max_memory / 16 * sixteenths)
    }

    /// Drops stored events from memory, from the channels that have the most there.
    pub(super) fn spill(&self) {
        if self.excess(14) == 0 {
            return;
        }
        let spillable = self.0.memory.spillable.lock().clone();
        let mut channels: Vec<_> =
            spillable.into_iter().filter_map(|(id, _)| self.local_channel(id)).collect();
        channels.sort_by_cached_key(|channel| std::cmp::Reverse(channel.read(|state, _| state.memory().0)));
        for channel in channels {
            match self.excess(13) {
                0 => return,
                excess => channel.update(|state, _| state.evict(excess)),
            };
        }
    }

    /// Gets under the ceiling if it can: first by spilling, then at the cost of the consumer that holds the most.
    pub(super) fn relieve(&self) {
        self.spill();
        if self.excess(16) == 0 {
            return;
        }
        let _alone = self.0.memory.relieving.lock();
        while let excess @ 1.. = self.excess(15) {
            let heaviest =
                |channel: Channel| Some((channel.read(|state, _| state.heaviest_in_memory())?, channel));
            let Some(((_, consumer), channel)) =
                self.channels().into_iter().filter_map(heaviest).max_by_key(|one| one.0)
            else {
                return;
            };
            // A share at a time, so that consumers which hold about as much lose about as much.
            let bytes = excess.min(self.0.options.max_memory / 32).max(1) as u64;
            if channel.update(|state, now| state.shed_from(consumer, false, bytes, now)) == 0 {
                return;
            }
        }
    }

    /// What a channel that has `own` bytes in memory is short of.
    pub(super) fn pressure(&self, own: usize) -> Pressure {
        let free = self.0.store.free_bytes().unwrap_or(u64::MAX);
        Pressure {
            memory_full: self.excess(if own > self.0.options.max_memory / 16 { 14 } else { 16 }) > 0,
            disk_filling: free < DISK_WARNING,
            disk_full: free < DISK_RESERVE,
        }
    }
}
