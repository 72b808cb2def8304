use super::rig::*;

fn hold(rig: &mut Rig, holder: Uid, uid: u64, expression: &str) {
    let held = Held::Local(filter(uid, None, vec![constraint(expression)]));
    rig.act(|state, _| state.add_filter(holder, held)).unwrap();
}

fn mapping(uid: u64, default: i128, expression: &str, result: i128) -> Option<Held> {
    let value = |integer| Some(MappedValue { any: bytes::Bytes::new(), integer: Some(integer) });
    Some(Held::Local(filter(
        uid,
        value(default),
        vec![ConstraintText { result: value(result), ..constraint(expression) }],
    )))
}

#[test]
fn admin_and_proxy_filters_combine_by_the_operator() {
    use Operator::{And, Or};
    for (operator, lenient, on_admin, on_proxy, expected) in [
        (And, false, Some("$n < 3"), Some("$n > 1"), vec![2]),
        (And, false, None, Some("$n == 3"), vec![3]),
        (Or, false, Some("$n == 1"), Some("$n == 3"), vec![1, 3]),
        (Or, false, None, Some("$n == 3"), vec![1, 2, 3, 4]),
        (Or, true, None, Some("$n == 3"), vec![3]),
        (Or, true, None, None, vec![1, 2, 3, 4]),
    ] {
        let mut rig = Rig::with_compatibility(
            &[],
            Compatibility { ignore_unfiltered_under_or: lenient, ..Compatibility::default() },
        );
        let request = NewAdmin { operator, ..NewAdmin::default() };
        let admin = rig.act(|state, now| state.create_admin(Side::Consumer, request, now)).unwrap().0;
        let (consumer, supplier) = (rig.attach_to(admin, PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
        on_admin.into_iter().for_each(|text| hold(&mut rig, admin, 1, text));
        on_proxy.into_iter().for_each(|text| hold(&mut rig, consumer, 2, text));
        rig.send(supplier, events(1..=4));
        assert_eq!(rig.dropped(consumer, DropReason::Filtered), 4 - expected.len() as u64);
        assert_eq!(rig.drain(consumer), expected);
    }
}

#[test]
fn a_shared_filter_changes_for_all_its_holders_and_matches_nothing_once_destroyed() {
    let mut rig = Rig::new(&[]);
    let (consumers, supplier) =
        ([(); 2].map(|()| rig.attach(PUSH_CONSUMER, &[])), rig.attach(PUSH_SUPPLIER, &[]));
    consumers.iter().for_each(|&consumer| hold(&mut rig, consumer, 1, "$n == 1"));
    for (revision, expected) in
        [(Some(filter(1, None, vec![constraint("$n == 2")])), vec![2]), (None, vec![])]
    {
        assert!(rig.act(|state, _| state.filter_changed(Uid(1), revision)));
        rig.send(supplier, events(1..=3));
        assert_eq!(consumers.map(|consumer| rig.drain(consumer)), [expected.clone(), expected]);
    }
}

#[test]
fn a_supplier_side_filter_counts_what_it_stops() {
    let mut rig = Rig::new(&[]);
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    hold(&mut rig, supplier, 1, "$n > 2");
    rig.send(supplier, events(1..=3));
    assert_eq!((rig.drain(consumer), rig.status(supplier).counters.stopped), (vec![3], 2));
    assert_eq!(rig.dropped(consumer, DropReason::Filtered), 0);
}

#[test]
fn a_mapping_filter_gives_its_match_then_the_header_then_its_default() {
    let mut rig = Rig::new(&[]);
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[(Priority, 99)]), rig.attach(PUSH_SUPPLIER, &[]));
    let admin = rig.default_admin(Side::Consumer);
    rig.act(|state, _| state.set_mapping_filter(consumer, Mapping::Priority, mapping(1, 0, "$n == 1", 50)))
        .unwrap();
    rig.act(|state, _| state.set_mapping_filter(admin, Mapping::Priority, mapping(2, 3, "$n == 3", 9)))
        .unwrap();
    let headed = |number, priority: i16| event_with(number, vec![Property::new("Priority", priority)]);
    rig.send(supplier, vec![events([1]).remove(0), headed(2, 5), headed(3, 1), headed(4, 2)]);
    assert_eq!(rig.drain(consumer), [3, 2, 1, 4]);
}

#[test]
fn subscriptions_select_events_and_reach_an_admins_future_proxies() {
    let mut rig = Rig::new(&[]);
    let (admin, supplier) = (rig.default_admin(Side::Consumer), rig.attach(PUSH_SUPPLIER, &[]));
    rig.act(|state, _| state.change_types(admin, &[EventType::new("Other", "*")], &[])).unwrap();
    let consumer = rig.attach(PUSH_CONSUMER, &[]);
    for (number, added, removed, delivered) in [
        (1, None, None, false),
        (2, Some(("Te*", "Tick")), None, true),
        (3, None, Some(("*", "*")), false),
        (4, Some(("", "%ALL")), None, true),
    ] {
        let [added, removed] = [added, removed]
            .map(|one| Vec::from_iter(one.map(|(domain, name)| EventType::new(domain, name))));
        rig.act(|state, _| state.change_types(consumer, &added, &removed)).unwrap();
        rig.send(supplier, events([number]));
        assert_eq!(rig.drain(consumer), Vec::from_iter(delivered.then_some(number)));
    }
}

#[test]
fn events_wait_in_order_for_a_remote_filter_and_other_consumers_do_not() {
    let mut rig = Rig::new(&[]);
    let ([slow, other], supplier) =
        ([(); 2].map(|()| rig.attach(PUSH_CONSUMER, &[])), rig.attach(PUSH_SUPPLIER, &[]));
    rig.act(|state, _| state.add_filter(slow, Held::Remote(peer("filter")))).unwrap();
    hold(&mut rig, slow, 1, "$n == 3");
    rig.send(supplier, events(1..=3));
    assert_eq!((rig.drain(slow), rig.drain(other)), (vec![], vec![1, 2, 3]));
    assert!(matches!(rig.effects[..], [Effect::Evaluate(uid)] if uid == slow));
    for passes in [false, true, true] {
        let position = rig.state.next_unevaluated(slow).unwrap();
        rig.act(|state, now| state.evaluated(slow, position, passes.then(Default::default), now)).unwrap();
    }
    assert_eq!(
        (rig.drain(slow), rig.dropped(slow, DropReason::Filtered), rig.state.next_unevaluated(slow)),
        (vec![2, 3], 1, None)
    );
}
