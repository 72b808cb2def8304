//! The default store: a journal of segment files in the data directory, and an index of it.
//!
//! A commit only appends to the journal, and large values stay there. So a commit costs one sync, and
//! the time to recover from a crash does not depend on how many bytes of events there are.

mod files;
mod frame;
mod free_space;
#[cfg(any(test, feature = "unstable-fuzzing"))]
pub(super) mod fuzzing;
mod index;
mod journal;
mod reserve;
mod segments;
mod upkeep;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::format::damaged;
use super::rows::{Batch, Key, Piece, Row, Rows};
use super::{Missing, Result, StoreError};
use crate::model::ChannelId;
use files::Files;
pub(crate) use files::lock_directory;
use upkeep::Upkeep;

const INDEX_NAME: &str = "index.redb";

pub(super) struct Embedded {
    files: Arc<Files>,
    upkeep: Mutex<Option<Upkeep>>,
}

impl Embedded {
    pub async fn open(dir: &Path, missing: Missing) -> Result<Self> {
        let dir = dir.to_owned();
        let files = Arc::new(
            blocking(move || Files::open(&dir, missing), || damaged("its files cannot be understood"))
                .await?,
        );
        Ok(Self { upkeep: Mutex::new(Some(Upkeep::start(&files)?)), files })
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let files = self.files.clone();
        // A panic does not show that the data is bad, so nothing is given up for it.
        blocking(move || work(&files), || StoreError::Unavailable("a read or a write panicked".into())).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
    panicked: fn() -> StoreError,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|error| Err(if error.is_panic() { panicked() } else { StoreError::Closed }))
}

/// Opens a file for writing. A new one is for its owner alone, as it will hold events or the secret.
fn private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

#[async_trait]
impl Rows for Embedded {
    async fn write(&self, batches: Vec<Batch>) -> Result<Vec<ChannelId>> {
        let (changes, fenced) = Batch::split_by_first_epoch(batches);
        let write = move |files: &Files| {
            let written = files.append(&mut files.journal.lock(), &changes);
            files.free_space.measure();
            written
        };
        self.run(write).await.map(|()| fenced)
    }

    async fn read(&self, keys: Range<Key>, limit: usize) -> Result<Vec<Row>> {
        self.run(move |files| files.read(&keys, limit)).await
    }

    async fn snapshot(&self, pieces: mpsc::Sender<Vec<Row>>) -> Result<()> {
        self.run(move |files| {
            let mut piece = Piece::default();
            for row in files.snapshot()? {
                if piece.add(row?).is_some_and(|full| pieces.blocking_send(full).is_err()) {
                    break;
                }
            }
            pieces.blocking_send(piece.rows).ok();
            Ok(())
        })
        .await
    }

    fn free_bytes(&self) -> Option<u64> {
        self.files.free_space.bytes()
    }

    async fn close(&self) {
        let upkeep = self.upkeep.lock().take();
        let closed = self.run(|files| {
            drop(upkeep);
            files.close()
        });
        if let Err(error) = closed.await {
            tracing::warn!(%error, "the store was not closed cleanly, and will recover when it is opened");
        }
    }
}
