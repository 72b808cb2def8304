//! Keeps the last descriptors of the process for what needs them most. The store may take them all.
//!
//! The kernel gives out the lowest free number. So a socket whose number is near the limit proves that all
//! below are taken, and closing it at once keeps the top of the range free without counting anything.

use std::os::fd::{AsFd, AsRawFd};

use rustix::process::{Resource, getrlimit};

/// Under a lower limit than this, the reserves shrink in proportion.
const AMPLE_LIMIT: u64 = 512;

/// How many descriptors one use of sockets leaves to the others.
#[derive(Clone, Copy)]
pub(crate) struct Reserve(u64);

impl Reserve {
    pub const FROM_CLIENTS: Self = Self(128);
    pub const FROM_CALLS: Self = Self(64);
    pub const FROM_OPERATORS: Self = Self(32);

    /// The limit of open files, if a socket that has just been opened lies within the reserve.
    pub fn breached_by(self, socket: impl AsFd) -> Option<u64> {
        let (limit, number) = (getrlimit(Resource::Nofile).current?, socket.as_fd().as_raw_fd());
        let kept = self.0 * limit.min(AMPLE_LIMIT) / AMPLE_LIMIT;
        (u64::from(number.cast_unsigned()) + kept >= limit).then_some(limit)
    }
}
