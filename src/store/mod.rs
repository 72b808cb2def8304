//! Keeps channels and their events across restarts.
//!
//! A backend only provides ordered [`rows::Rows`]. [`Store`] maps records onto them, in one format for all.

mod backup;
mod catalog;
mod check;
mod commit;
mod embedded;
mod error;
#[cfg(test)]
mod faults;
mod format;
#[cfg(any(test, feature = "unstable-fuzzing"))]
pub(crate) mod fuzzing;
mod load;
mod location;
mod memory;
mod outage;
mod postgres;
mod rows;
mod spill;
#[cfg(test)]
mod tests;
mod transfer;

use std::sync::Arc;

use bytes::Bytes;

pub(crate) use embedded::lock_directory;
use error::Result;
pub(crate) use error::StoreError;
#[cfg(test)]
pub(crate) use faults::Faults;
pub(crate) use format::key::Table;
use format::{damaged, key};
pub(crate) use location::{Location, Missing};
pub(crate) use outage::until_available;
pub(crate) use postgres::{
    CommandError, Directory, Member, NodeCommand, NodeState, Placement, Revisions, Run, SharedPass, View,
};
pub(crate) use rows::Batch;
use rows::{Change, Row, Rows};
pub(crate) use spill::SpillFile;
#[cfg(all(test, feature = "postgres-tests"))]
pub(crate) use tests::postgres::new_database;

type Secret = [u8; 16];

/// A handle on a store.
#[derive(Clone)]
pub(crate) struct Store {
    rows: Arc<dyn Rows>,
    directory: Option<Arc<Directory>>,
    secret: Secret,
}

impl Store {
    /// Opens the embedded store in `dir`, and makes it if there is none.
    #[cfg(test)]
    pub async fn open(dir: &std::path::Path) -> Result<Self> {
        Self::at(&Location::Embedded(dir.into()), Missing::Create).await
    }

    /// Opens a store of either kind.
    pub async fn at(location: &Location, missing: Missing) -> Result<Self> {
        let open = async {
            let (rows, directory) = location.open(missing).await?;
            if rows.read(key::everything(), 1).await?.is_empty() {
                if missing == Missing::Refuse {
                    return Err(Missing::error());
                }
                rows.write(vec![Batch::unfenced(vec![Change::Add(identity_row(&new_secret()))])]).await?;
            }
            let store = Self::over(rows, directory).await?;
            // Tools only read, and leave a store fit for the release that wrote it.
            if missing == Missing::Create {
                store.upgrade().await?;
            }
            Ok(store)
        };
        open.await.map_err(|error| error.at(location))
    }

    /// A store that keeps nothing once its last handle is dropped.
    pub fn in_memory() -> Self {
        let secret = new_secret();
        Self { rows: Arc::new(memory::Memory::new([identity_row(&secret)])), directory: None, secret }
    }

    async fn over(rows: Arc<dyn Rows>, directory: Option<Arc<Directory>>) -> Result<Self> {
        let first = rows.read(key::everything(), 1).await?;
        Ok(Self { secret: read_identity(first.first())?, rows, directory })
    }

    /// Every row of format 1 is one of format 2, so the one step is to keep older releases out.
    async fn upgrade(&self) -> Result<()> {
        let identity = identity_row(&self.secret);
        if self.rows.read(key::everything(), 1).await?.first() != Some(&identity) {
            self.rows.write(vec![Batch::unfenced(vec![Change::Put(identity)])]).await?;
            tracing::info!(format = format::VERSION, "store upgraded");
        }
        Ok(())
    }

    /// The nodes and the owners of channels, if a cluster shares this store.
    pub fn directory(&self) -> Option<&Arc<Directory>> {
        self.directory.as_ref()
    }

    /// Random bytes that were drawn when the store was made.
    pub fn secret(&self) -> Secret {
        self.secret
    }

    /// How much more fits, if that is known. It may ask the file system, so hold no lock.
    pub fn free_bytes(&self) -> Option<u64> {
        self.rows.free_bytes()
    }

    /// Waits for work in progress, and lets another process open the store.
    pub async fn close(&self) {
        self.rows.close().await;
    }
}

fn free_disk_space(dir: &std::path::Path) -> std::io::Result<u64> {
    let disk = rustix::fs::statvfs(dir)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn new_secret() -> Secret {
    let mut secret = Secret::default();
    getrandom::fill(&mut secret).expect("the operating system provides random numbers");
    secret
}

fn identity_row(secret: &Secret) -> Row {
    format::seal_with(Table::Identity.start(), format::VERSION, secret.len(), |out| {
        format::put_bytes(secret, out)
    })
}

/// The secret, from a store's first row. A restore writes that row last.
fn read_identity(first: Option<&Row>) -> Result<Secret> {
    let row = first.filter(|row| row.key == Table::Identity.start());
    let row = row.ok_or_else(|| damaged("it has no identity; a restore or a copy into it did not finish"))?;
    format::unseal::<Bytes>(row)?[..].try_into().map_err(|_| damaged("its secret has the wrong length"))
}
