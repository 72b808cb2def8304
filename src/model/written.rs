//! Settings as people write them, in the configuration file, the HTTP APIs and flags alike.

use std::fmt;

use clap::ValueEnum;
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    DocumentType, Domain, EventType, Group, Level, LifeCycle, QosName, Setting, Sharing, Storage, TimeT,
};

/// Any single value, as text, so that quotes around a number or a flag make no difference.
#[derive(Clone, Debug)]
pub(crate) struct Scalar(pub String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnyScalar;

        impl Visitor<'_> for AnyScalar {
            type Value = String;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a single value")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<String, E> {
                Ok(text.trim().to_owned())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<String, E> {
                Ok(number.to_string())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<String, E> {
                Ok(number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<String, E> {
                Ok(number.to_string())
            }

            fn visit_bool<E: de::Error>(self, flag: bool) -> Result<String, E> {
                Ok(flag.to_string())
            }
        }

        deserializer.deserialize_any(AnyScalar).map(Self)
    }
}

impl Scalar {
    /// The value of a QoS or admin property. A time needs its unit: whoever writes `30` does not mean 3 µs.
    pub fn setting(&self, name: &str) -> Result<Setting, String> {
        let property = Setting::parse(name, "0").ok().and_then(|setting| QosName::named(&setting.name));
        let time = property.filter(|known| matches!(known.spec().domain, Domain::Time | Domain::Interval));
        match time {
            Some(time) if humantime::parse_duration(self.0.trim()).is_err() => {
                Err(format!("{} takes a duration such as 500ms or 30s, not {:?}", time.name(), self.0))
            }
            _ => Setting::parse(name, &self.0),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub(crate) enum LifeCycleName {
    ExplicitDestroy,
    DestroyOnDisconnect,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub(crate) enum StorageName {
    #[default]
    Volatile,
    Guaranteed,
}

/// How a client's sessions divide its queue: there is one at a time, each event goes to any, or a publisher's
/// events go to the session that holds one of them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub(crate) enum SharingName {
    #[default]
    Exclusive,
    Unordered,
    ByPublisher,
}

/// The words are promised to users, so they are enums of their own, which convert both ways.
macro_rules! convert {
    ($written:ident, $model:ident: $($variant:ident),*) => {
        impl From<$written> for $model {
            fn from(name: $written) -> Self {
                match name { $($written::$variant => Self::$variant),* }
            }
        }

        impl From<$model> for $written {
            fn from(value: $model) -> Self {
                match value { $($model::$variant => Self::$variant),* }
            }
        }
    };
}

convert!(LifeCycleName, LifeCycle: ExplicitDestroy, DestroyOnDisconnect);
convert!(StorageName, Storage: Volatile, Guaranteed);
convert!(SharingName, Sharing: Exclusive, Unordered, ByPublisher);

/// The wildcard has many spellings, of which `/%ALL` is the least telling.
pub(crate) fn pattern_text(pattern: &EventType) -> String {
    if pattern.is_wildcard() { "*/*".to_owned() } else { pattern.to_string() }
}

/// An entry of a group's lists.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(String);

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim() {
            // It would match everything, where nothing is at least as likely to be meant.
            "" => Err("a pattern is empty; `*/*` allows every type, and an empty list none"),
            pattern => Ok(Self(pattern.to_owned())),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "Scalar", into = "String")]
struct Absence(TimeT);

impl TryFrom<Scalar> for Absence {
    type Error = String;

    fn try_from(Scalar(text): Scalar) -> Result<Self, String> {
        humantime::parse_duration(&text).map(|duration| Self(duration.into())).map_err(|_| {
            format!("max_reconnect_duration: {text:?} is not a duration with a unit, such as \"7d\"")
        })
    }
}

impl From<Absence> for String {
    fn from(Absence(longest): Absence) -> Self {
        humantime::format_duration(longest.into()).to_string()
    }
}

// The file's `Member` knows its own line.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(bound = "")]
pub(crate) struct GroupSettings<Member = String> {
    life_cycle: LifeCycleName,
    /// Patterns of the types that its clients may publish; all unless they are given.
    #[schema(value_type = Option<Vec<String>>)]
    publish: Option<Vec<Pattern>>,
    /// The same for subscribing.
    #[schema(value_type = Option<Vec<String>>)]
    subscribe: Option<Vec<Pattern>>,
    /// The users who may join; everybody unless they are given.
    #[schema(value_type = Option<Vec<String>>)]
    pub members: Option<Vec<Member>>,
    /// How long an explicit-destroy client may stay away, such as `7d`; for ever unless it is given.
    #[schema(value_type = Option<String>)]
    max_reconnect_duration: Option<Absence>,
}

impl<Member: ToString> GroupSettings<Member> {
    pub fn group(&self, name: &str) -> Result<Group, &'static str> {
        let patterns = |list: &Option<Vec<Pattern>>| match list {
            Some(list) => list.iter().map(|Pattern(text)| EventType::parse(text)).collect(),
            None => vec![EventType::wildcard()],
        };
        Group {
            name: name.to_owned(),
            life_cycle: self.life_cycle.into(),
            publish: patterns(&self.publish),
            subscribe: patterns(&self.subscribe),
            members: self.members.as_ref().map(|users| users.iter().map(Member::to_string).collect()),
            max_reconnect_duration: self.max_reconnect_duration.map_or(TimeT(0), |longest| longest.0),
        }
        .checked()
    }
}

impl From<&Group> for GroupSettings {
    fn from(group: &Group) -> Self {
        let texts = |list: &[EventType]| Some(list.iter().map(pattern_text).map(Pattern).collect());
        Self {
            life_cycle: group.life_cycle.into(),
            publish: texts(&group.publish),
            subscribe: texts(&group.subscribe),
            members: group.members.clone(),
            max_reconnect_duration: group.max_reconnect_duration.nonzero().map(Absence),
        }
    }
}

impl Group {
    /// Refuses a setting that could have no effect.
    pub fn checked(self) -> Result<Self, &'static str> {
        if self.life_cycle == LifeCycle::DestroyOnDisconnect && self.max_reconnect_duration != TimeT(0) {
            return Err(
                "max_reconnect_duration needs the life cycle explicit_destroy; other clients go at once",
            );
        }
        Ok(self)
    }
}

/// A type's declaration. IDL types are written as in IDL, such as `Plant::Alarm` or `sequence<short>`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TypeSettings {
    pub publishable: bool,
    /// Without it, events are stored as their publisher or their channel says.
    pub storage: Option<StorageName>,
    /// The IDL type of each filterable field, in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub fields: Option<serde_json::Map<String, serde_json::Value>>,
    /// The fields that an event may lack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub optional: Vec<String>,
    /// The IDL type of the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// The events are plain anys that hold the body.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plain_any: bool,
    /// The types of IDL files that the service lacks, as `cosnotify type create --idl` sends them.
    #[serde(skip_serializing)]
    pub named_types: Option<String>,
}

impl Default for TypeSettings {
    fn default() -> Self {
        let (storage, fields, optional, body, plain_any, named_types) = Default::default();
        Self { publishable: true, storage, fields, optional, body, plain_any, named_types }
    }
}

impl DocumentType {
    /// Refuses a pattern, which would look as if it declared many types and would declare none.
    pub fn checked(self) -> Result<Self, &'static str> {
        if self.event_type.matches_any_name() || self.event_type.to_string().contains('*') {
            return Err("a type is declared by its whole name, DOMAIN/TYPE, and not by a pattern");
        }
        Ok(self)
    }
}

/// A channel's one list of properties, taken apart.
pub(crate) struct ChannelSettings {
    pub qos: Vec<Setting>,
    pub admin_properties: Vec<Setting>,
}

impl ChannelSettings {
    pub fn of(settings: impl IntoIterator<Item = Setting>) -> Self {
        let (admin_properties, qos) = settings.into_iter().partition(|setting: &Setting| {
            QosName::named(&setting.name)
                .is_some_and(|known| known.allowed_at(Level::Limits) && !known.allowed_at(Level::Channel))
        });
        Self { qos, admin_properties }
    }

    /// A channel that is given a name is persistent, with its events, unless its settings say otherwise or the
    /// service has no store.
    pub fn persistent_by_default(mut self, can_store: bool) -> Self {
        let persistent = can_store && !self.qos.contains(&Setting::new(QosName::ConnectionReliability, 0));
        for reliability in [QosName::ConnectionReliability, QosName::EventReliability] {
            if self.qos.iter().all(|setting| setting.name != reliability.name()) {
                self.qos.push(Setting::new(reliability, persistent));
            }
        }
        self
    }
}
