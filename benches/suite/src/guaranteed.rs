//! Guaranteed events beside a bare file that takes the same bytes in as many syncs, on the same disk.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use cosnotify::client::ConnectionFactory;

use crate::Round;
use crate::load::{self, BODY_BYTES, CHANNEL};
use crate::process::Process;

/// An event as it is sent: its names, two empty lists, the body's type and the body.
const EVENT_BYTES: usize = BODY_BYTES + 64;

/// `in_flight` is how many events the publisher may have unanswered. `None` leaves it the default window.
pub async fn compare(cosnotify: &Path, events: usize, in_flight: Option<usize>) -> Result<Round> {
    let service = Process::cosnotify(cosnotify)?;
    let window = in_flight.map(|events| (events * EVENT_BYTES) as u32);
    let client = window.into_iter().fold(service.factory()?, ConnectionFactory::publish_window).client();
    // Events are written only if a stored client waits for them.
    let mut consumer = client.consumer(CHANNEL).durable("archive").open_pull().await?;
    let publisher = client.publisher(CHANNEL).guaranteed().open().await?;
    let before = service.commits()?;
    let (seconds, cpu) = service.time(load::publish(&publisher, events, BODY_BYTES)).await?;
    let commits = service.commits()? - before;
    anyhow::ensure!(consumer.receive().await?.is_guaranteed(), "the events were not stored");
    drop(service);

    let batch = events / commits as usize;
    let (mut file, bytes) = (tempfile::tempfile()?, vec![b'x'; batch * EVENT_BYTES]);
    let started = Instant::now();
    (0..commits).try_for_each(|_| append(&mut file, &bytes))?;
    let bare_rate = (batch as u64 * commits) as f64 / started.elapsed().as_secs_f64();

    let (events, batch) = (events as f64, ("events_per_sync", batch as f64));
    Ok(vec![
        ("cosnotify".into(), vec![("per_s", events / seconds), batch, ("cpu_us", cpu * 1e6 / events)]),
        ("synced file".into(), vec![("per_s", bare_rate), batch]),
    ])
}

fn append(file: &mut File, bytes: &[u8]) -> std::io::Result<()> {
    file.write_all(bytes)?;
    file.sync_data()
}
