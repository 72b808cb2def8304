//! What has become of events, for one proxy or a whole channel. Counts start anew with the process.

use crate::model::{DropReason, TimeT};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counters {
    /// Accepted from suppliers, including those that `stopped` counts.
    pub received: u64,
    /// Stopped by filters on the suppliers' side.
    pub stopped: u64,
    /// Answered with an error.
    pub refused: u64,
    /// Sent again by a publisher, and recognised.
    pub duplicates: u64,
    /// Put in a consumer's queue, or found there after a restart.
    pub enqueued: u64,
    pub delivered: u64,
    dropped: [u64; DropReason::ALL.len()],
}

impl Counters {
    pub fn dropped(&self, reason: DropReason) -> u64 {
        self.dropped[reason as usize]
    }

    /// Those that were dropped after entering a queue.
    pub fn lost(&self) -> u64 {
        self.dropped.iter().sum::<u64>() - self.dropped(DropReason::Filtered)
    }

    pub(in crate::broker) fn count_dropped(&mut self, reason: DropReason, events: u64) {
        self.dropped[reason as usize] += events;
    }

    pub fn add(&mut self, other: &Self) {
        self.received += other.received;
        self.stopped += other.stopped;
        self.refused += other.refused;
        self.duplicates += other.duplicates;
        self.enqueued += other.enqueued;
        self.delivered += other.delivered;
        DropReason::ALL.into_iter().for_each(|reason| self.count_dropped(reason, other.dropped(reason)));
    }
}

/// Durations in buckets that grow fourfold, from 25.6 µs to half an hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LatencyHistogram {
    /// The last bucket takes all that is beyond the bounds.
    pub buckets: [u64; Self::BOUNDS + 1],
    pub sum: TimeT,
}

impl LatencyHistogram {
    pub const BOUNDS: usize = 14;
    const FIRST_BOUND_BITS: u32 = 8;

    /// Bucket `index` holds the durations below this.
    pub fn bound(index: usize) -> TimeT {
        TimeT(1 << (Self::FIRST_BOUND_BITS as usize + 2 * index))
    }

    pub fn record(&mut self, latency: TimeT) {
        let bits = u64::BITS - (latency.0 >> Self::FIRST_BOUND_BITS).leading_zeros();
        self.buckets[(bits.div_ceil(2) as usize).min(Self::BOUNDS)] += 1;
        self.sum.0 = self.sum.0.saturating_add(latency.0);
    }

    pub fn add(&mut self, other: &Self) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(bucket, more)| *bucket += more);
        self.sum.0 = self.sum.0.saturating_add(other.sum.0);
    }
}
