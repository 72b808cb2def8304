//! Three workers drain one queue, and one of them dies. Run it with `cargo run --example shared_workers`.

use std::collections::BTreeSet;
use std::time::Duration;

use cosnotify::client::{Client, Consumer, Order, Result};
use cosnotify::server::{ClientGroup, Server, Service};
use tokio::sync::mpsc;

const JOBS: usize = 12;

async fn work(worker: u32, mut jobs: Consumer, done: mpsc::UnboundedSender<usize>) -> Result<()> {
    loop {
        let event = jobs.receive().await?;
        let job = event.data()?;
        if worker == 1 {
            println!("worker 1 dies holding job {job}");
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
        println!(
            "worker {worker} did job {job}{}",
            if event.is_redelivered() { " (redelivered)" } else { "" }
        );
        event.ack();
        done.send(job).ok();
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let server =
        Server::builder().data_dir(folder.path()).listen(Service::Native, "127.0.0.1:0").start().await?;
    server.declare_group(ClientGroup::explicit_destroy("workers").subscribe(["Jobs/*"])).await?;
    let address = server.address(Service::Native).ok_or("no native service")?;
    let client = Client::connect(&format!("tcp://{address}")).await?;

    let session = client.consumer("jobs").client_id("renderers").group("workers").shared(Order::Unordered);
    let (done, mut finished) = mpsc::unbounded_channel();
    for worker in 1..=3 {
        tokio::spawn(work(worker, session.clone().manual_ack().prefetch(1).open().await?, done.clone()));
    }

    let publisher = client.publisher("jobs").open().await?;
    for job in 0..JOBS {
        publisher.send("Jobs/Render", &job).await?;
    }
    publisher.close().await?;

    let mut all = BTreeSet::new();
    while all.len() < JOBS {
        all.insert(finished.recv().await.ok_or("no worker is left")?);
    }
    println!("all {JOBS} jobs are done");
    Ok(())
}
