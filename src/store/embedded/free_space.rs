//! How much room the disk has. Every publish asks, so the answer is kept, and reading it takes no lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::segments::Segments;

const GOOD_FOR_MILLIS: u64 = 50;
const UNKNOWN: u64 = u64::MAX;

pub(super) struct FreeSpace {
    segments: Segments,
    bytes: AtomicU64,
    opened: Instant,
    /// In milliseconds from `opened`.
    good_until: AtomicU64,
}

impl FreeSpace {
    pub fn new(segments: Segments) -> Self {
        Self { segments, bytes: UNKNOWN.into(), opened: Instant::now(), good_until: 0.into() }
    }

    pub fn bytes(&self) -> Option<u64> {
        if self.millis() >= self.good_until.load(Relaxed) {
            self.measure();
        }
        Some(self.bytes.load(Relaxed)).filter(|&bytes| bytes != UNKNOWN)
    }

    pub fn measure(&self) {
        self.bytes.store(self.segments.free_bytes().unwrap_or(UNKNOWN), Relaxed);
        self.good_until.store(self.millis() + GOOD_FOR_MILLIS, Relaxed);
    }

    fn millis(&self) -> u64 {
        self.opened.elapsed().as_millis() as u64
    }
}
