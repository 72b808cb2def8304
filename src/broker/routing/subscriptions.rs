//! The event types that a consumer has asked for, each with its condition.

use std::sync::Arc;

use super::SharedMap;
use super::filter::{MAX_CONSTRAINTS, MAX_TEXT_BYTES, Tally, at_most, text_bytes};
use crate::broker::types::{Error, Result};
use crate::filter::{Constraint, Subject};
use crate::model::{EventType, Subscription};

#[derive(Clone, Debug, Default)]
pub(crate) struct Subscriptions(pub SharedMap<Place, Constraint>, pub(super) Tally);

/// A native client's subscriptions keep their order. A CORBA client's are a set of types.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Listed(usize),
    Type(Arc<EventType>),
}

impl Subscriptions {
    pub fn compile(list: &[Subscription]) -> Result<Self> {
        at_most("subscriptions", list.len(), MAX_CONSTRAINTS)?;
        let bytes =
            list.iter().map(|one| text_bytes(std::slice::from_ref(&one.event_type), &one.expression, None));
        at_most("bytes of subscriptions", bytes.sum(), MAX_TEXT_BYTES)?;
        let mut compiled = Self::default();
        for (index, one) in list.iter().enumerate() {
            let constraint = Constraint::compile(vec![one.event_type.clone()], one.expression.clone())
                .map_err(|cause| Error::InvalidConstraint { index, cause })?;
            compiled.put(Place::Listed(index), constraint);
        }
        Ok(compiled)
    }

    /// Adds others after these.
    pub fn append(&mut self, others: &Self) {
        let next = if let Some((Place::Listed(last), _)) = self.0.last() { last + 1 } else { 0 };
        (next..).zip(&others.0).for_each(|(index, one)| self.put(Place::Listed(index), one.clone()));
    }

    /// Removes the one at this index of [`Self::list`].
    pub fn remove_at(&mut self, index: usize) {
        let place = self.0.entries().nth(index).map(|(place, _)| place.clone());
        place.and_then(|place| self.0.remove(&place)).inspect(|old| self.1.remove(old));
    }

    pub fn add_type(&mut self, event_type: &EventType) {
        if let Ok(constraint) = Constraint::compile(vec![event_type.clone()], String::new()) {
            self.put(Place::Type(Arc::new(event_type.clone())), constraint);
        }
    }

    pub fn remove_type(&mut self, event_type: &EventType) {
        self.0.remove(&Place::Type(Arc::new(event_type.clone()))).inspect(|old| self.1.remove(old));
    }

    fn put(&mut self, place: Place, constraint: Constraint) {
        self.1.add(&constraint);
        self.0.insert(place, constraint).inspect(|old| self.1.remove(old));
    }

    pub fn matches(&self, subject: &Subject<'_>) -> bool {
        self.0.iter().take_while(|_| !subject.is_over_budget()).any(|one| one.matches(subject))
    }

    /// Whether one of them is to every type, with no condition.
    pub fn want_everything(&self) -> bool {
        let is_open =
            |one: &Constraint| one.expression().is_empty() && one.types().iter().any(EventType::is_wildcard);
        self.1.weakest() == 0 && self.0.iter().any(is_open)
    }

    pub fn list(&self) -> Vec<Subscription> {
        let pairs =
            self.0.iter().flat_map(|one| one.types().iter().map(move |kind| (kind, one.expression())));
        pairs.map(|(kind, text)| Subscription { event_type: kind.clone(), expression: text.into() }).collect()
    }
}
