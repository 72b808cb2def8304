use super::rig::LifeCycle::{DestroyOnDisconnect, ExplicitDestroy};
use super::rig::*;

fn subscriber(name: &str, sharing: Sharing) -> ClientRequest {
    ClientRequest { sharing, ..client(Side::Consumer, name, Flow::Push) }
}

fn take(rig: &mut Rig, session: &SessionHandle, count: usize) -> Batch {
    rig.take_as(session.key, Demand { events: Some(count), ..EVERYTHING }).unwrap()
}

fn leave(rig: &mut Rig, session: &SessionHandle, departure: Departure) {
    rig.act(|state, now| state.close_session(session.key, departure, now));
}

#[test]
fn the_life_cycle_decides_what_outlives_a_session() {
    let mut rig = Rig::new(&[(MaxReconnectDuration, MS)]);
    let transient = rig.open(subscriber("a", Sharing::Exclusive), DestroyOnDisconnect).unwrap();
    let durable = rig.open(subscriber("b", Sharing::Exclusive), ExplicitDestroy).unwrap();
    let bound = ClientRequest {
        qos: settings(&[(MaxReconnectDuration, 50 * MS)]),
        ..subscriber("c", Sharing::Exclusive)
    };
    let bound = rig.open(bound, ExplicitDestroy).unwrap();
    [&transient, &durable, &bound].into_iter().for_each(|session| leave(&mut rig, session, Departure::Lost));
    rig.pass(50 * MS);
    let fates = [transient, durable, bound].map(|session| rig.fate(session.key.proxy));
    assert_eq!(fates, [Some(Reason::ConnectionClosed), None, Some(Reason::ReconnectsExhausted)]);
}

#[test]
fn a_second_session_is_refused_for_each_way_in_which_it_differs() {
    let mut rig = Rig::new(&[]);
    let mut request = ClientRequest { owner: Some("ops".into()), ..subscriber("a", Sharing::Exclusive) };
    request.session.token = Some(7);
    let first = rig.open(request.clone(), ExplicitDestroy).unwrap();
    let stranger =
        ClientRequest { session: client(Side::Consumer, "", Flow::Push).session, ..request.clone() };
    assert_eq!(rig.open(stranger, ExplicitDestroy).err(), Some(Error::ClientIdTaken("a".into())));
    let shared = ClientRequest { sharing: Sharing::Unordered, ..request.clone() };
    assert!(matches!(
        rig.open(shared, ExplicitDestroy),
        Err(Error::ModeMismatch { what: "sharing mode", .. })
    ));
    assert!(matches!(
        rig.open(request.clone(), DestroyOnDisconnect),
        Err(Error::ModeMismatch { what: "client group", .. })
    ));
    assert_eq!(
        rig.open(ClientRequest { owner: None, ..request.clone() }, ExplicitDestroy).err(),
        Some(Error::NotOwner("a".into()))
    );
    assert!(!first.signal.ended.initialized());
    assert!(rig.open(request, ExplicitDestroy).is_ok() && first.signal.ended.initialized());
}

#[test]
fn what_a_lost_session_had_not_acknowledged_comes_again_marked() {
    let mut rig = Rig::new(&[]);
    let (first, supplier) = (
        rig.open(subscriber("a", Sharing::Exclusive), ExplicitDestroy).unwrap(),
        rig.attach(PUSH_SUPPLIER, &[]),
    );
    rig.send(supplier, events(1..=6));
    let at: Vec<_> = take(&mut rig, &first, 5).events.iter().map(|delivery| delivery.position).collect();
    rig.act(|state, now| {
        state.acknowledge_through(first.key, at[1], now).and(state.acknowledge(first.key, at[3], now))
    })
    .unwrap();
    leave(&mut rig, &first, Departure::Lost);
    let second = rig.open(subscriber("a", Sharing::Exclusive), ExplicitDestroy).unwrap();
    let again: Vec<_> =
        take(&mut rig, &second, 9).events.iter().map(|one| (one.sequence, one.redelivered)).collect();
    assert_eq!(again, [(3, true), (5, true), (6, false)]);
}

#[test]
fn a_publishers_events_stay_with_the_session_that_holds_one() {
    let mut rig = Rig::new(&[]);
    let [one, other] =
        [(); 2].map(|()| rig.open(subscriber("workers", Sharing::ByPublisher), ExplicitDestroy).unwrap());
    let [odd, even] = [(); 2].map(|()| rig.attach(PUSH_SUPPLIER, &[]));
    for number in 1..=6 {
        rig.send(if number % 2 == 1 { odd } else { even }, events([number]));
    }
    assert_eq!(numbers(&take(&mut rig, &one, 1).events), [1]);
    assert_eq!(numbers(&take(&mut rig, &other, 9).events), [2, 4, 6]);
    assert!(take(&mut rig, &other, 9).is_empty());
    leave(&mut rig, &one, Departure::Lost);
    assert_eq!((woken(&other), numbers(&take(&mut rig, &other, 9).events)), (true, vec![1, 3, 5]));
}

#[test]
fn inactivity_ends_the_sessions_of_publishers_and_pull_consumers() {
    let mut rig = Rig::new(&[(MaxInactivityInterval, 100 * MS)]);
    let clients = [
        (Side::Supplier, "a", Flow::Push),
        (Side::Consumer, "b", Flow::Pull),
        (Side::Consumer, "c", Flow::Push),
    ];
    let sessions =
        clients.map(|(side, name, flow)| rig.open(client(side, name, flow), ExplicitDestroy).unwrap());
    rig.pass(100 * MS);
    let ends = sessions.map(|session| (session.signal.ended.get().copied(), rig.fate(session.key.proxy)));
    assert_eq!(ends, [(Some(Reason::Inactivity), None), (Some(Reason::Inactivity), None), (None, None)]);
}

#[test]
fn a_publisher_that_returns_in_time_is_the_same_source() {
    let mut rig = Rig::new(&[]);
    let request = ClientRequest { linger: TimeT::from_secs(1), ..client(Side::Supplier, "p", Flow::Push) };
    let first = rig.open(request.clone(), DestroyOnDisconnect).unwrap();
    let mut last = first.clone();
    for (away, same) in [(999, true), (1000, false)] {
        leave(&mut rig, &last, Departure::Lost);
        rig.pass(away * MS);
        last = rig.open(request.clone(), DestroyOnDisconnect).unwrap();
        assert_eq!(last.key.proxy == first.key.proxy, same);
    }
}

#[test]
fn losses_are_reported_by_range_and_a_source_ends_after_its_last_event() {
    let mut rig = Rig::new(&[(MaxEventsPerConsumer, 2)]);
    let (session, supplier) = (
        rig.open(subscriber("a", Sharing::Exclusive), ExplicitDestroy).unwrap(),
        rig.attach(PUSH_SUPPLIER, &[]),
    );
    rig.send(supplier, events(1..=5));
    rig.act(|state, now| state.destroy_proxy(supplier, Reason::ClientRequest, now)).unwrap();
    let first = take(&mut rig, &session, 1);
    assert!(matches!(
        first.losses[..],
        [Loss { first: 1, last: 3, count: 3, reason: DropReason::Overflow, .. }]
    ));
    assert_eq!((numbers(&first.events), first.ended_sources), (vec![4], vec![]));
    let second = take(&mut rig, &session, 1);
    assert_eq!((numbers(&second.events), second.ended_sources), (vec![5], vec![supplier]));
    assert!(take(&mut rig, &session, 1).is_empty());
}
