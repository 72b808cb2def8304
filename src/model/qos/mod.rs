//! Quality of service: the values in force on one object, and where each came from.

mod check;
mod table;
mod text;

use std::collections::BTreeMap;

use bytes::Bytes;

pub(crate) use check::{Offered, QosContext, QosErrors, QosRange, Setting};
pub(crate) use table::{Domain, Level, QosName, QosValue};

use super::TimeT;

/// Which event is delivered first, or discarded first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pick {
    Oldest,
    Newest,
    HighestPriority,
    LowestPriority,
    EarliestDeadline,
}

/// The value of every property on one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Qos {
    bits: [u64; QosName::ALL.len()],
    set_at: [Option<Level>; QosName::ALL.len()],
    /// Properties that are kept for the client but not acted on, each as the encapsulation of its any.
    pub foreign: BTreeMap<String, Bytes>,
}

impl Default for Qos {
    fn default() -> Self {
        Self {
            bits: std::array::from_fn(|index| QosName::ALL[index].spec().default),
            set_at: [None; QosName::ALL.len()],
            foreign: BTreeMap::new(),
        }
    }
}

impl Qos {
    pub fn get(&self, property: QosName) -> QosValue {
        property.spec().domain.value(self.bits[property as usize])
    }

    /// Where the value in force was set; `None` for a default.
    pub fn set_at(&self, property: QosName) -> Option<Level> {
        self.set_at[property as usize]
    }

    /// Stores a value without checking it.
    pub fn put(&mut self, property: QosName, value: i128, level: Option<Level>) {
        self.bits[property as usize] = value as u64;
        self.set_at[property as usize] = level;
    }

    /// What `get_qos` lists at this level, or `get_admin` for [`Level::Limits`].
    pub fn list(&self, level: Level) -> impl Iterator<Item = (QosName, QosValue)> {
        let shown = if level == Level::Limits { level } else { Level::Channel };
        QosName::ALL.iter().filter(move |one| one.allowed_at(shown)).map(|&one| (one, self.get(one)))
    }

    /// Takes the channel's values for all that was not set on this admin.
    pub fn follow(&mut self, channel: &Self) {
        for index in 0..self.bits.len() {
            if self.set_at[index] != Some(Level::Admin) {
                (self.bits[index], self.set_at[index]) = (channel.bits[index], channel.set_at[index]);
            }
        }
        for (name, value) in &channel.foreign {
            self.foreign.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    /// Whether a flag is TRUE, or a reliability Persistent.
    pub fn is_on(&self, property: QosName) -> bool {
        self.bits[property as usize] != 0
    }

    /// A count or a size; `None` for 0, no limit.
    pub fn limit(&self, property: QosName) -> Option<u64> {
        Some(self.bits[property as usize]).filter(|&limit| limit != 0)
    }

    /// An interval; `None` for 0, never.
    pub fn interval(&self, property: QosName) -> Option<TimeT> {
        self.limit(property).map(TimeT)
    }

    pub fn priority(&self) -> i16 {
        self.bits[QosName::Priority as usize] as i16
    }

    pub fn batch_size(&self) -> usize {
        self.bits[QosName::MaximumBatchSize as usize].max(1) as usize
    }

    pub fn order(&self) -> Pick {
        self.pick(QosName::OrderPolicy, Pick::HighestPriority)
    }

    pub fn discard(&self) -> Pick {
        self.pick(QosName::DiscardPolicy, Pick::LowestPriority)
    }

    fn pick(&self, policy: QosName, by_priority: Pick) -> Pick {
        match self.bits[policy as usize] {
            2 => by_priority,
            3 => Pick::EarliestDeadline,
            4 => Pick::Newest,
            _ => Pick::Oldest,
        }
    }
}

#[cfg(test)]
mod tests;
