//! What every store provides: rows of bytes in the order of their keys, changed atomically.

use std::ops::Range;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::Result;
use crate::model::ChannelId;

pub(crate) type Key = Vec<u8>;

/// A snapshot is sent in pieces of about this many bytes.
pub(super) const PIECE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub key: Key,
    pub value: Vec<u8>,
}

impl Row {
    pub fn bytes(&self) -> usize {
        self.key.len() + self.value.len()
    }
}

/// Gathers rows until they make a piece.
#[derive(Default)]
pub(super) struct Piece {
    pub rows: Vec<Row>,
    bytes: usize,
}

impl Piece {
    /// Gives up its rows once it is full.
    pub fn add(&mut self, row: Row) -> Option<Vec<Row>> {
        self.bytes += row.bytes();
        self.rows.push(row);
        (self.bytes >= PIECE_BYTES).then(|| std::mem::take(self).rows)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    Put(Row),
    /// Leaves a row that is already there alone.
    Add(Row),
    Delete(Range<Key>),
}

/// The claim that the writer owns a channel. Where there are no leases the epoch is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fence {
    pub channel: ChannelId,
    pub epoch: u64,
}

/// Changes that are applied in order, and only if their fence holds.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub fence: Option<Fence>,
    pub changes: Vec<Change>,
}

impl Batch {
    pub fn unfenced(changes: Vec<Change>) -> Self {
        Self { fence: None, changes }
    }

    /// The batches that pass in a store without leases, and the channels of the others.
    pub(super) fn split_by_first_epoch(batches: Vec<Self>) -> (Vec<Change>, Vec<ChannelId>) {
        let (mut changes, mut fenced) = (Vec::new(), Vec::new());
        for batch in batches {
            match batch.fence {
                Some(Fence { channel, epoch: 1.. }) => fenced.push(channel),
                _ => changes.extend(batch.changes),
            }
        }
        (changes, fenced)
    }
}

#[async_trait]
pub(crate) trait Rows: Send + Sync + 'static {
    /// Applies the batches in one transaction, durably. Returns the channels whose fence did not hold.
    async fn write(&self, batches: Vec<Batch>) -> Result<Vec<ChannelId>>;

    /// The first `limit` rows of a range, all from one moment.
    async fn read(&self, keys: Range<Key>, limit: usize) -> Result<Vec<Row>>;

    /// Sends every row as of one moment, in order. It stops early if the receiver goes.
    async fn snapshot(&self, pieces: mpsc::Sender<Vec<Row>>) -> Result<()>;

    /// How much more fits, if that is known.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    async fn close(&self) {}
}
