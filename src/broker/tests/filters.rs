use super::*;
use crate::broker::NewFilter;

fn new_filter(stage: &Stage) -> Uid {
    let request = NewFilter { grammar: "TCL".into(), default_value: None, owner: None };
    stage.channel.create_filter(request).unwrap().header.uid
}

#[tokio::test(start_paused = true)]
async fn a_slow_remote_filter_delays_only_the_events_of_its_holder() {
    let stage = Stage::new(&[]).await;
    stage.cast.with("filter", |script| script.delay = Duration::from_secs(1));
    let picky = stage.attach("picky", PUSH_CONSUMER, &[]).await;
    stage.attach("open", PUSH_CONSUMER, &[]).await;
    let (filtered, free) =
        (stage.attach("a", PUSH_SUPPLIER, &[]).await, stage.attach("b", PUSH_SUPPLIER, &[]).await);
    for holder in [picky, filtered] {
        stage.channel.update(|state, _| state.add_filter(holder, Held::Remote(peer("filter")))).unwrap();
    }
    for number in [11, 12, 14] {
        drop(stage.channel.publish(Submission::by(filtered), events([number])));
    }
    stage.send(free, 1..=2).await.unwrap();
    pass(1).await;
    assert_eq!((stage.cast.events("open"), stage.cast.events("picky")), (vec![1, 2], vec![]));
    pass(10_000).await;
    assert_eq!(
        (stage.cast.events("open"), stage.cast.events("picky")),
        (vec![1, 2, 12, 14], vec![2, 12, 14])
    );
}

#[tokio::test(start_paused = true)]
async fn a_refused_edit_changes_nothing_and_callbacks_hear_of_the_others() {
    let stage = Stage::new(&[]).await;
    let uid = new_filter(&stage);
    let typed = |expression| ConstraintText {
        types: vec![EventType::new("Plant", "Alarm")],
        ..constraint(expression)
    };
    stage.broker.edit_filter(uid, |filter| filter.attach_callback(peer("watcher"))).await.unwrap();
    let refused = stage.broker.edit_filter(uid, |filter| filter.add(vec![typed("TRUE"), typed("==")])).await;
    assert!(matches!(refused, Err(Error::InvalidConstraint { index: 1, .. })));
    for expected in [1, 2] {
        assert_eq!(
            stage.broker.edit_filter(uid, |filter| filter.add(vec![typed("TRUE")])).await,
            Ok(vec![expected])
        );
        pass(1).await;
    }
    stage.broker.edit_filter(uid, |filter| filter.modify(&[1, 2], Vec::new())).await.unwrap();
    pass(1).await;
    assert_eq!(stage.cast.with("watcher", |script| script.told.clone()), [(1, 0), (0, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_filter_from_a_forgotten_channel_comes_back_with_its_holder() {
    let store = Store::in_memory();
    let creator = Stage::on(store.clone(), Options::default(), &[]).await;
    let channel = creator.broker.create_channel(NewChannel::persistent("kept")).await.unwrap();
    let (uid, stage) = (new_filter(&creator), Stage { channel, ..creator });
    let (consumer, supplier) = (
        stage.attach("consumer", PUSH_CONSUMER, &[]).await,
        stage.attach("supplier", PUSH_SUPPLIER, &[]).await,
    );
    stage.channel.hold_filter(uid, |state, filter| state.add_filter(consumer, filter)).await.unwrap();
    stage.broker.edit_filter(uid, |filter| filter.add(vec![constraint("$n == 1")])).await.unwrap();
    stage.broker.release();

    let stage = Stage::on(store, Options::default(), &[]).await;
    stage.broker.edit_filter(uid, |filter| filter.add(vec![constraint("$n == 3")])).await.unwrap();
    stage.send(supplier, 1..=4).await.unwrap();
    pass(1).await;
    assert_eq!((stage.broker.channels().len(), stage.cast.events("consumer")), (1, vec![1, 3]));
}

#[tokio::test(start_paused = true)]
async fn an_idle_limit_destroys_only_filters_that_nothing_holds() {
    let compatibility =
        Compatibility { unattached_filter_limit: Some(TimeT::from_secs(10)), ..Compatibility::default() };
    let stage = Stage::on(Store::in_memory(), Options { compatibility, ..Options::default() }, &[]).await;
    let (loose, held, consumer) =
        (new_filter(&stage), new_filter(&stage), stage.attach("consumer", PUSH_CONSUMER, &[]).await);
    stage.channel.hold_filter(held, |state, filter| state.add_filter(consumer, filter)).await.unwrap();
    pass(9000).await;
    assert!(stage.broker.filter(loose).is_ok());
    pass(16_000).await;
    assert_eq!([loose, held].map(|uid| stage.broker.filter(uid).is_ok()), [false, true]);
}

/// It passes multiples of 3, and takes a whole budget to say so.
fn costly_filter() -> Held {
    let terms: Vec<_> = (0..10_000).map(|number| format!("'tag-{number}' ~ $event_name")).collect();
    Held::Local(filter(
        1,
        None,
        vec![constraint(&format!("$n % 3 == 0 and (TRUE or {})", terms.join(" or ")))],
    ))
}

#[tokio::test(start_paused = true)]
async fn costly_filters_are_run_in_slices_between_which_others_publish() {
    for on_supplier in [false, true] {
        let stage = Stage::new(&[]).await;
        let (consumer, supplier) =
            (stage.attach("picky", PUSH_CONSUMER, &[]).await, stage.attach("a", PUSH_SUPPLIER, &[]).await);
        let holder = if on_supplier { supplier } else { consumer };
        stage.channel.update(|state, _| state.add_filter(holder, costly_filter())).unwrap();
        let batches =
            [1..=200, 201..=203].map(|batch| stage.channel.publish(Submission::by(supplier), events(batch)));
        tokio::task::yield_now().await;
        assert_eq!(stage.status(supplier).counters.received, 0);
        for batch in batches {
            batch.await.unwrap();
        }
        pass(1).await;
        assert_eq!(stage.cast.events("picky"), Vec::from_iter((3..=203).step_by(3)));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn long_work_on_one_channel_holds_up_neither_the_worker_nor_the_commits_of_another() {
    let bystander = Stage::new(DURABLE).await;
    bystander.attach("consumer", PUSH_CONSUMER, &[]).await;
    let supplier = bystander.attach("supplier", PUSH_SUPPLIER, &[]).await;
    let busy = bystander.broker.create_channel(NewChannel::persistent("busy")).await.unwrap();
    let ((started, has_started), (release, released)) =
        (tokio::sync::oneshot::channel(), std::sync::mpsc::channel());
    let channel = busy.clone();
    let work = tokio::spawn(async move {
        let (_, pending) = channel.run_locked(channel.0.locked.lock(), true, true, |locked, _| {
            locked.state.checkpoint_now();
            channel.request_commit();
            started.send(()).unwrap();
            released.recv_timeout(Duration::from_secs(60)).unwrap()
        });
        pending.settle(Duration::ZERO).await
    });
    has_started.await.unwrap();
    let waiter = tokio::spawn(async move { busy.read(|state, _| state.object_count()) });
    bystander.send(supplier, 1..=3).await.unwrap();
    release.send(()).unwrap();
    assert_eq!((work.await.unwrap(), waiter.await.unwrap()), (Ok(()), 2));
}

#[tokio::test(start_paused = true)]
async fn an_admin_with_many_proxies_is_destroyed_whole_in_slices() {
    let stage = Stage::new(&[]).await;
    let admin = stage.channel.update(|state, now| {
        let (admin, _) = state.create_admin(Side::Consumer, NewAdmin::default(), now).unwrap();
        (0..600).for_each(|_| _ = state.create_proxy(admin, NewProxy::of(PUSH_CONSUMER), now).unwrap());
        admin
    });
    stage.channel.administer().destroy_admin(admin).await.unwrap();
    assert_eq!(stage.reasons(), [Reason::AdminDestroyed; 600]);
    assert_eq!(stage.channel.read(|state, _| state.object_count()), 2);
}
