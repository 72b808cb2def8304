//! Quality of service: the values in force on one object, and where each came from.

mod check;
mod table;
mod text;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use check::{Offered, QosContext, QosErrors, QosRange, Setting};
pub(crate) use table::{Domain, Level, QosName, QosValue};

use super::{StartFrom, TimeT};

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
    /// The texts that are not at their defaults.
    texts: BTreeMap<QosName, Arc<str>>,
    /// Properties that are kept for the client but not acted on, each as the encapsulation of its any.
    pub foreign: BTreeMap<String, Bytes>,
}

impl Default for Qos {
    fn default() -> Self {
        Self {
            bits: std::array::from_fn(|index| QosName::ALL[index].spec().default),
            set_at: [None; QosName::ALL.len()],
            texts: BTreeMap::new(),
            foreign: BTreeMap::new(),
        }
    }
}

impl Qos {
    pub fn get(&self, property: QosName) -> QosValue {
        let plain = || property.spec().domain.value(self.bits[property as usize]);
        self.texts.get(&property).cloned().map_or_else(plain, QosValue::Text)
    }

    /// `None` while it is at its default.
    pub fn text(&self, property: QosName) -> Option<&str> {
        self.texts.get(&property).map(|text| &**text)
    }

    /// Stores a text without checking it.
    pub fn put_text(&mut self, property: QosName, text: &str, level: Option<Level>) {
        match property.spec().domain {
            Domain::Text(default) if !text.is_empty() && text != default => {
                self.texts.insert(property, text.into())
            }
            _ => self.texts.remove(&property),
        };
        self.set_at[property as usize] = level;
    }

    /// Takes one property from another object, with the level at which it was set.
    pub fn inherit(&mut self, property: QosName, source: &Self) {
        self.bits[property as usize] = source.bits[property as usize];
        self.put_text(property, source.text(property).unwrap_or_default(), source.set_at(property));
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
        let is_shown = move |one: &&QosName| {
            one.allowed_at(shown) && one.allowed_at(Level::Limits) == (shown == Level::Limits)
        };
        QosName::ALL.iter().filter(is_shown).map(|&one| (one, self.get(one)))
    }

    /// Takes the channel's values for all that was not set on this admin.
    pub fn follow(&mut self, channel: &Self) {
        for &property in QosName::ALL {
            if self.set_at(property) != Some(Level::Admin) {
                self.inherit(property, channel);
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

    pub fn start_from(&self) -> StartFrom {
        self.text(QosName::StartFrom).and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    pub fn keeps_history(&self) -> bool {
        self.is_on(QosName::HistoryDuration) || self.is_on(QosName::HistorySize)
    }

    /// What this channel would have to set to be read from `start`, if it lacks that.
    pub fn lacks_for(&self, start: StartFrom) -> Option<&'static str> {
        match start {
            StartFrom::Now => None,
            StartFrom::State => self
                .text(QosName::StateKey)
                .is_none()
                .then_some("the channel keeps no state: set its StateKey"),
            _ => (!self.keeps_history())
                .then_some("the channel keeps no history: set its HistoryDuration or HistorySize"),
        }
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
