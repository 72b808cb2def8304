//! Factories: address lists, reconnection, pings and the pool.

use cosnotify::client::{Delivery, Error, Qos, Subscription};

use super::relay::{Network, Relay};
use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn clients_fail_over_to_another_service_with_subscriptions_and_qos_restored() {
    let ((mut first, _), (second, _)) = (start(), start());
    let client = factory(&format!("{},{}", url(&first), url(&second))).client();
    let mut consumer = client.consumer("plant").filter("$n == 1").open().await.unwrap();
    consumer.subscribe(Subscription::to(TICK).filter("$n == 3")).await.unwrap();
    consumer.set_qos(Qos::new().with("Priority", 7)).await.unwrap();
    let publisher = client.publisher("plant").guaranteed().open().await.unwrap();
    first.kill();
    patiently(async {
        while consumer.flush().await.is_err() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
    send_ticks(&publisher, 0..5).await;
    expect_ticks(&mut consumer, [1, 3]).await;
    assert_eq!(consumer.qos().await.unwrap().integer("Priority"), Some(7));
}

#[tokio::test(flavor = "multi_thread")]
async fn events_whose_acknowledgements_were_lost_are_not_handed_over_twice() {
    let (service, client) = start();
    let relay = Relay::to(service.address("native")).await;
    let mut consumer =
        factory(&relay.url).client().consumer("plant").durable("archive").open().await.unwrap();
    let publisher = client.publisher("plant").open().await.unwrap();
    consumer.flush().await.unwrap();
    relay.set(Network::Mute);
    send_ticks(&publisher, 0..10).await;
    events(&mut consumer, 6).await;
    relay.set(Network::Down);
    until(|| !consumer.is_connected()).await;
    relay.set(Network::Up);
    send_ticks(&publisher, 10..12).await;
    expect_ticks(&mut consumer, 6..12).await;
    consumer.close().await.unwrap();
    expect_ticks(&mut client.consumer("plant").durable("archive").open().await.unwrap(), []).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clients_ping_finds_a_dead_connection_and_it_takes_its_id_back() {
    let (service, client) = start();
    let relay = Relay::to(service.address("native")).await;
    let watchful = factory(&format!("{},{}", relay.url, url(&service))).ping_interval(GLANCE);
    let watchful = watchful.connect_timeout(Duration::from_secs(2)).client();
    let mut consumer = watchful.consumer("plant").client_id("panel").open().await.unwrap();
    relay.set(Network::Silent);
    send_ticks(&client.publisher("plant").open().await.unwrap(), 0..3).await;
    expect_ticks(&mut consumer, 0..3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_services_ping_finds_a_dead_client_and_spares_a_quiet_one() {
    let (service, client) = start_with("[services.native]\nping_interval = '500ms'");
    let relay = Relay::to(service.address("native")).await;
    let quiet = client.consumer("plant").client_id("quiet").open().await.unwrap();
    let _dead = factory(&relay.url).client().consumer("plant").client_id("dead").open().await.unwrap();
    relay.set(Network::Silent);
    service.wait_for_log(&["dead connection closed", "no answer to a ping"]);
    service.wait_for_log(&["proxy destroyed", "dead", "reason=connection_closed"]);
    tokio::time::sleep(Duration::from_secs(1)).await;
    quiet.flush().await.unwrap();
    assert!(!service.log().contains("quiet"), "{}", service.log());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_consumers_id_is_handed_over_with_its_events() {
    let (service, client) = start();
    let relay = Relay::to(service.address("native")).await;
    let mut frozen = factory(&relay.url).client().consumer("plant").durable("pager").open().await.unwrap();
    send_ticks(&client.publisher("plant").open().await.unwrap(), 0..3).await;
    events(&mut frozen, 1).await;
    relay.set(Network::Silent);
    let patient = factory(&url(&service)).connect_timeout(PATIENCE).client();
    expect_ticks(&mut patient.consumer("plant").durable("pager").open().await.unwrap(), 0..3).await;
    service.wait_for_log(&["client id handed over", "pager"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_consumer_whose_state_ended_with_its_connection_is_told_of_the_gap() {
    let (service, client) = start();
    for (group, expected) in [
        ("transient", ["0", "lost an unknown number of events: disconnected", "2"]),
        ("durable", ["0", "1", "2"]),
    ] {
        let relay = Relay::to(service.address("native")).await;
        let mut consumer = factory(&relay.url).client().consumer(group).group(group).open().await.unwrap();
        let publisher = client.publisher(group).open().await.unwrap();
        let next = async |consumer: &mut Consumer| match patiently(consumer.pull()).await.unwrap() {
            Delivery::Loss(loss) => loss.to_string(),
            other => number(&other.into_event().unwrap()).to_string(),
        };
        send_ticks(&publisher, 0..1).await;
        let before = next(&mut consumer).await;
        relay.set(Network::Down);
        service.wait_for_log(&["proxy destroyed", "reason=connection_closed"]);
        until(|| !consumer.is_connected()).await;
        send_ticks(&publisher, 1..2).await;
        relay.set(Network::Up);
        until(|| consumer.is_connected()).await;
        send_ticks(&publisher, 2..3).await;
        assert_eq!([before, next(&mut consumer).await, next(&mut consumer).await], expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_address_gets_its_attempts_in_each_round() {
    let (service, _) = start();
    let (a, b) = (Relay::to(service.address("native")).await, Relay::to(service.address("native")).await);
    let both = factory(&format!("{},{}", a.url, b.url));
    for _ in 0..40 {
        both.clone().random_order().connect().await.unwrap();
    }
    let (before_a, before_b) = (a.accepted(), b.accepted());
    assert!(before_a > 0 && before_b > 0 && before_a + before_b == 40);

    [&a, &b].iter().for_each(|relay| relay.set(Network::Down));
    let error = both.rounds(2).attempts(3).connect().await.unwrap_err();
    assert!(
        matches!(&error, Error::Unreachable(text) if text.contains(&a.url) && text.contains(&b.url)),
        "{error}"
    );
    assert_eq!((a.accepted() - before_a, b.accepted() - before_b), (6, 6));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_ends_when_its_rounds_are_used_up() {
    let (mut service, _) = start();
    let client = factory(&url(&service)).rounds(2).client();
    let mut consumer = client.consumer("plant").open().await.unwrap();
    let publisher = client.publisher("plant").open().await.unwrap();
    assert!(service.stop().success());
    assert!(matches!(patiently(consumer.receive()).await, Err(Error::Unreachable(_))));
    assert!(matches!(patiently(publisher.ended()).await, Error::Unreachable(_)));
}

#[tokio::test(flavor = "multi_thread")]
async fn sources_share_the_pool_and_each_keeps_its_order() {
    let (service, client) = start();
    let relay = Relay::to(service.address("native")).await;
    let pooled = factory(&relay.url).connections(3).publish_window(2000).connect().await.unwrap();
    let mut consumer = client.consumer("plant").open().await.unwrap().per_source(|_| 0, |_, _| {});
    for source in 0..8 {
        let builder =
            if source % 2 == 0 { pooled.publisher("plant").guaranteed() } else { pooled.publisher("plant") };
        let publisher = builder.open().await.unwrap();
        tokio::spawn(async move {
            send_ticks(&publisher, 0..500).await;
            std::future::pending::<()>().await;
        });
    }
    for _ in 0..8 * 500 {
        let (delivery, next) = patiently(consumer.pull()).await.unwrap();
        assert_eq!(number(&delivery.into_event().unwrap()), *next);
        *next += 1;
    }
    assert_eq!(relay.accepted(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_address_goes_through_the_port_mapper() {
    let service = Service::start("native,portmapper");
    let mapper = service.address("portmapper");
    let client = Client::connect(&mapper.to_string()).await.unwrap();
    let mut consumer = client.consumer("plant").open().await.unwrap();
    send_ticks(&client_of(&service).publisher("plant").open().await.unwrap(), 0..1).await;
    expect_ticks(&mut consumer, [0]).await;

    let insisting = factory(&mapper.to_string()).ca_file("ca.pem").connect().await.unwrap_err();
    assert!(insisting.to_string().ends_with("lists none of sslnative, https"), "{insisting}");
    assert!(matches!(factory(&url(&service)).ca_file("ca.pem").connect().await, Err(Error::Settings(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_protocols_port_is_a_mismatch_that_says_which() {
    let service = Service::start("iiop,admin,portmapper");
    for (name, expected) in
        [("iiop", "an IIOP port"), ("admin", "an HTTP port"), ("portmapper", "a port mapper")]
    {
        let error = Client::connect(&format!("tcp://{}", service.address(name))).await.unwrap_err();
        assert!(
            matches!(&error, Error::ProtocolMismatch(text) if text.contains(expected)),
            "{name}: {error}"
        );
    }
}
