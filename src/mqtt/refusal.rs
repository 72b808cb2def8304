//! Why something is refused, as a reason code of MQTT 5 and in words.

use std::fmt::Display;

use crate::access::Denied;
use crate::broker::{Error, NotAdmitted};
use crate::model::Reason;

/// Each has one number in all packets that may carry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Code {
    Malformed = 0x81,
    ProtocolError = 0x82,
    Other = 0x83,
    UnsupportedVersion = 0x84,
    BadClientId = 0x85,
    BadCredential = 0x86,
    NotAuthorized = 0x87,
    Unavailable = 0x88,
    Busy = 0x89,
    ShuttingDown = 0x8b,
    BadAuthenticationMethod = 0x8c,
    KeepAliveTimeout = 0x8d,
    TakenOver = 0x8e,
    BadTopicFilter = 0x8f,
    BadTopicAlias = 0x94,
    TooLarge = 0x95,
    QuotaExceeded = 0x97,
    AdministrativeAction = 0x98,
    BadPayload = 0x99,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Refusal {
    pub code: Code,
    pub cause: String,
}

impl Code {
    pub fn because(self, cause: impl Display) -> Refusal {
        const MAX_CAUSE_BYTES: usize = 1000;
        let mut cause = cause.to_string().replace('\0', "");
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        Refusal { code: self, cause }
    }
}

impl Refusal {
    /// Whether it is about the connection, and not about one message or subscription.
    pub fn ends_connection(&self) -> bool {
        matches!(self.code, Code::Busy | Code::ShuttingDown | Code::AdministrativeAction)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        use Error::*;
        let code = match error {
            ShuttingDown | Moving | Elsewhere(_) | Ended(Reason::Shutdown) => Code::ShuttingDown,
            Store(_) | InDoubt | FilterUnreachable(..) => Code::Busy,
            Gone | Ended(_) => Code::AdministrativeAction,
            NotOwner(_) | NotMember(_) | ForbiddenType { .. } => Code::NotAuthorized,
            BadName | NameTaken(_) | ClientIdTaken(_) | ModeMismatch { .. } => Code::BadClientId,
            QueueFull | MemoryFull | QuotaFull(_) | DiskFull(_) | LimitExceeded { .. } | TooMany { .. } => {
                Code::QuotaExceeded
            }
            _ => Code::Other,
        };
        code.because(error)
    }
}

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        let code = match denied {
            Denied::BadCredential => Code::BadCredential,
            Denied::CredentialNeeded | Denied::Forbidden(_) => Code::NotAuthorized,
            Denied::Throttled => Code::Unavailable,
            Denied::OverCap(_) => Code::QuotaExceeded,
        };
        code.because(denied)
    }
}

impl From<NotAdmitted> for Refusal {
    fn from(cause: NotAdmitted) -> Self {
        match cause {
            NotAdmitted::Denied(denied) => denied.into(),
            NotAdmitted::Broker(error) => error.into(),
        }
    }
}
