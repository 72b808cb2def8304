//! Why CDR could not be read or written.

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("the data ends in the middle of a value")]
    Truncated,
    #[error("a count of {0} is more than the remaining bytes can hold")]
    Count(u32),
    #[error("malformed data: {0}")]
    Malformed(&'static str),
    /// Well-formed, but beyond one of our bounds.
    #[error("limit exceeded: {0}")]
    Limit(&'static str),
    /// Text that is not valid in its code set, or that the target code set lacks.
    #[error("text cannot be converted: {0}")]
    Conversion(&'static str),
    #[error("wide text needs GIOP 1.1 or later, and a peer that has a code set for it")]
    #[cfg(feature = "server")]
    WideTextIllegal,
}
