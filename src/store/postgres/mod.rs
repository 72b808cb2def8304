//! The store that a cluster shares: rows in PostgreSQL, and the directory of nodes and owners.

mod directory;
mod error;
mod link;
mod schema;
mod url;

use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;

#[cfg(test)]
pub(crate) use directory::Placement;
pub(crate) use directory::{Directory, Member, Revisions, Run, View};
use link::{Connector, Failed, Link, Parameters};
pub(crate) use url::PostgresUrl;

use super::rows::{Batch, Change, Key, Piece, Row, Rows};
use super::{Missing, Result, StoreError};
use crate::model::ChannelId;

/// How long a read or a write may take before its connection is given up.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause between attempts to learn how a write ended.
const RESOLVE_EVERY: Duration = Duration::from_millis(200);

pub(super) struct Postgres {
    connector: Connector,
    reader: Link,
    writer: Link,
    /// Names this process among the writers.
    writer_id: i64,
    /// The number of the last write. Holding it keeps a later write from overtaking one that is in doubt.
    serial: Mutex<i64>,
    closed: CancellationToken,
}

impl Postgres {
    pub async fn open(url: &PostgresUrl, missing: Missing) -> Result<(Self, Directory)> {
        let connector = Connector::new(url)?;
        let connection = connector.connect(None).await?;
        if missing == Missing::Refuse && !schema::exists(&connection.client).await? {
            return Err(Missing::error());
        }
        schema::migrate(&connection.client).await?;
        let forget_writers = "DELETE FROM cosnotify_writers WHERE written < now() - interval '30 days'";
        connection.client.batch_execute(forget_writers).await?;
        let link = || Link::new(&connector, STATEMENT_TIMEOUT, None);
        let (reader, writer, directory) = (link(), link(), Directory::new(&connector));
        let (serial, closed) = Default::default();
        Ok((Self { connector, reader, writer, writer_id: random_id(), serial, closed }, directory))
    }

    /// Repeats a write whose outcome is in doubt until the database tells it. It is applied at most once.
    async fn resolve(&self, parameters: Parameters<'_>) -> Result<Vec<i64>> {
        let mut doubted = false;
        loop {
            match self
                .writer
                .query("SELECT cosnotify_write($1, $2, $3, $4, $5, $6, $7, $8)", parameters)
                .await
            {
                Ok(rows) => {
                    return Ok(rows.first().map(|row| row.try_get(0)).transpose()?.unwrap_or_default());
                }
                Err(Failed { error, in_doubt: false }) if !doubted => return Err(error),
                Err(Failed { error, .. }) if !doubted => {
                    tracing::warn!(%error, "a commit's outcome is unknown; waiting for the database to tell");
                }
                Err(_) => {}
            }
            doubted = true;
            tokio::time::sleep(RESOLVE_EVERY).await;
        }
    }
}

fn random_id() -> i64 {
    getrandom::u64().expect("the operating system provides random numbers").cast_signed()
}

fn stored_row(row: &tokio_postgres::Row) -> Result<Row> {
    Ok(Row { key: row.try_get(0)?, value: row.try_get(1)? })
}

#[async_trait]
impl Rows for Postgres {
    async fn write(&self, batches: Vec<Batch>) -> Result<Vec<ChannelId>> {
        let (mut channels, mut epochs) = (Vec::new(), Vec::new());
        let (mut fences, mut kinds, mut keys, mut values) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for Batch { fence, changes } in batches {
            channels.extend(fence.map(|fence| i64::from(fence.channel)));
            epochs.extend(fence.map(|fence| fence.epoch.cast_signed()));
            for change in changes {
                let (kind, key, value) = match change {
                    Change::Put(row) => (0_i16, row.key, row.value),
                    Change::Add(row) => (1, row.key, row.value),
                    Change::Delete(range) => (2, range.start, range.end),
                };
                fences.push(fence.map_or(0, |_| channels.len() as i32));
                kinds.push(kind);
                keys.push(key);
                values.push(value);
            }
        }
        let write = async {
            let mut serial = self.serial.lock().await;
            *serial += 1;
            self.resolve(&[&self.writer_id, &*serial, &channels, &epochs, &fences, &kinds, &keys, &values])
                .await
        };
        let fenced = self.closed.run_until_cancelled(write).await.ok_or(StoreError::Closed)??;
        Ok(fenced.into_iter().map(|channel| channel as ChannelId).collect())
    }

    async fn read(&self, keys: Range<Key>, limit: usize) -> Result<Vec<Row>> {
        let sql = "SELECT key, value FROM cosnotify_rows WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3";
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let parameters: Parameters = &[&keys.start, &keys.end, &limit];
        let rows = self.closed.run_until_cancelled(self.reader.query(sql, parameters)).await;
        rows.ok_or(StoreError::Closed)??.iter().map(stored_row).collect()
    }

    async fn snapshot(&self, pieces: mpsc::Sender<Vec<Row>>) -> Result<()> {
        let connection = self.connector.connect(None).await?;
        let sql = "SELECT key, value FROM cosnotify_rows ORDER BY key";
        let mut rows = pin!(connection.client.query_raw(sql, [0_i32; 0]).await?);
        let mut piece = Piece::default();
        while let Some(row) = rows.try_next().await? {
            if let Some(full) = piece.add(stored_row(&row)?)
                && pieces.send(full).await.is_err()
            {
                break;
            }
        }
        pieces.send(piece.rows).await.ok();
        Ok(())
    }

    async fn close(&self) {
        self.closed.cancel();
    }
}
