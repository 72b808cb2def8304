//! What one admin or proxy offers, or subscribes to.

use std::collections::BTreeSet;

use super::EventType;

/// Either every type, or the listed ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TypeSet {
    Everything,
    Only(BTreeSet<EventType>),
}

impl TypeSet {
    pub fn empty() -> Self {
        Self::Only(BTreeSet::new())
    }

    /// The types that are named one by one.
    pub fn listed(&self) -> impl Iterator<Item = &EventType> {
        let listed = if let Self::Only(types) = self { Some(types) } else { None };
        listed.into_iter().flatten()
    }

    pub fn listed_count(&self) -> usize {
        if let Self::Only(types) = self { types.len() } else { 0 }
    }

    /// Applies an `offer_change` or a `subscription_change`: removals first, then additions. Returns the types
    /// that were put on the list, and those that were taken off before that.
    pub fn change(&mut self, added: &[EventType], removed: &[EventType]) -> (Vec<EventType>, Vec<EventType>) {
        let [adds_all, removes_all] = [added, removed].map(|list| list.iter().any(EventType::is_wildcard));
        let mut types = match std::mem::replace(self, Self::Everything) {
            Self::Only(types) => types,
            Self::Everything if added.is_empty() && !removes_all => return Default::default(),
            Self::Everything => BTreeSet::new(),
        };
        let left = match adds_all || removes_all {
            true => std::mem::take(&mut types).into_iter().collect(),
            false => removed.iter().filter_map(|gone| types.take(gone)).collect(),
        };
        if adds_all {
            return (Vec::new(), left);
        }
        let entered = added.iter().filter(|&new| types.insert(new.clone())).cloned().collect();
        *self = Self::Only(types);
        (entered, left)
    }
}
