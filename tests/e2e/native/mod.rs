//! The Rust client, `publish` and `subscribe` against the real service.

mod client_state;
mod commands;
mod connections;
mod consumers;
mod credentials;
mod protocol;
mod publishing;
mod relay;
mod shapes;
mod sources;

use std::ops::Range;
use std::time::Duration;

use cosnotify::client::{Client, ConnectionFactory, Consumer, Event, Publisher};
use serde::{Deserialize, Serialize};

use crate::support::{PATIENCE, Service};

const TICK: &str = "Test/Tick";
/// How long to watch for something that must not happen.
const GLANCE: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Tick {
    n: u64,
}

fn url(service: &Service) -> String {
    format!("tcp://{}", service.address("native"))
}

fn factory(url: &str) -> ConnectionFactory {
    ConnectionFactory::from_url(url).unwrap().retry_interval(Duration::from_millis(50))
}

fn client_of(service: &Service) -> Client {
    factory(&url(service)).client()
}

fn start() -> (Service, Client) {
    start_with("")
}

fn start_with(config: &str) -> (Service, Client) {
    let service = Service::new("native").config(config).started();
    let client = client_of(&service);
    (service, client)
}

async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it took too long")
}

async fn until(mut condition: impl FnMut() -> bool) {
    patiently(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

async fn send_ticks(publisher: &Publisher, numbers: Range<u64>) {
    for n in numbers {
        publisher.send(TICK, &Tick { n }).await.unwrap();
    }
    patiently(publisher.flush()).await.unwrap();
}

fn number(event: &Event) -> u64 {
    event.data::<Tick>().unwrap().n
}

async fn events(consumer: &mut Consumer, count: usize) -> Vec<Event> {
    let mut events = Vec::new();
    while events.len() < count {
        events.push(patiently(consumer.receive()).await.unwrap());
    }
    events
}

/// The consumer gets exactly these ticks, and then nothing.
async fn expect_ticks(consumer: &mut Consumer, expected: impl IntoIterator<Item = u64>) {
    for n in expected {
        assert_eq!(number(&patiently(consumer.receive()).await.unwrap()), n);
    }
    let extra = consumer.pull_timeout(GLANCE).await.unwrap();
    assert!(extra.is_none(), "{extra:?}");
}
