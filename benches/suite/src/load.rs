//! Publishing and receiving, alike for every workload.

use std::time::Duration;

use anyhow::{Context, Result};
use cosnotify::client::{Consumer, Publisher};
use serde::{Serialize, Serializer};

pub const CHANNEL: &str = "bench";
pub const EVENT_TYPE: &str = "Bench/Event";
pub const BODY_BYTES: usize = 256;
/// Events that take longer than this are taken for lost.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Octets(Vec<u8>);

impl Octets {
    pub fn of(bytes: usize) -> Self {
        Self(vec![b'x'; bytes])
    }
}

impl Serialize for Octets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

/// Returns once the service has accepted them all.
pub async fn publish(publisher: &Publisher, events: usize, bytes: usize) -> Result<()> {
    let body = Octets::of(bytes);
    for _ in 0..events {
        publisher.send(EVENT_TYPE, &body).await?;
    }
    Ok(publisher.flush().await?)
}

pub async fn receive(consumer: &mut Consumer, events: usize) -> Result<()> {
    patiently(async {
        for _ in 0..events {
            consumer.pull().await?.into_event().context("the service shed events")?;
        }
        Ok(())
    })
    .await
}

pub async fn patiently(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::time::timeout(PATIENCE, work).await.context("events did not arrive")?
}
