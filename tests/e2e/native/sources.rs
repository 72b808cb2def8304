//! Per-source state, sequence numbers and loss notices.

use std::sync::{Arc, Mutex};

use cosnotify::client::{Delivery, PerSource, Qos};

use super::relay::{Network, Relay};
use super::*;

/// Writes down all that a consumer with per-source state sees. Each state counts its source's events.
struct Witness {
    consumer: PerSource<u32>,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Witness {
    fn of(consumer: Consumer) -> Self {
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let (created, deleted) = (seen.clone(), seen.clone());
        let consumer = consumer.per_source(
            move |source| {
                created.lock().unwrap().push(format!("create {}", source.name()));
                0
            },
            move |source, count| {
                deleted.lock().unwrap().push(format!("delete {} after {count}", source.name()))
            },
        );
        Self { consumer, seen }
    }

    async fn expect(&mut self, expected: &[&str]) {
        patiently(async { while self.look().await || self.seen.lock().unwrap().len() < expected.len() {} })
            .await;
        assert_eq!(std::mem::take(&mut *self.seen.lock().unwrap()), expected);
    }

    async fn look(&mut self) -> bool {
        let line = match self.consumer.pull_timeout(GLANCE).await.unwrap() {
            Some((Delivery::Event(event), count)) => {
                *count += 1;
                format!("{} {}", event.source().name(), event.sequence())
            }
            Some((Delivery::Loss(loss), _)) if !loss.source.is_known() => loss.reason,
            Some((Delivery::Loss(loss), _)) => {
                format!("{} lost {} in {:?}: {}", loss.source.name(), loss.count, loss.sequences, loss.reason)
            }
            _ => return false,
        };
        self.seen.lock().unwrap().push(line);
        true
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn create_comes_before_a_sources_first_event_and_delete_after_its_last() {
    let (_service, client) = start();
    let mut witness = Witness::of(client.consumer("plant").open_pull().await.unwrap());
    let named = |id| client.publisher("plant").client_id(id).open();
    let (a, b) = (named("a").await.unwrap(), named("b").await.unwrap());
    send_ticks(&b, 0..1).await;
    send_ticks(&a, 0..2).await;
    a.close().await.unwrap();
    send_ticks(&b, 0..1).await;
    witness.expect(&["create b", "b 1", "create a", "a 1", "a 2", "b 2", "delete a after 2"]).await;
    witness.consumer.close().await.unwrap();
    assert_eq!(*witness.seen.lock().unwrap(), ["delete b after 2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publisher_that_reconnects_in_time_is_the_same_source_and_a_late_one_is_not() {
    let (service, client) = start();
    let mut witness = Witness::of(client.consumer("plant").open().await.unwrap());
    let relay = Relay::to(service.address("native")).await;
    let named =
        |id, grace| factory(&relay.url).client().publisher("plant").client_id(id).grace_period(grace).open();
    let (prompt, late) =
        (named("prompt", PATIENCE).await.unwrap(), named("late", Duration::ZERO).await.unwrap());
    send_ticks(&prompt, 0..1).await;
    send_ticks(&late, 0..1).await;
    relay.set(Network::Down);
    witness.expect(&["create prompt", "prompt 1", "create late", "late 1", "delete late after 1"]).await;

    relay.set(Network::Up);
    until(|| prompt.is_connected() && late.is_connected()).await;
    send_ticks(&prompt, 0..1).await;
    send_ticks(&late, 0..1).await;
    witness.expect(&["prompt 2", "create late", "late 1"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn only_its_queue_makes_a_later_publisher_under_the_same_id_the_same_source() {
    let (service, client) = start();
    let mut witness = Witness::of(client.consumer("plant").open().await.unwrap());
    let (queued, bare) = (
        client.publisher("plant").client_id("q").queue(service.path("queue")),
        client.publisher("plant").durable("d"),
    );
    let minute = Duration::from_secs(60);
    for builder in [queued.clone(), queued, bare.clone().qos(Qos::new().with("Timeout", minute))] {
        let publisher = builder.guaranteed().open().await.unwrap();
        send_ticks(&publisher, 0..1).await;
        publisher.close().await.unwrap();
    }
    witness.expect(&["create q", "q 1", "q 2", "create d", "d 1"]).await;
    let successor = bare.guaranteed().open().await.unwrap();
    witness.expect(&["delete d after 1"]).await;
    send_ticks(&successor, 0..1).await;
    witness.expect(&["create d", "d 1"]).await;
    assert_eq!(successor.qos().await.unwrap().duration("Timeout"), Some(minute));
}

#[tokio::test(flavor = "multi_thread")]
async fn loss_is_reported_with_its_range_and_a_filtered_event_is_no_loss() {
    let (_service, client) = start();
    let builder = client.consumer("plant").filter("$n != 5").qos(Qos::new().with("MaxEventsPerConsumer", 2));
    let mut witness = Witness::of(builder.open_pull().await.unwrap());
    let publisher = client.publisher("plant").client_id("p").open().await.unwrap();
    send_ticks(&publisher, 1..7).await;
    witness.expect(&["create p", "p lost 3 in 1..=3: overflow", "p 4", "p 6"]).await;
    publisher.event(TICK).timeout(Duration::from_millis(1)).publish(&Tick { n: 7 }).await.unwrap();
    tokio::time::sleep(GLANCE).await;
    witness.expect(&["p lost 1 in 7..=7: expired"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sources_that_end_while_a_consumer_is_away_are_deleted_when_it_returns() {
    let (service, client) = start();
    for group in ["transient", "durable"] {
        let relay = Relay::to(service.address("native")).await;
        let consumer = factory(&relay.url).client().consumer(group).group(group).open().await.unwrap();
        let mut witness = Witness::of(consumer);
        let publisher = client.publisher(group).client_id("p").open().await.unwrap();
        send_ticks(&publisher, 0..1).await;
        witness.expect(&["create p", "p 1"]).await;
        relay.set(Network::Down);
        until(|| !witness.consumer.consumer().is_connected()).await;
        witness.expect(&[]).await;
        publisher.close().await.unwrap();
        relay.set(Network::Up);
        let gap: &[&str] =
            if group == "transient" { &["create ", "disconnected", "delete  after 0"] } else { &[] };
        witness.expect(&[gap, &["delete p after 1"]].concat()).await;
    }
}
