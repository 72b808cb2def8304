//! What can go wrong in running the service.

use std::fmt::Display;
use std::io;

/// Why the service could not start, reload or stop. Its text is one line that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, a declaration or a certificate is wrong.
    #[error("{0}")]
    Config(String),
    /// A port, a file, a thread or the store could not be had.
    #[error("{0}")]
    Io(io::Error),
}

impl Error {
    pub(crate) fn config(cause: impl Display) -> Self {
        Self::Config(cause.to_string())
    }

    pub(crate) fn other(cause: impl Display) -> Self {
        Self::Io(io::Error::other(cause.to_string()))
    }

    pub(crate) fn io(attempt: impl Display, cause: io::Error) -> Self {
        Self::Io(io::Error::new(cause.kind(), format!("{attempt}: {cause}")))
    }
}
