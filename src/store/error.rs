//! Why a store could not do what was asked.

use std::fmt::Display;
use std::io::{self, ErrorKind};

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Each variant carries the details, for people to read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the store's disk is full: {0}")]
    DiskFull(String),
    #[error("the store is in use by another process: {0}")]
    InUse(String),
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("the store was written by a newer version of cosnotify: {0}")]
    NewerFormat(String),
    /// Trying again may help.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// A wrong address, missing rights, or a target that is not empty.
    #[error("the store cannot be used: {0}")]
    Unusable(String),
    #[error("the store is closed")]
    Closed,
}

impl StoreError {
    pub fn from_io(error: &io::Error) -> Self {
        let cause = error.to_string();
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Self::DiskFull(cause)
            }
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof => Self::Damaged(cause),
            ErrorKind::PermissionDenied
            | ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::AlreadyExists
            | ErrorKind::ReadOnlyFilesystem => Self::Unusable(cause),
            _ => Self::Unavailable(cause),
        }
    }

    /// The details alone.
    pub(super) fn cause(&self) -> &str {
        match self {
            Self::DiskFull(cause)
            | Self::InUse(cause)
            | Self::Damaged(cause)
            | Self::NewerFormat(cause)
            | Self::Unavailable(cause)
            | Self::Unusable(cause) => cause,
            Self::Closed => "",
        }
    }

    /// Says where it happened.
    pub fn at(mut self, place: impl Display) -> Self {
        match &mut self {
            Self::DiskFull(cause)
            | Self::InUse(cause)
            | Self::Damaged(cause)
            | Self::NewerFormat(cause)
            | Self::Unavailable(cause)
            | Self::Unusable(cause) => *cause = format!("{place}: {cause}"),
            Self::Closed => {}
        }
        self
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::from_io(&error)
    }
}
