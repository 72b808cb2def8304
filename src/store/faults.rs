//! A store that fails or stalls on demand, for the tests of the layers above.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{mpsc, watch};

use super::rows::{Batch, Key, Row, Rows};
use super::{Result, Store, StoreError};
use crate::model::ChannelId;

/// What goes wrong. The default is nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Faults {
    /// Writes fail, and change nothing.
    pub write: Option<StoreError>,
    /// Writes take effect but report a failure, as a failed sync can.
    pub sync: Option<StoreError>,
    pub read: Option<StoreError>,
    /// Writes wait until this is cleared.
    pub stalled: bool,
    pub free_bytes: Option<u64>,
}

struct Faulty {
    rows: Arc<dyn Rows>,
    faults: watch::Receiver<Faults>,
}

impl Store {
    /// A second handle on the same rows, which suffers the faults that are sent.
    pub fn with_faults(&self) -> (Self, watch::Sender<Faults>) {
        let (sender, faults) = watch::channel(Faults::default());
        (Self { rows: Arc::new(Faulty { rows: self.rows.clone(), faults }), ..self.clone() }, sender)
    }
}

#[async_trait]
impl Rows for Faulty {
    async fn write(&self, batches: Vec<Batch>) -> Result<Vec<ChannelId>> {
        let mut faults = self.faults.clone();
        let faults = faults.wait_for(|faults| !faults.stalled).await.map_err(|_| StoreError::Closed)?.clone();
        faults.write.map_or(Ok(()), Err)?;
        let fenced = self.rows.write(batches).await?;
        faults.sync.map_or(Ok(fenced), Err)
    }

    async fn read(&self, keys: Range<Key>, limit: usize) -> Result<Vec<Row>> {
        self.faults.borrow().read.clone().map_or(Ok(()), Err)?;
        self.rows.read(keys, limit).await
    }

    async fn snapshot(&self, pieces: mpsc::Sender<Vec<Row>>) -> Result<()> {
        self.faults.borrow().read.clone().map_or(Ok(()), Err)?;
        self.rows.snapshot(pieces).await
    }

    fn free_bytes(&self) -> Option<u64> {
        self.faults.borrow().free_bytes
    }
}
