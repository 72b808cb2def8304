use super::*;
use crate::broker::Recipient;
use crate::store::{Faults, StoreError};

fn small_memory() -> Options {
    Options { max_memory: 256 << 10, ..Options::default() }
}

async fn flood(stage: &Stage, supplier: Uid, batches: u64) -> Result<()> {
    for first in (0..batches * 100).step_by(100) {
        stage.send(supplier, first..first + 100).await?;
        pass(1).await;
        assert!(stage.broker.memory_used() < 300 << 10);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_persistent_backlog_beyond_the_ceiling_is_read_back_after_a_crash() {
    let store = Store::in_memory();
    let stage = Stage::on(store.clone(), small_memory(), DURABLE).await;
    let consumer = stage.attach("consumer", BATCH_CONSUMER, &[(MaximumBatchSize, 100)]).await;
    stage.suspend(consumer, true);
    flood(&stage, stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 50).await.unwrap();
    stage.broker.release();

    let stage = Stage::on(store, small_memory(), &[]).await;
    stage.suspend(consumer, false);
    pass(2000).await;
    assert_eq!((stage.cast.events("consumer"), stage.broker.memory_used()), (Vec::from_iter(0..5000), 0));
}

#[tokio::test(start_paused = true)]
async fn without_a_spill_file_the_consumer_that_holds_the_most_loses_events() {
    let stage = Stage::on(Store::in_memory(), small_memory(), &[]).await;
    let hoarder = stage.attach("hoarder", PUSH_CONSUMER, &[]).await;
    stage.attach("healthy", PUSH_CONSUMER, &[]).await;
    stage.suspend(hoarder, true);
    flood(&stage, stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 50).await.unwrap();
    let ProxyStatus { queued, counters, .. } = stage.status(hoarder);
    assert_eq!(
        (stage.cast.events("healthy").len(), queued + counters.dropped(DropReason::Overflow)),
        (5000, 5000)
    );
    stage.suspend(hoarder, false);
    pass(1).await;
    assert_eq!(stage.cast.events("hoarder"), Vec::from_iter(5000 - queued..5000));
}

#[tokio::test(start_paused = true)]
async fn without_a_spill_file_a_channel_that_rejects_loses_nothing() {
    let stage = Stage::on(Store::in_memory(), small_memory(), &[]).await;
    stage.limit(&[(RejectNewEvents, 1)]);
    let consumer = stage.attach("consumer", PUSH_CONSUMER, &[]).await;
    stage.suspend(consumer, true);
    assert_eq!(
        flood(&stage, stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 50).await,
        Err(Error::MemoryFull)
    );
    assert_eq!(stage.status(consumer).counters.lost(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_refuses_suppliers_and_catches_up_by_itself() {
    let healthy = Store::in_memory();
    let (store, faults) = healthy.with_faults();
    let stage = Stage::on(store, Options::default(), DURABLE).await;
    let (consumer, supplier) = (
        stage.attach("consumer", PUSH_CONSUMER, &[]).await,
        stage.attach("supplier", PUSH_SUPPLIER, &[]).await,
    );
    faults.send_replace(Faults { sync: Some(StoreError::Closed), ..Faults::default() });
    assert!(matches!(stage.send(supplier, [1]).await, Err(Error::Store(_))));
    faults.send_replace(Faults { write: Some(StoreError::Closed), ..Faults::default() });
    assert!(stage.channel.change(|state, now| state.set_suspended(consumer, true, now)).await.is_err());
    assert!(stage.broker.create_channel(NewChannel::persistent("new")).await.is_err());
    faults.send_replace(Faults::default());
    pass(1000).await;
    assert_eq!((stage.broker.store_failure(), stage.broker.channels().len()), (None, 1));
    stage.send(supplier, [2]).await.unwrap();
    stage.broker.release();

    let stage = Stage::on(healthy, Options::default(), &[]).await;
    stage.suspend(consumer, false);
    pass(1).await;
    assert_eq!((stage.cast.events("consumer"), stage.broker.channels().len()), (vec![2], 1));
}

#[tokio::test(start_paused = true)]
async fn suppliers_that_wait_together_share_a_commit() {
    let (store, faults) = Store::in_memory().with_faults();
    let stage = Stage::on(store, Options::default(), DURABLE).await;
    let (_, supplier) = (
        stage.attach("consumer", PUSH_CONSUMER, &[]).await,
        stage.attach("supplier", PUSH_SUPPLIER, &[]).await,
    );
    let commits = || stage.broker.sync_latency().buckets.iter().sum::<u64>();
    let (before, mut waiting) = (commits(), Vec::new());
    faults.send_replace(Faults { stalled: true, ..Faults::default() });
    for number in 0..20 {
        waiting.push(stage.channel.publish(Submission::by(supplier), events([number])));
        pass(1).await;
    }
    assert_eq!(stage.cast.events("consumer"), [0; 0]);
    faults.send_replace(Faults::default());
    futures_util::future::try_join_all(waiting).await.unwrap();
    assert_eq!(commits() - before, 2);
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_is_replayed_to_the_consumer_that_missed_it() {
    let stage = Stage::new(DURABLE).await;
    stage
        .cast
        .with("fussy", |script| script.failures.push_back(Failure::new(FailureKind::Raised, "UNKNOWN")));
    stage.attach("fussy", PUSH_CONSUMER, &[(MaxEventRetries, 1)]).await;
    let other = stage.attach("other", PUSH_CONSUMER, &[]).await;
    stage.send(stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 1..=2).await.unwrap();
    pass(1000).await;
    assert_eq!(stage.channel.replay(&[1, 1], Recipient::Addressee).await.unwrap().replayed, 1);
    pass(1).await;
    assert_eq!((stage.cast.events("fussy"), stage.cast.events("other")), (vec![2, 1], vec![1, 2]));
    let counters = stage.channel.inspect(|view| view.proxy_status(other)).unwrap().counters;
    assert_eq!(counters.dropped(DropReason::Filtered), 0);
    assert_eq!(stage.channel.replay(&[1], Recipient::Addressee).await.unwrap().replayed, 0);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_waits_for_a_store_that_is_away_but_not_for_a_damaged_page() {
    let (store, faults) = Store::in_memory().with_faults();
    let stage = Stage::on(store.clone(), small_memory(), DURABLE).await;
    let consumer = stage.attach("consumer", PUSH_CONSUMER, &[]).await;
    stage.suspend(consumer, true);
    flood(&stage, stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 1).await.unwrap();
    stage.broker.release();

    let stage = Stage::on(store, small_memory(), &[]).await;
    for (error, queued) in
        [(StoreError::Unavailable("test".into()), 100), (StoreError::Damaged("test".into()), 0)]
    {
        faults.send(Faults { read: Some(error), ..Faults::default() }).unwrap();
        if queued > 0 {
            stage.suspend(consumer, false);
        }
        pass(3000).await;
        let status = stage.status(consumer);
        assert_eq!((status.queued, status.counters.dropped(DropReason::Unreadable)), (queued, 100 - queued));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stuck_commit_counts_as_a_failure_and_what_piles_up_behind_it_goes_in_several() {
    let (store, faults) = Store::in_memory().with_faults();
    let first = Stage::on(store, Options::default(), DURABLE).await;
    let (broker, mut stages) = (first.broker.clone(), Vec::new());
    for name in ["a", "b", "c", "d", "e"] {
        let channel = broker.create_channel(NewChannel::persistent(name)).await.unwrap();
        let stage = Stage { broker: broker.clone(), channel, cast: first.cast.clone() };
        stage.suspend(stage.attach(name, PUSH_CONSUMER, &[]).await, true);
        stages.push((stage.attach("supplier", PUSH_SUPPLIER, &[]).await, stage));
    }
    pass(1000).await;
    let commits = || broker.sync_latency().buckets.iter().sum::<u64>();
    let before = commits();
    faults.send_modify(|faults| faults.stalled = true);
    let stuck = first.attach("late", PUSH_SUPPLIER, &[]);
    let sending = futures_util::future::try_join_all(stages.iter().map(async |(supplier, stage)| {
        pass(1).await;
        let large = event_with(0, vec![crate::model::Property::new("pad", "x".repeat(17 << 20))]);
        stage.channel.publish(Submission::by(*supplier), vec![large]).await
    }));
    let outage = async {
        pass(9000).await;
        assert_eq!(broker.store_failure(), None);
        pass(2000).await;
        assert!(broker.store_failure().is_some());
        faults.send_modify(|faults| faults.stalled = false);
    };
    tokio::join!(stuck, sending, outage).1.unwrap();
    assert_eq!((commits() - before, broker.store_failure()), (1 + 2, None));
}

#[tokio::test(start_paused = true)]
async fn a_repeated_request_is_not_told_that_its_work_is_done_until_that_is_stored() {
    let (store, faults) = Store::in_memory().with_faults();
    let stage = Stage::on(store, Options::default(), DURABLE).await;
    let (channel, administer) = (&stage.channel, stage.channel.administer());
    let admin = channel.inspect(|view| view.find_admin(Side::Consumer, 0)).unwrap();
    let (idle, _) = administer.create_proxy(admin, NewProxy::of(PUSH_CONSUMER)).await.unwrap();
    let doomed = stage.attach("doomed", PUSH_CONSUMER, &[]).await;
    let open = async |name| {
        let request = client(Side::Consumer, name, Flow::Push);
        channel.open_client(request, Group::DURABLE, Some(&all_types())).await.map(drop)
    };
    open("old").await.unwrap();
    let requests = async || {
        let named = NewProxy { name: Some("named".into()), ..NewProxy::of(PUSH_CONSUMER) };
        [
            open("new").await,
            administer.create_proxy(admin, named).await.map(drop),
            administer.connect(idle, Some(peer("idle")), "").await,
            administer.destroy_proxy(doomed, Reason::Operator).await,
        ]
    };

    faults.send_replace(Faults { write: Some(StoreError::Closed), ..Faults::default() });
    for _ in 0..2 {
        let answers = requests().await;
        assert!(answers.iter().all(|answer| matches!(answer, Err(Error::Store(_)))), "{answers:?}");
    }
    assert_eq!(open("old").await, Ok(()));
    faults.send_replace(Faults::default());
    let done =
        [Ok(()), Err(Error::NameTaken("named".into())), Err(Error::AlreadyConnected), Err(Error::Gone)];
    assert_eq!(requests().await, done);
}
