//! Push and pull, subscriptions, QoS and teardown.

use std::collections::BTreeMap;
use std::time::SystemTime;

use cosnotify::client::{Delivery, Error, Handler, HandlerError, Loss, Qos, Subscription, Teardown};
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn filters_see_the_fields_of_any_serde_type() {
    let (_service, client) = start();
    let filter = "$severity > 2 and $place.x == 7 and 'hot' in $tags and $event_name == 'pump'";
    let mut consumer =
        client.consumer("plant").subscribe(Subscription::to("Plant/*").filter(filter)).open().await.unwrap();
    let publisher = client.publisher("plant").open().await.unwrap();
    let alarm = |severity, x| json!({"severity": severity, "place": {"x": x}, "tags": ["hot", "loud"]});
    for (kind, data) in [
        ("Office/Alarm", alarm(5, 7)),
        ("Plant/Alarm", alarm(2, 7)),
        ("Plant/Alarm", alarm(5, 8)),
        ("Plant/Alarm", alarm(3, 7)),
    ] {
        publisher.event(kind).name("pump").priority(4).publish(&data).await.unwrap();
    }
    let event = patiently(consumer.receive()).await.unwrap();
    assert_eq!((event.domain(), event.type_name(), event.name()), ("Plant", "Alarm", "pump"));
    assert_eq!(
        (event.data::<Value>(), event.header::<Value>()),
        (Ok(alarm(3, 7)), Ok(json!({"Priority": 4})))
    );
    assert!(matches!(event.data::<Tick>(), Err(Error::Data(text)) if text.contains("missing field `n`")));
    assert!(matches!(client.consumer("plant").filter("$n = 1").open().await, Err(Error::InvalidFilter(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn subscriptions_change_on_a_live_consumer() {
    let (_service, client) = start();
    let (low, high) = (Subscription::to(TICK).filter("$n < 2"), Subscription::to(TICK).filter("$n > 3"));
    let mut consumer = client.consumer("plant").subscribe(low.clone()).open().await.unwrap();
    let publisher = client.publisher("plant").open().await.unwrap();
    consumer.subscribe(high.clone()).await.unwrap();
    send_ticks(&publisher, 0..5).await;
    consumer.unsubscribe(low).await.unwrap();
    send_ticks(&publisher, 0..5).await;
    assert_eq!(consumer.subscriptions().await.unwrap(), std::slice::from_ref(&high));
    consumer.unsubscribe(high).await.unwrap();
    send_ticks(&publisher, 0..5).await;
    expect_ticks(&mut consumer, [0, 1, 4, 4]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pull_consumer_leaves_events_in_the_service_until_it_asks() {
    let (_service, client) = start();
    let mut consumer = client.consumer("plant").open_pull().await.unwrap();
    let publisher = client.publisher("plant").open().await.unwrap();
    assert!(consumer.try_pull().await.unwrap().is_none());
    assert!(consumer.pull_timeout(Duration::from_millis(20)).await.unwrap().is_none());
    let (past, far) = (SystemTime::UNIX_EPOCH, SystemTime::now() + Duration::from_secs(3600));
    for (n, draft) in (0..).zip([
        publisher.event(TICK).priority(-3),
        publisher.event(TICK).priority(9),
        publisher.event(TICK).start_time(far),
        publisher.event(TICK).start_time(past).stop_time(far),
    ]) {
        draft.publish(&Tick { n }).await.unwrap();
    }
    assert_eq!(number(&consumer.try_pull().await.unwrap().and_then(Delivery::into_event).unwrap()), 1);
    expect_ticks(&mut consumer, [3, 0]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_push_consumer_is_sent_no_more_than_its_flow_limits_allow() {
    let (service, _) = start();
    let by_count = factory(&url(&service)).prefetch(3).client();
    let by_bytes = factory(&url(&service)).prefetch_bytes(2500).client();
    for (channel, client) in [("count", by_count), ("bytes", by_bytes)] {
        let session = client.consumer(channel).durable("idle");
        let idle = session.clone().open().await.unwrap();
        let publisher = client.publisher(channel).open().await.unwrap();
        for _ in 0..50 {
            publisher.publish("Test/Text", &"x".repeat(1000)).await.unwrap();
        }
        tokio::time::sleep(GLANCE).await;
        idle.close().await.unwrap();
        let all = events(&mut session.open().await.unwrap(), 50).await;
        assert_eq!(all.iter().filter(|event| event.is_redelivered()).count(), 3, "{channel}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_consumer_that_takes_nothing_delays_no_other_on_its_connection() {
    let (service, _) = start();
    let client = factory(&url(&service)).connections(1).client();
    let _hung = client.consumer("plant").open().await.unwrap();
    let mut lively = client.consumer("plant").open().await.unwrap();
    let publisher = client.publisher("plant").open().await.unwrap();
    tokio::join!(send_ticks(&publisher, 0..20_000), expect_ticks(&mut lively, 0..20_000));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handlers_failure_rejects_the_event() {
    struct Picky(BTreeMap<u64, u32>, tokio::sync::mpsc::Sender<Loss>);

    #[async_trait::async_trait]
    impl Handler for Picky {
        async fn on_event(&mut self, event: &Event) -> Result<(), HandlerError> {
            *self.0.entry(number(event)).or_default() += 1;
            if number(event) == 1 { Err("indigestible".into()) } else { Ok(()) }
        }

        async fn on_loss(&mut self, loss: &Loss) {
            self.1.send(loss.clone()).await.unwrap();
        }
    }

    let (_service, client) = start();
    let mut consumer =
        client.consumer("plant").qos(Qos::new().with("MaxEventRetries", 3)).open().await.unwrap();
    send_ticks(&client.publisher("plant").open().await.unwrap(), 0..3).await;
    let (sender, mut losses) = tokio::sync::mpsc::channel(1);
    let mut handler = Picky(BTreeMap::new(), sender);
    let loss = tokio::select! {
        error = consumer.run(&mut handler) => panic!("{error}"),
        loss = patiently(losses.recv()) => loss.unwrap(),
    };
    assert_eq!((loss.sequences, &*loss.reason), (2..=2, "rejected"));
    assert_eq!(handler.0, [(0, 1), (1, 3), (2, 1)].into());
}

#[tokio::test(flavor = "multi_thread")]
async fn qos_is_read_and_set_with_durations_and_a_refusal_changes_nothing() {
    let (_service, client) = start();
    let consumer = client.consumer("plant").open().await.unwrap();
    let minute = Duration::from_secs(60);
    consumer.set_qos(Qos::new().with("Timeout", minute).with("StopTimeSupported", false)).await.unwrap();
    for bad in [
        Qos::new().with("MaxInactivityInterval", Duration::from_micros(5)),
        Qos::new().with("MaxInactivityInterval", 30_000),
        Qos::new().with("Priority", Duration::from_nanos(100)),
        Qos::new().with("Colour", 1),
    ] {
        let name = bad.iter().next().unwrap().0.to_owned();
        let refusal = consumer.set_qos(bad.with("MaxEventsPerConsumer", 5)).await;
        assert!(matches!(&refusal, Err(Error::InvalidQos(text)) if text.contains(&name)), "{refusal:?}");
    }
    let qos = consumer.qos().await.unwrap();
    assert_eq!((qos.duration("Timeout"), qos.boolean("StopTimeSupported")), (Some(minute), Some(false)));
    assert_eq!(qos.integer("MaxEventsPerConsumer"), Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn inactivity_ends_publishers_and_pull_consumers_and_tells_them_so() {
    let (service, client) = start();
    let brief = || Qos::new().with("MaxInactivityInterval", Duration::from_millis(300));
    let mut pushed = client.consumer("plant").qos(brief()).open().await.unwrap();
    let mut puller = client.consumer("plant").durable("puller").qos(brief()).open_pull().await.unwrap();
    let publisher = client.publisher("plant").qos(brief()).open().await.unwrap();

    let idle = Error::TornDown(Teardown::Inactivity);
    assert_eq!(patiently(puller.next()).await.unwrap().unwrap_err(), idle);
    assert!(puller.next().await.is_none());
    assert_eq!(patiently(publisher.ended()).await, idle);
    assert_eq!(publisher.publish(TICK, &Tick { n: 0 }).await, Err(idle));
    service.wait_for_log(&["proxy destroyed", "reason=inactivity"]);

    send_ticks(&client.publisher("plant").open().await.unwrap(), 1..2).await;
    expect_ticks(&mut pushed, [1]).await;
    expect_ticks(&mut client.consumer("plant").durable("puller").open().await.unwrap(), [1]).await;
}
