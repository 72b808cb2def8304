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

/// With more constraints than this, the index tells which of a consumer's may match, and only those are tried.
const FEW_CONSTRAINTS: usize = 8;

/// A consumer and, if it has many constraints, the identity of one of them.
pub(super) type Candidate = (Uid, Option<usize>);

/// What the index has of one consumer.
#[derive(Clone, Copy)]
struct Indexed {
    necessary: Necessary,
    constraints: usize,
}

impl Indexed {
    fn layout(self) -> (Necessary, bool) {
        (self.necessary, self.constraints > FEW_CONSTRAINTS)
    }
}

/// A change to the routes: a connected proxy's new gate, or `None` once it has gone.
pub(crate) type Route = (Uid, Option<(Side, Arc<Gate>)>);

#[derive(Default)]
pub(crate) struct Router {
    /// Consumers that take every event as it is.
    open: BTreeSet<Uid>,
    /// The gates of the others, which are either in the index or tried for every event.
    gates: HashMap<Uid, Arc<Gate>>,
    index: Index<Candidate>,
    indexed_constraints: usize,
    indexed: HashMap<Uid, Indexed>,
    unindexed: BTreeSet<Uid>,
    /// The suppliers that have filters.
    suppliers: HashMap<Uid, Arc<Gate>>,
}

impl Router {
    pub fn apply(&mut self, (proxy, route): Route) {
        self.open.remove(&proxy);
        self.suppliers.remove(&proxy);
        self.unindexed.remove(&proxy);
        let old = self.indexed.remove(&proxy).zip(self.gates.remove(&proxy));
        self.indexed_constraints -= old.as_ref().map_or(0, |(indexed, _)| indexed.constraints);
        let mut new = None;
        match route {
            Some((Side::Supplier, gate)) if !gate.is_open() => drop(self.suppliers.insert(proxy, gate)),
            Some((Side::Consumer, gate)) if gate.is_open() => drop(self.open.insert(proxy)),
            Some((Side::Consumer, gate)) => {
                let room = MAX_INDEXED_CONSTRAINTS - self.indexed_constraints;
                match Necessary::choose(&gate, old.as_ref().map(|(indexed, _)| indexed.necessary)) {
                    Some((necessary, constraints)) if constraints <= room => {
                        let indexed = Indexed { necessary, constraints };
                        self.indexed_constraints += constraints;
                        self.indexed.insert(proxy, indexed);
                        new = Some((indexed, gate.clone()));
                    }
                    _ => drop(self.unindexed.insert(proxy)),
                }
                self.gates.insert(proxy, gate);
            }
            _ => {}
        }
        match (old, new) {
            (Some((before, old)), Some((after, new))) if before.layout() == after.layout() => {
                self.reindex(proxy, after, &old, &new)
            }
            (old, new) => {
                old.inspect(|(indexed, gate)| self.reindex(proxy, *indexed, gate, &Gate::default()));
                new.inspect(|(indexed, gate)| self.reindex(proxy, *indexed, &Gate::default(), gate));
            }
        }
    }

    /// Enters the difference between two gates in the index.
    fn reindex(&mut self, proxy: Uid, indexed: Indexed, old: &Gate, new: &Gate) {
        let (necessary, has_many) = indexed.layout();
        necessary.compare(old, new, &mut |constraint, has_come| {
            let candidate = (proxy, has_many.then(|| constraint.identity()));
            match has_come {
                true => self.index.add(candidate, constraint),
                false => self.index.subtract(candidate, constraint),
            }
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
            let found = candidates.chunk_by(|one, other| one.0 == other.0);
            let found = found.map(|found| (found[0].0, self.judge_candidates(found, subject)));
            let others = self.unindexed.iter().map(|&consumer| (consumer, self.judge(consumer, subject)));
            for (consumer, verdict) in found.chain(others).take_while(|_| subject.spend(1)) {
                match verdict {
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

    fn judge(&self, consumer: Uid, subject: &Subject<'_>) -> Option<Verdict> {
        Some(self.gates.get(&consumer)?.judge(subject, &[]))
    }

    /// They are all of one consumer.
    fn judge_candidates(&self, found: &[Candidate], subject: &Subject<'_>) -> Option<Verdict> {
        let &(consumer, identity) = found.first()?;
        if identity.is_none() {
            return self.judge(consumer, subject);
        }
        let mut constraints = found.iter().filter_map(|&one| self.index.constraint(one, one.1?));
        constraints.find(|constraint| constraint.matches(subject))?;
        Some(self.gates.get(&consumer)?.judge_matched(subject, self.indexed.get(&consumer)?.necessary))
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
