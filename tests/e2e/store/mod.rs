//! What the embedded store promises, seen from outside.

mod commands;
mod crashes;
#[cfg(target_os = "linux")]
mod full_disk;
mod released;

use cosnotify::client::{Client, Consumer, Publisher};
use serde::{Deserialize, Serialize};

use crate::support::{PATIENCE, Service};

const CHANNEL: &str = "plant";
const TYPE: &str = "Test/Reading";

#[derive(Debug, Serialize, Deserialize)]
struct Reading {
    stream: u32,
    number: u32,
    /// One event in sixteen, and each last one.
    rare: bool,
    padding: String,
}

impl Reading {
    /// Ends what a test has published.
    const LAST: u32 = u32::MAX;

    fn new(stream: u32, number: u32) -> Self {
        let rare = number.is_multiple_of(16) || stream == Self::LAST;
        Self { stream, number, rare, padding: "x".repeat(number as usize * 37 % 4000) }
    }
}

/// A client that does not hide a lost connection.
async fn connect(service: &Service) -> Client {
    Client::connect(&format!("tcp://{}?reconnect=false", service.address("native"))).await.unwrap()
}

async fn publisher(client: &Client) -> Publisher {
    client.publisher(CHANNEL).guaranteed().open().await.unwrap()
}

async fn durable(client: &Client, id: &str) -> Consumer {
    client.consumer(CHANNEL).durable(id).open().await.unwrap()
}

/// Publishes a last event, and gives the stream and the number of all that each consumer gets before it.
async fn drain<const N: usize>(service: &Service, ids: [&str; N]) -> [Vec<(u32, u32)>; N] {
    let client = connect(service).await;
    publisher(&client).await.publish(TYPE, &Reading::new(Reading::LAST, 0)).await.unwrap();
    let mut received = [const { Vec::new() }; N];
    for (id, received) in ids.into_iter().zip(&mut received) {
        let mut consumer = durable(&client, id).await;
        loop {
            let event = tokio::time::timeout(PATIENCE, consumer.receive()).await.unwrap().unwrap();
            match event.data().unwrap() {
                Reading { stream: Reading::LAST, .. } => break,
                Reading { stream, number, .. } => received.push((stream, number)),
            }
        }
        consumer.close().await.unwrap();
    }
    received
}
