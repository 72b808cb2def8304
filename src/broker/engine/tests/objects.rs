use super::rig::*;

fn new_admin(rig: &mut Rig, side: Side) -> (Uid, AdminId) {
    rig.act(|state, now| state.create_admin(side, NewAdmin::default(), now)).unwrap()
}

#[test]
fn ids_count_up_within_their_parent_and_are_not_used_again() {
    let mut rig = Rig::new(&[]);
    let (first, id) = new_admin(&mut rig, Side::Consumer);
    rig.act(|state, now| state.destroy_admin(first, now)).unwrap();
    let (second, next_id) = new_admin(&mut rig, Side::Consumer);
    assert_eq!([id, next_id, new_admin(&mut rig, Side::Supplier).1], [1, 2, 1]);
    let proxies = [(); 2].map(|()| rig.obtain(second, PUSH_CONSUMER, &[]));
    assert_eq!(proxies.map(|uid| rig.status(uid).label.proxy), [1, 2]);
}

#[test]
fn children_copy_qos_once_and_default_admins_follow_the_channel() {
    let mut rig = Rig::new(&[(MaxEventsPerConsumer, 40)]);
    let (channel, default) = (rig.state.record().uid, rig.default_admin(Side::Consumer));
    let (admin, proxy) = (new_admin(&mut rig, Side::Consumer).0, rig.attach(PUSH_CONSUMER, &[]));
    rig.set(default, &[(Priority, 3)]);
    rig.set(channel, &[(MaxEventsPerConsumer, 50), (Priority, 9)]);
    let values = |rig: &Rig, uid| {
        [MaxEventsPerConsumer, Priority].map(|one| rig.state.qos(uid).unwrap().get(one).number())
    };
    assert_eq!([default, admin, proxy].map(|uid| values(&rig, uid)), [[50, 3], [40, 0], [40, 0]]);
    rig.act(|state, now| state.set_qos_recursively(channel, &settings(&[(Priority, 7)]), now)).unwrap();
    assert_eq!([default, admin, proxy].map(|uid| values(&rig, uid)), [[50, 7], [40, 7], [40, 7]]);
}

#[test]
fn a_proxy_refuses_what_its_state_does_not_allow() {
    let mut rig = Rig::new(&[]);
    let consumer = rig.obtain(rig.default_admin(Side::Consumer), PUSH_CONSUMER, &[]);
    let supplier = rig.obtain(rig.default_admin(Side::Supplier), PUSH_SUPPLIER, &[]);
    assert_eq!(rig.submit(Submission::by(supplier), events([1])), Err(Error::NotConnected));
    let (state, now) = (&mut rig.state, rig.now);
    assert_eq!(state.set_suspended(consumer, true, now), Err(Error::NotConnected));
    assert_eq!(state.connect(consumer, None, now), Err(Error::NilPeer));
    assert_eq!(state.connect(consumer, Some(peer("a")), now), Ok(()));
    assert_eq!(state.connect(consumer, Some(peer("b")), now), Err(Error::AlreadyConnected));
    assert_eq!(state.set_suspended(consumer, false, now), Err(Error::AlreadyActive));
    assert_eq!(state.set_suspended(consumer, true, now), Ok(()));
    assert_eq!(state.set_suspended(consumer, true, now), Err(Error::AlreadySuspended));
    assert_eq!(state.destroy_proxy(consumer, Reason::ClientRequest, now), Ok(()));
    assert_eq!(state.destroy_proxy(consumer, Reason::ClientRequest, now), Err(Error::Gone));
}

#[test]
fn a_second_connect_can_replace_the_peer_and_loses_nothing() {
    let mut rig =
        Rig::with_compatibility(&[], Compatibility { allow_reconnect: true, ..Compatibility::default() });
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    rig.send(supplier, events(1..=2));
    let (old, _) = (rig.drivers[&consumer].clone(), rig.push(consumer));
    rig.act(|state, now| state.connect(consumer, Some(peer("new")), now)).unwrap();
    assert_eq!((old.signal.ended.initialized(), rig.drain(consumer)), (true, vec![1, 2]));
}

#[test]
fn a_refused_proxy_leaves_nothing_behind() {
    let mut rig = Rig::new(&[(MaxConsumers, 2)]);
    let admin = rig.default_admin(Side::Consumer);
    let mut create = |name: &str, priority| {
        let request = NewProxy {
            name: Some(name.into()),
            qos: settings(&[(Priority, priority)]),
            ..NewProxy::of(PUSH_CONSUMER)
        };
        rig.act(|state, now| state.create_proxy(admin, request, now)).map(|(_, id)| id)
    };
    assert!(matches!(create("a", 99_999), Err(Error::Qos(_))));
    assert_eq!(
        [create("", 0), create("a", 0), create("a", 0)],
        [Err(Error::BadName), Ok(1), Err(Error::NameTaken("a".into()))]
    );
    assert_eq!(
        [create("b", 0), create("c", 0)],
        [Ok(2), Err(Error::LimitExceeded { property: MaxConsumers, limit: 2 })]
    );
}

#[test]
fn destruction_cascades_and_spares_default_admins() {
    let mut rig = Rig::new(&[]);
    let (admin, default) = (new_admin(&mut rig, Side::Consumer).0, rig.default_admin(Side::Consumer));
    let [destroyed, leaver, last] =
        [admin, default, default].map(|admin| rig.attach_to(admin, PUSH_CONSUMER, &[]));
    rig.act(|state, now| state.destroy_admin(admin, now).and(state.destroy_admin(default, now))).unwrap();
    rig.act(|state, now| state.destroy_proxy(leaver, Reason::ClientRequest, now)).unwrap();
    assert_eq!(
        (rig.fate(destroyed), rig.fate(last), rig.disconnect_callbacks()),
        (Some(Reason::AdminDestroyed), None, 1)
    );
    rig.act(ChannelState::destroy).unwrap();
    assert_eq!(
        (rig.fate(last), rig.disconnect_callbacks(), rig.state.exists(default)),
        (Some(Reason::ChannelDestroyed), 2, false)
    );
}

#[test]
fn only_first_arrivals_and_last_departures_are_told() {
    let mut rig = Rig::new(&[]);
    let listener = rig.attach(PUSH_CONSUMER, &[]);
    let [one, other] = [(); 2].map(|()| rig.attach(PUSH_SUPPLIER, &[]));
    let alarm = [EventType::new("Plant", "Alarm")];
    let told = |rig: &mut Rig| {
        let updates = std::iter::from_fn(|| rig.state.next_update(listener));
        updates.map(|update| (update.added.len(), update.removed.len())).collect::<Vec<_>>()
    };
    for (supplier, added, removed, expected) in [
        (one, &alarm[..], &[][..], &[(1, 0)][..]),
        (other, &alarm, &[], &[]),
        (one, &[], &alarm, &[]),
        (other, &[EventType::new("*", "*")], &[], &[(0, 1)]),
    ] {
        rig.act(|state, _| state.change_types(supplier, added, removed)).unwrap();
        assert_eq!(told(&mut rig), expected);
    }
    assert_eq!(rig.state.obtain_types(listener, true), Ok(vec![EventType::wildcard()]));
    rig.act(|state, _| state.change_types(one, &alarm, &[])).unwrap();
    rig.act(|state, now| state.destroy_proxy(one, Reason::ClientRequest, now)).unwrap();
    assert_eq!(told(&mut rig), [], "an offer that came and went before the peer was told");
}

/// A type that counts for an eighth of what a channel may have.
fn huge_type() -> EventType {
    EventType::new("", "x".repeat((16 << 20) - 64))
}

#[test]
fn the_types_that_proxies_inherit_are_bounded() {
    let mut rig = Rig::new(&[]);
    let admin = rig.default_admin(Side::Supplier);
    rig.state.change_types(admin, &[huge_type()], &[]).unwrap();
    let proxies = Vec::from_iter((0..7).map(|_| rig.obtain(admin, PUSH_SUPPLIER, &[])));
    let full = Error::TooMany { what: "bytes of event types in a channel", limit: 128 << 20 };
    assert_eq!(rig.state.create_proxy(admin, NewProxy::of(PUSH_SUPPLIER), rig.now), Err(full.clone()));
    assert_eq!(rig.state.change_types(proxies[0], &[EventType::new("", "y")], &[]), Err(full));
    rig.state.change_types(proxies[0], &[], &[huge_type()]).unwrap();
    rig.state.destroy_proxy(proxies[1], Reason::Operator, rig.now).unwrap();
    let room = (0..3).filter(|_| rig.state.create_proxy(admin, NewProxy::of(PUSH_SUPPLIER), rig.now).is_ok());
    assert_eq!(room.count(), 2);
}

#[test]
fn beyond_the_bound_on_announced_types_a_consumer_announces_the_wildcard() {
    let mut rig = Rig::new(&[]);
    let wanted = Vec::from_iter((0..4096).map(|number| EventType::new("", format!("{number:960}"))));
    let shared = filter(1, None, vec![ConstraintText { types: wanted, ..constraint("") }]);
    for consumers in 1..=33 {
        let consumer = rig.obtain(rig.default_admin(Side::Consumer), PUSH_CONSUMER, &[]);
        rig.state.add_filter(consumer, Held::Local(shared.clone())).unwrap();
        assert_eq!(rig.state.announced_types(Side::Consumer).any(EventType::is_wildcard), consumers == 33);
    }
}
