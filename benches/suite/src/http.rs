//! Publishing and streaming over HTTP, each beside the nearest work that leaves something out.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

use crate::load::{self, CHANNEL, EVENT_TYPE};
use crate::process::Process;
use crate::requests::Requests;
use crate::{Figures, Round};

const READING: &str = concat!(
    r#"{"site":"north-yard","sensor":"pump-7/pressure","severity":3,"value":4.25,"unit":"bar","raised":true,"#,
    r#""note":"the pressure has been above its limit for a minute","limits":{"low":1.5,"high":4.0}}"#,
    "\n"
);
const SINGLE_REQUESTS: usize = 20_000;
const BATCH_EVENTS: usize = 1_000;
const BATCHES: usize = 200;
const EVENTS: usize = BATCH_EVENTS * BATCHES;

fn target() -> String {
    format!("{CHANNEL}/events?type={EVENT_TYPE}")
}

async fn figures(
    service: &Process,
    events: usize,
    work: impl Future<Output = Result<()>>,
) -> Result<Figures> {
    let (seconds, cpu) = service.time(load::patiently(work)).await?;
    Ok(vec![("per_s", events as f64 / seconds), ("cpu_us", cpu * 1e6 / events as f64)])
}

/// One event to a request, beside requests for a route that does not exist.
pub async fn single(program: &Path) -> Result<Round> {
    let (service, http) = Process::with_http(program, TempDir::new()?, "")?;
    let mut client = Requests::to(http).await?;
    let publishing =
        figures(&service, SINGLE_REQUESTS, client.publish(&target(), READING, 1, SINGLE_REQUESTS)).await?;
    let asking = async {
        for _ in 0..SINGLE_REQUESTS {
            client.call("GET /nothing", "").await?;
        }
        Ok(())
    };
    Ok(vec![
        ("publish".into(), publishing),
        ("no route".into(), figures(&service, SINGLE_REQUESTS, asking).await?),
    ])
}

/// JSON to one consumer with HTTP on one side, beside the native protocol on both, where the clients convert it.
pub async fn bulk(program: &Path, posts: bool) -> Result<Round> {
    Ok(vec![
        ("HTTP".into(), carry(program, posts, !posts).await?),
        ("native".into(), carry(program, false, false).await?),
    ])
}

async fn carry(program: &Path, posts: bool, streams: bool) -> Result<Figures> {
    let (service, http) = Process::with_http(program, TempDir::new()?, "")?;
    let (client, mut stream, mut consumer) = (service.factory()?.client(), Requests::to(http).await?, None);
    if streams {
        stream.open_stream(CHANNEL).await?;
    } else {
        consumer = Some(client.consumer(CHANNEL).open().await?);
    }
    let receiving = async {
        match &mut consumer {
            Some(consumer) => load::receive(consumer, EVENTS).await,
            None => stream.read_stream(EVENTS).await,
        }
    };
    let publishing = async {
        if posts {
            return Requests::to(http).await?.publish(&target(), READING, BATCH_EVENTS, BATCHES).await;
        }
        let (publisher, reading) =
            (service.factory()?.client().publisher(CHANNEL).open().await?, READING.parse::<Value>()?);
        for _ in 0..EVENTS {
            publisher.send(EVENT_TYPE, &reading).await?;
        }
        Ok(publisher.flush().await?)
    };
    figures(&service, EVENTS, async { tokio::try_join!(publishing, receiving).map(drop) }).await
}
