//! Declaring client groups and document types from a program.

use std::time::Duration;

use super::{Error, Server};
use crate::broker;
use crate::model::{self, EventType, Group, LifeCycle, Storage};

/// A kind of native or HTTP client: how long its state lives, and which types it may use.
///
/// At first a group allows every type and admits every user.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientGroup(Group);

impl ClientGroup {
    /// Its clients' states outlive their connections, and go on queueing until they are destroyed.
    pub fn explicit_destroy(name: impl Into<String>) -> Self {
        Self(Group::open(name, LifeCycle::ExplicitDestroy))
    }

    /// Its clients' states are forgotten with their last session.
    pub fn destroy_on_disconnect(name: impl Into<String>) -> Self {
        Self(Group::open(name, LifeCycle::DestroyOnDisconnect))
    }

    /// The only types that its clients may publish, as `DOMAIN/TYPE` patterns in which `*` stands for any text.
    pub fn publish<'a>(self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Group { publish: patterns.into_iter().map(EventType::parse).collect(), ..self.0 })
    }

    /// The only types that its clients may subscribe to, as patterns.
    pub fn subscribe<'a>(self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Group { subscribe: patterns.into_iter().map(EventType::parse).collect(), ..self.0 })
    }

    /// The only users who may join.
    pub fn members<'a>(self, users: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Group { members: Some(users.into_iter().map(Into::into).collect()), ..self.0 })
    }

    /// How long an explicit-destroy client may stay away before its state is destroyed. The default is for ever.
    pub fn max_reconnect_duration(self, duration: Duration) -> Self {
        Self(Group { max_reconnect_duration: duration.into(), ..self.0 })
    }
}

/// A declared event type. Undeclared ones are allowed too, except on a channel with `StrictTypes`.
#[derive(Clone, Debug)]
#[must_use]
pub struct DocumentType(model::DocumentType);

impl DocumentType {
    /// The type `DOMAIN/TYPE`. It is publishable, and its events are stored as their publisher or channel says.
    pub fn new(name: &str) -> Self {
        Self(model::DocumentType::new(EventType::parse(name)))
    }

    /// Its events are written to disk, whatever their publisher states.
    pub fn guaranteed(self) -> Self {
        Self(self.0.with_storage(Some(Storage::Guaranteed)))
    }

    /// Its events are not written to disk, unless their publisher asks for that.
    pub fn volatile(self) -> Self {
        Self(self.0.with_storage(Some(Storage::Volatile)))
    }

    /// Whether its events may be published.
    pub fn publishable(self, publishable: bool) -> Self {
        Self(model::DocumentType { publishable, ..self.0 })
    }
}

impl Server {
    /// Adds or replaces a client group, and stores it. Clients keep the life cycle that they were created with.
    pub async fn declare_group(&self, group: ClientGroup) -> Result<(), Error> {
        let group = group.0.checked().map_err(Error::config)?;
        self.running.broker.declare_group(group).await.map_err(refused)
    }

    /// Adds or replaces a document type, and stores it. A shape that the type has stays.
    pub async fn declare_type(&self, declared: DocumentType) -> Result<(), Error> {
        let declared = self.running.broker.keeping_shape(declared.0.checked().map_err(Error::config)?);
        self.running.broker.declare_document_type(declared).await.map_err(refused)
    }
}

fn refused(error: broker::Error) -> Error {
    match error {
        broker::Error::BadName | broker::Error::TooMany { .. } => Error::config(error),
        _ => Error::other(format!("cannot store the declaration: {error}")),
    }
}
