use super::rig::*;

const PERSISTENT: (QosName, i128) = (ConnectionReliability, 1);

/// A consumer whose first push is in flight.
fn calling(qos: &[(QosName, i128)]) -> (Rig, Uid) {
    let mut rig = Rig::new(&[]);
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, qos), rig.attach(PUSH_SUPPLIER, &[]));
    rig.send(supplier, events(1..=3));
    assert_eq!(rig.push(consumer), [1]);
    (rig, consumer)
}

fn answer_ping(rig: &mut Rig, outcome: Result<(), FailureKind>) -> bool {
    let Some(Effect::Ping(proxy, ..)) = rig.effects.pop_if(|effect| matches!(effect, Effect::Ping(..)))
    else {
        return false;
    };
    rig.act(|state, now| state.pinged(proxy, outcome.map_err(|kind| Failure::new(kind, "PING")), now)).is_ok()
}

#[test]
fn inactivity_reaps_on_the_tick_and_only_those_that_call_in() {
    let mut rig = Rig::new(&[(MaxInactivityInterval, 500 * MS)]);
    let proxies =
        [PUSH_SUPPLIER, PULL_CONSUMER, PUSH_CONSUMER, PULL_SUPPLIER].map(|kind| rig.attach(kind, &[]));
    let marker = rig.obtain(rig.default_admin(Side::Consumer), PUSH_CONSUMER, &[]);
    rig.pass(500 * MS - 1);
    assert_eq!(proxies.map(|proxy| rig.fate(proxy)), [None; 4]);
    rig.pass(1);
    assert_eq!(
        proxies.map(|proxy| rig.fate(proxy)),
        [Some(Reason::Inactivity), Some(Reason::Inactivity), None, None]
    );
    assert_eq!((rig.disconnect_callbacks(), rig.fate(marker)), (2, None));
}

#[test]
fn events_restart_the_timer_and_waiting_for_them_does_not() {
    let mut rig = Rig::new(&[(MaxInactivityInterval, 500 * MS)]);
    let (supplier, consumer) = (rig.attach(PUSH_SUPPLIER, &[]), rig.attach(PULL_CONSUMER, &[]));
    rig.pass(400 * MS);
    let pull = rig.act(|state, now| state.begin_pull(consumer, now)).unwrap();
    assert!(rig.take_as(pull.key, EVERYTHING).unwrap().is_empty());
    rig.send(supplier, events([1]));
    rig.pass(100 * MS);
    assert_eq!((rig.fate(supplier), pull.signal.ended.get()), (None, Some(&Reason::Inactivity)));
    assert_eq!(rig.teardown(consumer).unwrap().discarded, 1);
    rig.pass(400 * MS);
    assert_eq!(rig.fate(supplier), Some(Reason::Inactivity));
}

#[test]
fn a_changed_interval_acts_at_once_and_the_largest_never_fires() {
    let mut rig = Rig::new(&[(MaxInactivityInterval, 1000 * MS)]);
    let [shortened, lifted, endless] = [(); 3].map(|()| rig.attach(PUSH_SUPPLIER, &[]));
    rig.pass(600 * MS);
    rig.set(shortened, &[(MaxInactivityInterval, 500 * MS)]);
    rig.set(lifted, &[(MaxInactivityInterval, 0)]);
    rig.set(endless, &[(MaxInactivityInterval, u64::MAX.into())]);
    rig.pass(0);
    assert_eq!(rig.fate(shortened), Some(Reason::Inactivity));
    rig.pass(1 << 60);
    assert_eq!([rig.fate(lifted), rig.fate(endless)], [None; 2]);
}

#[test]
fn each_failure_has_the_outcome_that_the_table_gives() {
    use FailureKind::*;
    let retrying = [PERSISTENT, (RetryOnObjectNotExist, 1)];
    for (qos, failure, fate, disconnect_callbacks) in [
        (&[][..], Disconnected, Some(Reason::PeerDisconnected), 0),
        (&retrying, Disconnected, Some(Reason::PeerDisconnected), 0),
        (&retrying[1..], NotExist, Some(Reason::ObjectNotExist), 0),
        (&[PERSISTENT], NotExist, Some(Reason::ObjectNotExist), 0),
        (&retrying, NotExist, None, 0),
        (&[], Raised, Some(Reason::DeliveryFailed), 1),
        (&[], Unanswered, Some(Reason::DeliveryFailed), 1),
        (&[PERSISTENT], Unreachable, None, 0),
    ] {
        let (mut rig, consumer) = calling(qos);
        rig.fail(consumer, failure);
        assert_eq!(
            (rig.fate(consumer), rig.disconnect_callbacks()),
            (fate, disconnect_callbacks),
            "{qos:?} {failure:?}"
        );
    }
}

#[test]
fn a_peer_is_called_once_more_than_its_attempts_an_interval_after_each_failure() {
    let (mut rig, consumer) =
        calling(&[PERSISTENT, (MaxReconnectAttempts, 3), (ReconnectInterval, 200 * MS)]);
    for _ in 0..3 {
        rig.pass(70 * MS);
        rig.fail(consumer, FailureKind::Raised);
        assert_eq!(rig.push(consumer), [0; 0]);
        rig.pass(200 * MS - 1);
        assert!(!woken(&rig.drivers[&consumer]));
        rig.pass(1);
        assert!(woken(&rig.drivers[&consumer]));
        assert_eq!(rig.push(consumer), [1]);
    }
    rig.fail(consumer, FailureKind::Raised);
    let Teardown { reason, attempts, discarded, last_error, .. } = rig.teardown(consumer).unwrap().clone();
    assert_eq!(
        (reason, attempts, discarded, last_error),
        (Reason::ReconnectsExhausted, 3, 3, Some("Raised".into()))
    );
}

#[test]
fn a_success_ends_the_outage_and_resets_the_count() {
    let (mut rig, consumer) = calling(&[PERSISTENT, (MaxReconnectAttempts, 1)]);
    for number in 1..=3 {
        rig.fail(consumer, FailureKind::Unreachable);
        rig.pass(1000 * MS);
        assert_eq!(rig.push(consumer), [number]);
        rig.succeed(consumer);
        rig.push(consumer);
    }
    let recoveries =
        rig.reports.iter().filter(|report| matches!(report, Report::Recovered { attempts: 1, .. }));
    assert_eq!((recoveries.count(), rig.fate(consumer)), (3, None));
}

#[test]
fn an_interval_of_zero_retries_at_once_and_then_does_not_spin() {
    let (mut rig, consumer) = calling(&[PERSISTENT, (ReconnectInterval, 0)]);
    rig.fail(consumer, FailureKind::Unreachable);
    assert_eq!(rig.push(consumer), [1]);
    rig.fail(consumer, FailureKind::Unreachable);
    assert_eq!(rig.push(consumer), [0; 0]);
    rig.pass(MS);
    assert_eq!(rig.push(consumer), [1]);
}

#[test]
fn the_reconnect_duration_cuts_off_a_call_in_progress() {
    let (mut rig, consumer) = calling(&[PERSISTENT, (MaxReconnectDuration, 1500 * MS), (DeliveryTimeout, 0)]);
    rig.fail(consumer, FailureKind::Raised);
    rig.pass(1000 * MS);
    assert_eq!(rig.push(consumer), [1]);
    rig.pass(500 * MS - 1);
    assert_eq!(rig.fate(consumer), None);
    rig.pass(1);
    assert_eq!(rig.fate(consumer), Some(Reason::ReconnectsExhausted));
}

#[test]
fn stricter_settings_end_an_outage_at_once() {
    for (change, fate) in [
        ((ConnectionReliability, 0), Reason::DeliveryFailed),
        ((MaxReconnectAttempts, 1), Reason::ReconnectsExhausted),
    ] {
        let (mut rig, consumer) = calling(&[PERSISTENT]);
        rig.fail(consumer, FailureKind::Raised);
        rig.pass(1000 * MS);
        rig.push(consumer);
        rig.fail(consumer, FailureKind::Raised);
        rig.set(consumer, &[change]);
        rig.pass(0);
        assert_eq!(rig.fate(consumer), Some(fate));
    }
}

#[test]
fn a_shortened_deadline_applies_to_the_call_in_progress() {
    let (mut rig, consumer) = calling(&[]);
    let handle = rig.drivers[&consumer].clone();
    rig.pass(200 * MS);
    rig.set(consumer, &[(DeliveryTimeout, 300 * MS)]);
    assert_eq!((woken(&handle), rig.state.call_is_overdue(handle.key, rig.now)), (false, Ok(false)));
    rig.pass(100 * MS);
    assert_eq!((woken(&handle), rig.state.call_is_overdue(handle.key, rig.now)), (true, Ok(true)));
}

#[test]
fn a_quiet_peer_is_dropped_after_three_failed_pings_in_a_row_or_one_that_finds_no_object() {
    use FailureKind::*;
    let away = Err(Unreachable);
    for (outcomes, fate) in [
        (&[Err(Unanswered); 4][..], None),
        (&[Err(Raised); 4], None),
        (&[away, away, Ok(()), away, away, Err(Raised), away, away], None),
        (&[away; 3], Some(Reason::PingFailed)),
        (&[Err(NotExist)], Some(Reason::PingFailed)),
    ] {
        let mut rig = Rig::new(&[]);
        let consumer = rig.attach(PUSH_CONSUMER, &[]);
        for &outcome in outcomes {
            rig.pass(60_000 * MS - 1);
            assert!(!answer_ping(&mut rig, Ok(())));
            rig.pass(1);
            assert!(answer_ping(&mut rig, outcome));
        }
        assert_eq!(rig.fate(consumer), fate);
    }
}

#[test]
fn failed_pings_of_a_persistent_peer_use_up_its_attempts() {
    let mut rig = Rig::new(&[PERSISTENT, (PingInterval, 5000 * MS), (MaxReconnectAttempts, 2)]);
    let supplier = rig.attach(PUSH_SUPPLIER, &[]);
    for wait in [5000, 5000, 5000, 1000, 1000] {
        assert_eq!(rig.fate(supplier), None);
        rig.pass(wait * MS);
        assert!(answer_ping(&mut rig, Err(FailureKind::Unreachable)));
    }
    assert_eq!(rig.fate(supplier), Some(Reason::ReconnectsExhausted));
}

#[test]
fn a_client_that_is_calling_in_or_is_nil_is_not_pinged() {
    let mut rig = Rig::new(&[(PingInterval, 100 * MS)]);
    let (supplier, consumer) = (rig.attach(PUSH_SUPPLIER, &[]), rig.attach(PULL_CONSUMER, &[]));
    let nil = rig.obtain(rig.default_admin(Side::Supplier), PUSH_SUPPLIER, &[]);
    rig.act(|state, now| state.connect(nil, None, now).and(state.begin_pull(consumer, now))).unwrap();
    for number in 0..10 {
        rig.pass(90 * MS);
        rig.send(supplier, events([number]));
    }
    assert!(!answer_ping(&mut rig, Ok(())));
}

#[test]
fn a_pull_supplier_rests_only_after_an_empty_answer_and_while_the_channel_is_full() {
    let mut rig = Rig::new(&[(MaxQueueLength, 2), (RejectNewEvents, 1)]);
    let (supplier, _) = (rig.attach(PULL_SUPPLIER, &[(MaximumBatchSize, 5)]), rig.attach(PULL_CONSUMER, &[]));
    let key = rig.drivers[&supplier].key;
    let poll = |rig: &mut Rig, had_events| {
        let size = rig.act(|state, now| state.begin_poll(key, now)).unwrap();
        size.inspect(|_| rig.act(|state, now| state.poll_answered(key, had_events, now)).unwrap())
    };
    assert_eq!(
        [poll(&mut rig, true), poll(&mut rig, false), poll(&mut rig, false)],
        [Some(2), Some(2), None]
    );
    rig.pass(100 * MS);
    assert!(woken(&rig.drivers[&supplier]));
    rig.send(supplier, events(1..=2));
    assert_eq!(poll(&mut rig, true), None);
}

#[test]
fn an_event_that_is_refused_too_often_goes_alone_and_the_rest_arrive() {
    let mut rig = Rig::new(DURABLE);
    let consumer =
        rig.attach(BATCH_CONSUMER, &[(MaximumBatchSize, 3), (MaxEventRetries, 3), (PacingInterval, 1)]);
    let supplier = rig.attach(PUSH_SUPPLIER, &[]);
    rig.send(supplier, events(1..=4));
    let mut calls = Vec::new();
    while calls.len() < 6 {
        calls.push(rig.push(consumer));
        if calls[calls.len() - 1].contains(&2) {
            rig.fail(consumer, FailureKind::Raised)
        } else {
            rig.succeed(consumer)
        }
        rig.pass(1000 * MS);
    }
    assert_eq!(calls, [vec![1, 2, 3], vec![1], vec![2], vec![2], vec![3], vec![4]]);
    assert_eq!(
        rig.state.dead_letters(0).map(|letter| letter.reason).collect::<Vec<_>>(),
        [DropReason::Rejected]
    );
}

#[test]
fn idle_limits_clear_away_unconnected_proxies_and_then_empty_admins() {
    let limit = Some(TimeT::from_secs(1));
    let mut rig = Rig::with_compatibility(
        &[],
        Compatibility {
            unconnected_proxy_limit: limit,
            empty_admin_limit: limit,
            ..Compatibility::default()
        },
    );
    let admin = rig.act(|state, now| state.create_admin(Side::Consumer, NewAdmin::default(), now)).unwrap().0;
    let (abandoned, connected) = (rig.obtain(admin, PUSH_CONSUMER, &[]), rig.attach(PUSH_CONSUMER, &[]));
    rig.pass(1999 * MS);
    assert_eq!((rig.fate(abandoned), rig.state.exists(admin)), (Some(Reason::NeverConnected), true));
    rig.pass(MS);
    assert_eq!(
        (rig.state.exists(admin), rig.fate(connected), rig.state.admins(Side::Supplier).count()),
        (false, None, 1)
    );
}

#[test]
fn a_huge_backlog_is_released_in_steps() {
    let mut rig = Rig::new(&[]);
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    rig.send(supplier, vec![events([1]).remove(0); 40_000]);
    rig.act(|state, now| state.destroy_proxy(consumer, Reason::Operator, now)).unwrap();
    assert!((1..40_000).contains(&rig.state.status(rig.now).usage.events));
    rig.pass(0);
    let status = rig.state.status(rig.now);
    assert_eq!((status.usage, status.counters.dropped(DropReason::Teardown)), (Usage::default(), 40_000));
}
