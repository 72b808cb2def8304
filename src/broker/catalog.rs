//! Client groups and document types, and the checks that follow from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};

use super::{Broker, Error, Result};
use crate::data::{self, Shapes};
use crate::idl::Idl;
use crate::model::{DocumentType, Event, EventType, Group, LifeCycle, Storage, Subscription};
use crate::store::Store;

const MAX_ENTRIES: usize = 100_000;

/// By domain and then by name, so that an event's type is looked up without copying it.
type Types = BTreeMap<String, BTreeMap<String, DocumentType>>;

#[derive(Default)]
pub(super) struct Catalog {
    groups: RwLock<BTreeMap<String, Arc<Group>>>,
    types: RwLock<Types>,
    /// Those of `types`, in the form that the doors take a copy of.
    shapes: RwLock<Shapes>,
    /// What the configuration's IDL files declare.
    idl: RwLock<Arc<Idl>>,
}

/// What one publisher may publish on one channel.
pub(super) struct PublishRules<'a> {
    types: RwLockReadGuard<'a, Types>,
    /// `None` where anything goes.
    allowed: Option<&'a [EventType]>,
    strict: bool,
    /// Its events were made from JSON or serde data. A CORBA supplier's stay as they are.
    has_no_orb: bool,
}

fn built_in_groups() -> [Group; 2] {
    [
        Group::open(Group::TRANSIENT, LifeCycle::DestroyOnDisconnect),
        Group::open(Group::DURABLE, LifeCycle::ExplicitDestroy),
    ]
}

fn forbidden(event_type: EventType, why: &'static str) -> Error {
    Error::ForbiddenType { event_type, why }
}

/// The event as a plain any, if its type's shape asks for that.
fn as_declared(declared: &DocumentType, event: &Event) -> Option<Event> {
    declared.shape.as_ref().filter(|shape| shape.plain_any).and_then(|_| data::into_plain_any(event))
}

impl Catalog {
    pub async fn load(store: &Store) -> Result<Self> {
        let catalog = Self::default();
        built_in_groups().into_iter().chain(store.groups().await?).for_each(|group| catalog.put_group(group));
        store.document_types().await?.into_iter().for_each(|declared| catalog.put_type(declared));
        Ok(catalog)
    }

    pub fn put_group(&self, group: Group) {
        self.groups.write().insert(group.name.clone(), Arc::new(group));
    }

    /// A built-in group goes back to its defaults instead.
    pub fn forget_group(&self, name: &str) {
        match built_in_groups().into_iter().find(|group| group.name == name) {
            Some(group) => self.put_group(group),
            None => drop(self.groups.write().remove(name)),
        }
    }

    pub fn forget_type(&self, event_type: &EventType) {
        let mut types = self.types.write();
        types.get_mut(&event_type.domain).and_then(|names| names.remove(&event_type.name));
        types.retain(|_, names| !names.is_empty());
        self.shapes.write().set(event_type, None);
    }

    pub fn put_type(&self, declared: DocumentType) {
        let EventType { domain, name } = declared.event_type.clone();
        let mut types = self.types.write();
        self.shapes.write().set(&declared.event_type, declared.shape.clone());
        types.entry(domain).or_default().insert(name, declared);
    }

    pub fn publishing<'a>(&'a self, group: Option<&'a Group>, strict: bool) -> PublishRules<'a> {
        let allowed =
            group.map(|group| &group.publish[..]).filter(|list| !list.iter().any(EventType::is_wildcard));
        PublishRules { types: self.types.read(), allowed, strict, has_no_orb: group.is_some() }
    }

    /// Each pattern must lie wholly within one that the group lists.
    pub fn check_subscriptions(&self, list: &[Subscription], group: &Group, strict: bool) -> Result<()> {
        let types = self.types.read();
        for Subscription { event_type: wanted, .. } in list {
            let domain = if wanted.matches_any_domain() { "*" } else { &wanted.domain };
            let name = if wanted.matches_any_name() { "*" } else { &wanted.name };
            if !group.subscribe.iter().any(|allowed| allowed.matches(domain, name)) {
                return Err(forbidden(
                    wanted.clone(),
                    "is not among those that the client's group may subscribe to",
                ));
            }
            let is_pattern = domain.contains('*') || name.contains('*');
            if strict && !is_pattern && types.get(domain).is_none_or(|names| !names.contains_key(name)) {
                return Err(forbidden(wanted.clone(), "is not declared, and the channel is strict"));
            }
        }
        Ok(())
    }
}

impl PublishRules<'_> {
    /// Checks the event's type. Returns the event as it enters the channel, and the storage that its type states.
    #[inline]
    pub fn admit(&self, event: Event) -> Result<(Event, Option<Storage>)> {
        if self.types.is_empty() && self.allowed.is_none() && !self.strict {
            return Ok((event, None));
        }
        let names = crate::cdr::event_names(&event);
        let Some(declared) = self.declaration(&names.domain, &names.type_name)? else {
            return Ok((event, None));
        };
        // A plain any has no type, so it is made only now that its type has been checked.
        let plain = self.has_no_orb.then(|| as_declared(declared, &event)).flatten();
        Ok((plain.unwrap_or(event), declared.stated_storage()))
    }

    fn declaration(&self, domain: &str, name: &str) -> Result<Option<&DocumentType>> {
        let refuse = |why| Err(forbidden(EventType::new(domain, name), why));
        if self.allowed.is_some_and(|list| !list.iter().any(|allowed| allowed.matches(domain, name))) {
            return refuse("is not among those that the client's group may publish");
        }
        match self.types.get(domain).and_then(|names| names.get(name)) {
            Some(declared) if !declared.publishable => refuse("is not publishable"),
            None if self.strict => refuse("is not declared, and the channel is strict"),
            declared => Ok(declared),
        }
    }
}

impl Broker {
    /// The shapes as they are now. A door without an ORB passes its events through them before it publishes.
    pub fn shapes(&self) -> Shapes {
        self.0.catalog.shapes.read().clone()
    }

    /// What a client without an ORB would put on a channel, once it has converted this event.
    pub fn as_published(&self, event: Event) -> Event {
        let names = crate::cdr::event_names(&event);
        let declared = self.document_type(&EventType::new(names.domain, names.type_name));
        declared.and_then(|declared| as_declared(&declared, &event)).unwrap_or(event)
    }

    pub fn idl(&self) -> Arc<Idl> {
        self.0.catalog.idl.read().clone()
    }

    pub fn set_idl(&self, idl: Idl) {
        *self.0.catalog.idl.write() = Arc::new(idl);
    }

    pub fn document_type(&self, EventType { domain, name }: &EventType) -> Option<DocumentType> {
        self.0.catalog.types.read().get(domain)?.get(name).cloned()
    }

    /// For a declaration that says nothing of a shape, and must not undo one that was learnt or created.
    pub fn keeping_shape(&self, mut declared: DocumentType) -> DocumentType {
        declared.shape = declared.shape.or_else(|| self.document_type(&declared.event_type)?.shape);
        declared
    }

    pub fn group(&self, name: &str) -> Option<Arc<Group>> {
        self.0.catalog.groups.read().get(name).cloned()
    }

    /// By name.
    pub fn groups(&self) -> Vec<Arc<Group>> {
        self.0.catalog.groups.read().values().cloned().collect()
    }

    pub(super) fn group_for(&self, name: &str, user: Option<&str>) -> Result<Arc<Group>> {
        let group = self.group(name).ok_or_else(|| Error::NoSuchGroup(name.into()))?;
        match &group.members {
            Some(members) if !members.iter().any(|member| Some(member.as_str()) == user) => {
                Err(Error::NotMember(name.into()))
            }
            _ => Ok(group),
        }
    }

    /// Adds or replaces a group until the service stops, as the configuration does at each start.
    pub fn assume_group(&self, group: Group) -> Result<()> {
        Error::check_name(Some(&group.name))?;
        self.0.catalog.put_group(group);
        Ok(())
    }

    /// Adds or replaces a group for good. Its clients keep the life cycle that they were created with.
    pub async fn declare_group(&self, group: Group) -> Result<()> {
        Error::check_name(Some(&group.name))?;
        if self.group(&group.name).is_none() && self.0.catalog.groups.read().len() >= MAX_ENTRIES {
            return Err(Error::TooMany { what: "client groups", limit: MAX_ENTRIES });
        }
        self.0.store.put_group(&group).await?;
        self.assume_group(group)
    }

    /// A built-in group goes back to its defaults instead.
    pub async fn remove_group(&self, name: &str) -> Result<()> {
        self.group(name).ok_or_else(|| Error::NoSuchGroup(name.into()))?;
        self.0.store.remove_group(name).await?;
        self.0.catalog.forget_group(name);
        Ok(())
    }

    /// By domain and name.
    pub fn document_types(&self) -> Vec<DocumentType> {
        self.0.catalog.types.read().values().flat_map(BTreeMap::values).cloned().collect()
    }

    /// Adds or replaces a type until the service stops, as the configuration does at each start.
    pub fn assume_document_type(&self, declared: DocumentType) -> Result<()> {
        Error::check_name(Some(&declared.event_type.to_string()))?;
        self.0.catalog.put_type(declared);
        Ok(())
    }

    /// Adds or replaces a type for good.
    pub async fn declare_document_type(&self, declared: DocumentType) -> Result<()> {
        Error::check_name(Some(&declared.event_type.to_string()))?;
        let count = || self.0.catalog.types.read().values().map(BTreeMap::len).sum::<usize>();
        if !self.is_declared(&declared.event_type) && count() >= MAX_ENTRIES {
            return Err(Error::TooMany { what: "document types", limit: MAX_ENTRIES });
        }
        self.0.store.put_document_type(&declared).await?;
        self.assume_document_type(declared)
    }

    fn is_declared(&self, EventType { domain, name }: &EventType) -> bool {
        self.0.catalog.types.read().get(domain).is_some_and(|names| names.contains_key(name))
    }

    /// Returns whether it was declared.
    pub async fn remove_document_type(&self, event_type: &EventType) -> Result<bool> {
        // Asked first, because in a cluster the store's change may reach the catalog before this call does.
        let known = self.is_declared(event_type);
        self.0.store.remove_document_type(event_type).await?;
        self.0.catalog.forget_type(event_type);
        Ok(known)
    }
}
