//! An open data directory, and the blocking work on it. Locks are taken in the order of the fields.

use std::fs::{self, File, TryLockError};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::frame::Address;
use super::free_space::FreeSpace;
use super::index::Index;
use super::journal::Journal;
use super::reserve::Reserve;
use super::segments::Segments;
use super::{INDEX_NAME, private_file};
use crate::store::format::{damaged, key};
use crate::store::rows::{Change, Key, Row};
use crate::store::{Missing, Result, StoreError};

const LOCK_NAME: &str = "lock";

pub(super) struct Files {
    /// `None` once closed.
    pub journal: Mutex<Option<Journal>>,
    /// `None` after an error, which voids redb's picture of its file, and once closed.
    index: Mutex<Option<Index>>,
    pub progress: Mutex<Progress>,
    /// Signalled when `progress` becomes dirty, gains a segment or is stopping.
    pub wake: Condvar,
    pub segments: Segments,
    pub free_space: FreeSpace,
    pub reserve: Reserve,
    /// Each snapshot holds a clone, which keeps segments from being removed.
    pub pin: Arc<()>,
    index_path: PathBuf,
    lock: File,
}

pub(super) struct Progress {
    /// The end of what is durable in the journal.
    pub end: Address,
    /// There is work for a checkpoint.
    pub dirty: bool,
    pub stopping: bool,
    closed: bool,
}

/// Keeps other processes out of a data directory for as long as the file is open.
pub(crate) fn lock_directory(dir: &Path) -> Result<File> {
    let lock = private_file(&dir.join(LOCK_NAME))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => StoreError::InUse("the directory is locked".into()),
        TryLockError::Error(error) => error.into(),
    })?;
    Ok(lock)
}

impl Files {
    pub fn open(dir: &Path, missing: Missing) -> Result<Self> {
        let dir = std::path::absolute(dir)?;
        let (index_path, segments) = (dir.join(INDEX_NAME), Segments::new(&dir));
        if missing == Missing::Refuse && !index_path.try_exists()? {
            return Err(Missing::error());
        }
        fs::create_dir_all(&dir)?;
        let lock = lock_directory(&dir)?;
        let reserve = Reserve::new(&dir);
        reserve.release(0);
        if !index_path.try_exists()? {
            if !segments.list()?.is_empty() {
                return Err(damaged(format!("{INDEX_NAME} is missing")));
            }
            Index::create(&index_path)?;
            // The directory itself may be new. Its parent need not be readable.
            dir.parent().map(|parent| File::open(parent).and_then(|parent| parent.sync_all()));
        }
        let (index, end) = Index::open(&index_path, &segments)?;
        reserve.refill();
        Ok(Self {
            journal: Mutex::new(Some(Journal::new(segments.clone(), end))),
            index: Mutex::new(Some(index)),
            progress: Mutex::new(Progress { end, dirty: true, stopping: false, closed: false }),
            wake: Condvar::new(),
            free_space: FreeSpace::new(segments.clone()),
            segments,
            reserve,
            pin: Arc::default(),
            index_path,
            lock,
        })
    }

    /// `journal` is the locked field of that name.
    pub fn append(&self, journal: &mut Option<Journal>, changes: &[Change]) -> Result<()> {
        let journal = journal.as_mut().ok_or(StoreError::Closed)?;
        if changes.is_empty() {
            return Ok(());
        }
        let bytes = |change: &Change| match change {
            Change::Put(row) | Change::Add(row) => row.bytes() as u64,
            Change::Delete(keys) => (keys.start.len() + keys.end.len()) as u64,
        };
        let end = match journal.append(changes).map_err(StoreError::from) {
            Err(StoreError::DiskFull(_)) if self.reserve.release(changes.iter().map(bytes).sum()) => {
                journal.append(changes)?
            }
            appended => appended?,
        };
        let mut progress = self.progress.lock();
        if !progress.dirty || progress.end.segment != end.segment {
            self.wake.notify_one();
        }
        (progress.end, progress.dirty) = (end, true);
        Ok(())
    }

    /// Runs `work` on an index that has every commit so far.
    pub fn with_index<T>(&self, mut work: impl FnMut(&mut Index) -> Result<T>) -> Result<T> {
        match self.try_with_index(&mut work) {
            Err(StoreError::DiskFull(_)) if self.reserve.release(0) => self.try_with_index(work),
            outcome => outcome,
        }
    }

    fn try_with_index<T>(&self, work: impl FnOnce(&mut Index) -> Result<T>) -> Result<T> {
        let mut slot = self.index.lock();
        let Progress { end, closed: false, .. } = *self.progress.lock() else {
            return Err(StoreError::Closed);
        };
        let mut index = slot.take().map_or_else(|| Index::reopen(&self.index_path, &self.segments), Ok)?;
        index.catch_up(end)?;
        let outcome = work(&mut index)?;
        *slot = Some(index);
        Ok(outcome)
    }

    pub fn read(&self, keys: &Range<Key>, limit: usize) -> Result<Vec<Row>> {
        self.with_index(|index| index.scan(keys)?.take(limit).collect())
    }

    /// All rows as they are now, whatever is written later.
    pub fn snapshot(&self) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
        let pin = self.pin.clone();
        let rows = self.with_index(|index| index.scan(&key::everything()))?;
        Ok(rows.inspect(move |_| _ = Arc::as_ptr(&pin)))
    }

    pub fn close(&self) -> Result<()> {
        if self.journal.lock().take().is_none() {
            return Ok(());
        }
        let checkpoint = self.with_index(Index::checkpoint);
        let mut index = self.index.lock();
        self.progress.lock().closed = true;
        let closed = index.take().map_or(Ok(()), Index::close);
        self.lock.unlock()?;
        checkpoint.and(closed)
    }
}
