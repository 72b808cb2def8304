//! Writes rows: in one transaction whatever their size, and at most once however often it must be sent.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::connector::Connector;
use super::link::{Failed, Link, Parameters};
use super::{STATEMENT_TIMEOUT, random_id};
use crate::model::ChannelId;
use crate::store::rows::{Batch, Change};
use crate::store::{Result, StoreError};

/// The pause between attempts to learn how a write ended.
const RESOLVE_EVERY: Duration = Duration::from_millis(200);
/// A write of more goes to the database in parts of about this size, which one statement then applies.
const PART_BYTES: usize = 128 << 20;
/// PostgreSQL takes no message and no value of 1 GiB.
const MAX_ROW_BYTES: usize = 1000 << 20;
/// What a change takes in a message, beside its key and its value.
const CHANGE_BYTES: usize = 32;
/// A write is given the time that it would take at this rate, so that a slow one is not begun again for ever.
const LEAST_BYTES_PER_SECOND: usize = 1 << 20;

pub(super) struct Writer {
    link: Link,
    /// Names this process among the writers.
    id: i64,
    /// The number of the last write. Holding it keeps a later write from overtaking one that is in doubt.
    serial: Mutex<i64>,
}

/// Changes, in the form that `cosnotify_write` takes.
#[derive(Default)]
struct Part {
    fences: Vec<i32>,
    kinds: Vec<i16>,
    keys: Vec<Vec<u8>>,
    values: Vec<Vec<u8>>,
    bytes: usize,
}

impl Writer {
    pub fn new(connector: &Arc<Connector>) -> Self {
        Self { link: Link::new(connector, STATEMENT_TIMEOUT, None), id: random_id(), serial: Mutex::new(0) }
    }

    pub async fn write(&self, batches: Vec<Batch>) -> Result<Vec<ChannelId>> {
        let fences = batches.iter().filter_map(|batch| batch.fence);
        let (channels, epochs): (Vec<_>, Vec<_>) =
            fences.map(|fence| (i64::from(fence.channel), fence.epoch.cast_signed())).unzip();
        let parts = divide(batches)?;
        let mut serial = self.serial.lock().await;
        *serial += 1;
        let (id, first) = (&self.id, *serial);
        if let [Part { fences, kinds, keys, values, bytes }] = &parts[..] {
            let sql = "SELECT cosnotify_write($1, $2, $3, $4, $5, $6, $7, $8)";
            return self
                .resolve(*bytes, sql, &[id, &first, &channels, &epochs, fences, kinds, keys, values])
                .await;
        }
        let total = parts.iter().map(|part| part.bytes).sum();
        for Part { fences, kinds, keys, values, bytes } in parts {
            *serial += 1;
            let sql = "INSERT INTO cosnotify_parts VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
            self.resolve(bytes, sql, &[id, &*serial, &fences, &kinds, &keys, &values]).await?;
        }
        let sql = "SELECT cosnotify_write_parts($1, $2, $3, $4, $5)";
        self.resolve(total, sql, &[id, &first, &*serial, &channels, &epochs]).await
    }

    /// Repeats a statement whose outcome is in doubt until the database tells it.
    async fn resolve(
        &self,
        bytes: usize,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<ChannelId>> {
        let (mut doubted, longer) = (false, Duration::from_secs((bytes / LEAST_BYTES_PER_SECOND) as u64));
        loop {
            match self.link.query_for(longer, sql, parameters).await {
                Ok(rows) => {
                    let fenced: Option<Vec<i64>> = rows.first().map(|row| row.try_get(0)).transpose()?;
                    return Ok(fenced.into_iter().flatten().map(|channel| channel as ChannelId).collect());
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

/// Gives at least one part.
fn divide(batches: Vec<Batch>) -> Result<Vec<Part>> {
    let (mut parts, mut part, mut fenced) = (Vec::new(), Part::default(), 0);
    for Batch { fence, changes } in batches {
        fenced += i32::from(fence.is_some());
        for change in changes {
            let (kind, key, value) = match change {
                Change::Put(row) => (0, row.key, row.value),
                Change::Add(row) => (1, row.key, row.value),
                Change::Delete(range) => (2, range.start, range.end),
            };
            let bytes = CHANGE_BYTES + key.len() + value.len();
            if bytes > MAX_ROW_BYTES {
                let cause =
                    format!("PostgreSQL cannot hold an event of {bytes} bytes; lower max_message_size");
                return Err(StoreError::Unusable(cause));
            } else if part.bytes > 0 && part.bytes + bytes > PART_BYTES {
                parts.push(std::mem::take(&mut part));
            }
            part.fences.push(fence.map_or(0, |_| fenced));
            part.kinds.push(kind);
            part.keys.push(key);
            part.values.push(value);
            part.bytes += bytes;
        }
    }
    parts.push(part);
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::rows::{Fence, Row};

    /// Memory that is never written to is never taken.
    fn batch(channel: ChannelId, mebibytes: usize) -> Batch {
        let changes = vec![Change::Put(Row { key: vec![1], value: vec![0; mebibytes << 20] })];
        Batch { fence: Some(Fence { channel, epoch: 1 }), changes }
    }

    #[test]
    fn no_message_comes_near_the_largest_that_postgres_takes() {
        let parts = divide((0..20).map(|channel| batch(channel, 60)).collect()).unwrap();
        let fences: Vec<_> = parts.iter().map(|part| part.fences.clone()).collect();
        assert_eq!(fences, Vec::from_iter((0..10).map(|part| vec![2 * part + 1, 2 * part + 2])));
        assert!(divide(vec![batch(0, 1000)]).err().unwrap().to_string().contains("max_message_size"));
    }
}
