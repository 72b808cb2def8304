//! Two busy channels beside one, with work that is the service's and not the clients'.

use std::path::Path;

use anyhow::Result;
use futures_util::future::try_join_all;
use tempfile::TempDir;

use crate::Round;
use crate::process::Process;
use crate::requests::Requests;
use crate::shapes::ALARM;

/// What keeps a channel busy.
#[derive(Clone, Copy)]
pub enum Work {
    /// No index helps with it, and no event passes it.
    Filter,
    Json,
}

pub async fn compare(program: &Path, work: Work) -> Result<Round> {
    let mut round = Round::new();
    for (name, channels) in [("two", &["a", "b"][..]), ("one", &["a"])] {
        let (service, http) = Process::with_http(program, TempDir::new()?, "")?;
        let (events, requests) = match work {
            Work::Filter => (200, 100),
            Work::Json => (1_000, 150),
        };
        let mut consumers = Vec::new();
        if let Work::Filter = work {
            let filter = Vec::from_iter((0..500).map(|n| format!("$layerRate * 2 + {n} < 0"))).join(" or ");
            for channel in channels {
                consumers.push(service.factory()?.client().consumer(*channel).filter(&filter).open().await?);
            }
        }
        let publish = async |channel: &&str| {
            Requests::to(http).await?.publish(&format!("{channel}/events"), ALARM, events, requests).await
        };
        let (seconds, cpu) =
            service.time(async { try_join_all(channels.iter().map(publish)).await.map(drop) }).await?;
        let events = (channels.len() * events * requests) as f64;
        round.push((name.into(), vec![("per_s", events / seconds), ("cpu_us", cpu * 1e6 / events)]));
    }
    Ok(round)
}
