//! The native protocol beside nats-server. Each service has its own Rust client, and the same load.

use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::StreamExt;

use crate::load::{self, BODY_BYTES, CHANNEL};
use crate::process::Process;
use crate::race::Race;
use crate::{Figures, Round};

const LAP_EVENTS: usize = 2_000;
const LAPS: usize = 1_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Reliability {
    Volatile,
    /// The events are guaranteed. The consumers are transient, so none is written.
    Default,
    /// The same with durable consumers, so each is synced before it is delivered.
    Durable,
}

pub async fn compare(
    cosnotify: &Path,
    nats_server: &Path,
    consumers: usize,
    reliability: Reliability,
) -> Result<Round> {
    Ok(vec![
        ("cosnotify".into(), ours(&Process::cosnotify(cosnotify)?, consumers, reliability).await?),
        ("nats-server".into(), nats(&Process::nats(nats_server)?, consumers).await?),
    ])
}

async fn ours(service: &Process, consumers: usize, reliability: Reliability) -> Result<Figures> {
    let (factory, mut race) = (service.factory()?, Race::new(LAPS, LAP_EVENTS));
    for number in 0..consumers {
        let mut consumer = factory.client().consumer(CHANNEL);
        if reliability == Reliability::Durable {
            consumer = consumer.durable(format!("reader-{number}"));
        }
        let mut consumer = consumer.open().await?;
        let ahead = race.add_consumer();
        race.consuming.spawn(async move {
            for _ in 0..LAPS {
                load::receive(&mut consumer, LAP_EVENTS).await?;
                ahead.add_permits(1);
            }
            Ok(())
        });
    }
    let mut publisher = factory.client().publisher(CHANNEL);
    if reliability == Reliability::Volatile {
        publisher = publisher.volatile();
    }
    let (publisher, body) = (publisher.open().await?, load::Octets::of(BODY_BYTES));
    let lap = async || {
        for _ in 0..LAP_EVENTS {
            publisher.send(load::EVENT_TYPE, &body).await?;
        }
        Ok(())
    };
    race.run(service, lap).await
}

async fn nats(service: &Process, consumers: usize) -> Result<Figures> {
    let (address, mut race) = (service.address.to_string(), Race::new(LAPS, LAP_EVENTS));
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
    let lap = async || {
        for _ in 0..LAP_EVENTS {
            client.publish(subject.clone(), body.clone()).await?;
        }
        Ok(())
    };
    race.run(service, lap).await
}
