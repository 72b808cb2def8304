//! The queue against a plain list, under every order and discard policy.

use proptest::prelude::*;

use super::rig::{Level, Moment, Pick, Qos, QosName};
use crate::broker::engine::queue::{Queue, QueueItem};
use crate::cdr::tests::arbitrary::seeded;

#[derive(Clone, Debug)]
enum Step {
    /// A gap in the positions, a priority, and perhaps a deadline.
    Arrive(u64, i16, Option<u64>),
    Deliver,
    Expire,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let gap = prop_oneof![8 => 1..3_u64, 1 => 1..100_000_u64];
    let arrival = (gap, -2..3_i16, proptest::option::of(0..12_u64))
        .prop_map(|(gap, rank, at)| Step::Arrive(gap, rank, at));
    proptest::collection::vec(
        prop_oneof![5 => arrival, 2 => Just(Step::Deliver), 1 => Just(Step::Expire)],
        0..120,
    )
}

/// Sorts a list that is in order of arrival by the policy with this IDL value, and takes the first.
fn naive(list: &mut Vec<QueueItem>, policy: i128, highest_first: bool) -> Option<QueueItem> {
    let mut sorted = list.clone();
    match policy {
        2 => sorted.sort_by_key(|item| if highest_first { -item.priority } else { item.priority }),
        3 => sorted.sort_by_key(|item| (item.deadline.is_none(), item.deadline)),
        4 => sorted.reverse(),
        _ => {}
    }
    sorted.first().copied().inspect(|first| list.retain(|item| item != first))
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_queue_agrees_with_a_list(steps in steps(), limit in 1..30_usize) {
        for (order, discard) in (0..4).flat_map(|order| (0..5).map(move |discard| (order, discard))) {
            let mut qos = Qos::default();
            qos.put(QosName::OrderPolicy, order, Some(Level::Proxy));
            qos.put(QosName::DiscardPolicy, discard, Some(Level::Proxy));
            let (mut queue, mut list, mut position) = (Queue::default(), Vec::new(), 0);
            for step in steps.iter().chain(std::iter::repeat_n(&Step::Deliver, limit)) {
                let (taken, expected) = match *step {
                    Step::Arrive(gap, priority, deadline) => {
                        position += gap;
                        let item = QueueItem { position, priority, deadline: deadline.map(Moment) };
                        queue.push(item, None, true);
                        list.push(item);
                        if list.len() <= limit {
                            continue;
                        }
                        let victim = queue.victim(qos.discard()).and_then(|victim| queue.remove(victim.position, 7));
                        (victim, naive(&mut list, discard, false))
                    }
                    Step::Deliver => {
                        let next = queue.next(qos.order(), true, |_| true).inspect(|next| queue.take(*next));
                        (next.map(|next| next.item), naive(&mut list, order, true))
                    }
                    Step::Expire => (queue.pop(Pick::EarliestDeadline), naive(&mut list, 3, false)),
                };
                prop_assert_eq!(taken, expected, "order {} discard {}", order, discard);
                prop_assert_eq!(queue.len(), list.len() as u64);
                prop_assert_eq!(queue.next_expiry(), list.iter().filter_map(|item| item.deadline).min());
            }
            prop_assert_eq!(queue.bytes(), 0);
        }
    }
}
