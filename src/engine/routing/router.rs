//! Finds the consumers that want an event, at a cost that follows their number.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::indexing::Necessary;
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
    /// What the index has of each, and how many constraints that is.
    indexed: HashMap<Uid, (Necessary, usize)>,
    unindexed: BTreeSet<Uid>,
    /// The suppliers that have filters.
    suppliers: HashMap<Uid, Arc<Gate>>,
}

impl Router {
    pub fn apply(&mut self, (proxy, route): Route) {
        self.open.remove(&proxy);
        self.suppliers.remove(&proxy);
        self.unindexed.remove(&proxy);
        let old = self.gates.remove(&proxy);
        let present = self.indexed.remove(&proxy).inspect(|(_, count)| self.indexed_constraints -= count);
        let present = present.map(|(necessary, _)| necessary);
        match route {
            Some((Side::Supplier, gate)) if !gate.is_open() => drop(self.suppliers.insert(proxy, gate)),
            Some((Side::Consumer, gate)) if gate.is_open() => drop(self.open.insert(proxy)),
            Some((Side::Consumer, gate)) => {
                self.gates.insert(proxy, gate.clone());
                let room = MAX_INDEXED_CONSTRAINTS - self.indexed_constraints;
                if let Some((necessary, count)) =
                    Necessary::choose(&gate, present).filter(|&(_, count)| count <= room)
                {
                    self.indexed_constraints += count;
                    self.indexed.insert(proxy, (necessary, count));
                    return self.reindex(proxy, necessary, old.filter(|_| present == Some(necessary)), &gate);
                }
                self.unindexed.insert(proxy);
            }
            _ => {}
        }
        self.index.remove(proxy);
    }

    /// With the gate that the index has, only the difference is entered.
    fn reindex(&mut self, proxy: Uid, necessary: Necessary, old: Option<Arc<Gate>>, new: &Gate) {
        if old.is_none() {
            self.index.remove(proxy);
        }
        necessary.compare(&old.unwrap_or_default(), new, &mut |constraint, has_come| match has_come {
            true => self.index.add(proxy, constraint),
            false => self.index.subtract(proxy, constraint),
        });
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
    use crate::engine::routing::HeldFilters;
    use crate::engine::tests::rig::*;

    #[test]
    fn a_consumer_that_does_not_fit_the_index_is_still_found() {
        let wants_one = Held::Local(filter(1, None, vec![constraint("$n == 1")]));
        let gate = Arc::new(Gate {
            subscriptions: None,
            admin_filters: HeldFilters::default(),
            operator: Operator::And,
            own_filters: [(1, wants_one)].into_iter().collect(),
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
