//! Storage types, the three outcomes, the client-side queue and duplicates.

use cosnotify::client::{Error, Outcome};
use serde_json::{Value, json};

use super::relay::{Network, Relay};
use super::*;

async fn offline(publisher: &Publisher) {
    until(|| !publisher.is_connected()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_the_service_an_event_is_discarded_queued_or_refused() {
    let (mut service, client) = start();
    let plain = client.publisher("plant").open().await.unwrap();
    let queued = client.publisher("plant").queue(service.path("queue")).open().await.unwrap();
    let mut archive = client.consumer("plant").durable("archive").open().await.unwrap();
    service.kill();
    for publisher in [&plain, &queued] {
        offline(publisher).await;
        let outcome = publisher.event(TICK).volatile().publish(&Tick { n: 0 }).await;
        assert!(matches!(outcome, Err(Error::Discarded(_))), "{outcome:?}");
        drop(publisher.event(TICK).volatile().send(&Tick { n: 0 }).await.unwrap());
        assert!(matches!(publisher.flush().await, Err(Error::Discarded(_))));
    }
    assert!(matches!(plain.publish(TICK, &Tick { n: 1 }).await, Err(Error::Unreachable(_))));
    assert_eq!(queued.publish(TICK, &Tick { n: 2 }).await, Ok(Outcome::Queued));
    assert_eq!((plain.counts().discarded, plain.counts().failed, queued.counts().queued), (2, 1, 1));

    service.restart();
    patiently(queued.drained()).await.unwrap();
    until(|| plain.is_connected()).await;
    assert_eq!(plain.event(TICK).guaranteed().publish(&Tick { n: 3 }).await, Ok(Outcome::Accepted));
    expect_ticks(&mut archive, [2, 3]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_guaranteed_event_arrives_once_and_in_order_through_crashes_of_the_service() {
    let (mut service, client) = start();
    let mut archive = client.consumer("plant").durable("archive").open().await.unwrap();
    let publisher = client.publisher("plant").guaranteed().queue(service.path("queue")).open().await.unwrap();
    let (stop, stopped) = tokio::sync::watch::channel(false);
    let source = publisher.clone();
    let publishing = tokio::spawn(async move {
        let mut sent = 0;
        while !*stopped.borrow() {
            send_ticks(&source, sent..sent + 37).await;
            sent += 37;
        }
        source.publish("Test/End", &sent).await.unwrap();
    });
    let consuming = tokio::spawn(async move {
        let mut sequence = 0;
        for expected in 0.. {
            let event = archive.receive().await.unwrap();
            if event.type_name() == "End" {
                return assert_eq!(event.data(), Ok(expected));
            }
            assert_eq!(number(&event), expected);
            assert!(std::mem::replace(&mut sequence, event.sequence()) < sequence);
        }
    });
    for _ in 0..4 {
        let accepted = publisher.counts().accepted;
        until(|| publisher.counts().accepted > accepted + 500).await;
        service.kill();
        until(|| publisher.counts().queued > 200).await;
        service.restart();
    }
    stop.send_replace(true);
    patiently(publishing).await.unwrap();
    patiently(consuming).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_service_drops_what_it_has_seen_even_after_its_own_restart() {
    let (mut service, client) = start();
    let relay = Relay::to(service.address("native")).await;
    let mut archive = client.consumer("plant").durable("archive").open().await.unwrap();
    let builder = factory(&relay.url).client().publisher("plant").guaranteed().queue(service.path("queue"));
    let publisher = builder.clone().open().await.unwrap();

    relay.set(Network::Deaf);
    let unanswered = publisher.send(TICK, &Tick { n: 0 }).await.unwrap();
    expect_ticks(&mut archive, [0]).await;
    relay.set(Network::Down);
    assert_eq!(patiently(unanswered).await, Ok(Outcome::Queued));
    send_ticks(&publisher, 1..3).await;
    publisher.close().await.unwrap();

    service.restart();
    relay.set(Network::Up);
    let successor = builder.open().await.unwrap();
    send_ticks(&successor, 3..5).await;
    expect_ticks(&mut archive, 1..5).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_queue_an_unanswered_event_is_resolved_or_said_to_be_in_doubt() {
    let (service, client) = start();
    let (first, second) =
        (Relay::to(service.address("native")).await, Relay::to(service.address("native")).await);
    let mut consumer = client.consumer("plant").open().await.unwrap();
    let both = factory(&format!("{},{}", first.url, second.url)).client();
    let publisher = both.publisher("plant").guaranteed().open().await.unwrap();
    let mut outcomes = Vec::new();
    for (n, relay) in [(0, first), (1, second)] {
        relay.set(Network::Deaf);
        let receipt = publisher.send(TICK, &Tick { n }).await.unwrap();
        expect_ticks(&mut consumer, [n]).await;
        relay.set(Network::Down);
        outcomes.push(patiently(receipt).await);
    }
    assert!(matches!(outcomes[..], [Ok(Outcome::Accepted), Err(Error::OutcomeUnknown(_))]), "{outcomes:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_event_holds_back_later_guaranteed_ones_and_volatile_ones_do_not_move_its_mark() {
    let (service, client) = start_with("[channels.plant.qos]\nMaxQueueLength = 4\nRejectNewEvents = true");
    let mut consumer = client.consumer("plant").durable("archive").subscribe(TICK).open_pull().await.unwrap();
    let publisher = client.publisher("plant").queue(service.path("queue")).open().await.unwrap();
    let mut outcomes = Vec::new();
    for n in 0..12 {
        outcomes.push(publisher.event(TICK).guaranteed().publish(&Tick { n }).await.unwrap());
        publisher.event("Test/Overtaking").volatile().publish(&()).await.ok();
    }
    assert_eq!(outcomes, [[Outcome::Accepted; 4].as_slice(), &[Outcome::Queued; 8]].concat());
    expect_ticks(&mut consumer, 0..12).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_larger_than_the_channels_room_still_drains() {
    let (mut service, client) =
        start_with("[channels.plant.qos]\nMaxQueueLength = 10\nRejectNewEvents = true");
    let mut consumer = client.consumer("plant").durable("archive").open().await.unwrap();
    service.kill();
    let publisher = client.publisher("plant").guaranteed().queue(service.path("queue")).open().await.unwrap();
    send_ticks(&publisher, 0..100).await;
    service.restart();
    expect_ticks(&mut consumer, 0..100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forbidden_event_takes_no_others_with_it() {
    let (_service, client) = start_with("[types.\"Test/Secret\"]\npublishable = false");
    let mut consumer = client.consumer("plant").open().await.unwrap();
    let publisher = client.publisher("plant").guaranteed().open().await.unwrap();
    for n in 0..60 {
        publisher.send(if n % 3 == 0 { "Test/Secret" } else { TICK }, &Tick { n }).await.unwrap();
    }
    assert!(matches!(patiently(publisher.flush()).await, Err(Error::ForbiddenType(_))));
    assert_eq!((publisher.counts().accepted, publisher.counts().failed), (40, 20));
    expect_ticks(&mut consumer, (0..60).filter(|n| n % 3 != 0)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queued_event_that_the_service_refuses_is_set_aside() {
    let (mut service, client) = start();
    let mut consumer = client.consumer("plant").durable("archive").open().await.unwrap();
    let publisher = client.publisher("plant").guaranteed().queue(service.path("queue")).open().await.unwrap();
    for kind in [TICK, "Test/Retired"] {
        publisher.publish(kind, &Tick { n: 0 }).await.unwrap();
    }
    service.kill();
    offline(&publisher).await;
    for (n, kind) in [(1, TICK), (2, "Test/Retired"), (3, TICK)] {
        publisher.send(kind, &Tick { n }).await.unwrap();
    }
    publisher.flush().await.unwrap();
    let service = service.config("[types.\"Test/Retired\"]\npublishable = false").started();
    assert!(matches!(patiently(publisher.drained()).await, Err(Error::ForbiddenType(_))));
    expect_ticks(&mut consumer, [0, 0, 1, 3]).await;
    let kept: Value =
        serde_json::from_slice(&std::fs::read(service.path("queue/refused.jsonl")).unwrap()).unwrap();
    assert_eq!((&kept["type"], &kept["data"]), (&json!("Test/Retired"), &json!({"n": 2})));
}

#[tokio::test(flavor = "multi_thread")]
async fn guaranteed_wins_and_the_declaration_is_remembered_without_the_service() {
    let (mut service, client) =
        start_with("[types.\"Test/Tick\"]\nstorage = 'guaranteed'\n[types.\"Test/Light\"]");
    client.consumer("plant").durable("archive").open().await.unwrap().close().await.unwrap();
    let builder = client.publisher("plant").volatile().queue(service.path("queue"));
    let publisher = builder.clone().open().await.unwrap();
    publisher.publish(TICK, &Tick { n: 0 }).await.unwrap();
    publisher.event("Test/Light").guaranteed().publish(&Tick { n: 1 }).await.unwrap();
    publisher.publish("Test/Light", &Tick { n: 99 }).await.unwrap();
    publisher.close().await.unwrap();

    service.kill();
    let successor = builder.open().await.unwrap();
    assert_eq!(successor.publish(TICK, &Tick { n: 2 }).await, Ok(Outcome::Queued));
    service.restart();
    expect_ticks(&mut client.consumer("plant").durable("archive").open().await.unwrap(), 0..3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unmarked_event_on_a_persistent_channel_survives_a_crash_and_a_volatile_one_does_not() {
    let (mut service, client) = start();
    let archive = client.consumer("plant").durable("archive");
    archive.clone().open().await.unwrap().close().await.unwrap();
    let (plain, light) = (
        client.publisher("plant").open().await.unwrap(),
        client.publisher("plant").volatile().open().await.unwrap(),
    );
    for (n, draft) in (0..).zip([
        plain.event(TICK),
        plain.event(TICK).volatile(),
        light.event(TICK),
        light.event(TICK).guaranteed(),
    ]) {
        draft.publish(&Tick { n }).await.unwrap();
    }
    service.restart();
    expect_ticks(&mut archive.open().await.unwrap(), [0, 3]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unmarked_events_wait_in_order_for_a_channel_that_turns_out_to_be_best_effort() {
    let (service, client) = start_with("[channels.plant.qos]\nEventReliability = 'BestEffort'");
    let mut consumer = client.consumer("plant").open().await.unwrap();
    let relay = Relay::to(service.address("native")).await;
    let builder = factory(&relay.url).client().publisher("plant").queue(service.path("queue"));
    relay.set(Network::Down);
    let first = builder.clone().open().await.unwrap();
    send_ticks(&first, 0..3000).await;
    assert_eq!(first.counts().queued, 3000);
    first.close().await.unwrap();

    relay.set(Network::Up);
    let second = builder.clone().open().await.unwrap();
    send_ticks(&second, 3000..3100).await;
    expect_ticks(&mut consumer, 0..3100).await;
    second.close().await.unwrap();

    relay.set(Network::Down);
    let outcome = builder.open().await.unwrap().publish(TICK, &Tick { n: 0 }).await;
    assert!(matches!(outcome, Err(Error::Discarded(_))), "{outcome:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_channel_that_cannot_store_refuses_a_guaranteed_event() {
    let (_service, client) = start_with("[channels.plant.qos]\nEventReliability = 'BestEffort'");
    let publisher = client.publisher("plant").open().await.unwrap();
    assert!(matches!(publisher.event(TICK).guaranteed().publish(&1).await, Err(Error::CannotStore(_))));
    assert_eq!(publisher.publish(TICK, &1).await, Ok(Outcome::Accepted));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_queue_and_an_oversized_event_are_errors_that_cost_nothing_else() {
    let (mut service, client) = start_with("max_message_size = '100KiB'");
    let mut consumer = client.consumer("plant").durable("archive").open().await.unwrap();
    let builder = client.publisher("plant").guaranteed().queue(service.path("queue"));
    let publisher = builder.clone().queue_limit(1000).open().await.unwrap();
    assert!(matches!(builder.open().await, Err(Error::Queue(text)) if text.contains("another publisher")));
    let refusal = publisher.publish(TICK, &"x".repeat(200_000)).await;
    assert!(matches!(refusal, Err(Error::Data(text)) if text.contains("102400")));

    service.kill();
    offline(&publisher).await;
    let mut n = 0;
    while !matches!(publisher.publish(TICK, &Tick { n }).await, Err(Error::QueueFull { limit: 1000, .. })) {
        n += 1;
    }
    assert_eq!(n, 10);
    service.restart();
    expect_ticks(&mut consumer, 0..n).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_event_arrives_whole() {
    let (_service, client) = start();
    let mut consumer = client.consumer("plant").open().await.unwrap();
    let text = "ü123456789".repeat(2_000_000);
    client.publisher("plant").open().await.unwrap().publish("Test/Large", &text).await.unwrap();
    assert!(patiently(consumer.receive()).await.unwrap().data() == Ok(text));
}
