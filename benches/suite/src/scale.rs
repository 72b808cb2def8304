//! How time and memory grow.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use cosnotify::client::{Client, Consumer, Qos};
use futures_util::FutureExt;
use futures_util::future::try_join_all;

use crate::load::{self, BODY_BYTES, CHANNEL};
use crate::process::Process;
use crate::{Figures, Round};

const IDLE_PERIOD: Duration = Duration::from_secs(5);
const CROWD_EVENTS: usize = 100;
const MATCHED_EVENTS: usize = 500_000;
const MATCHING_CONSUMERS: usize = 10;
const SIZED_EVENTS: usize = 5_000;

/// Runs a workload at each size, on a fresh service.
pub async fn at_sizes(
    cosnotify: &Path,
    sizes: [usize; 2],
    workload: impl AsyncFn(&Process, usize) -> Result<Figures>,
) -> Result<Round> {
    let mut round = Round::new();
    for size in sizes {
        round.push((size.to_string(), workload(&Process::cosnotify(cosnotify)?, size).await?));
    }
    Ok(round)
}

/// Each consumer has a connection with a keepalive timer, and a proxy with an inactivity timer.
pub async fn crowd(cosnotify: &Path, size: usize) -> Result<Round> {
    let service = Process::cosnotify(cosnotify)?;
    let (factory, qos) =
        (service.factory()?, Qos::new().with("MaxInactivityInterval", Duration::from_secs(600)));
    let mut consumers = Vec::new();
    for _ in 0..size {
        consumers.push(factory.client().consumer(CHANNEL).qos(qos.clone()).open().await?);
    }
    let publisher = factory.client().publisher(CHANNEL).volatile().open().await?;
    let (_, idle_cpu) = service.time(tokio::time::sleep(IDLE_PERIOD).map(Ok)).await?;
    let round = async {
        load::publish(&publisher, CROWD_EVENTS, BODY_BYTES).await?;
        try_join_all(consumers.iter_mut().map(|consumer| load::receive(consumer, CROWD_EVENTS)))
            .await
            .map(drop)
    };
    let (seconds, _) = service.time(round).await?;
    let figures = vec![
        ("peak_mb", service.peak_megabytes()?),
        ("idle_cpu_us_per_s", idle_cpu * 1e6 / IDLE_PERIOD.as_secs_f64()),
        ("per_s", (size * CROWD_EVENTS) as f64 / seconds),
    ];
    Ok(vec![(size.to_string(), figures)])
}

/// The same ten consumers get the events at each size, so that only the number of filters differs.
pub async fn filters(service: &Process, size: usize) -> Result<Figures> {
    let client = service.factory()?.client();
    let mut consumers = Vec::new();
    for key in 0..size {
        consumers
            .push(client.consumer(CHANNEL).filter(format!("$key == {key} and $severity > 1")).open().await?);
    }
    let publisher = client.publisher(CHANNEL).volatile().open().await?;
    let publishing = async {
        for key in (0..MATCHING_CONSUMERS).cycle().take(MATCHED_EVENTS) {
            publisher.send(load::EVENT_TYPE, &BTreeMap::from([("key", key), ("severity", 3)])).await?;
        }
        anyhow::Ok(publisher.flush().await?)
    };
    let matching = consumers.iter_mut().take(MATCHING_CONSUMERS);
    let receiving =
        try_join_all(matching.map(|consumer| load::receive(consumer, MATCHED_EVENTS / MATCHING_CONSUMERS)));
    let (_, cpu) = service.time(async { tokio::try_join!(publishing, receiving).map(drop) }).await?;
    Ok(vec![("cpu_us", cpu * 1e6 / MATCHED_EVENTS as f64)])
}

/// Each channel gets a consumer, a publisher and an event.
pub async fn channels(service: &Process, size: usize) -> Result<Figures> {
    growth(service, async |client| {
        let mut kept = Vec::new();
        for number in 0..size {
            let channel = format!("channel-{number}");
            let mut consumer = client.consumer(&channel).open().await?;
            let publisher = client.publisher(&channel).volatile().open().await?;
            load::publish(&publisher, 1, BODY_BYTES).await?;
            load::receive(&mut consumer, 1).await?;
            kept.push((consumer, publisher));
        }
        Ok(())
    })
    .await
}

/// The consumers of one channel connect, get an event and leave.
pub async fn proxies(service: &Process, size: usize) -> Result<Figures> {
    growth(service, async |client| {
        let mut consumers = Vec::new();
        for _ in 0..size {
            consumers.push(client.consumer(CHANNEL).open().await?);
        }
        queue_and_drain(client, &mut consumers, 1, BODY_BYTES).await?;
        for consumer in consumers {
            consumer.close().await?;
        }
        Ok(())
    })
    .await
}

pub async fn backlog(service: &Process, size: usize) -> Result<Figures> {
    one_queue(service, size, BODY_BYTES).await
}

pub async fn event_size(service: &Process, size: usize) -> Result<Figures> {
    one_queue(service, SIZED_EVENTS, size).await
}

async fn one_queue(service: &Process, events: usize, bytes: usize) -> Result<Figures> {
    growth(service, async |client| {
        queue_and_drain(client, &mut [client.consumer(CHANNEL).open().await?], events, bytes).await
    })
    .await
}

async fn queue_and_drain(
    client: &Client,
    consumers: &mut [Consumer],
    events: usize,
    bytes: usize,
) -> Result<()> {
    load::publish(&client.publisher(CHANNEL).volatile().open().await?, events, bytes).await?;
    for consumer in consumers {
        load::receive(consumer, events).await?;
    }
    Ok(())
}

/// What the work adds to an idle service.
async fn growth(service: &Process, work: impl AsyncFnOnce(&Client) -> Result<()>) -> Result<Figures> {
    let (client, idle_megabytes) = (service.factory()?.connect().await?, service.peak_megabytes()?);
    let (seconds, cpu) = service.time(work(&client)).await?;
    Ok(vec![("seconds", seconds), ("cpu_s", cpu), ("added_mb", service.peak_megabytes()? - idle_megabytes)])
}
