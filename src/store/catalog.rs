//! What is stored for the whole service: groups, document types, and other layers' entries.

use bytes::Bytes;

use super::format::key::{self, Table};
use super::format::{Field, seal, unseal};
use super::rows::{Batch, Change, Key};
use super::{Result, Store};
use crate::model::{DocumentType, EventType, Group};

impl Store {
    /// Sets or removes an entry of another layer, durably. The value must carry a version of its own.
    pub async fn put_entry(&self, table: Table, key: &str, value: Option<Vec<u8>>) -> Result<()> {
        let entry = value.map(|value| (key.to_owned(), Bytes::from(value)));
        self.set(table.named(key.as_bytes()), entry.as_ref()).await
    }

    /// Sets several in one commit.
    pub async fn put_entries(&self, table: Table, entries: Vec<(String, Vec<u8>)>) -> Result<()> {
        let put = |(key, value): (String, Vec<u8>)| {
            Change::Put(seal(table.named(key.as_bytes()), &(key, Bytes::from(value))))
        };
        self.rows.write(vec![Batch::unfenced(entries.into_iter().map(put).collect())]).await.map(drop)
    }

    /// What [`Self::put_entry`] stored, by key.
    pub async fn entries(&self, table: Table) -> Result<Vec<(String, Vec<u8>)>> {
        let mut entries: Vec<(String, Bytes)> = self.table(table).await?;
        entries.sort();
        Ok(entries.into_iter().map(|(key, value)| (key, value.into())).collect())
    }

    pub async fn put_group(&self, group: &Group) -> Result<()> {
        self.set(Table::Groups.named(group.name.as_bytes()), Some(group)).await
    }

    pub async fn remove_group(&self, name: &str) -> Result<()> {
        self.set(Table::Groups.named(name.as_bytes()), None::<&Group>).await
    }

    /// By name.
    pub async fn groups(&self) -> Result<Vec<Group>> {
        let mut groups: Vec<Group> = self.table(Table::Groups).await?;
        groups.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(groups)
    }

    pub async fn put_document_type(&self, declared: &DocumentType) -> Result<()> {
        self.set(type_key(&declared.event_type), Some(declared)).await
    }

    pub async fn remove_document_type(&self, event_type: &EventType) -> Result<()> {
        self.set(type_key(event_type), None::<&DocumentType>).await
    }

    /// By event type.
    pub async fn document_types(&self) -> Result<Vec<DocumentType>> {
        let mut types: Vec<DocumentType> = self.table(Table::DocumentTypes).await?;
        types.sort_by(|a, b| a.event_type.cmp(&b.event_type));
        Ok(types)
    }

    pub(super) async fn table<T: Field>(&self, table: Table) -> Result<Vec<T>> {
        self.rows.read(table.all(), usize::MAX).await?.iter().map(unseal).collect()
    }

    async fn set(&self, key: Key, value: Option<&impl Field>) -> Result<()> {
        let change = match value {
            Some(value) => Change::Put(seal(key, value)),
            None => Change::Delete(key::only(key)),
        };
        self.rows.write(vec![Batch::unfenced(vec![change])]).await.map(drop)
    }
}

fn type_key(event_type: &EventType) -> Key {
    let mut name = Vec::new();
    event_type.put(&mut name);
    Table::DocumentTypes.named(&name)
}
