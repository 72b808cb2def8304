use super::rig::*;

fn durable(limits: &[(QosName, i128)]) -> (Rig, Uid, Uid) {
    let mut rig = Rig::new(&[DURABLE, limits].concat());
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    (rig, consumer, supplier)
}

fn numbered(supplier: Uid, storage: Storage, first: u64, requires: u64) -> Submission {
    Submission {
        storage: Some(storage),
        numbering: Some(Numbering { first, requires }),
        ..Submission::by(supplier)
    }
}

fn event_bytes() -> i128 {
    events([1])[0].size() as i128
}

#[test]
fn an_event_is_delivered_only_after_its_commit_and_nothing_overtakes_it() {
    let (mut rig, consumer, supplier) = durable(&[]);
    rig.commits = false;
    rig.send(supplier, events([1]));
    rig.send(supplier, vec![event_with(2, vec![Property::new("EventReliability", 0_i16)])]);
    assert_eq!(rig.drain(consumer), [0; 0]);
    rig.commit();
    assert_eq!((rig.drain(consumer), rig.disk.events()), (vec![1, 2], 1));
}

#[test]
fn only_what_is_persistent_all_the_way_up_comes_back() {
    let (mut rig, kept, _) = durable(&[]);
    let admin = rig.act(|state, now| state.create_admin(Side::Consumer, NewAdmin::default(), now)).unwrap().0;
    let (under_admin, lowered) = (rig.attach_to(admin, PUSH_CONSUMER, &[]), rig.attach(PUSH_CONSUMER, &[]));
    for (uid, holder) in [(1, kept), (2, lowered)] {
        rig.act(|state, _| {
            state.add_filter(holder, Held::Local(filter(uid, None, vec![constraint("TRUE")])))
        })
        .unwrap();
    }
    rig.set(admin, &[(ConnectionReliability, 0)]);
    rig.set(lowered, &[(ConnectionReliability, 0)]);
    rig.crash(0);
    assert_eq!(
        [kept, admin, under_admin, lowered].map(|uid| rig.state.exists(uid)),
        [true, false, false, false]
    );
    assert_eq!(Vec::from_iter(rig.disk.filters.keys()), [&Uid(1)]);
    let next = rig.attach(PUSH_CONSUMER, &[]);
    assert_eq!(rig.status(next).label.proxy, 3, "an id is not used again");
}

#[test]
fn a_crash_repeats_only_what_was_delivered_since_the_last_checkpoint() {
    let (mut rig, consumer, supplier) = durable(&[]);
    rig.send(supplier, events(1..=2));
    rig.drain(consumer);
    rig.pass(500 * MS);
    rig.send(supplier, events(3..=4));
    rig.drain(consumer);
    rig.crash(0);
    assert_eq!(rig.drain(consumer), [3, 4]);
    rig.act(ChannelState::shut_down);
    rig.crash(0);
    assert_eq!((rig.drain(consumer), rig.disk.events()), (vec![], 0));
}

#[test]
fn downtime_expires_events_but_is_not_inactivity() {
    let (mut rig, consumer, supplier) = durable(&[(MaxInactivityInterval, 1000 * MS)]);
    rig.send(
        supplier,
        vec![event_with(1, vec![Property::new("Timeout", TimeT::from_secs(2))]), events([2]).remove(0)],
    );
    rig.crash(5000 * MS);
    rig.pass(999 * MS);
    assert_eq!((rig.drain(consumer), rig.fate(supplier)), (vec![2], None));
}

#[test]
fn a_backlog_on_disk_is_delivered_by_priority() {
    let (mut rig, consumer, supplier) = durable(&[]);
    rig.send(
        supplier,
        (0..900).map(|n| event_with(n, vec![Property::new("Priority", (n % 3) as i16)])).collect(),
    );
    rig.act(|state, _| state.evict(usize::MAX));
    assert_eq!(rig.state.memory().0, 0);
    let expected: Vec<_> = [2, 1, 0].into_iter().flat_map(|first| (first..900).step_by(3)).collect();
    assert_eq!(rig.drain(consumer), expected);
}

#[test]
fn disk_is_reclaimed_around_the_few_events_that_an_absent_consumer_holds() {
    let (mut rig, busy, supplier) = durable(&[]);
    let absent = rig.attach(PUSH_CONSUMER, &[]);
    rig.act(|state, _| {
        state.add_filter(absent, Held::Local(filter(1, None, vec![constraint("$n % 100 == 0")])))
    })
    .unwrap();
    rig.send(supplier, events(0..1024));
    rig.drain(busy);
    rig.pass(500 * MS);
    assert_eq!(rig.disk.events(), 11);
    rig.crash(0);
    assert_eq!(rig.drain(absent), Vec::from_iter((0..1024).step_by(100)));
}

#[test]
fn a_page_that_was_stored_in_many_pieces_is_merged() {
    let (mut rig, _, supplier) = durable(&[]);
    (0..=PAGE_POSITIONS).for_each(|number| rig.send(supplier, events([number])));
    rig.pass(500 * MS);
    assert_eq!(Vec::from_iter(rig.disk.chunks.values().map(Vec::len)), [256, 1]);
}

#[test]
fn a_failed_commit_refuses_its_events_even_if_it_reached_the_disk() {
    let (mut rig, consumer, supplier) = durable(&[]);
    rig.commits = false;
    rig.submit(numbered(supplier, Storage::Guaranteed, 1, 0), events([1])).unwrap();
    rig.state.take_records(rig.now).into_iter().for_each(|record| rig.disk.apply(record));
    rig.submit(numbered(supplier, Storage::Guaranteed, 2, 1), events([2])).unwrap();
    rig.act(ChannelState::commit_failed);
    rig.commits = true;
    assert_eq!(
        rig.submit(numbered(supplier, Storage::Guaranteed, 3, 2), events([3])),
        Err(Error::OutOfOrder)
    );
    rig.submit(numbered(supplier, Storage::Guaranteed, 1, 0), events(1..=3)).unwrap();
    rig.crash(0);
    assert_eq!(rig.drain(consumer), [1, 2, 3]);
}

#[test]
fn marks_are_kept_by_storage_type_and_across_a_crash() {
    let (mut rig, consumer, supplier) = durable(&[]);
    rig.submit(numbered(supplier, Storage::Guaranteed, 1, 0), events(1..=2)).unwrap();
    rig.submit(numbered(supplier, Storage::Volatile, 9, 0), events([9])).unwrap();
    rig.crash(0);
    let receipt = rig.submit(numbered(supplier, Storage::Guaranteed, 2, 0), events(2..=3));
    assert_eq!((receipt, rig.drain(consumer)), (Ok(Receipt { accepted: 1, duplicates: 1 }), vec![1, 2, 3]));
}

#[test]
fn a_channel_that_cannot_store_refuses_a_guaranteed_event() {
    let mut rig = Rig::new(&[]);
    let supplier = rig.attach(PUSH_SUPPLIER, &[]);
    assert_eq!(
        rig.submit(numbered(supplier, Storage::Guaranteed, 1, 0), events([1])),
        Err(Error::CannotStore)
    );
}

#[test]
fn a_quota_warns_of_its_heaviest_consumer_and_then_refuses() {
    let (mut rig, consumer, supplier) = durable(&[(DiskQuota, 8 * event_bytes())]);
    rig.send(supplier, events(1..=5));
    assert_eq!(rig.reports, []);
    rig.send(supplier, events(6..=8));
    assert!(
        matches!(&rig.reports[..], [Report::DiskFilling { proxy, events: 5, .. }] if proxy.uid == consumer)
    );
    let refusal = r#"the channel "0" is at its DiskQuota; its client "c0.1" holds 8 events"#;
    assert_eq!(rig.submit(Submission::by(supplier), events([9])), Err(Error::QuotaFull(refusal.into())));
    rig.drain(consumer);
    rig.send(supplier, events([9]));
    rig.pressure.disk_room = Some(0);
    assert!(matches!(rig.submit(Submission::by(supplier), events([1])), Err(Error::DiskFull(_))));
}

#[test]
fn shedding_memory_spares_stored_events() {
    let (mut rig, consumer, supplier) = durable(&[]);
    for (number, storage) in
        (1..).zip([Storage::Guaranteed, Storage::Volatile, Storage::Volatile, Storage::Guaranteed])
    {
        rig.submit(Submission { storage: Some(storage), ..Submission::by(supplier) }, events([number]))
            .unwrap();
    }
    assert!(rig.act(|state, now| state.shed_volatile(1, now)));
    assert_eq!(rig.drain(consumer), [1, 3, 4]);
}

#[test]
fn an_event_that_the_store_has_lost_is_counted_and_passed_over() {
    let (mut rig, consumer, supplier) = durable(&[]);
    (1..=2).for_each(|number| rig.send(supplier, events([number])));
    rig.act(|state, _| state.evict(usize::MAX));
    rig.disk.chunks.pop_first();
    assert_eq!((rig.drain(consumer), rig.dropped(consumer, DropReason::Unreadable)), (vec![2], 1));
}

#[test]
fn a_destroyed_channel_leaves_nothing_in_the_store() {
    let (mut rig, _, supplier) = durable(&[]);
    rig.send(supplier, events(1..=3));
    rig.act(ChannelState::destroy).unwrap();
    assert_eq!((rig.disk.image(), rig.disk.events(), rig.state.is_forgotten()), (None, 0, true));
    rig.pass(5000 * MS);
    assert_eq!(rig.state.next_deadline(), None);
}
