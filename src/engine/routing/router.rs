//! Finds the consumers that want an event, at a cost that follows their number.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Gate, Mapped, Routed, Target, Verdict};
use crate::filter::{Index, Subject};
use crate::model::{Side, Uid};

/// The index has a shared filter's constraints once for each consumer. One that would take it beyond this many
/// is tried for every event instead.
const MAX_INDEXED_CONSTRAINTS: usize = 1_000_000;

/// A change to the routes: a connected proxy's new gate, or `None` once it has gone.
pub(crate) type Route = (Uid, Option<(Side, Arc<Gate>)>);

#[derive(Default)]
pub(crate) struct Router {
    /// Consumers that take every event as it is.
    open: BTreeSet<Uid>,
    /// The gates of the others, which are either in the index or tried for every event.
    gates: HashMap<Uid, Arc<Gate>>,
    index: Index<Uid>,
    indexed_constraints: usize,
    unindexed: BTreeSet<Uid>,
    /// The suppliers that have filters.
    suppliers: HashMap<Uid, Arc<Gate>>,
}

impl Router {
    pub fn apply(&mut self, (proxy, route): Route) {
        self.open.remove(&proxy);
        self.suppliers.remove(&proxy);
        if let Some(old) = self.gates.remove(&proxy)
            && !self.unindexed.remove(&proxy)
        {
            self.indexed_constraints -= old.necessary().map_or(0, |constraints| constraints.len());
            self.index.remove(proxy);
        }
        match route {
            Some((Side::Supplier, gate)) if !gate.is_open() => drop(self.suppliers.insert(proxy, gate)),
            Some((Side::Consumer, gate)) if gate.is_open() => drop(self.open.insert(proxy)),
            Some((Side::Consumer, gate)) => {
                let room = MAX_INDEXED_CONSTRAINTS - self.indexed_constraints;
                match gate.necessary().filter(|constraints| constraints.len() <= room) {
                    Some(constraints) => {
                        self.indexed_constraints += constraints.len();
                        self.index.insert(proxy, constraints);
                    }
                    None => drop(self.unindexed.insert(proxy)),
                }
                self.gates.insert(proxy, gate);
            }
            _ => {}
        }
    }

    /// How many filters and constraints [`Self::apply`] may have to go through.
    pub fn size_of_change(&self, (proxy, route): &Route) -> usize {
        self.gates
            .get(proxy)
            .into_iter()
            .chain(route.iter().map(|(_, gate)| gate))
            .map(|gate| gate.size())
            .sum()
    }

    /// `None` for a supplier without filters.
    pub fn supplier_gate(&self, supplier: Uid) -> Option<&Arc<Gate>> {
        self.suppliers.get(&supplier)
    }

    /// Lists an event's consumers in the batch's targets, and says where. If that exceeds the subject's
    /// budget, the batch stays as it was.
    #[inline]
    pub fn route(&self, subject: &Subject<'_>, batch: &mut Routed) -> Range<usize> {
        let Routed { targets, candidates, .. } = batch;
        let first = targets.len();
        if !subject.spend(1 + self.open.len() / 8) {
            return first..first;
        }
        for &consumer in &self.open {
            targets.push(Target { consumer, mapped: Some(Mapped::default()) });
        }
        if !self.gates.is_empty() {
            candidates.clear();
            self.index.candidates(subject, candidates);
            for &consumer in candidates.iter().chain(&self.unindexed).take_while(|_| subject.spend(1)) {
                match self.gates.get(&consumer).map(|gate| gate.judge(subject, &[])) {
                    Some(Verdict::Pass(mapped)) => targets.push(Target { consumer, mapped: Some(mapped) }),
                    Some(Verdict::Ask(_)) => targets.push(Target { consumer, mapped: None }),
                    Some(Verdict::Reject) | None => {}
                }
            }
            if subject.is_over_budget() {
                targets.truncate(first);
                return first..first;
            }
        }
        batch.close_list(first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::rig::*;

    #[test]
    fn a_consumer_that_does_not_fit_the_index_is_still_found() {
        let wants_one = Held::Local(filter(1, None, vec![constraint("$n == 1")]));
        let gate = Arc::new(Gate {
            subscriptions: None,
            admin_filters: Vec::new(),
            operator: Operator::And,
            own_filters: vec![wants_one],
            priority_filter: None,
            lifetime_filter: None,
        });
        let mut router = Router { indexed_constraints: MAX_INDEXED_CONSTRAINTS - 1, ..Router::default() };
        for consumer in [1, 1, 2] {
            router.apply((Uid(consumer), Some((Side::Consumer, gate.clone()))));
        }
        assert_eq!(router.unindexed, [Uid(2)].into());
        let found =
            |event| router.route(&Subject::new(&event, Utc::UNIX_EPOCH), &mut Routed::default()).len();
        assert_eq!(Vec::from_iter(events([1, 2]).into_iter().map(found)), [2, 0]);
    }
}
