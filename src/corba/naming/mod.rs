//! CosNaming: the small Naming Service at the key `NameService`, and registering in a site's own.

mod context;
mod directory;
mod iterators;
mod locator;
mod name;
mod registrar;

use std::time::Duration;

pub(crate) use self::locator::Locator;
pub(crate) use self::name::Name;
use super::interface::Interface;
use super::key::Object;
use super::{Corba, LogFamily};
use crate::model::{ObjectRef, Uid};

pub(super) const KEY: &str = "NameService";
pub(super) const ROOT: Object = context_object(directory::ROOT);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// An object of the service that clients look for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Announced {
    Factory,
    Monitor,
    LogFactory(LogFamily),
    Channel(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    /// Whether the built-in Naming Service answers.
    pub serve: bool,
    /// The site's own Naming Service.
    pub url: Option<Locator>,
    /// What is bound in both.
    pub bindings: Vec<(Name, Announced)>,
    /// Those of the names that are left to another product's object, if the site's Naming Service has one.
    pub yielding: Vec<Name>,
}

pub(super) struct Naming {
    pub plan: Plan,
    directory: directory::Directory,
    iterators: iterators::Iterators,
}

impl Naming {
    pub fn new(plan: Plan, store: crate::store::Store) -> Self {
        Self { plan, directory: directory::Directory::new(store), iterators: Default::default() }
    }
}

impl Corba {
    pub fn reference_to(&self, announced: &Announced) -> ObjectRef {
        match announced {
            Announced::Factory => self.factory(),
            Announced::Monitor => self.reference(Object::MONITOR),
            Announced::LogFactory(family) => self.reference(family.factory()),
            Announced::Channel(name) => match self.broker.find_channel(name) {
                Ok(channel) => self.reference(Object {
                    interface: Interface::Channel,
                    channel: channel.id(),
                    uid: channel.uid(),
                }),
                // It is on another node, or has been destroyed. Its name leads to it whenever it exists.
                Err(_) => self.references.here().reference(
                    Interface::Channel.type_id(),
                    name.clone().into(),
                    &self.nodes(),
                ),
            },
        }
    }
}

const fn context_object(id: u64) -> Object {
    Object { interface: Interface::NamingContext, channel: 0, uid: Uid(id) }
}
