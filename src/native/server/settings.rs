//! QoS and subscriptions, between their form on the wire and the broker's.

use crate::broker;
use crate::model::{self, EventType, Level, Offered, Qos, QosName, QosValue};
use crate::native::wire::{self, Code, Failure, SettingValue, TypeName};

pub(super) fn to_wire(qos: &Qos) -> Vec<wire::Setting> {
    let value = |value| match value {
        QosValue::Flag(flag) => SettingValue::Boolean(flag),
        QosValue::Time(interval) => SettingValue::Interval(interval.0),
        number => SettingValue::Integer(number.number().try_into().unwrap_or(i64::MAX)),
    };
    qos.list(Level::Proxy)
        .filter(|(name, _)| !name.is_text())
        .map(|(name, set)| wire::Setting { name: name.name().into(), value: value(set) })
        .collect()
}

/// A bare number is not taken for an interval, since its unit would be a guess.
pub(super) fn from_wire(settings: &[wire::Setting]) -> Result<Vec<model::Setting>, Failure> {
    let convert = |wire::Setting { name, value }: &wire::Setting| {
        let is_interval =
            QosName::named(name).map(|name| matches!(Qos::default().get(name), QosValue::Time(_)));
        let refuse = |why| Err(Failure::new(Code::INVALID_QOS, format!("{name} {why}")));
        let value = match (*value, is_interval) {
            (SettingValue::Interval(_), Some(false)) => return refuse("is not an interval"),
            (SettingValue::Integer(_), Some(true)) => return refuse("is an interval, and needs a duration"),
            (SettingValue::Interval(ticks), _) => Offered::Integer(ticks.into()),
            (SettingValue::Integer(number), _) => Offered::Integer(number.into()),
            (SettingValue::Boolean(flag), _) => Offered::Flag(flag),
        };
        Ok(model::Setting { name: name.clone(), value })
    };
    settings.iter().map(convert).collect()
}

pub(super) fn subscriptions_of(session: &broker::Session) -> broker::Result<Vec<wire::Subscription>> {
    Ok(session.subscriptions()?.into_iter().take(wire::MAX_LIST).map(Into::into).collect())
}

impl From<EventType> for TypeName {
    fn from(EventType { domain, name }: EventType) -> Self {
        Self { domain, name }
    }
}

impl From<model::Subscription> for wire::Subscription {
    fn from(model::Subscription { event_type, expression }: model::Subscription) -> Self {
        Self { pattern: event_type.into(), filter: Some(expression).filter(|text| !text.is_empty()) }
    }
}

impl From<wire::Subscription> for model::Subscription {
    fn from(wire::Subscription { pattern, filter }: wire::Subscription) -> Self {
        Self {
            event_type: EventType::new(pattern.domain, pattern.name),
            expression: filter.unwrap_or_default(),
        }
    }
}
