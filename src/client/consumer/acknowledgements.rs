//! Which events the application holds, which verdicts are to be sent, and which events have been seen before.
//!
//! A crash or a broken connection loses the last acknowledgements, and their events come again. This module
//! remembers what was acknowledged, so that the application is not handed those twice.

use std::collections::{BTreeMap, VecDeque};

use crate::native::wire::Settlement;

/// How many runs of consecutive acknowledged events are remembered.
const MAX_REMEMBERED_RUNS: usize = 1 << 17;

/// What identifies one delivery.
#[derive(Clone, Copy, Debug)]
pub(super) struct DeliveryId {
    pub source: u64,
    pub sequence: u64,
    pub position: u64,
    pub guaranteed: bool,
    pub redelivered: bool,
    /// Counts this consumer's sessions. A position means nothing to any other.
    pub session: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Ack,
    AckThrough,
    Reject,
}

#[derive(Clone, Copy)]
struct Run {
    source: u64,
    first: u64,
    last: u64,
    guaranteed: bool,
}

#[derive(Default)]
pub(super) struct Acknowledgements {
    session: u32,
    instance: u64,
    /// The first session with the service's present instance. A restart may use volatile events' numbers again.
    instance_since: u32,
    last_tag: u64,
    /// Handed to the application, in that order, and not yet settled.
    held: VecDeque<(u64, DeliveryId)>,
    unsent: Vec<Settlement>,
    acknowledged: VecDeque<Run>,
    /// The acknowledged runs of earlier sessions, by source and first number. Only these can come again.
    earlier_runs: BTreeMap<(u64, u64), Run>,
}

impl Acknowledgements {
    pub fn session(&self) -> u32 {
        self.session
    }

    pub fn forget_acknowledged(&mut self) {
        self.acknowledged.clear();
    }

    pub fn start_session(&mut self, instance: u64) {
        self.session += 1;
        self.unsent.clear();
        if std::mem::replace(&mut self.instance, instance) != instance {
            self.instance_since = self.session;
            self.acknowledged.retain(|run| run.guaranteed);
        }
        self.earlier_runs.clear();
        let mut runs: Vec<Run> = self.acknowledged.iter().copied().collect();
        runs.sort_unstable_by_key(|run| (run.source, run.first));
        runs.into_iter().for_each(|run| self.add_earlier_run(run));
    }

    /// Takes note of an event on its way to the application and gives its tag, unless it is a repetition.
    pub fn admit(&mut self, delivery: DeliveryId) -> Option<u64> {
        // A service that was restored from a backup uses numbers again, for events that it does not mark.
        let repeats = |run: &Run| run.guaranteed == delivery.guaranteed && delivery.redelivered;
        if self.earlier_run_at(delivery.source, delivery.sequence).is_some_and(repeats) {
            if delivery.session == self.session {
                self.send_ack(delivery.position, self.held.is_empty());
            }
            return None;
        }
        self.last_tag += 1;
        self.held.push_back((self.last_tag, delivery));
        Some(self.last_tag)
    }

    pub fn settle(&mut self, tag: u64, verdict: Verdict) {
        if verdict == Verdict::AckThrough {
            while let Some((_, delivery)) = self.held.pop_front_if(|(held, _)| *held <= tag) {
                self.acknowledge(delivery, true);
            }
            return;
        }
        let Ok(index) = self.held.binary_search_by_key(&tag, |(tag, _)| *tag) else { return };
        match self.held.remove(index) {
            Some((_, delivery)) if verdict == Verdict::Ack => self.acknowledge(delivery, index == 0),
            Some((_, delivery)) if delivery.session == self.session => {
                self.unsent.push(Settlement::Reject(delivery.position))
            }
            _ => {}
        }
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn take_unsent(&mut self) -> Vec<Settlement> {
        std::mem::take(&mut self.unsent)
    }

    fn acknowledge(&mut self, delivery: DeliveryId, oldest: bool) {
        let DeliveryId { source, sequence, guaranteed, .. } = delivery;
        let run = Run { source, first: sequence, last: sequence, guaranteed };
        if delivery.session == self.session {
            self.send_ack(delivery.position, oldest);
        } else if guaranteed || delivery.session >= self.instance_since {
            self.add_earlier_run(run);
        } else {
            return;
        }
        match self.acknowledged.back_mut() {
            Some(last) if last.is_followed_by(&run) => last.last = sequence,
            _ => {
                if self.acknowledged.len() == MAX_REMEMBERED_RUNS {
                    self.acknowledged.pop_front();
                }
                self.acknowledged.push_back(run);
            }
        }
    }

    /// Acknowledging the oldest unsettled delivery is the same as acknowledging through it, and those combine.
    fn send_ack(&mut self, position: u64, oldest: bool) {
        match self.unsent.last_mut() {
            Some(Settlement::AckThrough(last)) if oldest => *last = position,
            _ if oldest => self.unsent.push(Settlement::AckThrough(position)),
            _ => self.unsent.push(Settlement::Ack(position)),
        }
    }

    fn earlier_run_at(&self, source: u64, sequence: u64) -> Option<&Run> {
        let (_, run) = self.earlier_runs.range(..=(source, sequence)).next_back()?;
        (run.source == source && sequence <= run.last).then_some(run)
    }

    /// Keeps the runs apart, so that one look-up finds the only one that can hold a number.
    fn add_earlier_run(&mut self, mut run: Run) {
        if let Some(earlier) = self.earlier_run_at(run.source, run.first) {
            run.first = earlier.last.saturating_add(1);
        }
        if run.first <= run.last {
            self.earlier_runs.insert((run.source, run.first), run);
        }
    }
}

impl Run {
    fn is_followed_by(&self, next: &Self) -> bool {
        (self.source, self.guaranteed, self.last.checked_add(1))
            == (next.source, next.guaranteed, Some(next.first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn acks() -> Acknowledgements {
        let mut acks = Acknowledgements::default();
        acks.start_session(1);
        acks
    }

    fn admit(acks: &mut Acknowledgements, sequence: u64, guaranteed: bool, redelivered: bool) -> Option<u64> {
        let session = acks.session();
        acks.admit(DeliveryId {
            source: 7,
            sequence,
            position: sequence * 10,
            guaranteed,
            redelivered,
            session,
        })
    }

    #[test]
    fn acknowledgements_in_order_combine_into_one() {
        let mut acks = acks();
        let tags = [1, 2, 3, 4, 5].map(|sequence| admit(&mut acks, sequence, false, false).unwrap());
        for (index, verdict) in
            [(0, Verdict::Ack), (1, Verdict::Ack), (4, Verdict::Ack), (4, Verdict::Reject)]
        {
            acks.settle(tags[index], verdict);
        }
        acks.settle(tags[3], Verdict::Reject);
        acks.settle(tags[4], Verdict::AckThrough);
        use Settlement::*;
        assert_eq!(acks.take_unsent(), [AckThrough(20), Ack(50), Reject(40), AckThrough(30)]);
    }

    #[test]
    fn after_a_crash_only_what_was_acknowledged_is_suppressed() {
        let mut acks = acks();
        let tags = [1, 2, 3].map(|sequence| admit(&mut acks, sequence, true, false).unwrap());
        acks.settle(tags[0], Verdict::Ack);
        acks.start_session(2);
        acks.settle(tags[2], Verdict::Ack);
        assert!(!acks.has_unsent());
        let handed = [1, 2, 3, 4].map(|sequence| admit(&mut acks, sequence, true, true).is_some());
        assert_eq!(handed, [false, true, false, true]);
        assert_eq!(acks.take_unsent(), [Settlement::Ack(10), Settlement::Ack(30)]);
    }

    #[test]
    fn a_number_that_a_restored_backup_uses_again_is_a_new_event() {
        let mut acks = acks();
        let tag = admit(&mut acks, 1, true, false).unwrap();
        acks.settle(tag, Verdict::Ack);
        acks.start_session(2);
        assert!(admit(&mut acks, 1, true, false).is_some());
    }

    #[test]
    fn a_volatile_number_that_a_restarted_service_uses_again_is_a_new_event() {
        let mut acks = acks();
        let tags = [1, 2].map(|sequence| admit(&mut acks, sequence, false, false).unwrap());
        acks.settle(tags[0], Verdict::Ack);
        acks.start_session(1);
        assert_eq!(admit(&mut acks, 1, false, true), None);
        acks.start_session(2);
        acks.settle(tags[1], Verdict::Ack);
        assert!([1, 2].into_iter().all(|sequence| admit(&mut acks, sequence, false, true).is_some()));
    }

    #[test]
    fn only_the_newest_runs_are_remembered() {
        for (runs, first_is_repeated) in [(MAX_REMEMBERED_RUNS, false), (MAX_REMEMBERED_RUNS + 1, true)] {
            let mut acks = acks();
            for run in 1..=runs as u64 {
                let tag = admit(&mut acks, 2 * run, true, false).unwrap();
                acks.settle(tag, Verdict::Ack);
            }
            acks.start_session(1);
            let handed = [2, 4].map(|sequence| admit(&mut acks, sequence, true, true).is_some());
            assert_eq!(handed, [first_is_repeated, false]);
        }
    }
}
