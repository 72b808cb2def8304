//! The client-side queue: a directory of events that the service has not yet taken.
//!
//! docs/storage.md describes its files.

mod files;
mod manifest;
mod segment;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use files::Files;
use parking_lot::Mutex;

use super::batch::Batch;
use super::storage::StorageRules;
use crate::client::{Error, Result};

/// What a queue held when it was opened.
pub(super) struct Found {
    pub client_id: String,
    pub source_id: Option<u64>,
    pub next_sequence: u64,
    pub events: u64,
    pub rules: StorageRules,
}

/// Keeps the file work off the runtime's threads. Only the dispatcher uses it, so the lock is never contended.
#[derive(Clone)]
pub(super) struct Queue(Arc<Mutex<Files>>);

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(Error::Closed))
}

impl Queue {
    /// `client_id` is the one to use if the queue is new.
    pub async fn open(
        directory: PathBuf,
        channel: String,
        client_id: String,
        limit: u64,
    ) -> Result<(Self, Found)> {
        let (files, found) = blocking(move || Files::open(directory, channel, client_id, limit)).await?;
        Ok((Self(Arc::new(Mutex::new(files))), found))
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Files) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let files = self.0.clone();
        blocking(move || work(&mut files.lock())).await
    }

    /// Stores batches with one sync, and gives each back with its result.
    pub async fn append(&self, batches: Vec<Batch>) -> Vec<(Batch, Result<()>)> {
        if batches.is_empty() {
            return Vec::new();
        }
        let append = |files: &mut Files| {
            let results = files.append(&batches);
            Ok(batches.into_iter().zip(results).collect())
        };
        self.with(append).await.unwrap_or_default()
    }

    pub fn has_unread(&self) -> bool {
        self.0.lock().has_unread()
    }

    /// The next batches, oldest first.
    pub async fn read(&self) -> Result<Vec<Batch>> {
        self.with(Files::read).await
    }

    /// The events up to this number are needed no more.
    pub async fn release(&self, sequence: u64) -> Result<()> {
        let frees_a_file = self.0.lock().release(sequence);
        if frees_a_file { self.with(Files::prune).await } else { Ok(()) }
    }

    /// Makes sure that no later publisher on this directory uses numbers up to this one.
    pub async fn reserve(&self, sequence: u64) -> Result<()> {
        let reserved = self.0.lock().is_reserved(sequence);
        if reserved { Ok(()) } else { self.with(move |files| files.reserve(sequence)).await }
    }

    /// Stores what the next publisher must know, before anything is sent.
    pub async fn remember(&self, source_id: u64, rules: StorageRules) -> Result<()> {
        self.with(move |files| files.remember(source_id, rules)).await
    }

    /// Keeps an event that the service will not take where a person can find it.
    pub async fn set_aside(&self, payload: Vec<u8>, cause: String) -> Result<()> {
        self.with(move |files| files.set_aside(&payload, &cause)).await
    }
}
