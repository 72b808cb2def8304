//! Keeps a node's groups and document types in step with what other nodes store.

use std::collections::BTreeMap;

use crate::broker::{Broker, Result};
use crate::model::{DocumentType, EventType, Group};

/// The store's catalog when it was last read. Only differences are applied, so that what the
/// configuration declares stays until somebody changes it.
#[derive(Default)]
pub(super) struct StoredCatalog {
    revision: Option<i64>,
    groups: BTreeMap<String, Group>,
    types: BTreeMap<EventType, DocumentType>,
}

impl StoredCatalog {
    pub async fn follow(&mut self, broker: &Broker, revision: i64) -> Result<()> {
        if self.revision == Some(revision) {
            return Ok(());
        }
        let (groups, types) = (broker.store().groups().await?, broker.store().document_types().await?);
        let groups = groups.into_iter().map(|group| (group.name.clone(), group)).collect();
        let types = types.into_iter().map(|declared| (declared.event_type.clone(), declared)).collect();
        let catalog = &broker.0.catalog;
        update(&mut self.groups, groups, |group| catalog.put_group(group), |name| catalog.forget_group(name));
        update(&mut self.types, types, |one| catalog.put_type(one), |one| catalog.forget_type(one));
        self.revision = Some(revision);
        Ok(())
    }
}

fn update<K: Ord, V: Clone + PartialEq>(
    known: &mut BTreeMap<K, V>,
    now: BTreeMap<K, V>,
    put: impl Fn(V),
    forget: impl Fn(&K),
) {
    known.keys().filter(|key| !now.contains_key(key)).for_each(forget);
    now.iter().filter(|(key, value)| known.get(key) != Some(value)).for_each(|(_, value)| put(value.clone()));
    *known = now;
}
