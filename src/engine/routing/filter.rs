//! Filters and mapping filters. One that is in use never changes: an edit makes a new revision.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::{Error, Result, next_id, within};
use crate::filter::{Constraint, Subject};
use crate::model::{
    ConstraintRecord, EventType, FilterHeader, FilterRecord, MappedValue, Peer, Subscription,
};

const MAX_CONSTRAINTS: usize = 100_000;
const MAX_CALLBACKS: usize = 10_000;
/// The text of one filter, or of one client's subscriptions. Compiled, it can take dozens of times as much.
const MAX_TEXT_BYTES: usize = 8 << 20;
/// What an event type is charged beside its names.
const TYPE_OVERHEAD_BYTES: usize = 16;

fn text_bytes(types: &[EventType], expression: &str, result: Option<&MappedValue>) -> usize {
    let names = types.iter().map(|one| TYPE_OVERHEAD_BYTES + one.domain.len() + one.name.len());
    names.sum::<usize>() + expression.len() + result.map_or(0, |result| result.any.len())
}

fn at_most(what: &'static str, amount: usize, limit: usize) -> Result<()> {
    if amount <= limit { Ok(()) } else { Err(Error::TooMany { what, limit }) }
}

/// A constraint as a client gives it.
#[derive(Clone, Debug)]
pub(crate) struct ConstraintText {
    pub types: Vec<EventType>,
    pub expression: String,
    /// Present for a mapping filter.
    pub result: Option<MappedValue>,
}

/// A constraint in a filter.
#[derive(Debug)]
pub(crate) struct Clause {
    pub id: u32,
    pub constraint: Constraint,
    pub result: Option<MappedValue>,
}

impl Clause {
    /// `index` is the constraint's place in the call that gave it.
    fn compile(id: u32, text: ConstraintText, index: usize) -> Result<Arc<Self>> {
        let constraint = Constraint::compile(text.types, text.expression)
            .map_err(|cause| Error::InvalidConstraint { index, cause })?;
        Ok(Arc::new(Self { id, constraint, result: text.result }))
    }
}

/// A failed edit may leave a filter half changed, so edits are made on a clone.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub header: FilterHeader,
    /// By rising id.
    clauses: Vec<Arc<Clause>>,
}

impl Filter {
    pub fn new(header: FilterHeader) -> Self {
        Self { header, clauses: Vec::new() }
    }

    pub fn restore(record: FilterRecord) -> Result<Self> {
        let clauses = record.constraints.into_iter().enumerate().map(|(index, stored)| {
            let ConstraintRecord { id, types, expression, result } = stored;
            Clause::compile(id, ConstraintText { types, expression, result }, index)
        });
        Ok(Self { header: record.header, clauses: clauses.collect::<Result<_>>()? })
    }

    pub fn record(&self) -> FilterRecord {
        let constraints = self.clauses.iter().map(|clause| ConstraintRecord {
            id: clause.id,
            types: clause.constraint.types().to_vec(),
            expression: clause.constraint.expression().into(),
            result: clause.result.clone(),
        });
        FilterRecord { header: self.header.clone(), constraints: constraints.collect() }
    }

    pub fn clauses(&self) -> &[Arc<Clause>] {
        &self.clauses
    }

    pub fn clause(&self, id: u32) -> Result<&Arc<Clause>> {
        Ok(&self.clauses[self.index_of(id)?])
    }

    /// The matching constraint with the lowest id.
    pub fn first_match(&self, subject: &Subject<'_>) -> Option<&Clause> {
        let affordable = self.clauses.iter().take_while(|_| !subject.is_over_budget());
        affordable.map(Arc::as_ref).find(|clause| clause.constraint.matches(subject))
    }

    /// The union of its constraints' event types, in which an empty list stands as the wildcard.
    pub fn types(&self) -> BTreeSet<EventType> {
        let lists = || self.clauses.iter().map(|clause| clause.constraint.types());
        let everything = lists().any(<[_]>::is_empty).then(EventType::wildcard);
        lists().flatten().cloned().chain(everything).collect()
    }

    /// Returns the new constraints' ids.
    pub fn add(&mut self, texts: Vec<ConstraintText>) -> Result<Vec<u32>> {
        self.check_room(&BTreeSet::new(), texts.iter())?;
        let mut ids = Vec::new();
        for (index, text) in texts.into_iter().enumerate() {
            within("constraints in a filter", self.clauses.len(), MAX_CONSTRAINTS)?;
            let id = next_id("constraint ids", &mut self.header.last_constraint)?;
            self.clauses.push(Clause::compile(id, text, index)?);
            ids.push(id);
        }
        Ok(ids)
    }

    /// A constraint that is in both lists is replaced, as in TAO and omniNotify.
    pub fn modify(&mut self, deleted: &[u32], replaced: Vec<(u32, ConstraintText)>) -> Result<()> {
        for &id in deleted {
            self.index_of(id)?;
        }
        let leaving = deleted.iter().chain(replaced.iter().map(|(id, _)| id)).copied().collect();
        self.check_room(&leaving, replaced.iter().map(|(_, text)| text))?;
        let mut deleted: BTreeSet<_> = deleted.iter().collect();
        for (index, (id, text)) in replaced.into_iter().enumerate() {
            let at = self.index_of(id)?;
            self.clauses[at] = Clause::compile(id, text, index)?;
            deleted.remove(&id);
        }
        self.clauses.retain(|clause| !deleted.contains(&clause.id));
        Ok(())
    }

    pub fn clear(&mut self) {
        self.clauses.clear();
    }

    pub fn attach_callback(&mut self, peer: Peer) -> Result<u32> {
        within("callbacks on a filter", self.header.callbacks.len(), MAX_CALLBACKS)?;
        let id = next_id("callback ids", &mut self.header.last_callback)?;
        self.header.callbacks.insert(id, peer);
        Ok(id)
    }

    pub fn detach_callback(&mut self, id: u32) -> Result<()> {
        self.header.callbacks.remove(&id).map(drop).ok_or(Error::CallbackNotFound)
    }

    /// Asked before anything is compiled.
    fn check_room<'a>(
        &self,
        leaving: &BTreeSet<u32>,
        coming: impl Iterator<Item = &'a ConstraintText>,
    ) -> Result<()> {
        let staying = self.clauses.iter().filter(|clause| !leaving.contains(&clause.id));
        let old = staying
            .map(|one| text_bytes(one.constraint.types(), one.constraint.expression(), one.result.as_ref()));
        let new = coming.map(|one| text_bytes(&one.types, &one.expression, one.result.as_ref()));
        at_most("bytes of constraints in a filter", old.chain(new).sum(), MAX_TEXT_BYTES)
    }

    fn index_of(&self, id: u32) -> Result<usize> {
        self.clauses.binary_search_by_key(&id, |clause| clause.id).map_err(|_| Error::ConstraintNotFound(id))
    }
}

/// The event types that a consumer has asked for, each with its condition.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subscriptions(pub Arc<[Constraint]>);

impl Subscriptions {
    pub fn compile(list: &[Subscription]) -> Result<Self> {
        at_most("subscriptions", list.len(), MAX_CONSTRAINTS)?;
        let bytes =
            list.iter().map(|one| text_bytes(std::slice::from_ref(&one.event_type), &one.expression, None));
        at_most("bytes of subscriptions", bytes.sum(), MAX_TEXT_BYTES)?;
        let compiled = list.iter().enumerate().map(|(index, one)| {
            Constraint::compile(vec![one.event_type.clone()], one.expression.clone())
                .map_err(|cause| Error::InvalidConstraint { index, cause })
        });
        Ok(Self(compiled.collect::<Result<_>>()?))
    }

    pub fn of_types<'a>(types: impl Iterator<Item = &'a EventType>) -> Self {
        Self(types.filter_map(|one| Constraint::compile(vec![one.clone()], String::new()).ok()).collect())
    }

    pub fn matches(&self, subject: &Subject<'_>) -> bool {
        self.0.iter().take_while(|_| !subject.is_over_budget()).any(|one| one.matches(subject))
    }

    /// Whether one of them is to every type, with no condition.
    pub fn want_everything(&self) -> bool {
        self.0.iter().any(|one| one.expression().is_empty() && one.types().iter().any(EventType::is_wildcard))
    }

    pub fn list(&self) -> Vec<Subscription> {
        let pairs =
            self.0.iter().flat_map(|one| one.types().iter().map(move |kind| (kind, one.expression())));
        pairs.map(|(kind, text)| Subscription { event_type: kind.clone(), expression: text.into() }).collect()
    }
}
