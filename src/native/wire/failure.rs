//! Why the service refused a request or ended a session.

use serde::{Deserialize, Serialize};

/// A number rather than an enum, so that an old client can still show a failure that is new to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Code(pub u16);

impl Code {
    /// A request that makes no sense, or is of an unknown kind.
    #[cfg(feature = "server")]
    pub const BAD_REQUEST: Self = Self(1);
    pub const UNAUTHENTICATED: Self = Self(2);
    pub const DENIED: Self = Self(3);
    /// The service cannot do it now: it is stopping, or throttles logins.
    pub const UNAVAILABLE: Self = Self(4);
    /// The subject is the address that serves the channel.
    pub const MOVED: Self = Self(5);
    pub const NO_SUCH_CHANNEL: Self = Self(6);
    pub const NO_SUCH_GROUP: Self = Self(7);
    pub const CLIENT_ID_IN_USE: Self = Self(8);
    /// The client state exists with another group, sharing mode or order.
    pub const STATE_MISMATCH: Self = Self(9);
    pub const FORBIDDEN_TYPE: Self = Self(10);
    pub const INVALID_FILTER: Self = Self(11);
    pub const INVALID_QOS: Self = Self(12);
    /// A guaranteed event for a channel that stores nothing.
    pub const CANNOT_STORE: Self = Self(13);
    /// A queue, a disk or a count of clients is at its limit.
    pub const FULL: Self = Self(14);
    /// The batch that this one requires was not accepted.
    pub const OUT_OF_ORDER: Self = Self(15);
    /// The subject is the reason, as the service's log words it.
    pub const TORN_DOWN: Self = Self(16);
    /// The store could not write.
    pub const STORE_FAILED: Self = Self(17);
    /// An event's data does not fit the shape of its type.
    pub const UNFIT_DATA: Self = Self(18);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub code: Code,
    /// For people.
    pub detail: String,
    /// For programs; empty unless the code says what it holds.
    pub subject: String,
}
