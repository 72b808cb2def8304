//! How reliable an event is to be.

use serde::{Deserialize, Serialize};

use crate::model::EventType;
use crate::native::wire::{Opened, TypeName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Volatile,
    /// As reliable as its channel, which the service decides when the event arrives.
    Unmarked,
    Guaranteed,
}

/// What the service last said about the channel and the types. It is part of a client-side queue's manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StorageRules {
    /// Whether the channel's EventReliability is Persistent. `None` until a service has said.
    pub persistent: Option<bool>,
    /// Each as a domain and a name, sorted.
    pub guaranteed_types: Vec<(String, String)>,
    pub volatile_types: Vec<(String, String)>,
}

impl StorageRules {
    pub fn of(opened: Opened) -> Self {
        let pairs = |types: Vec<TypeName>| types.into_iter().map(|one| (one.domain, one.name)).collect();
        let (guaranteed_types, volatile_types) =
            (pairs(opened.guaranteed_types), pairs(opened.volatile_types.0));
        Self { persistent: opened.persistent, guaranteed_types, volatile_types }.sorted()
    }

    pub fn sorted(mut self) -> Self {
        self.guaranteed_types.sort_unstable();
        self.volatile_types.sort_unstable();
        self
    }

    /// What the type's declaration says.
    pub fn declared(&self, event_type: &str) -> Storage {
        let EventType { domain, name } = EventType::parse(event_type);
        let key = (domain, name);
        [(&self.guaranteed_types, Storage::Guaranteed), (&self.volatile_types, Storage::Volatile)]
            .into_iter()
            .find_map(|(types, storage)| types.binary_search(&key).is_ok().then_some(storage))
            .unwrap_or(Storage::Unmarked)
    }
}

impl Storage {
    /// An event's storage type, given its type's. A declaration of Guaranteed cannot be overruled.
    pub fn given(self, declared: Self) -> Self {
        if self == Self::Unmarked || declared == Self::Guaranteed { declared } else { self }
    }
}
