//! A destroyed proxy's backlog, replays, and an event that blocks its consumer.

use super::rig::*;

fn ids(rig: &Rig) -> Vec<u64> {
    rig.state.dead_letters(0).map(|letter| letter.id).collect()
}

#[test]
fn a_persistent_proxys_whole_backlog_is_kept_even_if_the_service_dies_at_once() {
    for crashes in [false, true] {
        let mut rig = Rig::new(DURABLE);
        let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
        rig.send(supplier, vec![event_with(1, Vec::new()); 30_000]);
        rig.act(|state, now| state.destroy_proxy(consumer, Reason::ReconnectsExhausted, now)).unwrap();
        // One that the queue has let go of, and one that it has not.
        rig.act(|state, _| [1, 29_000].map(|id| state.remove_dead_letter(id).unwrap()));
        if crashes {
            rig.commit();
            rig.crash(0);
        }
        // Single letters have a limit of their own, and push none of these out.
        rig.attach(PUSH_CONSUMER, &[(MaxEventsPerConsumer, 1)]);
        rig.send(supplier, vec![event_with(2, Vec::new()); 10_010]);
        rig.pass(5000 * MS);
        let status = rig.state.status(rig.now);
        assert_eq!((status.dead_letters, status.usage.dead, status.usage.events), (39_998, 39_998, 1));
        assert_eq!(ids(&rig)[..29_998], Vec::from_iter((2..=30_000).filter(|&id| id != 29_000)));
        for id in ids(&rig) {
            rig.act(|state, _| state.remove_dead_letter(id)).unwrap();
        }
        rig.pass(5000 * MS);
        rig.crash(0);
        assert_eq!((ids(&rig), rig.state.status(rig.now).usage.dead), (vec![], 0));
        assert!(rig.disk.events() <= 256);
    }
}

#[test]
fn a_limit_that_a_user_has_set_holds_for_a_backlog_too() {
    let mut rig = Rig::new(&[DURABLE, &[(MaxDeadLetters, 3)]].concat());
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    rig.send(supplier, events(1..=5));
    rig.act(|state, now| state.destroy_proxy(consumer, Reason::Operator, now)).unwrap();
    assert_eq!(Vec::from_iter(rig.state.dead_letters(0).map(|letter| letter.position)), [0, 1, 2]);
}

#[test]
fn letters_that_give_way_to_newer_ones_are_logged_ever_more_rarely() {
    let mut rig = Rig::new(&[DURABLE, &[(MaxDeadLetters, 3)]].concat());
    rig.attach(PUSH_CONSUMER, &[(MaxEventsPerConsumer, 1)]);
    let supplier = rig.attach(PUSH_SUPPLIER, &[]);
    rig.send(supplier, events(1..=13));
    let totals = rig.reports.iter().filter_map(|report| match report {
        Report::DeadLettersForgotten { total, .. } => Some(*total),
        _ => None,
    });
    assert_eq!(Vec::from_iter(totals), [1, 2, 4, 8]);
}

#[test]
fn a_large_event_that_fails_is_named_and_can_be_moved_out_of_the_way() {
    let mut rig = Rig::new(DURABLE);
    let (consumer, supplier) = (rig.attach(PUSH_CONSUMER, &[]), rig.attach(PUSH_SUPPLIER, &[]));
    let large = event_with(1, vec![Property::new("pad", "x".repeat(3 << 20))]);
    let bytes = large.size() as u64;
    rig.send(supplier, [vec![large], events([2])].concat());
    for _ in 0..3 {
        assert_eq!(rig.push(consumer), [1]);
        rig.fail(consumer, FailureKind::Unanswered);
        rig.pass(1000 * MS);
    }
    let named = rig
        .reports
        .iter()
        .filter(|one| matches!(one, Report::LargeEventFailed { bytes: size, .. } if *size == bytes));
    assert_eq!(named.count(), 1);
    let outage = rig.status(consumer).outage.unwrap();
    assert_eq!((outage.event_bytes, outage.likely_cause.is_some()), (Some(bytes), true));
    let skipped = rig.act(|state, now| state.skip(consumer, now)).unwrap().unwrap();
    assert_eq!(rig.state.dead_letter(skipped.dead_letter.unwrap()).unwrap().reason, DropReason::Skipped);
    assert_eq!((skipped.bytes, rig.drain(consumer)), (bytes, vec![2]));
    assert_eq!(rig.act(|state, now| state.skip(consumer, now)), Ok(None));
}
