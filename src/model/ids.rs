//! How objects and events are named.

use std::fmt;

use super::Utc;

/// A channel's number within the service.
pub(crate) type ChannelId = u32;
/// An admin's number within its side of a channel. The default admin is 0.
pub(crate) type AdminId = u32;
/// A proxy's number within its admin.
pub(crate) type ProxyId = u32;
/// An event's place in its channel's log. Positions rise with arrival and may have gaps.
pub(crate) type Position = u64;

/// Names one object for good. Unlike the numbers that clients see, it is not used again after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Uid(pub u64);

impl fmt::Display for Uid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Draws ids from the wall clock, so that they differ from those of an earlier run that stored nothing.
#[derive(Debug, Default)]
pub(crate) struct UidSource {
    last: u64,
}

impl UidSource {
    pub fn next(&mut self, now: Utc) -> Uid {
        self.last = now.0.max(self.last + 1);
        Uid(self.last)
    }

    /// Keeps later ids above one that was stored, in case the clock has been set back.
    pub fn observe(&mut self, used: Uid) {
        self.last = self.last.max(used.0);
    }
}

/// The kind of client that an admin or a proxy serves. A CORBA proxy *supplier* serves a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Side {
    Consumer,
    Supplier,
}

impl Side {
    pub fn opposite(self) -> Self {
        match self {
            Self::Consumer => Self::Supplier,
            Self::Supplier => Self::Consumer,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Consumer => "consumer",
            Self::Supplier => "supplier",
        }
    }
}
