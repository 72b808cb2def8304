//! Volatile events beside nats-server. Each service has its own Rust client, and the same load.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::load::{self, BODY_BYTES, CHANNEL};
use crate::process::Process;
use crate::{Figures, Round};

/// The publisher stays at most `LAPS_AHEAD` laps ahead of the slowest consumer. Unchecked, it would have
/// nats-server drop that consumer, and cosnotify queue up the whole run.
const LAP_EVENTS: usize = 2_000;
const LAPS_AHEAD: usize = 8;
const LAPS: usize = 1_000;

pub async fn compare(cosnotify: &Path, nats_server: &Path, consumers: usize) -> Result<Round> {
    Ok(vec![
        ("cosnotify".into(), ours(&Process::cosnotify(cosnotify)?, consumers).await?),
        ("nats-server".into(), nats(&Process::nats(nats_server)?, consumers).await?),
    ])
}

async fn ours(service: &Process, consumers: usize) -> Result<Figures> {
    let (factory, mut race) = (service.factory()?, Race::default());
    for _ in 0..consumers {
        let mut consumer = factory.client().consumer(CHANNEL).open().await?;
        let ahead = race.add_consumer();
        race.consuming.spawn(async move {
            for _ in 0..LAPS {
                load::receive(&mut consumer, LAP_EVENTS).await?;
                ahead.add_permits(1);
            }
            Ok(())
        });
    }
    let (publisher, body) =
        (factory.client().publisher(CHANNEL).volatile().open().await?, load::Octets::of(BODY_BYTES));
    race.run(service, async || Ok(publisher.send(load::EVENT_TYPE, &body).await.map(drop)?)).await
}

async fn nats(service: &Process, consumers: usize) -> Result<Figures> {
    let (address, mut race) = (service.address.to_string(), Race::default());
    for _ in 0..consumers {
        let client = async_nats::connect(&address).await?;
        let mut subscriber = client.subscribe(CHANNEL).await?;
        // A request that nobody answers is a round trip, after which the server has the subscription.
        client.request("nobody", Bytes::new()).await.ok();
        let ahead = race.add_consumer();
        race.consuming.spawn(load::patiently(async move {
            for _ in 0..LAPS {
                for _ in 0..LAP_EVENTS {
                    subscriber.next().await.context("the subscription ended")?;
                }
                ahead.add_permits(1);
            }
            Ok(())
        }));
    }
    let (client, body) = (async_nats::connect(&address).await?, Bytes::from_static(&[b'x'; BODY_BYTES]));
    let subject = async_nats::Subject::from_static(CHANNEL);
    race.run(service, async || Ok(client.publish(subject.clone(), body.clone()).await?)).await
}

#[derive(Default)]
struct Race {
    consuming: JoinSet<Result<()>>,
    /// For each consumer, the laps that the publisher may still start.
    ahead: Vec<Arc<Semaphore>>,
}

impl Race {
    fn add_consumer(&mut self) -> Arc<Semaphore> {
        let ahead = Arc::new(Semaphore::new(LAPS_AHEAD));
        self.ahead.push(ahead.clone());
        ahead
    }

    async fn run(mut self, service: &Process, send: impl AsyncFn() -> Result<()>) -> Result<Figures> {
        let publishing = async {
            for _ in 0..LAPS {
                for ahead in &self.ahead {
                    ahead.acquire().await?.forget();
                }
                for _ in 0..LAP_EVENTS {
                    send().await?;
                }
            }
            anyhow::Ok(())
        };
        let consuming = async {
            while let Some(consumed) = self.consuming.join_next().await {
                consumed??;
            }
            Ok(())
        };
        let (seconds, cpu) =
            service.time(async { tokio::try_join!(publishing, consuming).map(drop) }).await?;
        let deliveries = (LAPS * LAP_EVENTS * self.ahead.len()) as f64;
        Ok(vec![
            ("per_s", deliveries / seconds),
            ("cpu_us", cpu * 1e6 / deliveries),
            ("peak_mb", service.peak_megabytes()?),
        ])
    }
}
