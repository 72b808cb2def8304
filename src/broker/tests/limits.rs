//! The limits of docs/limits.md that take too long to reach over a socket, at their real values.

use tokio::sync::broadcast::error::TryRecvError;

use super::*;
use crate::broker::NewFilter;
use crate::cdr::StructuredEvent;
use crate::stated_limits::stated;

/// Once `existing` have become `limit`, one more is refused by name.
#[track_caller]
fn assert_count<T>(what: &'static str, existing: usize, limit: usize, mut add: impl FnMut() -> Result<T>) {
    (existing..limit).for_each(|_| drop(add().unwrap()));
    assert_eq!(add().err(), Some(Error::TooMany { what, limit }));
}

/// An event that counts as this many bytes.
fn event_of(bytes: usize) -> Event {
    let named =
        |letters| StructuredEvent { name: "n".repeat(letters), ..Default::default() }.encode().unwrap();
    let event = named(bytes - named(0).size());
    assert_eq!((event.size(), event.bytes().len() + 32), (bytes, bytes));
    event
}

#[tokio::test(start_paused = true)]
#[ignore = "slow: `.ci/run limits` runs it"]
async fn channels() {
    let (Stage { broker, channel, .. }, limit) = (Stage::new(&[]).await, stated("Channels"));
    let create = || broker.create_channel(NewChannel::default());
    for _ in 1..limit {
        create().await.unwrap();
    }
    assert_eq!(create().await.err(), Some(Error::TooMany { what: "channels", limit }));
    channel.destroy().await.unwrap();
    create().await.unwrap();
}

#[test]
fn admins() {
    let mut rig = Rig::new(&[]);
    assert_count("admins in a channel", 2, stated("Admins in a channel"), || {
        rig.act(|state, now| state.create_admin(Side::Supplier, NewAdmin::default(), now))
    });
}

#[test]
#[ignore = "slow: `.ci/run limits` runs it"]
fn proxies() {
    let mut rig = Rig::new(&[]);
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    let admin = rig.default_admin(Side::Supplier);
    assert_count("proxies in a channel", 2, stated("Proxies in a channel"), || {
        rig.act(|state, now| state.create_proxy(admin, NewProxy::of(PUSH_SUPPLIER), now))
    });
    rig.send(supplier, events([1]));
    assert_eq!(rig.drain(consumer), [1]);
}

#[tokio::test(start_paused = true)]
#[ignore = "slow: `.ci/run limits` runs it"]
async fn filters() {
    let stage = Stage::new(&[]).await;
    let create =
        || stage.channel.create_filter(NewFilter { grammar: "TCL".into(), default_value: None, owner: None });
    let first = create().unwrap();
    assert_count("filters", 1, stated("Filters in the service"), create);
    stage.broker.destroy_filter(first.header.uid).await.unwrap();
    create().unwrap();
}

#[test]
#[ignore = "slow: `.ci/run limits` runs it"]
fn filters_on_one_object() {
    let mut rig = Rig::new(&[]);
    let holder = rig.default_admin(Side::Supplier);
    assert_count("filters on one object", 0, stated("Filters on one admin"), || {
        rig.act(|state, _| state.add_filter(holder, Held::Remote(peer("filter"))))
    });
}

#[test]
fn callbacks_and_their_ids() {
    let mut filter = Filter::clone(&filter(1, None, Vec::new()));
    assert_count("callbacks on a filter", 0, stated("Callbacks on a filter"), || {
        filter.attach_callback(peer("c"))
    });
    let last = stated("Ids that one parent");
    (1..=stated("Callbacks on a filter") as u32).for_each(|id| filter.detach_callback(id).unwrap());
    filter.header.last_callback = last as u32 - 1;
    assert_count("callback ids", last - 1, last, || filter.attach_callback(peer("c")));
}

#[tokio::test(start_paused = true)]
async fn groups_and_document_types() {
    let Stage { broker, .. } = Stage::new(&[]).await;
    let group = |number: usize| Group::open(number.to_string(), LifeCycle::ExplicitDestroy);
    let limit = stated("Client groups");
    (3..limit).for_each(|number| broker.assume_group(group(number)).unwrap());
    broker.declare_group(group(0)).await.unwrap();
    assert_eq!(broker.declare_group(group(1)).await, Err(Error::TooMany { what: "client groups", limit }));

    let declared = |number: usize| DocumentType::new(EventType::new("Test", number.to_string()));
    let limit = stated("Document types");
    (2..=limit).for_each(|number| broker.assume_document_type(declared(number)).unwrap());
    broker.declare_document_type(declared(0)).await.unwrap();
    let refusal = broker.declare_document_type(declared(1)).await;
    assert_eq!(refusal, Err(Error::TooMany { what: "document types", limit }));
}

#[test]
fn a_session_gets_no_more_until_it_answers() {
    let (mut rig, limit) = (Rig::new(&[]), stated("Unacknowledged events of a session"));
    let session = rig.open(client(Side::Consumer, "c", Flow::Push), LifeCycle::ExplicitDestroy).unwrap();
    let supplier = rig.attach(PUSH_SUPPLIER, &[]);
    rig.send(supplier, vec![event_with(1, Vec::new()); limit + 1]);
    let take_all = |rig: &mut Rig| {
        let counts = std::iter::repeat_with(|| rig.take_as(session.key, EVERYTHING).unwrap().events.len());
        counts.take_while(|&count| count > 0).sum::<usize>()
    };
    assert_eq!(take_all(&mut rig), limit);
    rig.act(|state, now| state.acknowledge_all(session.key, now)).unwrap();
    assert_eq!(take_all(&mut rig), 1);
}

#[test]
fn notices_of_loss_widen_and_still_count_every_event() {
    let limit = stated("Unread notices of loss");
    for lost in [limit, limit + 1] {
        let mut rig = Rig::new(&[]);
        let session = rig.open(client(Side::Consumer, "c", Flow::Push), LifeCycle::ExplicitDestroy).unwrap();
        let supplier = rig.attach(PUSH_SUPPLIER, &[]);
        let fleeting = event_with(1, vec![Property::new("Timeout", TimeT::from_millis(1))]);
        (0..lost).for_each(|_| rig.send(supplier, vec![fleeting.clone(), event_with(2, Vec::new())]));
        rig.pass(10 * MS);
        let losses = rig.take_as(session.key, EVERYTHING).unwrap().losses;
        assert_eq!((losses.len(), losses.iter().map(|loss| loss.count as usize).sum()), (limit, lost));
    }
}

#[test]
fn dead_letters_by_their_bytes() {
    let mut rig = Rig::new(&[DURABLE, &[(MaxEventsPerConsumer, 1)]].concat());
    let (_consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    let sixteenth = event_of(stated("Bytes of a channel's dead letters") / 16);
    (0..16).for_each(|_| rig.send(supplier, vec![sixteenth.clone()]));
    for oldest in [1, 2] {
        rig.send(supplier, events([1]));
        assert_eq!(rig.state.dead_letters(0).next().unwrap().id, oldest);
    }
}

#[tokio::test(start_paused = true)]
async fn persistent_events_need_free_disk_space() {
    let (store, faults) = Store::in_memory().with_faults();
    let stage = Stage::on(store, Options::default(), DURABLE).await;
    stage.attach("consumer", PUSH_CONSUMER, &[]).await;
    let (supplier, least) = (stage.attach("supplier", PUSH_SUPPLIER, &[]).await, stated("Free disk space"));
    for (number, free, refused) in [(1, least, true), (2, least + 1000, false)] {
        faults.send_modify(|faults| faults.free_bytes = Some(free as u64));
        assert_eq!(matches!(stage.send(supplier, [number]).await, Err(Error::DiskFull(_))), refused);
    }
    pass(10).await;
    assert_eq!(stage.cast.events("consumer"), [2]);
}

#[test]
fn suppliers_wait_for_a_store_that_is_behind() {
    let limit = stated("A channel's events that await");
    for (bytes, waits) in [(limit - 8, false), (limit, true)] {
        let mut rig = Rig::new(DURABLE);
        let (_consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
        rig.commits = false;
        rig.send(supplier, vec![event_of(bytes)]);
        let next = rig.route(supplier, events([1]));
        assert_eq!(rig.state.wait_for_room(&next).is_some(), waits);
        rig.commit();
        assert_eq!(rig.state.wait_for_room(&next), None);
    }
}

#[test]
fn a_longer_grace_period_counts_as_the_longest() {
    let (mut rig, longest) = (Rig::new(&[]), TimeT::from_secs(stated("A publisher's grace period") as u64));
    let request = ClientRequest { linger: TimeT(longest.0 + 1), ..client(Side::Supplier, "p", Flow::Push) };
    let session = rig.open(request, LifeCycle::DestroyOnDisconnect).unwrap();
    rig.act(|state, now| state.close_session(session.key, Departure::Lost, now));
    for (ticks, fate) in [(longest.0 - 1, None), (1, Some(Reason::ConnectionClosed))] {
        rig.pass(ticks.into());
        assert_eq!(rig.fate(session.key.proxy), fate);
    }
}

#[tokio::test(start_paused = true)]
async fn the_history_forgets_the_oldest_teardown() {
    let (stage, limit) = (Stage::new(&[]).await, stated("Teardowns that are remembered"));
    let mut destroyed = Vec::new();
    for _ in 0..=limit {
        let proxy = stage.attach("supplier", PUSH_SUPPLIER, &[]).await;
        stage.channel.update(|state, now| state.destroy_proxy(proxy, Reason::Operator, now)).unwrap();
        destroyed.push(proxy);
    }
    let kept: Vec<_> = stage.broker.teardowns(|all| all.iter().rev().map(|one| one.proxy.uid).collect());
    assert_eq!(kept, destroyed[1..]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_tap_is_told_what_it_missed() {
    let (stage, limit) = (Stage::new(&[]).await, stated("Events that a tap") as u64);
    let supplier = stage.attach("supplier", PUSH_SUPPLIER, &[]).await;
    for (count, first) in [(limit, Ok(0)), (limit + 1, Err(TryRecvError::Lagged(1)))] {
        let mut tap = stage.channel.tap();
        stage.send(supplier, 0..count).await.unwrap();
        assert_eq!(tap.try_recv().map(|tapped| number_of(&tapped.event)), first);
    }
}
