//! What a log of the Telecom Log Service has beside its history.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::model::{LogSettings, Position};

/// What a record's entry among the attributes takes beside their bytes.
const ENTRY_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(in crate::broker::engine) struct RecordLog {
    pub settings: LogSettings,
    pub attributes: BTreeMap<Position, Bytes>,
    pub attribute_bytes: usize,
    /// How far a wrapping log has come in its present round. `None` before its first write.
    pub gauge: Option<u64>,
    /// The size of the last record, if there was no room for it.
    pub refused: Option<u64>,
    /// The last events that it should have logged were only forwarded.
    pub is_skipping: bool,
    /// How many such events it has had since the service started.
    pub unlogged: u64,
    /// A commit has failed with records whose writer did not wait for it.
    pub lost_writes: bool,
}

impl RecordLog {
    pub fn cost(list: &Bytes) -> usize {
        ENTRY_BYTES + list.len()
    }

    /// Returns whether the record had any before.
    pub fn annotate(&mut self, position: Position, list: Option<Bytes>) -> bool {
        self.attribute_bytes += list.as_ref().map_or(0, Self::cost);
        let old = match list {
            Some(list) => self.attributes.insert(position, list),
            None => self.attributes.remove(&position),
        };
        self.attribute_bytes -= old.as_ref().map_or(0, Self::cost);
        old.is_some()
    }

    pub fn waits_for_disk(&self) -> bool {
        self.settings.qos.contains(&LogSettings::RELIABLE)
    }
}
