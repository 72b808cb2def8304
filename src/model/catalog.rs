//! Client groups and document types, which hold for the whole service.

use super::{EventType, TimeT};

/// Whether an event is written to disk before its publisher is answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Storage {
    #[default]
    Volatile,
    Guaranteed,
}

/// What becomes of a client state when its last session ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LifeCycle {
    /// It stays and goes on queueing.
    ExplicitDestroy,
    DestroyOnDisconnect,
}

/// How a client state's sessions divide its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// One session at a time.
    Exclusive,
    Unordered,
    /// While a session holds an event of a publisher, that publisher's later events go to it too.
    ByPublisher,
}

impl Sharing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::Unordered => "unordered",
            Self::ByPublisher => "by_publisher",
        }
    }
}

/// A kind of native client, and what its members may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Group {
    pub name: String,
    pub life_cycle: LifeCycle,
    /// Patterns of the types that its clients may publish.
    pub publish: Vec<EventType>,
    /// Patterns of the types that its clients may subscribe to.
    pub subscribe: Vec<EventType>,
    /// The users who may join; `None` admits everyone.
    pub members: Option<Vec<String>>,
    /// How long an explicit-destroy client may stay away; 0 is for ever.
    pub max_reconnect_duration: TimeT,
}

impl Group {
    /// The built-in destroy-on-disconnect group.
    pub const TRANSIENT: &str = "transient";
    /// The built-in explicit-destroy group.
    pub const DURABLE: &str = "durable";

    /// To all that it may subscribe to.
    #[cfg(feature = "server")]
    pub fn all_subscriptions(&self) -> Vec<super::Subscription> {
        let to_all_of = |event_type| super::Subscription { event_type, expression: String::new() };
        self.subscribe.iter().cloned().map(to_all_of).collect()
    }

    /// A group that everyone may join, for any type.
    pub fn open(name: impl Into<String>, life_cycle: LifeCycle) -> Self {
        Self {
            name: name.into(),
            life_cycle,
            publish: vec![EventType::wildcard()],
            subscribe: vec![EventType::wildcard()],
            members: None,
            max_reconnect_duration: TimeT(0),
        }
    }
}

/// A declared event type.
#[cfg(feature = "server")]
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DocumentType {
    pub event_type: EventType,
    pub publishable: bool,
    pub storage: Storage,
    /// It states the storage Volatile. Otherwise its unmarked events are stored as their channel says.
    pub volatile: bool,
    pub shape: Option<std::sync::Arc<super::EventShape>>,
}

#[cfg(feature = "server")]
impl DocumentType {
    /// A publishable type that states nothing else.
    pub fn new(event_type: EventType) -> Self {
        Self { event_type, publishable: true, storage: Storage::Volatile, volatile: false, shape: None }
    }

    pub fn stated_storage(&self) -> Option<Storage> {
        (self.volatile || self.storage == Storage::Guaranteed).then_some(self.storage)
    }

    pub fn with_storage(self, stated: Option<Storage>) -> Self {
        Self { storage: stated.unwrap_or_default(), volatile: stated == Some(Storage::Volatile), ..self }
    }
}
