//! A store that lasts as long as the process.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::Result;
use super::rows::{Batch, Change, Key, Row, Rows};
use crate::model::ChannelId;

pub(super) struct Memory(Mutex<BTreeMap<Key, Vec<u8>>>);

impl Memory {
    pub fn new(rows: impl IntoIterator<Item = Row>) -> Self {
        Self(Mutex::new(rows.into_iter().map(|row| (row.key, row.value)).collect()))
    }
}

fn row((key, value): (&Key, &Vec<u8>)) -> Row {
    Row { key: key.clone(), value: value.clone() }
}

#[async_trait]
impl Rows for Memory {
    async fn write(&self, batches: Vec<Batch>) -> Result<Vec<ChannelId>> {
        let (changes, fenced) = Batch::split_by_first_epoch(batches);
        let mut rows = self.0.lock();
        for change in changes {
            match change {
                Change::Put(row) => drop(rows.insert(row.key, row.value)),
                Change::Add(row) => _ = rows.entry(row.key).or_insert(row.value),
                Change::Delete(keys) => rows.extract_if(keys, |_, _| true).for_each(drop),
            }
        }
        Ok(fenced)
    }

    async fn read(&self, keys: Range<Key>, limit: usize) -> Result<Vec<Row>> {
        Ok(self.0.lock().range(keys).take(limit).map(row).collect())
    }

    async fn snapshot(&self, pieces: mpsc::Sender<Vec<Row>>) -> Result<()> {
        let rows = self.0.lock().iter().map(row).collect();
        pieces.send(rows).await.ok();
        Ok(())
    }
}
