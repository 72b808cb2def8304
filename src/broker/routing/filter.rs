//! Filters and mapping filters. One that is in use never changes: an edit makes a new revision.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::SharedMap;
use crate::broker::types::{Error, Result, next_id, within};
use crate::filter::{Constraint, SELECTIVITIES, Subject};
use crate::model::{ConstraintRecord, EventType, FilterHeader, FilterRecord, MappedValue, Peer};

pub(super) const MAX_CONSTRAINTS: usize = 100_000;
const MAX_CALLBACKS: usize = 10_000;
/// The text of one filter, or of one client's subscriptions. Compiled, it can take dozens of times as much.
pub(super) const MAX_TEXT_BYTES: usize = 8 << 20;
/// What an event type is charged beside its names.
const TYPE_OVERHEAD_BYTES: usize = 16;

pub(super) fn text_bytes(types: &[EventType], expression: &str, result: Option<&MappedValue>) -> usize {
    let names = types.iter().map(|one| TYPE_OVERHEAD_BYTES + one.domain.len() + one.name.len());
    names.sum::<usize>() + expression.len() + result.map_or(0, |result| result.any.len())
}

pub(super) fn at_most(what: &'static str, amount: usize, limit: usize) -> Result<()> {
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

impl ConstraintText {
    pub fn bytes(&self) -> usize {
        text_bytes(&self.types, &self.expression, self.result.as_ref())
    }
}

impl Clause {
    /// `index` is the constraint's place in the call that gave it.
    fn compile(id: u32, text: ConstraintText, index: usize) -> Result<Arc<Self>> {
        let constraint = Constraint::compile(text.types, text.expression)
            .map_err(|cause| Error::InvalidConstraint { index, cause })?;
        Ok(Arc::new(Self { id, constraint, result: text.result }))
    }

    fn text_bytes(&self) -> usize {
        text_bytes(self.constraint.types(), self.constraint.expression(), self.result.as_ref())
    }

    /// An empty list stands as the wildcard.
    fn types(&self) -> impl Iterator<Item = EventType> {
        let types = self.constraint.types();
        types.iter().cloned().chain(types.is_empty().then(EventType::wildcard))
    }
}

/// A failed edit may leave a filter half changed, so edits are made on a clone. That shares most of its parts.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    /// Without its callbacks, which a clone would have to copy.
    pub header: FilterHeader,
    callbacks: SharedMap<u32, Peer>,
    clauses: SharedMap<u32, Arc<Clause>>,
    /// How often its constraints name each event type.
    types: SharedMap<Arc<EventType>, u32>,
    text_bytes: usize,
    pub(super) tally: Tally,
}

impl Filter {
    pub fn new(mut header: FilterHeader) -> Self {
        let callbacks = std::mem::take(&mut header.callbacks).into_iter().collect();
        let (clauses, types, text_bytes, tally) = Default::default();
        Self { header, callbacks, clauses, types, text_bytes, tally }
    }

    pub fn restore(record: FilterRecord) -> Result<Self> {
        let mut filter = Self::new(record.header);
        for (index, stored) in record.constraints.into_iter().enumerate() {
            let ConstraintRecord { id, types, expression, result } = stored;
            filter.put(Clause::compile(id, ConstraintText { types, expression, result }, index)?);
        }
        Ok(filter)
    }

    pub fn record(&self) -> FilterRecord {
        let constraints = self.clauses.iter().map(|clause| ConstraintRecord {
            id: clause.id,
            types: clause.constraint.types().to_vec(),
            expression: clause.constraint.expression().into(),
            result: clause.result.clone(),
        });
        let header =
            FilterHeader { callbacks: self.callbacks.entries().cloned().collect(), ..self.header.clone() };
        FilterRecord { header, constraints: constraints.collect() }
    }

    pub fn clauses(&self) -> &SharedMap<u32, Arc<Clause>> {
        &self.clauses
    }

    pub fn callbacks(&self) -> &SharedMap<u32, Peer> {
        &self.callbacks
    }

    /// The size of its constraints, as its limit counts it.
    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    pub fn clause(&self, id: u32) -> Result<&Arc<Clause>> {
        self.clauses.get(&id).ok_or(Error::ConstraintNotFound(id))
    }

    /// The matching constraint with the lowest id.
    pub fn first_match(&self, subject: &Subject<'_>) -> Option<&Clause> {
        let affordable = self.clauses.iter().take_while(|_| !subject.is_over_budget());
        affordable.map(Arc::as_ref).find(|clause| clause.constraint.matches(subject))
    }

    /// The event types that constraints name only in the later of two revisions, and only in the earlier.
    pub fn type_changes(before: Option<&Self>, after: Option<&Self>) -> (Vec<EventType>, Vec<EventType>) {
        let (none, mut added, mut removed) = (SharedMap::default(), Vec::new(), Vec::new());
        let [before, after] = [before, after].map(|filter| filter.map_or(&none, |filter| &filter.types));
        after.compare_with(before, |event_type, before, after| match (before, after) {
            (None, _) => added.push(EventType::clone(event_type)),
            (_, None) => removed.push(EventType::clone(event_type)),
            _ => {}
        });
        (added, removed)
    }

    /// Returns the new constraints' ids.
    pub fn add(&mut self, texts: Vec<ConstraintText>) -> Result<Vec<u32>> {
        self.check_room(&BTreeSet::new(), texts.iter())?;
        let mut ids = Vec::new();
        for (index, text) in texts.into_iter().enumerate() {
            within("constraints in a filter", self.clauses.len(), MAX_CONSTRAINTS)?;
            let id = next_id("constraint ids", &mut self.header.last_constraint)?;
            self.put(Clause::compile(id, text, index)?);
            ids.push(id);
        }
        Ok(ids)
    }

    /// A constraint that is in both lists is replaced, as in TAO and omniNotify.
    pub fn modify(&mut self, deleted: &[u32], replaced: Vec<(u32, ConstraintText)>) -> Result<()> {
        for &id in deleted {
            self.clause(id)?;
        }
        let leaving = deleted.iter().chain(replaced.iter().map(|(id, _)| id)).copied().collect();
        self.check_room(&leaving, replaced.iter().map(|(_, text)| text))?;
        let mut deleted: BTreeSet<_> = deleted.iter().collect();
        for (index, (id, text)) in replaced.into_iter().enumerate() {
            self.clause(id)?;
            self.put(Clause::compile(id, text, index)?);
            deleted.remove(&id);
        }
        deleted.into_iter().for_each(|&id| self.take(id));
        Ok(())
    }

    pub fn clear(&mut self) {
        *self = Self { callbacks: self.callbacks.clone(), ..Self::new(self.header.clone()) };
    }

    pub fn attach_callback(&mut self, peer: Peer) -> Result<u32> {
        within("callbacks on a filter", self.callbacks.len(), MAX_CALLBACKS)?;
        let id = next_id("callback ids", &mut self.header.last_callback)?;
        self.callbacks.insert(id, peer);
        Ok(id)
    }

    pub fn detach_callback(&mut self, id: u32) -> Result<()> {
        self.callbacks.remove(&id).map(drop).ok_or(Error::CallbackNotFound)
    }

    /// Asked before anything is compiled.
    fn check_room<'a>(
        &self,
        leaving: &BTreeSet<u32>,
        coming: impl Iterator<Item = &'a ConstraintText>,
    ) -> Result<()> {
        let freed: usize =
            leaving.iter().filter_map(|id| self.clauses.get(id)).map(|one| one.text_bytes()).sum();
        let needed: usize = coming.map(ConstraintText::bytes).sum();
        at_most("bytes of constraints in a filter", self.text_bytes - freed + needed, MAX_TEXT_BYTES)
    }

    fn put(&mut self, clause: Arc<Clause>) {
        self.take(clause.id);
        self.text_bytes += clause.text_bytes();
        self.tally.add(&clause.constraint);
        for event_type in clause.types() {
            let times = self.types.get(&event_type).map_or(1, |times| times + 1);
            self.types.insert(Arc::new(event_type), times);
        }
        self.clauses.insert(clause.id, clause);
    }

    fn take(&mut self, id: u32) {
        let Some(clause) = self.clauses.remove(&id) else { return };
        self.text_bytes -= clause.text_bytes();
        self.tally.remove(&clause.constraint);
        for event_type in clause.types() {
            match self.types.get(&event_type) {
                Some(&times) if times > 1 => self.types.insert(Arc::new(event_type), times - 1),
                _ => self.types.remove(&event_type),
            };
        }
    }
}

/// How many constraints there are of each [`Constraint::selectivity`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally([u32; SELECTIVITIES]);

impl Tally {
    pub fn add(&mut self, constraint: &Constraint) {
        self.0[usize::from(constraint.selectivity())] += 1;
    }

    pub fn remove(&mut self, constraint: &Constraint) {
        self.0[usize::from(constraint.selectivity())] -= 1;
    }

    pub fn weakest(&self) -> usize {
        self.0.iter().position(|&count| count > 0).unwrap_or(SELECTIVITIES)
    }
}
