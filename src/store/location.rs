//! Where a store is.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::embedded::Embedded;
use super::postgres::{Directory, Postgres, PostgresUrl};
use super::rows::Rows;
use super::{Result, StoreError};

#[derive(Clone, Debug)]
pub(crate) enum Location {
    /// The embedded store in a data directory.
    Embedded(PathBuf),
    Postgres(PostgresUrl),
}

/// What to do where there is no store yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Missing {
    Create,
    Refuse,
}

impl Missing {
    pub(super) fn error() -> StoreError {
        StoreError::Unusable("there is no store here".into())
    }
}

impl Location {
    /// Reads a `postgres://` URL or a directory's path. An error never quotes the text.
    pub fn parse(text: &str) -> Result<Self> {
        let is_path = !text.is_empty() && !text.contains("://") && !text.contains("password=");
        if is_path { Ok(Self::Embedded(text.into())) } else { Self::database(text) }
    }

    /// Like [`Self::parse`], where a directory will not do.
    pub fn database(url: &str) -> Result<Self> {
        match url.split_once("://") {
            Some(("postgres" | "postgresql", _)) => PostgresUrl::parse(url).map(Self::Postgres),
            _ => Err(StoreError::Unusable("its URL must start with postgres://".into())),
        }
    }

    /// A cluster's directory, for an operator to change.
    pub async fn directory(&self) -> Result<Directory> {
        let Self::Postgres(url) = self else {
            return Err(StoreError::Unusable("that is not a cluster".into()));
        };
        Postgres::open_directory(url).await.map_err(|error| error.at(self))
    }

    pub(super) async fn open(&self, missing: Missing) -> Result<(Arc<dyn Rows>, Option<Arc<Directory>>)> {
        Ok(match self {
            Self::Embedded(dir) => (Arc::new(Embedded::open(dir, missing).await?), None),
            Self::Postgres(url) => {
                let (rows, directory) = Postgres::open(url, missing).await?;
                (Arc::new(rows), Some(Arc::new(directory)))
            }
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embedded(dir) => dir.display().fmt(out),
            Self::Postgres(url) => url.fmt(out),
        }
    }
}
