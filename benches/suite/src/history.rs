//! History beside JetStream on files, finding a time in it, and the memory that current state takes.
//!
//! cosnotify syncs each event before it answers. JetStream answers first, and syncs every two minutes.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::{self, consumer, stream};
use bytes::Bytes;
use cosnotify::client::StartFrom;
use futures_util::StreamExt;

use crate::load::{self, BODY_BYTES, CHANNEL};
use crate::process::Process;
use crate::{Figures, Round};

const EVENTS: usize = 500_000;
const UNANSWERED: usize = 4_000;
const SEARCHES: u32 = 300;

fn remembering(program: &Path, qos: &str) -> Result<Process> {
    Process::configured(program, &format!("[channels.{CHANNEL}]\nqos = {{ {qos} }}"))
}

fn figures((_, publishing): (f64, f64), (_, replaying): (f64, f64)) -> Figures {
    let per_event = |cpu| cpu * 1e6 / EVENTS as f64;
    vec![("publish_cpu_us", per_event(publishing)), ("replay_cpu_us", per_event(replaying))]
}

pub async fn compare(cosnotify: &Path, nats_server: &Path) -> Result<Round> {
    Ok(vec![
        ("cosnotify".into(), ours(&remembering(cosnotify, "HistoryDuration = '1day'")?).await?),
        ("jetstream".into(), theirs(&Process::nats(nats_server)?).await?),
    ])
}

async fn ours(service: &Process) -> Result<Figures> {
    let client = service.factory()?.client();
    let publisher = client.publisher(CHANNEL).open().await?;
    let publishing = service.time(load::publish(&publisher, EVENTS, BODY_BYTES)).await?;
    let replay = async {
        load::receive(&mut client.consumer(CHANNEL).start_from(StartFrom::Oldest).open().await?, EVENTS).await
    };
    Ok(figures(publishing, service.time(replay).await?))
}

async fn theirs(service: &Process) -> Result<Figures> {
    let context = jetstream::new(async_nats::connect(service.address.to_string()).await?);
    let stream = context.create_stream(stream::Config { name: CHANNEL.into(), ..Default::default() }).await?;
    let publish = async {
        let (mut unanswered, body) = (VecDeque::new(), Bytes::from_static(&[b'x'; BODY_BYTES]));
        for sent in 1..=EVENTS {
            unanswered.push_back(context.publish(CHANNEL, body.clone()).await?);
            let allowed = if sent < EVENTS { UNANSWERED } else { 0 };
            for answer in unanswered.drain(..unanswered.len().saturating_sub(allowed)) {
                answer.await?;
            }
        }
        Ok(())
    };
    let publishing = service.time(publish).await?;
    // An ordered consumer acknowledges nothing, so it is JetStream's cheapest.
    let replay = load::patiently(async {
        let ordered =
            consumer::push::OrderedConfig { deliver_subject: "replay".into(), ..Default::default() };
        let mut messages = stream.create_consumer(ordered).await?.messages().await?;
        for _ in 0..EVENTS {
            messages.next().await.context("the replay ended")??;
        }
        Ok(())
    });
    Ok(figures(publishing, service.time(replay).await?))
}

/// The wait for the first event of a time, at times that are spread over the history.
pub async fn find_times(cosnotify: &Path) -> Result<Round> {
    let mut round = Round::new();
    for events in [1_000_000, 10_000_000] {
        let service = remembering(cosnotify, "HistoryDuration = '1day'")?;
        let (client, began) = (service.factory()?.client(), SystemTime::now());
        load::publish(&client.publisher(CHANNEL).open().await?, events, 32).await?;
        let (span, started) = (began.elapsed()?, Instant::now());
        for time in (0..SEARCHES).map(|step| began + span * 9 / 10 * step / SEARCHES) {
            let mut past = client.history(CHANNEL).since(StartFrom::Time(time)).open().await?;
            ensure!(past.next().await?.and_then(|first| first.into_event()).is_some(), "nothing was found");
        }
        let wait = started.elapsed().as_secs_f64() * 1e3 / f64::from(SEARCHES);
        round.push((events.to_string(), vec![("find_ms", wait), ("peak_mb", service.peak_megabytes()?)]));
    }
    Ok(round)
}

pub async fn million_keys(cosnotify: &Path) -> Result<Round> {
    const KEYS: u64 = 1_000_000;
    let service = remembering(cosnotify, "StateKey = '$point'")?;
    let client = service.factory()?.client();
    let publisher = client.publisher(CHANNEL).open().await?;
    for number in 0..2 * KEYS {
        let reading = serde_json::json!({ "point": format!("antenna/{}", number % KEYS), "value": number });
        publisher.send(load::EVENT_TYPE, &reading).await?;
    }
    publisher.flush().await?;
    let (mut state, mut keys) = (client.state(CHANNEL).open().await?, 0);
    while state.next().await?.is_some() {
        keys += 1;
    }
    ensure!(keys == KEYS, "the state has {keys} keys");
    Ok(vec![("cosnotify".into(), vec![("peak_mb", service.peak_megabytes()?)])])
}
