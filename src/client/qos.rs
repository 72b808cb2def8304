//! QoS properties by name.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::TimeT;
use crate::native::wire::{Setting, SettingValue};

/// QoS properties, under the names that CORBA clients use.
///
/// ```
/// use std::time::Duration;
/// use cosnotify::client::Qos;
///
/// let qos = Qos::new().with("MaxInactivityInterval", Duration::from_secs(30)).with("MaxEventsPerConsumer", 500);
/// assert_eq!(qos.duration("MaxInactivityInterval"), Some(Duration::from_secs(30)));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Qos(BTreeMap<String, QosValue>);

/// The value of a QoS property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QosValue {
    /// A switch.
    Boolean(bool),
    /// A count, a priority, or the number of a policy.
    Integer(i64),
    /// An interval, which the service rounds up to 100 ns.
    Duration(Duration),
}

impl Qos {
    /// No properties.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a property.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<QosValue>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    /// The property's value, if it is a switch.
    pub fn boolean(&self, name: &str) -> Option<bool> {
        if let QosValue::Boolean(value) = self.0.get(name)? { Some(*value) } else { None }
    }

    /// The property's value, if it is a number.
    pub fn integer(&self, name: &str) -> Option<i64> {
        if let QosValue::Integer(value) = self.0.get(name)? { Some(*value) } else { None }
    }

    /// The property's value, if it is an interval.
    pub fn duration(&self, name: &str) -> Option<Duration> {
        if let QosValue::Duration(value) = self.0.get(name)? { Some(*value) } else { None }
    }

    /// Every property, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, QosValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }

    pub(super) fn to_wire(&self) -> Vec<Setting> {
        let wire = |value| match value {
            QosValue::Boolean(value) => SettingValue::Boolean(value),
            QosValue::Integer(value) => SettingValue::Integer(value),
            QosValue::Duration(value) => SettingValue::Interval(TimeT::from(value).0),
        };
        self.iter().map(|(name, value)| Setting { name: name.into(), value: wire(value) }).collect()
    }

    pub(super) fn from_wire(settings: Vec<Setting>) -> Self {
        let ours = |value| match value {
            SettingValue::Boolean(value) => QosValue::Boolean(value),
            SettingValue::Integer(value) => QosValue::Integer(value),
            SettingValue::Interval(ticks) => QosValue::Duration(TimeT(ticks).into()),
        };
        Self(settings.into_iter().map(|Setting { name, value }| (name, ours(value))).collect())
    }
}

macro_rules! qos_value_from {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for QosValue {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

qos_value_from!(bool => Boolean, i16 => Integer, i32 => Integer, u32 => Integer, i64 => Integer, Duration => Duration);
