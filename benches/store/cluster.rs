//! The rate of guaranteed events on PostgreSQL beside the embedded store, and the time that a failover takes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cosnotify::client::{Client, Publisher};
use futures_util::future::try_join_all;
use serde_json::Value;

use crate::node::{Node, cosnotify, folder};
use crate::{Result, TYPE, reading};

const NAMES: [&str; 3] = ["one", "two", "three"];
const MEASURE_FOR: Duration = Duration::from_secs(4);
const FAILOVERS: usize = 5;
/// Longer than the default lease, which a node must have served before it takes another's channels.
const SETTLE: Duration = Duration::from_secs(4);
/// How many publishers there are, and how many events each sends before it waits for the answers.
const LOADS: [(usize, u64); 3] = [(1, 1), (9, 1), (3, 4000)];

pub async fn run(url: &str) -> Result {
    let dir = folder()?;
    let start = |name: &str| Node::start(&dir.path().join(name), &["--store", url, "--node", name]);
    println!("{:24}{:>16}{:>16}{:>16}", "events/s", "1 publisher", "9 publishers", "pipelined");
    let embedded = Node::start(dir.path(), &[])?;
    rates("embedded", &connect([&embedded]).await?, 1).await?;
    drop(embedded);
    let mut nodes = BTreeMap::from([(NAMES[0], start(NAMES[0])?)]);
    rates("PostgreSQL, 1 node", &connect(nodes.values()).await?, 1).await?;
    for name in &NAMES[1..] {
        nodes.insert(name, start(name)?);
    }
    rates("PostgreSQL, 3 nodes", &connect(nodes.values()).await?, 3).await?;

    for (cause, is_clean) in [("kill -9", false), ("a clean stop", true)] {
        let mut times = Vec::new();
        for _ in 0..FAILOVERS {
            tokio::time::sleep(SETTLE).await;
            let client = connect(nodes.values()).await?;
            let mut consumer = client.consumer("failover").durable("reader").open().await?;
            let publisher = client.publisher("failover").durable("writer").guaranteed().open().await?;
            let (name, owner) =
                nodes.remove_entry(owner_of("failover", url)?.as_str()).ok_or("unknown owner")?;
            let began = Instant::now();
            if is_clean {
                owner.stop()?
            } else {
                drop(owner)
            }
            publisher.publish(TYPE, &reading(0)).await?;
            consumer.receive().await?;
            times.push(began.elapsed());
            consumer.destroy().await?;
            publisher.destroy().await?;
            nodes.insert(name, start(name)?);
        }
        times.sort();
        println!("from {cause} of the owner until an event is published and delivered: {times:.2?}");
    }
    nodes.into_values().try_for_each(Node::stop)
}

async fn connect(nodes: impl IntoIterator<Item = &Node>) -> Result<Client> {
    let addresses: Vec<_> = nodes.into_iter().map(|node| node.address.as_str()).collect();
    Ok(Client::connect(&addresses.join(",")).await?)
}

fn owner_of(channel: &str, url: &str) -> Result<String> {
    let listed: Value = serde_json::from_slice(
        &cosnotify().args(["node", "list", "--json", "--store", url]).output()?.stdout,
    )?;
    let owns =
        |node: &&Value| node["channels"].as_array().into_iter().flatten().any(|one| one["name"] == channel);
    let owner = listed["nodes"].as_array().into_iter().flatten().find(owns);
    Ok(owner.and_then(|node| node["name"].as_str()).ok_or("the channel has no owner")?.into())
}

/// Each channel has a durable consumer that takes every event as it comes.
async fn rates(label: &str, client: &Client, channels: usize) -> Result {
    let mut consuming = tokio::task::JoinSet::new();
    for channel in 0..channels {
        let mut consumer = client.consumer(format!("rate-{channel}")).durable("reader").open().await?;
        consuming.spawn(async move { while consumer.receive().await.is_ok() {} });
    }
    print!("{label:24}");
    for (count, window) in LOADS {
        let open = |place: usize| client.publisher(format!("rate-{}", place % channels)).guaranteed().open();
        let (publishers, began) = (try_join_all((0..count).map(open)).await?, Instant::now());
        let sent: u64 =
            try_join_all(publishers.into_iter().map(|one| publish(one, window))).await?.iter().sum();
        print!("{:16.0}", sent as f64 / began.elapsed().as_secs_f64());
    }
    println!();
    // So that the backlog of one line does not weigh on the next.
    tokio::time::sleep(SETTLE).await;
    consuming.shutdown().await;
    Ok(())
}

async fn publish(publisher: Publisher, window: u64) -> Result<u64> {
    let (began, mut sent) = (Instant::now(), 0);
    while began.elapsed() < MEASURE_FOR {
        for number in sent..sent + window {
            drop(publisher.send(TYPE, &reading(number)).await?);
        }
        publisher.flush().await?;
        sent += window;
    }
    publisher.close().await?;
    Ok(sent)
}
