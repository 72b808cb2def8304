//! Queues events for an absent consumer, kills the service, and drains them in order.

use std::path::Path;
use std::time::{Duration, Instant};

use cosnotify::client::Client;

use crate::node::{Node, folder};
use crate::{Reading, Result, TYPE, reading};

/// Time for the last acknowledgements to be stored and their segments removed.
const RECLAIM_PAUSE: Duration = Duration::from_secs(5);

fn megabytes_in(dir: &Path) -> Result<u64> {
    Ok(dir.read_dir()?.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum::<u64>() / 1_000_000)
}

pub async fn run(events: u64) -> Result {
    let dir = folder()?;
    let rate = |since: Instant| (events as f64 / since.elapsed().as_secs_f64()).round();

    let node = Node::start(dir.path(), &[])?;
    let client = Client::connect(&format!("{}?reconnect=false", node.address)).await?;
    client.consumer("backlog").durable("absent").open().await?.close().await?;
    let (publisher, began) = (client.publisher("backlog").guaranteed().open().await?, Instant::now());
    for number in 0..events {
        drop(publisher.send(TYPE, &reading(number)).await?);
    }
    publisher.flush().await?;
    let (peak, disk) = (node.peak_megabytes()?, megabytes_in(dir.path())?);
    println!("queued {events} events at {}/s: {disk} MB on disk, at most {peak} MB resident", rate(began));

    let killed = Instant::now();
    drop(node);
    let node = Node::start(dir.path(), &[])?;
    let mut consumer =
        Client::connect(&node.address).await?.consumer("backlog").durable("absent").open().await?;
    let began = Instant::now();
    for expected in 0..events {
        let Reading::<String> { number, .. } = consumer.receive().await?.data()?;
        if number != expected {
            return Err(format!("event {number} came in place of {expected}").into());
        } else if number == 0 {
            println!("first delivery {:.2?} after kill -9", killed.elapsed());
        }
    }
    consumer.close().await?;
    println!("drained in order at {}/s: at most {} MB resident", rate(began), node.peak_megabytes()?);
    tokio::time::sleep(RECLAIM_PAUSE).await;
    println!("{} MB on disk {RECLAIM_PAUSE:?} later", megabytes_in(dir.path())?);
    Ok(())
}
