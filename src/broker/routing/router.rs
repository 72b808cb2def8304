//! Finds the consumers that want an event, at a cost that follows their number.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::indexing::Necessary;
use super::{Destination, Mapped, Routed, Selector, StateRule, Verdict};
use crate::filter::{Index, StateKey, Subject};
use crate::model::{Side, StateChange, Uid};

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

/// A change to the routes: a connected proxy's new selector, or `None` once it has gone.
pub(crate) type Route = (Uid, Option<(Side, Arc<Selector>)>);

#[derive(Default)]
pub(crate) struct Router {
    /// Consumers that take every event as it is.
    open: BTreeSet<Uid>,
    /// The selectors of the others, which are either in the index or tried for every event.
    selectors: HashMap<Uid, Arc<Selector>>,
    index: Index<Candidate>,
    indexed_constraints: usize,
    indexed: HashMap<Uid, Indexed>,
    unindexed: BTreeSet<Uid>,
    /// The suppliers that have filters.
    suppliers: HashMap<Uid, Arc<Selector>>,
    pub state_rule: Option<Arc<StateRule>>,
    /// Which events a notify log logs.
    pub log_filter: Option<Arc<super::Filter>>,
    /// The channel's, when the routes were collected.
    pub revision: u64,
}

impl Router {
    pub fn apply(&mut self, (proxy, route): Route) {
        self.open.remove(&proxy);
        self.suppliers.remove(&proxy);
        self.unindexed.remove(&proxy);
        let old = self.indexed.remove(&proxy).zip(self.selectors.remove(&proxy));
        self.indexed_constraints -= old.as_ref().map_or(0, |(indexed, _)| indexed.constraints);
        let mut new = None;
        match route {
            Some((Side::Supplier, selector)) if !selector.is_open() => {
                drop(self.suppliers.insert(proxy, selector))
            }
            Some((Side::Consumer, selector)) if selector.is_open() => drop(self.open.insert(proxy)),
            Some((Side::Consumer, selector)) => {
                let room = MAX_INDEXED_CONSTRAINTS - self.indexed_constraints;
                match Necessary::choose(&selector, old.as_ref().map(|(indexed, _)| indexed.necessary)) {
                    Some((necessary, constraints)) if constraints <= room => {
                        let indexed = Indexed { necessary, constraints };
                        self.indexed_constraints += constraints;
                        self.indexed.insert(proxy, indexed);
                        new = Some((indexed, selector.clone()));
                    }
                    _ => drop(self.unindexed.insert(proxy)),
                }
                self.selectors.insert(proxy, selector);
            }
            _ => {}
        }
        match (old, new) {
            (Some((before, old)), Some((after, new))) if before.layout() == after.layout() => {
                self.reindex(proxy, after, &old, &new)
            }
            (old, new) => {
                old.inspect(|(indexed, selector)| {
                    self.reindex(proxy, *indexed, selector, &Selector::default())
                });
                new.inspect(|(indexed, selector)| {
                    self.reindex(proxy, *indexed, &Selector::default(), selector)
                });
            }
        }
    }

    /// Enters the difference between two selectors in the index.
    fn reindex(&mut self, proxy: Uid, indexed: Indexed, old: &Selector, new: &Selector) {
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
        self.selectors
            .get(proxy)
            .into_iter()
            .chain(route.iter().map(|(_, selector)| selector))
            .map(|selector| selector.size())
            .sum()
    }

    /// `None` for a supplier without filters.
    pub fn supplier_selector(&self, supplier: Uid) -> Option<&Arc<Selector>> {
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
            targets.push(Destination { consumer, mapped: Some(Mapped::default()) });
        }
        if !self.selectors.is_empty() {
            candidates.clear();
            self.index.candidates(subject, candidates);
            let found = candidates.chunk_by(|one, other| one.0 == other.0);
            let found = found.map(|found| (found[0].0, self.evaluate_candidates(found, subject)));
            let others = self.unindexed.iter().map(|&consumer| (consumer, self.evaluate(consumer, subject)));
            for (consumer, verdict) in found.chain(others).take_while(|_| subject.spend(1)) {
                match verdict {
                    Some(Verdict::Pass(mapped)) => {
                        targets.push(Destination { consumer, mapped: Some(mapped) })
                    }
                    Some(Verdict::Ask(_)) => targets.push(Destination { consumer, mapped: None }),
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

    /// Lists an event's consumers, and works out what it does to the current state.
    #[inline]
    pub fn place(
        &self,
        subject: &Subject<'_>,
        retain: Option<bool>,
        batch: &mut Routed,
    ) -> (Range<usize>, Option<StateChange>) {
        batch.revision.get_or_insert(self.revision);
        let mut state = self.state_rule.as_ref().and_then(|rule| rule.change(subject));
        if let Some(is_kept) = retain {
            batch.has_retained = true;
            let by_topic =
                || StateChange { key: StateKey::of_topic(subject.topic()), clears: false, expires: None };
            state.get_or_insert_with(by_topic).clears |= !is_kept;
        }
        (self.route(subject, batch), state)
    }

    #[inline]
    pub fn logs(&self, subject: &Subject<'_>) -> bool {
        self.log_filter.as_ref().is_none_or(|filter| filter.first_match(subject).is_some())
    }

    fn evaluate(&self, consumer: Uid, subject: &Subject<'_>) -> Option<Verdict> {
        Some(self.selectors.get(&consumer)?.evaluate(subject, &[]))
    }

    /// They are all of one consumer.
    fn evaluate_candidates(&self, found: &[Candidate], subject: &Subject<'_>) -> Option<Verdict> {
        let &(consumer, identity) = found.first()?;
        if identity.is_none() {
            return self.evaluate(consumer, subject);
        }
        let mut constraints = found.iter().filter_map(|&one| self.index.constraint(one, one.1?));
        constraints.find(|constraint| constraint.matches(subject))?;
        Some(self.selectors.get(&consumer)?.evaluate_matched(subject, self.indexed.get(&consumer)?.necessary))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::broker::engine::tests::rig::*;
    use crate::broker::routing::HeldFilters;

    #[test]
    fn a_consumer_that_does_not_fit_the_index_is_still_found() {
        let wants_one = Held::Local(filter(1, None, vec![constraint("$n == 1")]));
        let selector = Arc::new(Selector {
            subscriptions: None,
            admin_filters: HeldFilters::default(),
            operator: Operator::And,
            own_filters: [(1, wants_one)].into_iter().collect(),
            priority_filter: None,
            lifetime_filter: None,
        });
        let mut router = Router { indexed_constraints: MAX_INDEXED_CONSTRAINTS - 1, ..Router::default() };
        for consumer in [1, 1, 2] {
            router.apply((Uid(consumer), Some((Side::Consumer, selector.clone()))));
        }
        assert_eq!(router.unindexed, [Uid(2)].into());
        let found =
            |event| router.route(&Subject::new(&event, Utc::UNIX_EPOCH), &mut Routed::default()).len();
        assert_eq!(Vec::from_iter(events([1, 2]).into_iter().map(found)), [2, 0]);
    }
}
