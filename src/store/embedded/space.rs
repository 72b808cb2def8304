//! How much room is left. The file seldom shrinks, so what is free inside it counts too.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

/// The count of used bytes is stored only when it has moved by this much, to keep commits small.
const STORED_PRECISION_BYTES: u64 = 1 << 20;
const MEASURE_EVERY: Duration = Duration::from_millis(100);
const BLOCK_BYTES: u64 = 512;

pub(super) struct Space {
    used: u64,
    stored: u64,
    measured: Option<(Instant, Option<u64>)>,
}

impl Space {
    pub fn new(used: u64) -> Self {
        Self { used, stored: used, measured: None }
    }

    /// Returns the new total when it is due to be stored.
    pub fn grow(&mut self, bytes: i64) -> Option<u64> {
        self.used = self.used.saturating_add_signed(bytes);
        (self.used.abs_diff(self.stored) >= STORED_PRECISION_BYTES).then(|| {
            self.stored = self.used;
            self.measured = None;
            self.used
        })
    }

    pub fn free_bytes(&mut self, file: &Path) -> Option<u64> {
        if self.measured.is_none_or(|(at, _)| at.elapsed() >= MEASURE_EVERY) {
            self.measured = Some((Instant::now(), self.measure(file)));
        }
        self.measured?.1
    }

    fn measure(&self, file: &Path) -> Option<u64> {
        let disk = rustix::fs::statvfs(file).ok()?;
        let allocated = file.metadata().ok()?.blocks() * BLOCK_BYTES;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(allocated.saturating_sub(self.used)))
    }
}
