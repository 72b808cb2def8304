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

    /// Applies an `offer_change` or a `subscription_change`: removals first, then additions.
    pub fn change(&mut self, added: &[EventType], removed: &[EventType]) {
        if removed.iter().any(EventType::is_wildcard) {
            *self = Self::empty();
        } else if let Self::Only(types) = self {
            for gone in removed {
                types.remove(gone);
            }
        }
        match self {
            _ if added.iter().any(EventType::is_wildcard) => *self = Self::Everything,
            Self::Only(types) => types.extend(added.iter().cloned()),
            Self::Everything if added.is_empty() => {}
            Self::Everything => *self = Self::Only(added.iter().cloned().collect()),
        }
    }
}
