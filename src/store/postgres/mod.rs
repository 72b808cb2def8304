//! The store that a cluster shares: rows in PostgreSQL, and the directory of nodes and owners.

mod connector;
mod directory;
mod error;
mod link;
mod schema;
mod tls;
mod url;
mod writer;

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use connector::Connector;
pub(crate) use directory::{
    CommandError, Directory, Member, NodeCommand, NodeState, Placement, Revisions, Run, SharedPass, View,
};
use link::{ActiveConnection, Link, Parameters};
pub(crate) use url::PostgresUrl;
use writer::Writer;

use super::rows::{Batch, Key, Piece, Row, Rows};
use super::{Missing, Result, StoreError};
use crate::model::ChannelId;

/// How long a read or a write may take before its connection is given up.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait for a snapshot's next row. The database may sort them all before it sends the first.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Postgres {
    connector: Arc<Connector>,
    reader: Link,
    writer: Writer,
    closed: CancellationToken,
}

impl Postgres {
    /// With [`Missing::Refuse`] it writes nothing, so a standby or a role that may only read will do.
    pub async fn open(url: &PostgresUrl, missing: Missing) -> Result<(Self, Directory)> {
        let connector = match missing {
            Missing::Create => Connector::for_writing(url)?,
            Missing::Refuse => Connector::for_reading(url)?,
        };
        set_up(&connector, missing, missing == Missing::Create).await?;
        let (reader, writer) = (Link::new(&connector, STATEMENT_TIMEOUT, None), Writer::new(&connector));
        let directory = Directory::new(&connector);
        Ok((Self { connector, reader, writer, closed: CancellationToken::new() }, directory))
    }

    /// The directory alone, to be changed.
    pub async fn open_directory(url: &PostgresUrl) -> Result<Directory> {
        let connector = Connector::for_writing(url)?;
        set_up(&connector, Missing::Refuse, true).await.map(|()| Directory::new(&connector))
    }
}

async fn set_up(connector: &Arc<Connector>, missing: Missing, writes: bool) -> Result<()> {
    let active = ActiveConnection::connect(connector).await?;
    let steps = async {
        if missing == Missing::Refuse && !schema::exists(active.client()).await? {
            return Err(Missing::error());
        }
        if writes { schema::prepare(active.client()).await } else { Ok(()) }
    };
    let outcome = active.within(STATEMENT_TIMEOUT, steps).await?;
    active.finish();
    outcome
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
        self.closed.run_until_cancelled(self.writer.write(batches)).await.ok_or(StoreError::Closed)?
    }

    async fn read(&self, keys: Range<Key>, limit: usize) -> Result<Vec<Row>> {
        let sql = "SELECT key, value FROM cosnotify_rows WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3";
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let parameters: Parameters = &[&keys.start, &keys.end, &limit];
        let rows = self.closed.run_until_cancelled(self.reader.query(sql, parameters)).await;
        rows.ok_or(StoreError::Closed)??.iter().map(stored_row).collect()
    }

    async fn snapshot(&self, pieces: mpsc::Sender<Vec<Row>>) -> Result<()> {
        let active = ActiveConnection::connect(&self.connector).await?;
        let sql = "SELECT key, value FROM cosnotify_rows ORDER BY key";
        let mut rows =
            pin!(active.within(SNAPSHOT_TIMEOUT, active.client().query_raw(sql, [0_i32; 0])).await??);
        let mut piece = Piece::default();
        while let Some(row) = active.within(SNAPSHOT_TIMEOUT, rows.try_next()).await?? {
            if let Some(full) = piece.add(stored_row(&row)?)
                && pieces.send(full).await.is_err()
            {
                return Ok(());
            }
        }
        active.finish();
        pieces.send(piece.rows).await.ok();
        Ok(())
    }

    async fn close(&self) {
        self.closed.cancel();
    }
}
