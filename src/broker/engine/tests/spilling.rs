//! Backlogs outside memory, and a channel's share of the disk.

use super::rig::*;

fn size() -> u64 {
    event_with(100, Vec::new()).size() as u64
}

#[test]
fn volatile_events_come_back_from_the_spill_file_in_flight_or_not_and_leave_nothing_behind() {
    let mut rig = Rig::new(&[(ConnectionReliability, 1), (ReconnectInterval, 0)]);
    let (consumer, supplier) =
        (rig.attach(BATCH_CONSUMER, &[(MaximumBatchSize, 100)]), rig.attach(PUSH_SUPPLIER, &[]));
    rig.send(supplier, events(100..1000));
    assert_eq!(rig.push(consumer).len(), 100);
    rig.spill();
    let usage = rig.state.status(rig.now).usage;
    assert_eq!((usage.memory, usage.spilled, usage.stored), (0, 900 * size(), 0));
    rig.fail(consumer, FailureKind::Unanswered);
    rig.set(consumer, &[(MaximumBatchSize, 1)]);
    assert_eq!(rig.drain(consumer), Vec::from_iter(100..1000));
    assert_eq!((rig.state.status(rig.now).usage, rig.spill_file.lock().len()), (Usage::default(), 0));
}

#[test]
fn a_backlog_that_is_taken_out_of_order_is_read_at_most_twice_and_not_rewritten() {
    const EVENTS: u64 = 5000;
    for (order, property) in [(2, "Priority"), (3, "Timeout")] {
        let mut rig = Rig::new(&[DURABLE, &[(OrderPolicy, order), (MaximumBatchSize, 200)]].concat());
        let (consumer, supplier) = (rig.attach(BATCH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
        let rank = |number: u64| number * 7 % 50;
        let header = |number| match order {
            2 => Property::new(property, 100 - rank(number) as i16),
            _ => Property::new(property, TimeT::from_secs(1000 + rank(number))),
        };
        rig.send(supplier, (0..EVENTS).map(|number| event_with(number, vec![header(number)])).collect());
        let mut got = Vec::new();
        while got.len() < EVENTS as usize {
            assert!(got.len() > 4500 || rig.disk.events() > 4800, "pages were rewritten");
            rig.spill();
            got.extend(rig.push(consumer));
            rig.succeed(consumer);
            rig.pass(50 * MS);
        }
        assert!(got.is_sorted_by_key(|&number| (rank(number), number)));
        // Here everything leaves memory between two batches, so some of what was read ahead is read again.
        assert!(rig.events_read < 3 * EVENTS as usize, "{property}: {}", rig.events_read);
        rig.pass(1000 * MS);
        assert_eq!((rig.disk.events(), rig.spill_file.lock().len()), (0, 0));
    }
}

#[test]
fn a_channel_takes_four_fifths_of_the_room_and_its_refusal_names_who_holds_it() {
    let mut rig = Rig::new(DURABLE);
    let session =
        rig.open(client(Side::Consumer, "forgotten", Flow::Push), LifeCycle::ExplicitDestroy).unwrap();
    let supplier = rig.attach(PUSH_SUPPLIER, &[]);
    let refusal = (0..100).find_map(|stored| {
        rig.pressure.disk_room = Some((100 - stored) * size());
        Some((stored, rig.submit(Submission::by(supplier), events([100])).err()?))
    });
    let (stored, error) = refusal.unwrap();
    assert_eq!(stored, 80);
    assert!(error.to_string().ends_with(r#"its client "forgotten" holds 80 events"#), "{error}");
    assert_eq!(rig.state.disk_shortage(rig.pressure), Some(error));
    rig.act(|state, now| state.purge(session.key.proxy, 80, now)).unwrap();
    assert_eq!(rig.state.disk_shortage(rig.pressure), None);
}

#[test]
fn dead_letters_and_spilled_events_count_towards_the_quota_and_give_way_first() {
    let mut rig = Rig::new(&[DURABLE, &[(DiskQuota, 10 * i128::from(size()))]].concat());
    let (gone, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    rig.send(supplier, events(100..104));
    rig.act(|state, now| state.destroy_proxy(gone, Reason::Operator, now)).unwrap();
    let consumer = rig.attach(PUSH_CONSUMER, &[]);
    rig.submit(Submission { storage: Some(Storage::Volatile), ..Submission::by(supplier) }, events(200..203))
        .unwrap();
    rig.spill();
    let mut left = Vec::new();
    for number in 300..310 {
        rig.send(supplier, events([number]));
        let status = rig.state.status(rig.now);
        assert!(status.usage.disk() <= 10 * size());
        left.push((status.dead_letters, rig.dropped(consumer, DropReason::Overflow)));
    }
    assert_eq!((left[2], left[6], left[9]), ((4, 0), (0, 0), (0, 3)));
    assert!(matches!(rig.submit(Submission::by(supplier), events([310])), Err(Error::QuotaFull(_))));
    assert_eq!(rig.drain(consumer), Vec::from_iter(300..310));
}

#[test]
fn a_channel_that_discards_at_its_quota_stays_within_it() {
    let mut rig =
        Rig::new(&[DURABLE, &[(DiskQuota, 3 * i128::from(size())), (DiscardAtDiskQuota, 1)]].concat());
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    (101..=107).for_each(|number| rig.send(supplier, events([number])));
    assert_eq!(
        (rig.state.status(rig.now).usage.disk(), rig.dropped(consumer, DropReason::Overflow)),
        (3 * size(), 4)
    );
    assert_eq!(rig.drain(consumer), [105, 106, 107]);
}

#[test]
fn without_a_disk_even_events_in_flight_give_way_and_their_consumer_is_told() {
    let mut rig = Rig::new(&[]);
    let session =
        rig.open(client(Side::Consumer, "hung", Flow::Push), LifeCycle::DestroyOnDisconnect).unwrap();
    let supplier = rig.attach(PUSH_SUPPLIER, &[]);
    rig.send(supplier, events(100..110));
    assert_eq!(rig.take_as(session.key, EVERYTHING).unwrap().events.len(), 10);
    assert!(rig.act(|state, now| state.shed_volatile(4 * size(), now)));
    let losses = rig.take_as(session.key, EVERYTHING).unwrap().losses;
    assert_eq!((losses[0].first, losses[0].last, rig.status(session.key.proxy).in_flight), (1, 4, 6));
}

#[test]
fn a_channel_may_fill_its_share_of_the_disk_and_no_more() {
    let mut rig = Rig::new(DURABLE);
    let (_consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    rig.pressure.disk_room = Some(100 * size());
    assert!(matches!(rig.submit(Submission::by(supplier), events(100..181)), Err(Error::DiskFull(_))));
    rig.send(supplier, events(100..180));
}
