//! Client ids, groups, life cycles, shared states and acknowledgements.

use cosnotify::client::{Error, Order, Qos, Subscription, Teardown};
use cosnotify::server::{self, ClientGroup, DocumentType, Server};

use super::relay::{Network, Relay};
use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_explicit_destroy_state_queues_while_away_and_survives_a_crash() {
    let (mut service, client) = start();
    let archive = client.consumer("plant").durable("archive");
    archive.clone().filter("$n % 2 == 0").open().await.unwrap().close().await.unwrap();
    send_ticks(&client.publisher("plant").guaranteed().open().await.unwrap(), 0..6).await;
    service.restart();

    let mut back = client_of(&service).consumer("plant").durable("archive").open().await.unwrap();
    assert_eq!(back.subscriptions().await.unwrap(), [Subscription::to("*/*").filter("$n % 2 == 0")]);
    expect_ticks(&mut back, [0, 2, 4]).await;

    send_ticks(&client.publisher("plant").guaranteed().open().await.unwrap(), 6..8).await;
    back.destroy().await.unwrap();
    expect_ticks(&mut archive.open().await.unwrap(), []).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_destroy_on_disconnect_state_goes_with_its_last_session() {
    let (service, client) = start();
    let relay = Relay::to(service.address("native")).await;
    let panel = |client: &Client| client.consumer("plant").client_id("panel").shared(Order::Unordered);
    let first = panel(&client).open_pull().await.unwrap();
    let mut last = panel(&factory(&relay.url).reconnect(false).client()).open_pull().await.unwrap();
    let publisher = client.publisher("plant").open().await.unwrap();
    send_ticks(&publisher, 0..3).await;
    first.close().await.unwrap();
    assert_eq!(number(&last.receive().await.unwrap()), 0);

    relay.set(Network::Down);
    service.wait_for_log(&["proxy destroyed", "reason=connection_closed", "discarded=3"]);
    assert!(matches!(patiently(last.ended()).await, Error::Unreachable(_)));
    expect_ticks(&mut panel(&client).open().await.unwrap(), []).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_session_is_refused_unless_both_ask_to_share_in_the_same_way() {
    let (_service, client) = start();
    let named = |id| client.consumer("plant").client_id(id);
    let _open =
        (named("alone").open().await.unwrap(), named("team").shared(Order::Unordered).open().await.unwrap());
    assert!(matches!(named("alone").open().await, Err(Error::ClientIdInUse(text)) if text.contains("alone")));
    for other in [
        named("alone").shared(Order::Unordered),
        named("team"),
        named("team").shared(Order::ByPublisher),
        named("team").shared(Order::Unordered).group("durable"),
    ] {
        assert!(matches!(other.open().await, Err(Error::StateMismatch(_))));
    }
    named("team").shared(Order::Unordered).open().await.unwrap();

    let pump = client.publisher("plant").client_id("pump");
    let _pump = pump.clone().open().await.unwrap();
    assert!(matches!(pump.open().await, Err(Error::ClientIdInUse(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_and_types_declared_in_a_program_limit_its_clients() {
    let server = Server::builder().listen(server::Service::Native, "127.0.0.1:0").start().await.unwrap();
    let group = ClientGroup::destroy_on_disconnect("panels").publish(["Test/*"]).subscribe([TICK]);
    server.declare_group(group).await.unwrap();
    server.declare_group(ClientGroup::explicit_destroy("staff").members(["ann"])).await.unwrap();
    server.declare_type(DocumentType::new("Test/Internal").publishable(false)).await.unwrap();
    let client = factory(&format!("tcp://{}", server.address(server::Service::Native).unwrap())).client();

    let joining = |group| client.consumer("plant").group(group);
    assert!(matches!(joining("nobody").open().await, Err(Error::NoSuchGroup(_))));
    assert!(matches!(joining("staff").open().await, Err(Error::Denied(_))));
    assert!(matches!(joining("panels").subscribe("Test/*").open().await, Err(Error::ForbiddenType(_))));
    let mut panel = joining("panels").open().await.unwrap();
    assert!(matches!(panel.subscribe("Other/Thing").await, Err(Error::ForbiddenType(_))));

    let publisher = client.publisher("plant").group("panels").open().await.unwrap();
    for forbidden in ["Other/Thing", "Test/Internal"] {
        let refusal = publisher.publish(forbidden, &Tick { n: 9 }).await;
        assert!(matches!(refusal, Err(Error::ForbiddenType(text)) if text.contains(forbidden)));
    }
    publisher.publish("Test/Unwanted", &Tick { n: 8 }).await.unwrap();
    send_ticks(&publisher, 0..1).await;
    expect_ticks(&mut panel, [0]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_explicit_destroy_state_that_stays_away_too_long_is_destroyed() {
    let (service, client) = start();
    let qos = Qos::new().with("MaxReconnectDuration", Duration::from_millis(100));
    client.consumer("plant").durable("visitor").qos(qos).open().await.unwrap().close().await.unwrap();
    service.wait_for_log(&["proxy destroyed", "visitor", "reason=reconnects_exhausted"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_lost_session_had_not_acknowledged_comes_again_marked() {
    let (_service, client) = start();
    let session = client.consumer("plant").durable("archive").manual_ack();
    let mut first = session.clone().open().await.unwrap();
    send_ticks(&client.publisher("plant").open().await.unwrap(), 0..6).await;
    let taken = events(&mut first, 6).await;
    assert!(!taken.iter().any(Event::is_redelivered));
    taken[4].ack();
    taken[2].ack_through();
    first.close().await.unwrap();

    let mut second = session.open().await.unwrap();
    let again = events(&mut second, 2).await;
    assert_eq!(
        again.iter().map(|event| (number(event), event.is_redelivered())).collect::<Vec<_>>(),
        [(3, true), (5, true)]
    );
    again[0].reject();
    expect_ticks(&mut second, [3]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn asking_for_the_next_event_or_closing_acknowledges_but_dropping_does_not() {
    let (_service, client) = start();
    let session = client.consumer("plant").durable("archive").shared(Order::Unordered);
    let mut dropped = session.clone().open_pull().await.unwrap();
    send_ticks(&client.publisher("plant").open().await.unwrap(), 0..2).await;
    events(&mut dropped, 2).await;
    drop(dropped);

    let mut closed = session.clone().open_pull().await.unwrap();
    assert_eq!(number(&events(&mut closed, 1).await[0]), 1);
    closed.close().await.unwrap();
    expect_ticks(&mut session.open_pull().await.unwrap(), []).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn ordered_by_publisher_a_session_keeps_a_publisher_until_it_has_acknowledged() {
    let (_service, client) = start();
    for (channel, order, others) in
        [("ordered", Order::ByPublisher, vec![10]), ("free", Order::Unordered, vec![1, 2, 10])]
    {
        let session = client.consumer(channel).client_id("team").shared(order).manual_ack();
        let (mut holder, mut other) =
            (session.clone().open_pull().await.unwrap(), session.open_pull().await.unwrap());
        send_ticks(&client.publisher(channel).open().await.unwrap(), 0..3).await;
        send_ticks(&client.publisher(channel).open().await.unwrap(), 10..11).await;
        let held = holder.receive().await.unwrap();
        expect_ticks(&mut other, others).await;
        if order == Order::ByPublisher {
            assert_eq!((number(&held), number(&holder.receive().await.unwrap())), (0, 1));
            holder.receive().await.unwrap().ack_through();
            holder.flush().await.unwrap();
            expect_ticks(&mut other, []).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_other_sessions_of_a_destroyed_state_are_told_why() {
    let (_service, client) = start();
    let session = client.consumer("plant").durable("team").shared(Order::Unordered);
    let mut bystander = session.clone().open().await.unwrap();
    session.open().await.unwrap().destroy().await.unwrap();
    assert_eq!(patiently(bystander.receive()).await.unwrap_err(), Error::TornDown(Teardown::ClientRequest));
}

#[tokio::test(flavor = "multi_thread")]
async fn channels_are_created_on_first_use_unless_that_is_turned_off() {
    let config = "create_channels = false\n[channels.strict.qos]\nStrictTypes = true\n[types.\"Test/Tick\"]";
    let (_service, client) = start_with(config);
    assert!(matches!(client.publisher("new").open().await, Err(Error::NoSuchChannel(_))));
    let publisher = client.publisher("strict").open().await.unwrap();
    publisher.publish(TICK, &Tick { n: 0 }).await.unwrap();
    assert!(matches!(publisher.publish("Test/Undeclared", &()).await, Err(Error::ForbiddenType(_))));
}
