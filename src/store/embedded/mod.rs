//! The default store: one redb file in the data directory.

mod file;
mod space;

use std::fs::{self, File, TryLockError};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::{Mutex, RwLock};
use redb::Database;
use tokio::sync::mpsc;

use super::format::{damaged, key};
use super::rows::{Batch, Key, Piece, Row, Rows};
use super::{Missing, Result, StoreError};
use crate::model::ChannelId;
use space::Space;

const FILE_NAME: &str = "store.redb";
const LOCK_NAME: &str = "lock";
/// After a failure, the least time before the file is opened again.
const REOPEN_AFTER: Duration = Duration::from_millis(200);

pub(super) struct Embedded(Arc<Shared>);

struct Shared {
    path: PathBuf,
    state: RwLock<State>,
    space: Mutex<Space>,
    /// Held for as long as the store is open, even while its file is not.
    lock: File,
}

enum State {
    Open(Database),
    /// After a failed write redb's picture of the file is void, and only opening it again restores that.
    Failed(StoreError, Instant),
    Closed,
}

impl Embedded {
    pub async fn open(dir: &Path, missing: Missing) -> Result<Self> {
        let dir = dir.to_owned();
        Ok(Self(Arc::new(blocking(move || Shared::open(&dir, missing)).await?)))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        blocking(move || work(&shared)).await
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| {
        Err(if error.is_panic() { damaged("its file cannot be understood") } else { StoreError::Closed })
    })
}

impl Shared {
    fn open(dir: &Path, missing: Missing) -> Result<Self> {
        let path = std::path::absolute(dir.join(FILE_NAME))?;
        if missing == Missing::Refuse && !path.try_exists()? {
            return Err(Missing::error());
        }
        fs::create_dir_all(dir)?;
        let lock = File::options().write(true).create(true).truncate(false).open(dir.join(LOCK_NAME))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse("the directory is locked".into()),
            TryLockError::Error(error) => error.into(),
        })?;
        if !path.try_exists()? {
            file::create(&path)?;
        }
        let database = file::open(&path)?;
        let space = Mutex::new(Space::new(file::used_bytes(&database)?));
        Ok(Self { path, state: RwLock::new(State::Open(database)), space, lock })
    }

    fn with_database<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        if matches!(&*self.state.read(), State::Failed(..)) {
            self.reopen();
        }
        let outcome = match &*self.state.read() {
            State::Open(database) => work(database),
            State::Failed(error, _) => return Err(error.clone()),
            State::Closed => return Err(StoreError::Closed),
        };
        if let Err(error) = &outcome {
            let mut state = self.state.write();
            if matches!(*state, State::Open(_)) {
                *state = State::Failed(error.clone(), Instant::now());
            }
        }
        outcome
    }

    fn reopen(&self) {
        let mut state = self.state.write();
        if matches!(*state, State::Failed(_, since) if since.elapsed() >= REOPEN_AFTER) {
            let opened = file::open(&self.path).and_then(|database| {
                *self.space.lock() = Space::new(file::used_bytes(&database)?);
                Ok(database)
            });
            *state = opened.map_or_else(|error| State::Failed(error, Instant::now()), State::Open);
        }
    }
}

#[async_trait]
impl Rows for Embedded {
    async fn write(&self, batches: Vec<Batch>) -> Result<Vec<ChannelId>> {
        let (changes, fenced) = Batch::split_by_first_epoch(batches);
        self.run(move |shared| {
            shared
                .with_database(|database| file::write(database, &changes, |by| shared.space.lock().grow(by)))
        })
        .await?;
        Ok(fenced)
    }

    async fn read(&self, keys: Range<Key>, limit: usize) -> Result<Vec<Row>> {
        self.run(move |shared| shared.with_database(|database| file::read(database, &keys, limit))).await
    }

    async fn snapshot(&self, pieces: mpsc::Sender<Vec<Row>>) -> Result<()> {
        self.run(move |shared| {
            let mut piece = Piece::default();
            for row in shared.with_database(|database| file::scan(database, &key::everything()))? {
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
        self.0.space.lock().free_bytes(&self.0.path)
    }

    async fn close(&self) {
        let closed = self.run(|shared| {
            let state = std::mem::replace(&mut *shared.state.write(), State::Closed);
            let closed = if let State::Open(database) = state { database.close() } else { Ok(()) };
            shared.lock.unlock()?;
            Ok(closed?)
        });
        if let Err(error) = closed.await {
            tracing::warn!(%error, "the store was not closed cleanly, and will be repaired when it is opened");
        }
    }
}
