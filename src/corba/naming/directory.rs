//! The built-in Naming Service's contexts and bindings. Each change is stored before it is seen.
//!
//! A context is an entry whose key is its id in decimal; a binding's key adds `/` and the text of its name.
//! A value is [`VERSION`] and, for a binding, a tag: 0 or 1 and the encapsulated reference of an object or of
//! another server's context, or 2 and the big-endian id of a context here.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included};

use bytes::Bytes;
use tokio::sync::{Mutex, MutexGuard};

use super::name::Component;
use super::{Announced, Name};
use crate::corba::key::fresh_id;
use crate::store::{Store, StoreError, Table};

pub(super) const ROOT: u64 = 0;
const VERSION: u8 = 1;
/// Contexts and bindings together.
const MAX_ENTRIES: usize = 10_000;
/// An id and a kind together.
const MAX_COMPONENT_BYTES: usize = 1024;
/// All references together.
const MAX_REFERENCE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Bound {
    Object(Bytes),
    ForeignContext(Bytes),
    /// By id, so that it outlasts a change of the service's address.
    Context(u64),
    /// It comes from the configuration, and is not stored.
    Own(Announced),
}

/// Where there is a `rest`, it is the part of the name from the component at fault.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("a part of the name is not bound")]
    Missing { rest: Name },
    #[error("a part of the name is not a context")]
    NotContext { rest: Name },
    #[error("the name is bound to a context")]
    NotObject { rest: Name },
    #[error("the name leads into another Naming Service")]
    Foreign { context: Bytes, rest: Name },
    #[error("the name is empty, or a part of it has more than {MAX_COMPONENT_BYTES} bytes")]
    InvalidName,
    #[error("the name is taken")]
    AlreadyBound,
    #[error("the context is not empty")]
    NotEmpty,
    #[error("the context has been destroyed")]
    Gone,
    #[error("the Naming Service holds at most {MAX_ENTRIES} entries and {MAX_REFERENCE_BYTES} bytes")]
    Full,
    #[error(transparent)]
    Store(#[from] StoreError),
}

type Result<T> = std::result::Result<T, Refusal>;
/// A context, and a name in it.
pub(super) type Place = (u64, Component);

pub(super) struct Directory(Mutex<Tree>);

pub(super) struct Tree {
    store: Store,
    is_loaded: bool,
    /// All but the root.
    contexts: BTreeSet<u64>,
    bindings: BTreeMap<Place, Bound>,
}

impl Directory {
    pub fn new(store: Store) -> Self {
        Self(Mutex::new(Tree {
            store,
            is_loaded: false,
            contexts: BTreeSet::new(),
            bindings: BTreeMap::new(),
        }))
    }

    /// In a cluster another node may have made changes, so the store is read each time.
    pub async fn open(&self, context: u64) -> Result<MutexGuard<'_, Tree>> {
        let mut tree = self.0.lock().await;
        if !tree.is_loaded || tree.store.directory().is_some() {
            tree.load().await?;
        }
        if tree.has(context) { Ok(tree) } else { Err(Refusal::Gone) }
    }

    /// Binds one of the service's own objects, unless a client has bound the name.
    pub async fn provide(&self, name: &Name, announced: &Announced) -> Result<()> {
        let mut tree = self.open(ROOT).await?;
        for length in 1..name.0.len() {
            match tree.bind_new_context(ROOT, &Name(name.0[..length].to_vec())).await {
                Ok(_) | Err(Refusal::AlreadyBound) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        let place = tree.place(ROOT, name)?;
        tree.bindings.entry(place).or_insert_with(|| Bound::Own(announced.clone()));
        Ok(())
    }
}

impl Tree {
    pub fn resolve(&self, context: u64, name: &Name) -> Result<&Bound> {
        let place = self.place(context, name)?;
        self.bindings.get(&place).ok_or_else(|| Refusal::Missing { rest: Name(vec![place.1]) })
    }

    /// The bindings of a context in order, from the one that follows `after`.
    pub fn list(&self, context: u64, after: Option<Component>) -> impl Iterator<Item = (&Component, &Bound)> {
        let start = after.map_or(Included((context, Component::default())), |last| Excluded((context, last)));
        let from_start = self.bindings.range((start, std::ops::Bound::Unbounded));
        from_start
            .take_while(move |((within, _), _)| *within == context)
            .map(|((_, name), bound)| (name, bound))
    }

    pub async fn bind(&mut self, context: u64, name: &Name, bound: Bound, replace: bool) -> Result<()> {
        let place = self.place(context, name)?;
        let rest = Name(vec![place.1.clone()]);
        match self.bindings.get(&place).map(Bound::is_context) {
            Some(_) if !replace => return Err(Refusal::AlreadyBound),
            Some(true) if !bound.is_context() => return Err(Refusal::NotObject { rest }),
            Some(false) if bound.is_context() => return Err(Refusal::NotContext { rest }),
            taken => self.check_room(usize::from(taken.is_none()), bound.size())?,
        }
        self.write(&key_of(&place), bound.encode()).await?;
        self.bindings.insert(place, bound);
        Ok(())
    }

    pub async fn unbind(&mut self, context: u64, name: &Name) -> Result<()> {
        self.resolve(context, name)?;
        let place = self.place(context, name)?;
        self.write(&key_of(&place), None).await?;
        self.bindings.remove(&place);
        Ok(())
    }

    pub async fn new_context(&mut self) -> Result<u64> {
        self.check_room(1, 0)?;
        let id = fresh_id();
        self.write(&id.to_string(), Some(vec![VERSION])).await?;
        self.contexts.insert(id);
        Ok(id)
    }

    pub async fn bind_new_context(&mut self, context: u64, name: &Name) -> Result<u64> {
        if self.bindings.contains_key(&self.place(context, name)?) {
            return Err(Refusal::AlreadyBound);
        }
        self.check_room(2, 0)?;
        let id = self.new_context().await?;
        self.bind(context, name, Bound::Context(id), false).await.map(|()| id)
    }

    /// As CosNaming prescribes, the bindings that lead to it stay.
    pub async fn destroy(&mut self, context: u64) -> Result<()> {
        if self.list(context, None).next().is_some() {
            return Err(Refusal::NotEmpty);
        }
        self.write(&context.to_string(), None).await?;
        self.contexts.remove(&context);
        Ok(())
    }

    fn has(&self, context: u64) -> bool {
        context == ROOT || self.contexts.contains(&context)
    }

    /// Follows all but the last component.
    fn place(&self, mut context: u64, name: &Name) -> Result<Place> {
        let fits = name.0.iter().all(|(id, kind)| id.len() + kind.len() <= MAX_COMPONENT_BYTES);
        let (last, path) = name.0.split_last().filter(|_| fits).ok_or(Refusal::InvalidName)?;
        for (index, step) in path.iter().enumerate() {
            let from = |index: usize| Name(name.0[index..].to_vec());
            context = match self.bindings.get(&(context, step.clone())) {
                Some(&Bound::Context(id)) if self.has(id) => id,
                Some(Bound::ForeignContext(context)) => {
                    return Err(Refusal::Foreign { context: context.clone(), rest: from(index + 1) });
                }
                None | Some(Bound::Context(_)) => return Err(Refusal::Missing { rest: from(index) }),
                Some(_) => return Err(Refusal::NotContext { rest: from(index) }),
            };
        }
        Ok((context, last.clone()))
    }

    fn check_room(&self, entries: usize, bytes: usize) -> Result<()> {
        let fits = self.contexts.len() + self.bindings.len() + entries <= MAX_ENTRIES
            && self.bindings.values().map(Bound::size).sum::<usize>() + bytes <= MAX_REFERENCE_BYTES;
        if fits { Ok(()) } else { Err(Refusal::Full) }
    }

    /// A write that fails may yet be on disk, so the store is then read again.
    async fn write(&mut self, key: &str, value: Option<Vec<u8>>) -> Result<()> {
        self.is_loaded = false;
        self.store.put_entry(Table::Naming, key, value).await?;
        self.is_loaded = true;
        Ok(())
    }

    async fn load(&mut self) -> Result<()> {
        let entries = self.store.entries(Table::Naming).await?;
        self.contexts = entries.iter().filter_map(|(key, _)| key.parse().ok()).collect();
        self.bindings.retain(|_, bound| matches!(bound, Bound::Own(_)));
        let binding = |(key, value): &(String, Vec<u8>)| Some((place_of(key)?, Bound::decode(value)?));
        self.bindings.extend(entries.iter().filter_map(binding));
        self.is_loaded = true;
        Ok(())
    }
}

fn key_of((context, component): &Place) -> String {
    format!("{context}/{}", Name(vec![component.clone()]))
}

fn place_of(key: &str) -> Option<Place> {
    let (context, name) = key.split_once('/')?;
    Some((context.parse().ok()?, name.parse::<Name>().ok()?.0.pop()?))
}

impl Bound {
    pub fn is_context(&self) -> bool {
        matches!(self, Self::Context(_) | Self::ForeignContext(_))
    }

    fn size(&self) -> usize {
        match self {
            Self::Object(reference) | Self::ForeignContext(reference) => reference.len(),
            Self::Context(_) | Self::Own(_) => 0,
        }
    }

    fn encode(&self) -> Option<Vec<u8>> {
        let (tag, payload) = match self {
            Self::Object(reference) => (0, &reference[..]),
            Self::ForeignContext(reference) => (1, &reference[..]),
            Self::Context(id) => (2, &id.to_be_bytes()[..]),
            Self::Own(_) => return None,
        };
        Some([&[VERSION, tag], payload].concat())
    }

    fn decode(value: &[u8]) -> Option<Self> {
        match value {
            [VERSION, 0, reference @ ..] => Some(Self::Object(Bytes::copy_from_slice(reference))),
            [VERSION, 1, reference @ ..] => Some(Self::ForeignContext(Bytes::copy_from_slice(reference))),
            [VERSION, 2, id @ ..] => Some(Self::Context(u64::from_be_bytes(id.try_into().ok()?))),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> Name {
        text.parse().unwrap()
    }

    #[tokio::test]
    async fn stored_entries_read_as_released() {
        let store = Store::in_memory();
        let entries: [(&str, &[u8]); 4] = [
            ("7", b"\x01"),
            ("0/site", b"\x01\x02\0\0\0\0\0\0\0\x07"),
            (r"7/a\/b.kind", b"\x01\0object"),
            ("7/far", b"\x01\x01context"),
        ];
        for (key, value) in entries {
            store.put_entry(Table::Naming, key, Some(value.into())).await.unwrap();
        }
        let directory = Directory::new(store);
        let tree = directory.open(7).await.unwrap();
        assert_eq!(tree.resolve(ROOT, &name(r"site/a\/b.kind")).unwrap(), &Bound::Object("object".into()));
        assert!(
            matches!(tree.resolve(ROOT, &name("site/far/x")), Err(Refusal::Foreign { rest, .. }) if rest == name("x"))
        );
        for (place, bound) in &tree.bindings {
            assert!(entries.contains(&(&key_of(place), &bound.encode().unwrap())));
        }
    }

    #[tokio::test]
    async fn each_limit_admits_its_value_and_no_more() {
        let directory = Directory::new(Store::in_memory());
        let mut tree = directory.open(ROOT).await.unwrap();
        let object = |bytes| Bound::Object(vec![0; bytes].into());
        let long = |bytes| Name::simple(&"x".repeat(bytes), "");
        let too_long = tree.bind(ROOT, &long(MAX_COMPONENT_BYTES + 1), object(0), false).await;
        assert!(matches!(too_long, Err(Refusal::InvalidName)));
        tree.bind(ROOT, &long(MAX_COMPONENT_BYTES), object(MAX_REFERENCE_BYTES), false).await.unwrap();
        assert!(matches!(tree.bind(ROOT, &name("a"), object(1), false).await, Err(Refusal::Full)));

        tree.contexts.extend(1..MAX_ENTRIES as u64 - 1);
        assert!(matches!(tree.bind_new_context(ROOT, &name("a")).await, Err(Refusal::Full)));
        tree.bind(ROOT, &name("a"), object(0), false).await.unwrap();
        tree.bind(ROOT, &name("a"), object(0), true).await.unwrap();
        assert!(matches!(tree.new_context().await, Err(Refusal::Full)));
    }
}
