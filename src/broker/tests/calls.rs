use super::*;

#[tokio::test(start_paused = true)]
async fn hung_consumers_delay_nobody_and_go_at_their_deadline() {
    let stage = Stage::new(&[]).await;
    stage.cast.with("hung", |script| script.delay = FOREVER);
    for _ in 0..100 {
        stage.attach("hung", PUSH_CONSUMER, &[]).await;
    }
    stage.attach("healthy", PUSH_CONSUMER, &[]).await;
    stage.send(stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 1..=3).await.unwrap();
    pass(1).await;
    assert_eq!(stage.cast.events("healthy"), [1, 2, 3]);
    pass(59_990).await;
    assert_eq!(stage.reasons(), []);
    pass(20).await;
    assert_eq!(stage.reasons(), [Reason::DeliveryFailed; 100]);
}

#[tokio::test(start_paused = true)]
async fn a_persistent_consumer_is_retried_an_interval_after_each_slow_failure() {
    let stage = Stage::new(&[(ConnectionReliability, 1), (ReconnectInterval, 300 * MS)]).await;
    stage.cast.with("flaky", |script| {
        script.delay = Duration::from_millis(400);
        script.failures.extend(vec![Failure::new(FailureKind::Raised, "TRANSIENT"); 2]);
    });
    stage.attach("flaky", PUSH_CONSUMER, &[]).await;
    stage.send(stage.attach("supplier", PUSH_SUPPLIER, &[]).await, [1]).await.unwrap();
    pass(5000).await;
    let gaps = stage.cast.with("flaky", |script| {
        Vec::from_iter(script.calls.windows(2).map(|two| (two[1] - two[0]).as_millis()))
    });
    assert_eq!((gaps, stage.cast.events("flaky")), (vec![700, 700], vec![1]));
}

#[tokio::test(start_paused = true)]
async fn pulled_events_wait_for_room_and_none_is_lost() {
    let stage = Stage::new(&[]).await;
    stage.limit(&[(MaxQueueLength, 2), (RejectNewEvents, 1)]);
    let consumer = stage.attach("consumer", PUSH_CONSUMER, &[]).await;
    stage.suspend(consumer, true);
    stage
        .cast
        .with("source", |script| (script.events, script.delay) = (vec![1, 2, 3], Duration::from_millis(10)));
    stage.attach("source", PULL_SUPPLIER, &[(MaximumBatchSize, 5)]).await;
    pass(5).await;
    stage.send(stage.attach("rival", PUSH_SUPPLIER, &[]).await, [9]).await.unwrap();
    pass(1000).await;
    assert_eq!(stage.cast.events("source"), [3]);
    stage.suspend(consumer, false);
    pass(1000).await;
    assert_eq!(stage.cast.events("consumer"), [9, 1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn destroy_waits_a_second_for_its_farewells_and_no_more() {
    let stage = Stage::new(&[]).await;
    stage.cast.with("hung", |script| script.delay = FOREVER);
    stage.attach("hung", PUSH_CONSUMER, &[]).await;
    stage.attach("healthy", PUSH_SUPPLIER, &[]).await;
    let began = Instant::now();
    stage.channel.destroy().await.unwrap();
    assert_eq!(
        (began.elapsed().as_millis(), stage.cast.with("healthy", |script| script.disconnect_callbacks)),
        (1000, 1)
    );
    assert_eq!((stage.broker.channels().len(), stage.channel.destroy().await), (0, Err(Error::Gone)));
}

#[tokio::test(start_paused = true)]
async fn a_peer_without_offer_change_is_told_no_more_and_stays() {
    let stage = Stage::new(&[]).await;
    stage.cast.with("plain", |script| {
        script.failures.push_back(Failure::new(FailureKind::Raised, "BAD_OPERATION"))
    });
    stage.attach("plain", PUSH_CONSUMER, &[]).await;
    stage.attach("keen", PUSH_CONSUMER, &[]).await;
    let supplier = stage.attach("supplier", PUSH_SUPPLIER, &[]).await;
    for name in ["Alarm", "Status"] {
        stage
            .channel
            .administer()
            .change_types(supplier, &[EventType::new("Plant", name)], &[])
            .await
            .unwrap();
    }
    assert_eq!(["plain", "keen"].map(|name| stage.cast.with(name, |script| script.calls.len())), [1, 2]);
    assert_eq!(stage.reasons(), []);
}

#[tokio::test(start_paused = true)]
async fn a_blocked_push_goes_on_when_there_is_room_or_its_time_is_up() {
    let stage = Stage::new(&[(MaxEventsPerConsumer, 1), (BlockingPolicy, 500 * MS)]).await;
    let (consumer, supplier) =
        (stage.attach("slow", PUSH_CONSUMER, &[]).await, stage.attach("supplier", PUSH_SUPPLIER, &[]).await);
    stage.cast.with("slow", |script| script.delay = Duration::from_millis(100));
    let pipelined = (1..=4).map(|number| stage.channel.publish(Submission::by(supplier), events([number])));
    futures_util::future::try_join_all(pipelined).await.unwrap();
    pass(1000).await;
    stage.suspend(consumer, true);
    let began = Instant::now();
    for number in [5, 6] {
        stage.send(supplier, [number]).await.unwrap();
    }
    assert_eq!((stage.cast.events("slow"), began.elapsed().as_millis()), (vec![1, 2, 3, 4], 500));
    assert_eq!(stage.status(consumer).counters.dropped(DropReason::Overflow), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stop_lets_queues_empty_and_accounts_for_what_does_not() {
    let stage = Stage::new(&[]).await;
    stage.cast.with("slow", |script| script.delay = Duration::from_millis(100));
    stage.attach("slow", PUSH_CONSUMER, &[]).await;
    stage.suspend(stage.attach("asleep", PUSH_CONSUMER, &[]).await, true);
    let supplier = stage.attach("supplier", PUSH_SUPPLIER, &[]).await;
    stage.send(supplier, 1..=3).await.unwrap();
    stage.broker.drain(Duration::from_secs(5)).await;
    assert_eq!(
        (stage.send(supplier, [4]).await, stage.cast.events("slow")),
        (Err(Error::ShuttingDown), vec![1, 2, 3])
    );
    stage.broker.close().await;
    let discarded = stage.broker.teardowns(|all| all.iter().map(|teardown| teardown.discarded).sum::<u64>());
    assert_eq!((stage.reasons(), discarded), (vec![Reason::Shutdown; 3], 3));
}
