//! How a call can fail.

use std::io;

use super::Reply;
use crate::cdr;
use crate::orb::exception::{ExceptionKind, SystemException};
use crate::orb::message::ProtocolError;

/// Why a connection will bring no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Lost {
    /// The request has not run.
    #[error("the peer closed the connection before the call")]
    Closed,
    #[error("the connection broke during the call")]
    Broken,
    #[error("the peer could not read the request")]
    Rejected,
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error("the reference has no IIOP address")]
    NoAddress,
    #[error("cannot connect to {address}: {source}")]
    Unreachable { address: String, source: io::Error },
    #[error(transparent)]
    Lost(#[from] Lost),
    #[error("the call was forwarded too often")]
    ForwardLoop,
    /// Nothing was sent.
    #[error("the arguments cannot be encoded for this peer: {0}")]
    Unencodable(cdr::Error),
    #[error("the reply is unreadable: {0}")]
    BadReply(#[from] cdr::Error),
    #[error("{0}")]
    System(SystemException),
    #[error("{id}")]
    User { id: String, members: Box<Reply> },
}

impl CallError {
    /// The system exception that an ORB would raise for this.
    pub fn kind(&self) -> ExceptionKind {
        match self {
            Self::NoAddress => ExceptionKind::InvObjref,
            Self::Unreachable { .. } | Self::ForwardLoop | Self::Lost(Lost::Closed) => {
                ExceptionKind::Transient
            }
            Self::Lost(_) => ExceptionKind::CommFailure,
            Self::Unencodable(_) => ExceptionKind::DataConversion,
            Self::BadReply(_) => ExceptionKind::Marshal,
            Self::System(exception) => exception.kind,
            Self::User { .. } => ExceptionKind::Unknown,
        }
    }
}
