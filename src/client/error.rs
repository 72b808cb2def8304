//! What can go wrong for a client.

use std::fmt;

use crate::native::wire::{Code, Failure};

/// The result of a client's operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Each text names the cause, for people.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address, a URL, a factory's file or a certificate cannot be used.
    #[error("{0}")]
    Settings(String),
    /// No service could be reached, or it cannot serve the channel at present.
    #[error("cannot reach the service: {0}")]
    Unreachable(String),
    /// The peer speaks another protocol, or no version of ours that this client does.
    #[error("protocol mismatch: {0}")]
    ProtocolMismatch(String),
    /// One end did not accept the other's certificate.
    #[error("TLS failed: {0}")]
    Tls(String),
    /// The service needs a credential, or did not accept the one given.
    #[error("{0}")]
    Unauthenticated(String),
    /// The user lacks the right.
    #[error("{0}")]
    Denied(String),
    /// The channel does not exist, and the service does not create channels on first use.
    #[error("{0}")]
    NoSuchChannel(String),
    /// The client group has not been declared.
    #[error("{0}")]
    NoSuchGroup(String),
    /// Another session holds the client id, and its state is not shared.
    #[error("{0}")]
    ClientIdInUse(String),
    /// The client state exists with another group, sharing mode or order.
    #[error("{0}")]
    StateMismatch(String),
    /// The document type is not publishable, is undeclared on a strict channel, or is not on the group's list.
    #[error("{0}")]
    ForbiddenType(String),
    /// A filter expression has a syntax error or exceeds a limit.
    #[error("{0}")]
    InvalidFilter(String),
    /// A QoS property is unknown, or cannot have the value.
    #[error("{0}")]
    InvalidQos(String),
    /// The channel cannot store, and was given a guaranteed event or a durable consumer.
    #[error("{0}")]
    CannotStore(String),
    /// A queue, a disk or a count of clients is at its limit in the service.
    #[error("{0}")]
    Full(String),
    /// The service's store could not write.
    #[error("{0}")]
    StoreFailed(String),
    /// The service refused for another reason.
    #[error("{0}")]
    Refused(String),
    /// The event was volatile, and the service could not be reached. If the connection broke under it, it may
    /// have arrived. The publisher goes on reconnecting.
    #[error("a volatile event was discarded: {0}")]
    Discarded(String),
    /// The connection broke after a guaranteed event was sent, and could not be restored to learn its fate.
    #[error("the event may or may not have been stored: {0}")]
    OutcomeUnknown(String),
    /// The client-side queue has reached its size limit.
    #[error("the client-side queue is full at {limit} bytes")]
    #[non_exhaustive]
    QueueFull {
        /// The limit, in bytes.
        limit: u64,
    },
    /// The client-side queue cannot be read or written.
    #[error("client-side queue: {0}")]
    Queue(String),
    /// A value cannot become an event's data, or the data does not fit its type's shape or the type asked for.
    #[error("{0}")]
    Data(String),
    /// The service ended the session.
    #[error("the service ended the session: {0}")]
    TornDown(Teardown),
    /// The publisher or consumer has been closed.
    #[error("the session is closed")]
    Closed,
}

/// Why the service ended a session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Teardown {
    /// No event passed for `MaxInactivityInterval`.
    Inactivity,
    /// An operator disconnected the session or destroyed the client.
    Operator,
    /// Another session of the same state destroyed it.
    ClientRequest,
    /// The client's admin was destroyed.
    AdminDestroyed,
    /// The channel was destroyed.
    ChannelDestroyed,
    /// Another reason, as the service's log words it.
    Other(String),
}

impl Teardown {
    fn named(name: String) -> Self {
        [Self::Inactivity, Self::Operator, Self::ClientRequest, Self::AdminDestroyed, Self::ChannelDestroyed]
            .into_iter()
            .find(|reason| reason.to_string() == name)
            .unwrap_or(Self::Other(name))
    }
}

impl fmt::Display for Teardown {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Inactivity => "inactivity",
            Self::Operator => "operator",
            Self::ClientRequest => "client_request",
            Self::AdminDestroyed => "admin_destroyed",
            Self::ChannelDestroyed => "channel_destroyed",
            Self::Other(name) => name,
        })
    }
}

impl Error {
    /// Whether the same request may succeed later with nothing changed on this side.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_)
                | Self::Discarded(_)
                | Self::Full(_)
                | Self::StoreFailed(_)
                | Self::QueueFull { .. }
        )
    }

    pub(super) fn from_failure(Failure { code, detail, subject }: Failure) -> Self {
        match code {
            Code::UNAUTHENTICATED => Self::Unauthenticated(detail),
            Code::DENIED => Self::Denied(detail),
            Code::UNAVAILABLE | Code::MOVED => Self::Unreachable(detail),
            Code::NO_SUCH_CHANNEL => Self::NoSuchChannel(detail),
            Code::NO_SUCH_GROUP => Self::NoSuchGroup(detail),
            Code::CLIENT_ID_IN_USE => Self::ClientIdInUse(detail),
            Code::STATE_MISMATCH => Self::StateMismatch(detail),
            Code::FORBIDDEN_TYPE => Self::ForbiddenType(detail),
            Code::INVALID_FILTER => Self::InvalidFilter(detail),
            Code::INVALID_QOS => Self::InvalidQos(detail),
            Code::CANNOT_STORE => Self::CannotStore(detail),
            Code::STORE_FAILED => Self::StoreFailed(detail),
            Code::UNFIT_DATA => Self::Data(detail),
            Code::FULL => Self::Full(detail),
            Code::TORN_DOWN => Self::TornDown(Teardown::named(subject)),
            _ => Self::Refused(detail),
        }
    }

    pub(super) fn too_large(bytes: usize, limit: usize) -> Self {
        Self::Data(format!("an event of {bytes} bytes is over the limit of {limit}"))
    }

    pub(super) fn unexpected_reply() -> Self {
        Self::ProtocolMismatch("the service's answer does not fit the request".into())
    }
}
