//! Moves all rows out of one store, or into an empty one.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;

use super::check::{Checker, Summary};
use super::format::key;
use super::postgres::Directory;
use super::rows::{Batch, Change, Row, Rows};
use super::{Location, Missing, Result, Store, StoreError};

/// All rows of a store in the order of their keys, a few at a time.
pub(super) type Pieces<'a> = BoxStream<'a, Result<Vec<Row>>>;

impl Store {
    pub(super) fn snapshot(&self) -> Pieces<'static> {
        let (sender, mut receiver) = mpsc::channel(2);
        let rows = self.rows.clone();
        let reading = tokio::spawn(async move { rows.snapshot(sender).await });
        let outcome = async { reading.await.unwrap_or(Err(StoreError::Closed)).map(|()| Vec::new()) };
        stream::poll_fn(move |context| receiver.poll_recv(context))
            .map(Ok)
            .chain(stream::once(outcome))
            .boxed()
    }

    /// Copies everything into a new store. `progress` is told of the bytes copied so far.
    pub async fn copy_to(&self, target: &Location, progress: impl Fn(u64)) -> Result<Summary> {
        if let Some(directory) = &self.directory {
            let running = directory.running().await?;
            if !running.is_empty() {
                return Err(StoreError::InUse(format!("stop these nodes first: {}", running.join(", "))));
            }
        }
        fill(target, self.snapshot(), progress).await
    }
}

/// Makes a store from checked rows. If that fails, the target is left empty.
pub(super) async fn fill(target: &Location, pieces: Pieces<'_>, progress: impl Fn(u64)) -> Result<Summary> {
    let (rows, directory) = target.open(Missing::Create).await.map_err(|error| error.at(target))?;
    let filled = async {
        if !rows.read(key::everything(), 1).await?.is_empty() {
            return Err(StoreError::Unusable(format!("{target} already holds a store")));
        }
        let written = write_all(&*rows, directory.as_deref(), pieces, progress).await;
        if written.is_err() {
            // Should this fail too, the store has no identity, and so is refused.
            rows.write(vec![Batch::unfenced(vec![Change::Delete(key::everything())])]).await.ok();
        }
        written
    };
    let filled = filled.await;
    rows.close().await;
    filled
}

pub(super) async fn write_all(
    rows: &dyn Rows,
    directory: Option<&Directory>,
    mut pieces: Pieces<'_>,
    progress: impl Fn(u64),
) -> Result<Summary> {
    let mut checker = Checker::default();
    let mut identity = None;
    while let Some(piece) = pieces.try_next().await? {
        piece.iter().try_for_each(|row| checker.add(row))?;
        let mut changes = piece.into_iter().map(Change::Put);
        identity = identity.or_else(|| changes.next());
        rows.write(vec![Batch::unfenced(changes.collect())]).await?;
        progress(checker.summary.bytes);
    }
    checker.finish()?;
    if let Some(directory) = directory {
        directory.import(checker.channels.into_iter().collect(), checker.next_channel).await?;
    }
    rows.write(vec![Batch::unfenced(identity.into_iter().collect())]).await?;
    Ok(checker.summary)
}
