//! Refusals, as the protocol words them.

use std::fmt::Display;
use std::sync::Arc;

use crate::access::Denied;
use crate::broker::{Error, NotAdmitted};
use crate::model::{Node, Reason};
use crate::native::wire::{Code, Failure};
use crate::net::Service;

/// A text may quote a client's input, which may be as long as a whole message.
const MAX_DETAIL_CHARS: usize = 2_000;

impl Failure {
    pub(super) fn new(code: Code, detail: impl Display) -> Self {
        Self {
            code,
            detail: detail.to_string().chars().take(MAX_DETAIL_CHARS).collect(),
            subject: String::new(),
        }
    }

    /// Sends the client to the same service of another node.
    pub(super) fn moved(node: Arc<Node>, service: Service) -> Self {
        let scheme = match service {
            Service::Native => "tcp",
            Service::SslNative => "tls",
            tunnel => tunnel.name(),
        };
        match node.address(service.name()).map(|address| format!("{scheme}://{address}")) {
            Some(subject) => Self { subject, ..Self::new(Code::MOVED, Error::Elsewhere(node)) },
            None => Self::new(
                Code::UNAVAILABLE,
                format!("{}, which has no {service} service", Error::Elsewhere(node)),
            ),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match &error {
            // A client that is told that its connection has closed was displaced by an attempt that it had
            // given up, and should open again.
            Error::ShuttingDown
            | Error::Ended(Reason::Shutdown | Reason::ConnectionClosed)
            | Error::Gone
            | Error::Moving
            | Error::InDoubt => Code::UNAVAILABLE,
            Error::Ended(reason) => {
                return Self { subject: reason.name().into(), ..Self::new(Code::TORN_DOWN, &error) };
            }
            Error::NotOwner(_) | Error::NotMember(_) => Code::DENIED,
            Error::NoSuchChannel(_) => Code::NO_SUCH_CHANNEL,
            Error::NoSuchGroup(_) => Code::NO_SUCH_GROUP,
            Error::ClientIdTaken(_) | Error::NameTaken(_) => Code::CLIENT_ID_IN_USE,
            Error::ModeMismatch { .. } => Code::STATE_MISMATCH,
            Error::ForbiddenType { .. } => Code::FORBIDDEN_TYPE,
            Error::InvalidConstraint { .. } => Code::INVALID_FILTER,
            Error::Qos(_) | Error::NotKept(_) => Code::INVALID_QOS,
            Error::CannotStore | Error::CannotStoreClient => Code::CANNOT_STORE,
            Error::OutOfOrder => Code::OUT_OF_ORDER,
            Error::Store(_) => Code::STORE_FAILED,
            Error::LimitExceeded { .. } | Error::TooMany { .. } => Code::FULL,
            other if other.is_temporary() => Code::FULL,
            _ => Code::BAD_REQUEST,
        };
        Self::new(code, error)
    }
}

impl From<NotAdmitted> for Failure {
    fn from(refusal: NotAdmitted) -> Self {
        match refusal {
            NotAdmitted::Denied(denied) => denied.into(),
            NotAdmitted::Broker(error) => error.into(),
        }
    }
}

impl From<Denied> for Failure {
    fn from(denied: Denied) -> Self {
        let code = match denied {
            Denied::CredentialNeeded | Denied::BadCredential => Code::UNAUTHENTICATED,
            Denied::Throttled => Code::UNAVAILABLE,
            Denied::Forbidden(_) => Code::DENIED,
            Denied::OverCap(_) => Code::FULL,
        };
        Self::new(code, denied)
    }
}
