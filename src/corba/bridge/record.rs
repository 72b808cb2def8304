//! What a bridge stores, so that after a restart it finds what it has in the other service.
//!
//! The entry's key is the bridge's name. Its value is [`VERSION`] and an encapsulation of five references,
//! nil where unused: the far channel, the bridge's consumer, and its three proxies in a foreign service.

use crate::cdr::{Reader, Writer};
use crate::model::{Encoding, ObjectRef};
use crate::orb::{read_object, write_object};
use crate::store::{Store, Table};

const VERSION: u8 = 1;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Record {
    pub channel: ObjectRef,
    pub consumer: ObjectRef,
    pub proxies: [ObjectRef; 3],
}

impl Record {
    /// By the name of their bridge.
    pub async fn load_all(store: &Store) -> Result<Vec<(String, Self)>, String> {
        let entries = store.entries(Table::Bridges).await.map_err(|cause| cause.to_string())?;
        Ok(entries
            .into_iter()
            .map(|(name, value)| (name, Self::decode(&value).unwrap_or_default()))
            .collect())
    }

    pub async fn load(store: &Store, bridge: &str) -> Result<Self, String> {
        let own = Self::load_all(store).await?.into_iter().find(|(name, _)| name == bridge);
        Ok(own.map(|(_, record)| record).unwrap_or_default())
    }

    pub async fn save(&self, store: &Store, bridge: &str) -> Result<(), String> {
        store.put_entry(Table::Bridges, bridge, Some(self.encode())).await.map_err(|cause| cause.to_string())
    }

    pub async fn remove(store: &Store, bridge: &str) -> Result<(), String> {
        store.put_entry(Table::Bridges, bridge, None).await.map_err(|cause| cause.to_string())
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = Writer::encapsulated(Encoding::NATIVE);
        [&self.channel, &self.consumer]
            .into_iter()
            .chain(&self.proxies)
            .for_each(|one| write_object(&mut out, one));
        [&[VERSION], out.as_bytes()].concat()
    }

    fn decode(value: &[u8]) -> Option<Self> {
        let mut input = Reader::encapsulated(value.strip_prefix(&[VERSION])?, Encoding::NATIVE).ok()?;
        let mut next = || read_object(&mut input).ok();
        Some(Self { channel: next()?, consumer: next()?, proxies: [next()?, next()?, next()?] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_record_reads_as_released() {
        let named = |letter: u8| [2, 0, 0, 0, letter, 0, 0, 0, 0, 0, 0, 0];
        let stored = [&[1, 1, 0, 0, 0], &b"abcde".map(named).concat()[..]].concat();
        let [channel, consumer, proxies @ ..] =
            ["a", "b", "c", "d", "e"].map(|id| ObjectRef { type_id: id.into(), profiles: Vec::new() });
        let record = Record { channel, consumer, proxies };
        assert_eq!((record.encode(), Record::decode(&stored)), (stored, Some(record)));
    }
}
