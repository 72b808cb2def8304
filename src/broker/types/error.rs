//! Why a call on the service was refused.

use std::sync::Arc;

use crate::filter::SyntaxError;
use crate::model::{EventType, Node, QosErrors, QosName, Reason};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Names from clients are quoted, so that they stay text in a log.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Error {
    #[error("the object does not exist")]
    Gone,
    #[error("the session has ended: {}", .0.name())]
    Ended(Reason),
    #[error("the proxy is not connected")]
    NotConnected,
    #[error("the proxy is already connected")]
    AlreadyConnected,
    #[error("the proxy is already suspended")]
    AlreadySuspended,
    #[error("the proxy is not suspended")]
    AlreadyActive,
    #[error("a push consumer or a pull supplier cannot be nil")]
    NilPeer,
    #[error("this kind of client does not have that operation")]
    WrongKind,
    #[error("{0}")]
    Qos(QosErrors),
    #[error("{0}")]
    AdminProperties(QosErrors),
    #[error("the channel is at its {} of {limit}", property.name())]
    LimitExceeded { property: QosName, limit: u64 },
    #[error("too many {what}: the limit is {limit}")]
    TooMany { what: &'static str, limit: usize },
    #[error("a name must have from 1 to {MAX_NAME_BYTES} bytes, and a channel's may have no NUL")]
    BadName,
    #[error("the name {0:?} is taken")]
    NameTaken(String),

    #[error("the object holds no such filter")]
    FilterNotFound,
    #[error("the filter has no constraint {0}")]
    ConstraintNotFound(u32),
    #[error("the filter has no such callback")]
    CallbackNotFound,
    /// `index` is the constraint's place in the call.
    #[error("invalid constraint: {cause}")]
    InvalidConstraint { index: usize, cause: SyntaxError },
    #[error("the grammar {0:?} is not known; use EXTENDED_TCL")]
    InvalidGrammar(String),

    #[error("the client id {0:?} is in use by another session, and its state is not shared")]
    ClientIdTaken(String),
    #[error("the client id {0:?} belongs to another user")]
    NotOwner(String),
    #[error("the client {name:?} was created with another {what}, {was:?}")]
    ModeMismatch { name: String, what: &'static str, was: String },
    #[error("there is no client group {0:?}")]
    NoSuchGroup(String),
    #[error("this user may not join the client group {0:?}")]
    NotMember(String),
    #[error("the type {:?} {why}", event_type.to_string())]
    ForbiddenType { event_type: EventType, why: &'static str },
    #[error("there is no channel {0:?}")]
    NoSuchChannel(String),
    #[error("{0}")]
    NotKept(&'static str),
    #[error("the consumer is still being sent a part of the past; purging its queue ends that")]
    CatchingUp,
    #[error("there is no dead letter {0}")]
    NoSuchDeadLetter(u64),

    #[error("the channel is at its MaxQueueLength, and rejects new events")]
    QueueFull,
    #[error("the service is at its memory ceiling, and the channel rejects new events")]
    MemoryFull,
    #[error("{0}")]
    QuotaFull(String),
    #[error("{0}")]
    DiskFull(String),
    #[error("the remote filter at {0} cannot be asked: {1}")]
    FilterUnreachable(Arc<str>, String),
    #[error("the channel's EventReliability is BestEffort, so it cannot take a guaranteed event")]
    CannotStore,
    #[error(
        "the channel's ConnectionReliability is BestEffort, so it cannot keep a durable client over a restart; \
         use a Persistent channel, or the client group \"transient\""
    )]
    CannotStoreClient,
    #[error("an earlier batch of this publisher was refused, and must be sent again first")]
    OutOfOrder,
    #[error("the store failed: {0}")]
    Store(String),
    #[error("the service is shutting down")]
    ShuttingDown,
    #[error("the channel is served by the node {:?}", .0.name)]
    Elsewhere(Arc<Node>),
    #[error("no node can serve the channel at present: it is moving, or the cluster's database is away")]
    Moving,
    #[error("the cluster's database does not answer, and may or may not have stored the request")]
    InDoubt,
}

const MAX_NAME_BYTES: usize = 1024;

impl Error {
    pub fn check_name(name: Option<&str>) -> Result<()> {
        if name.is_some_and(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
            Err(Self::BadName)
        } else {
            Ok(())
        }
    }

    /// A cluster lists its channels in columns of text, which cannot hold a NUL.
    pub fn check_channel_name(name: Option<&str>) -> Result<()> {
        if name.is_some_and(|name| name.contains('\0')) { Err(Self::BadName) } else { Self::check_name(name) }
    }

    /// Whether the same events may be accepted if they are offered again later.
    pub fn is_temporary(&self) -> bool {
        use Error::*;
        matches!(
            self,
            QueueFull
                | MemoryFull
                | QuotaFull(_)
                | DiskFull(_)
                | FilterUnreachable(..)
                | OutOfOrder
                | Store(_)
                | ShuttingDown
                | Moving
                | InDoubt
        )
    }
}

/// Checks that there is room for one more.
pub(in crate::broker) fn within(what: &'static str, count: usize, limit: usize) -> Result<()> {
    if count < limit { Ok(()) } else { Err(Error::TooMany { what, limit }) }
}

/// Ids are IDL longs, and are never used twice.
pub(in crate::broker) fn next_id(what: &'static str, last: &mut u32) -> Result<u32> {
    within(what, *last as usize, i32::MAX as usize)?;
    *last += 1;
    Ok(*last)
}
