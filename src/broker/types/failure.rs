//! How a call to a peer can fail.

use crate::model::TimeT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// The peer raised Disconnected.
    Disconnected,
    NotExist,
    /// The peer answered with some other exception.
    Raised,
    /// The peer answered that it has not run the call, and would not have run it with other events either.
    Declined,
    /// No call was made, because the access rules forbid it.
    Forbidden,
    /// No connection could be made.
    Unreachable,
    /// The deadline passed, or the connection was lost in mid-call. The peer may be alive.
    Unanswered,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub kind: FailureKind,
    /// The exception's short name, such as `TRANSIENT`, or what the access rules say.
    pub name: String,
    /// The peer asks not to be called again sooner.
    pub retry_after: Option<TimeT>,
}

impl Failure {
    pub fn new(kind: FailureKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), retry_after: None }
    }

    pub fn timeout() -> Self {
        Self::new(FailureKind::Unanswered, "TIMEOUT")
    }
}
