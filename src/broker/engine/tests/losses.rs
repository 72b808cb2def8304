//! What a durable consumer is told after a stop or a crash.

use super::rig::*;

fn open(rig: &mut Rig) -> SessionKey {
    let key = rig.open(client(Side::Consumer, "pager", Flow::Push), LifeCycle::ExplicitDestroy).unwrap().key;
    rig.act(|state, _| state.expect_deliveries(key.proxy)).unwrap();
    key
}

fn away(qos: &[(QosName, i128)]) -> (Rig, Uid, Uid) {
    let mut rig = Rig::new(&[DURABLE, qos].concat());
    let (key, supplier) = (open(&mut rig), rig.attach(PUSH_SUPPLIER, &[]));
    rig.act(|state, now| state.close_session(key, Departure::Orderly, now));
    rig.pass(1000 * MS);
    (rig, key.proxy, supplier)
}

fn volatile(supplier: Uid) -> Submission {
    Submission { storage: Some(Storage::Volatile), ..Submission::by(supplier) }
}

/// Each with its count.
type Notices = Vec<(DropReason, u64)>;

fn next_batch(rig: &mut Rig) -> (Notices, Vec<(u64, bool)>) {
    let key = open(rig);
    let Batch { losses, mut events, .. } = rig.take_as(key, EVERYTHING).unwrap();
    events.extend(rig.take_as(key, EVERYTHING).unwrap().events);
    (
        losses.iter().map(|loss| (loss.reason, loss.count)).collect(),
        events.iter().map(|one| (number_of(&one.event), one.redelivered)).collect(),
    )
}

#[test]
fn what_a_stop_discards_is_counted_and_reported_after_the_start_with_earlier_losses() {
    let (mut rig, consumer, supplier) = away(&[(MaxEventsPerConsumer, 4)]);
    rig.submit(volatile(supplier), events(1..=4)).unwrap();
    rig.send(supplier, events([5]));
    rig.act(ChannelState::shut_down);
    rig.reports.clear();
    rig.crash(0);
    assert!(matches!(rig.reports[..], [Report::VolatileLost { events: Some(3), .. }]));
    assert_eq!((rig.status(consumer).counters.lost(), rig.state.status(rig.now).counters.lost()), (4, 3));
    let losses = vec![(DropReason::Overflow, 1), (DropReason::Shutdown, 3)];
    assert_eq!(next_batch(&mut rig), (losses, vec![(5, false)]));
}

#[test]
fn a_crash_is_reported_only_to_a_consumer_that_had_volatile_events_and_only_once() {
    let (mut rig, _, supplier) = away(&[]);
    rig.send(supplier, events([1]));
    rig.crash(0);
    assert_eq!(rig.reports, []);
    // The supplier is not answered before the store knows that there is something to report.
    let writes = rig.state.writes();
    rig.submit(volatile(supplier), events([2])).unwrap();
    rig.submit(volatile(supplier), events([3])).unwrap();
    assert_eq!(rig.state.writes(), writes + 1);
    rig.crash(0);
    rig.pass(1000 * MS);
    rig.crash(0);
    assert_eq!(next_batch(&mut rig), (vec![(DropReason::Crash, 0)], vec![(1, false)]));
}

#[test]
fn what_a_crash_may_repeat_is_marked() {
    let (mut rig, _, supplier) = away(&[]);
    let key = open(&mut rig);
    rig.send(supplier, events([1]));
    rig.take_as(key, EVERYTHING).unwrap();
    rig.act(|state, now| state.acknowledge_all(key, now)).unwrap();
    rig.crash(0);
    rig.send(supplier, events([2]));
    assert_eq!(next_batch(&mut rig), (vec![], vec![(1, true), (2, false)]));
}

#[test]
fn losses_of_more_sources_than_there_are_notices_are_all_counted() {
    let (mut rig, _, _) = away(&[(MaxEventsPerConsumer, 1)]);
    for number in 0..1100 {
        let supplier = rig.attach(PUSH_SUPPLIER, &[(ConnectionReliability, 0)]);
        rig.submit(volatile(supplier), events([number])).unwrap();
    }
    assert_eq!(next_batch(&mut rig).0.iter().map(|(_, count)| count).sum::<u64>(), 1099);
}

#[test]
fn a_gap_at_a_bridge_survives_a_crash() {
    let (mut rig, _, supplier) = away(&[]);
    for count in [Some(2), None, Some(3), None] {
        rig.act(|state, now| state.report_gap(supplier, count, now));
    }
    rig.crash(0);
    assert_eq!(next_batch(&mut rig).0, [(DropReason::Bridge, 5), (DropReason::Bridge, 0)]);
}
