//! Keeps channels and their events across restarts.
//!
//! A backend only provides ordered [`rows::Rows`]. [`Store`] maps records onto them, in one format for all.

mod catalog;
mod commit;
mod embedded;
mod error;
#[cfg(test)]
mod faults;
mod format;
mod load;
mod memory;
mod rows;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use commit::Commit;
use error::Result;
pub(crate) use error::StoreError;
#[cfg(test)]
pub(crate) use faults::Faults;
pub(crate) use format::key::Table;
use format::{damaged, key};
use rows::{Batch, Change, Row, Rows};

type Secret = [u8; 16];

/// A handle on a store.
#[derive(Clone)]
pub(crate) struct Store {
    rows: Arc<dyn Rows>,
    secret: Secret,
}

impl Store {
    /// Opens the embedded store in `dir`, and makes it if there is none.
    pub async fn open(dir: &Path) -> Result<Self> {
        let rows = embedded::Embedded::open(dir).await?;
        Self::over(Arc::new(rows)).await.map_err(|error| error.at(dir.display()))
    }

    /// A store that keeps nothing once its last handle is dropped.
    pub fn in_memory() -> Self {
        let secret = new_secret();
        Self { rows: Arc::new(memory::Memory::new([identity_row(&secret)])), secret }
    }

    async fn over(rows: Arc<dyn Rows>) -> Result<Self> {
        if rows.read(key::everything(), 1).await?.is_empty() {
            rows.write(vec![Batch::unfenced(vec![Change::Add(identity_row(&new_secret()))])]).await?;
        }
        let first = rows.read(key::everything(), 1).await?;
        Ok(Self { secret: read_identity(first.first())?, rows })
    }

    /// Random bytes that were drawn when the store was made.
    pub fn secret(&self) -> Secret {
        self.secret
    }

    /// How much more fits, if that is known. It is cheap to ask.
    pub fn free_bytes(&self) -> Option<u64> {
        self.rows.free_bytes()
    }

    /// Waits for work in progress, and lets another process open the store.
    pub async fn close(&self) {
        self.rows.close().await;
    }
}

fn new_secret() -> Secret {
    let mut secret = Secret::default();
    getrandom::fill(&mut secret).expect("the operating system provides random numbers");
    secret
}

fn identity_row(secret: &Secret) -> Row {
    format::seal(Table::Identity.start(), &Bytes::copy_from_slice(secret))
}

/// The secret, from a store's first row. A restore writes that row last.
fn read_identity(first: Option<&Row>) -> Result<Secret> {
    let row = first.filter(|row| row.key == Table::Identity.start());
    let row = row.ok_or_else(|| damaged("it has no identity; a restore or a copy into it did not finish"))?;
    format::unseal::<Bytes>(row)?[..].try_into().map_err(|_| damaged("its secret has the wrong length"))
}
