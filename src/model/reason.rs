//! Why proxies and events go.

/// Why a proxy was destroyed, or a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Reason {
    ClientRequest,
    Inactivity,
    /// Nobody connected to it within the service's idle limit.
    NeverConnected,
    PeerDisconnected,
    ObjectNotExist,
    DeliveryFailed,
    ReconnectsExhausted,
    PingFailed,
    /// The access rules no longer allow calling its peer.
    AccessDenied,
    AdminDestroyed,
    ChannelDestroyed,
    ConnectionClosed,
    Operator,
    /// The service is stopping, or the channel is moving to another node.
    Shutdown,
}

impl Reason {
    pub const ALL: [Self; 14] = [
        Self::ClientRequest,
        Self::Inactivity,
        Self::NeverConnected,
        Self::PeerDisconnected,
        Self::ObjectNotExist,
        Self::DeliveryFailed,
        Self::ReconnectsExhausted,
        Self::PingFailed,
        Self::AccessDenied,
        Self::AdminDestroyed,
        Self::ChannelDestroyed,
        Self::ConnectionClosed,
        Self::Operator,
        Self::Shutdown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ClientRequest => "client_request",
            Self::Inactivity => "inactivity",
            Self::NeverConnected => "never_connected",
            Self::PeerDisconnected => "peer_disconnected",
            Self::ObjectNotExist => "object_not_exist",
            Self::DeliveryFailed => "delivery_failed",
            Self::ReconnectsExhausted => "reconnects_exhausted",
            Self::PingFailed => "ping_failed",
            Self::AccessDenied => "access_denied",
            Self::AdminDestroyed => "admin_destroyed",
            Self::ChannelDestroyed => "channel_destroyed",
            Self::ConnectionClosed => "connection_closed",
            Self::Operator => "operator",
            Self::Shutdown => "shutdown",
        }
    }
}

/// Why a consumer did not get an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DropReason {
    Filtered,
    Expired,
    /// A queue limit, the memory ceiling or a disk quota.
    Overflow,
    /// The consumer's protocol version or code set cannot carry it.
    Unencodable,
    Teardown,
    /// The consumer refused it MaxEventRetries times.
    Rejected,
    /// An operator emptied the queue.
    Purged,
    /// The store no longer has it.
    Unreadable,
    /// It was volatile, and the service stopped or the channel moved to another node.
    Shutdown,
    /// It was volatile, and the service died. How many there were is not known.
    Crash,
    /// An operator moved it out of the way.
    Skipped,
    /// A bridge could not bring it from another service.
    Bridge,
    /// It was asked for from the past, and the channel no longer has it.
    NotKept,
}

impl DropReason {
    pub const ALL: [Self; 13] = [
        Self::Filtered,
        Self::Expired,
        Self::Overflow,
        Self::Unencodable,
        Self::Teardown,
        Self::Rejected,
        Self::Purged,
        Self::Unreadable,
        Self::Shutdown,
        Self::Crash,
        Self::Skipped,
        Self::Bridge,
        Self::NotKept,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Filtered => "filtered",
            Self::Expired => "expired",
            Self::Overflow => "overflow",
            Self::Unencodable => "unencodable",
            Self::Teardown => "teardown",
            Self::Rejected => "rejected",
            Self::Purged => "purged",
            Self::Unreadable => "unreadable",
            Self::Shutdown => "shutdown",
            Self::Crash => "crash",
            Self::Skipped => "skipped",
            Self::Bridge => "bridge",
            Self::NotKept => "not_kept",
        }
    }
}
