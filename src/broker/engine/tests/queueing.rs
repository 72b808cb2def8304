use super::rig::*;

fn pair(channel: &[(QosName, i128)], kind: ProxyKind, qos: &[(QosName, i128)]) -> (Rig, Uid, Uid) {
    let mut rig = Rig::new(channel);
    let (consumer, supplier) = (rig.attach(kind, qos), rig.attach(PUSH_SUPPLIER, &[]));
    (rig, consumer, supplier)
}

fn headed(number: u64, name: &str, value: impl Into<Any>) -> Event {
    event_with(number, vec![Property::new(name, value)])
}

fn in_millis(rig: &Rig, millis: u64) -> Utc {
    rig.now.utc_of(rig.now.moment + TimeT::from_millis(millis))
}

#[test]
fn an_expired_event_frees_its_memory_with_no_consumer_asking() {
    let (mut rig, consumer, supplier) = pair(&[(Timeout, 100 * MS)], PUSH_CONSUMER, &[]);
    let stop = in_millis(&rig, 50);
    rig.send(
        supplier,
        vec![headed(1, "StopTime", stop), events([2]).remove(0), headed(3, "Timeout", TimeT(0))],
    );
    let held_after = |rig: &mut Rig, ticks| {
        rig.pass(ticks);
        rig.state.status(rig.now).usage.events
    };
    assert_eq!([50 * MS - 1, 1, 50 * MS].map(|ticks| held_after(&mut rig, ticks)), [3, 2, 1]);
    assert_eq!((rig.drain(consumer), rig.dropped(consumer, DropReason::Expired)), (vec![3], 2));
    assert_eq!(rig.state.memory(), (0, 0));
}

#[test]
fn the_header_goes_before_the_supplier_and_that_before_the_consumer() {
    let (mut rig, consumer, inheriting) = pair(&[(Priority, 9)], PUSH_CONSUMER, &[(Priority, 2)]);
    let choosing = rig.attach(PUSH_SUPPLIER, &[(Priority, 3)]);
    rig.send(inheriting, events([1]));
    rig.send(
        choosing,
        vec![events([2]).remove(0), headed(3, "Priority", 1_i16), headed(4, "Priority", "urgent")],
    );
    assert_eq!(rig.drain(consumer), [2, 4, 1, 3]);
}

#[test]
fn a_start_time_holds_back_its_own_event_where_it_is_supported() {
    let (mut rig, patient, supplier) = pair(&[], PUSH_CONSUMER, &[]);
    let hasty = rig.attach(PUSH_CONSUMER, &[(StartTimeSupported, 0)]);
    let start = in_millis(&rig, 100);
    rig.send(supplier, vec![headed(1, "StartTime", start), events([2]).remove(0)]);
    rig.pass(100 * MS - 1);
    assert_eq!((rig.drain(patient), rig.drain(hasty)), (vec![2], vec![1, 2]));
    rig.pass(1);
    assert_eq!((woken(&rig.drivers[&patient]), rig.drain(patient)), (true, vec![1]));
}

#[test]
fn the_limit_leaves_out_what_is_in_flight_and_its_first_overflow_is_logged() {
    let (mut rig, consumer, supplier) = pair(&[], PUSH_CONSUMER, &[(MaxEventsPerConsumer, 2)]);
    rig.send(supplier, events([1]));
    rig.push(consumer);
    rig.send(supplier, events(2..=5));
    rig.succeed(consumer);
    assert_eq!((rig.drain(consumer), rig.dropped(consumer, DropReason::Overflow)), (vec![4, 5], 2));
    assert!(matches!(rig.reports[..], [Report::Overflow { limit: "MaxEventsPerConsumer", .. }]));
}

#[test]
fn lowering_a_limit_evicts_nothing() {
    let (mut rig, consumer, supplier) = pair(&[], PUSH_CONSUMER, &[]);
    rig.send(supplier, events(1..=5));
    rig.set(consumer, &[(MaxEventsPerConsumer, 2)]);
    rig.send(supplier, events([6]));
    rig.set(consumer, &[(MaxEventsPerConsumer, 0)]);
    rig.act(|state, now| state.set_admin_properties(&settings(&[(MaxQueueLength, 2)]), now)).unwrap();
    rig.send(supplier, events([7]));
    assert_eq!(rig.drain(consumer), [3, 4, 5, 6, 7]);
}

#[test]
fn the_queue_length_counts_distinct_events_and_rejects_a_batch_whole() {
    let (mut rig, first, supplier) = pair(&[(MaxQueueLength, 3), (RejectNewEvents, 1)], PUSH_CONSUMER, &[]);
    let second = rig.attach(PUSH_CONSUMER, &[]);
    rig.send(supplier, events(1..=2));
    assert_eq!(rig.submit(Submission::by(supplier), events(3..=4)), Err(Error::QueueFull));
    rig.send(supplier, events([5]));
    assert_eq!([rig.drain(first), rig.drain(second)], [[1, 2, 5]; 2]);
    assert_eq!(rig.status(supplier).counters.refused, 2);
}

#[test]
fn a_full_channel_discards_by_its_own_policy_from_every_queue() {
    let (mut rig, first, supplier) =
        pair(&[(MaxQueueLength, 2), (DiscardPolicy, 2)], PUSH_CONSUMER, &[(DiscardPolicy, 4)]);
    let second = rig.attach(PUSH_CONSUMER, &[(OrderPolicy, 1)]);
    rig.send(
        supplier,
        [(1, 5_i16), (2, 1), (3, 9), (4, 0)].map(|(n, priority)| headed(n, "Priority", priority)).into(),
    );
    assert_eq!([rig.drain(first), rig.drain(second)], [[3, 1], [1, 3]]);
}

#[test]
fn a_partial_batch_goes_an_interval_after_its_first_event() {
    let (mut rig, consumer, supplier) = pair(&[], BATCH_CONSUMER, &[(MaximumBatchSize, 3)]);
    rig.send(supplier, events(1..=2));
    rig.pass(600 * MS);
    assert_eq!(rig.push(consumer), [0; 0]);
    rig.send(supplier, events(3..=4));
    assert_eq!((woken(&rig.drivers[&consumer]), rig.drain(consumer)), (true, vec![1, 2, 3]));
    rig.pass(1000 * MS - 1);
    assert!(!woken(&rig.drivers[&consumer]));
    rig.pass(1);
    assert_eq!((woken(&rig.drivers[&consumer]), rig.drain(consumer)), (true, vec![4]));
}

#[test]
fn a_smaller_batch_size_frees_what_is_waiting() {
    let (mut rig, consumer, supplier) =
        pair(&[], BATCH_CONSUMER, &[(MaximumBatchSize, 3), (PacingInterval, 0)]);
    rig.send(supplier, events(1..=2));
    assert_eq!(rig.push(consumer), [0; 0]);
    rig.set(consumer, &[(MaximumBatchSize, 2)]);
    assert_eq!((woken(&rig.drivers[&consumer]), rig.push(consumer)), (true, vec![1, 2]));
}

#[test]
fn a_batch_that_is_cut_by_bytes_strands_nothing() {
    let (mut rig, consumer, supplier) =
        pair(&[], BATCH_CONSUMER, &[(MaximumBatchSize, 3), (PacingInterval, 0)]);
    rig.send(supplier, events(1..=4));
    let two = Demand { events: None, bytes: 2 * events([1])[0].bytes().len(), paced: true };
    let batches = [(); 3].map(|()| numbers(&rig.take_as(rig.drivers[&consumer].key, two).unwrap().events));
    assert_eq!(batches, [vec![1, 2], vec![3, 4], vec![]]);
}

#[test]
fn a_pull_is_capped_by_the_batch_size_only_if_a_client_set_it() {
    for (qos, asked, expected) in
        [(&[][..], Some(4), 4), (&[], None, 1), (&[(MaximumBatchSize, 2)], Some(4), 2)]
    {
        let (mut rig, consumer, supplier) = pair(&[], PULL_CONSUMER, qos);
        rig.send(supplier, events(1..=9));
        let pull = rig.act(|state, now| state.begin_pull(consumer, now)).unwrap();
        assert_eq!(
            rig.take_as(pull.key, Demand { events: asked, ..EVERYTHING }).unwrap().events.len(),
            expected
        );
        rig.act(|state, now| state.close_session(pull.key, Departure::Lost, now));
        assert_eq!(rig.status(consumer).queued, 9, "a reply that was never written delivers nothing");
    }
}

#[test]
fn as_under_tao_batches_go_at_once_and_timeouts_only_order() {
    let mut rig = Rig::with_compatibility(
        &[],
        Compatibility { eager_batches: true, timeout_expires: false, ..Compatibility::default() },
    );
    let consumer = rig.attach(BATCH_CONSUMER, &[(MaximumBatchSize, 9), (OrderPolicy, 3)]);
    let supplier = rig.attach(PUSH_SUPPLIER, &[]);
    rig.send(supplier, vec![headed(1, "Timeout", TimeT(20)), headed(2, "Timeout", TimeT(10))]);
    rig.pass(MS);
    assert_eq!(rig.push(consumer), [2, 1]);
}

#[test]
fn a_blocking_policy_asks_a_supplier_to_wait_only_for_a_full_queue() {
    let (mut rig, consumer, supplier) =
        pair(&[], PUSH_CONSUMER, &[(MaxEventsPerConsumer, 1), (BlockingPolicy, 5 * MS)]);
    let routed = rig.route(supplier, events([2]));
    assert_eq!(rig.state.wait_for_room(&routed), None);
    rig.send(supplier, events([1]));
    assert_eq!(rig.state.wait_for_room(&routed), Some(TimeT::from_millis(5)));
    rig.state.take(rig.drivers[&consumer].key, EVERYTHING, &mut Batch::default(), rig.now).unwrap();
    assert!(rig.state.take_effects(rig.now.moment).room);
}
