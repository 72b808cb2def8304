//! A file that holds disk space for the day when something else has filled the disk. With that space the service
//! can still start, record deliveries and move the last live values out of a segment.

use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};

use super::private_file;
use super::segments::SEGMENT_BYTES;
use crate::store::free_disk_space;

const RESERVE_BYTES: u64 = SEGMENT_BYTES;
/// What is freed beyond a need, for the index and the small files beside the store.
const MARGIN_BYTES: u64 = 1 << 20;

pub(super) struct Reserve {
    dir: PathBuf,
    path: PathBuf,
}

impl Reserve {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), path: dir.join("reserve") }
    }

    fn length(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.len())
    }

    /// Shrinks until `bytes` fit on the disk. Returns whether it has freed anything. It keeps what would not be enough.
    pub fn release(&self, bytes: u64) -> bool {
        let (free, length) = (free_disk_space(&self.dir).unwrap_or(u64::MAX), self.length());
        let lacking = (bytes + MARGIN_BYTES).saturating_sub(free).min(length);
        let shrink = || private_file(&self.path)?.set_len(length - lacking);
        lacking > 0 && free + length >= bytes && shrink().is_ok()
    }

    /// Grows back, as far as the disk can spare.
    pub fn refill(&self) {
        let length = self.length();
        let spare = || free_disk_space(&self.dir).unwrap_or(0).saturating_sub(RESERVE_BYTES);
        if length < RESERVE_BYTES
            && let more @ 1.. = spare().min(RESERVE_BYTES - length)
            && let Ok(file) = private_file(&self.path)
        {
            fallocate(file, FallocateFlags::empty(), length, more).ok();
        }
    }
}
