//! Channels, client groups, document types and default QoS.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::Config;
use super::problem::{Problem, unknown};
use super::values::{Interval, Scalar};
use crate::broker::{self, Broker, NewChannel};
use crate::model::{
    DocumentType, EventType, Group, Level, LifeCycle, Qos, QosContext, QosName, Setting, Storage, TimeT,
};
use crate::server::Error;

impl Config {
    pub(super) fn check_declarations(&self) -> Result<(), Problem> {
        for name in self.channels.keys().chain(self.groups.keys()).chain(self.types.keys()) {
            broker::Error::check_name(Some(name.get_ref()))
                .map_err(|error| Problem::at(name, error.to_string()))?;
        }
        if let Some(name) = self.channels.keys().find(|name| name.get_ref().parse::<u64>().is_ok()) {
            return Err(Problem::at(name, "a number stands for a channel's id, so it cannot be a name"));
        }
        let mut base = self.default_qos.over(&Qos::default())?;
        for table in self.channels.values() {
            for reliability in RELIABILITIES {
                base.put(reliability, table.is_persistent().into(), None);
            }
            table.qos.over(&base)?;
        }
        self.groups.values().try_for_each(|group| self.check_user_names(group.members.as_deref()))
    }

    pub async fn declare(&self, broker: &Broker) -> Result<(), Error> {
        for (name, table) in &self.groups {
            broker.assume_group(table.group(name.get_ref())).map_err(Error::config)?;
        }
        for (name, table) in &self.types {
            broker.assume_document_type(table.document_type(name.get_ref())).map_err(Error::config)?;
        }
        for (name, table) in &self.channels {
            let refused = |error| Error::Config(format!("cannot declare the channel {name}: {error}"));
            match broker.declare_channel(table.request(name.get_ref())).await {
                Ok(_) | Err(broker::Error::Elsewhere(_) | broker::Error::Moving) => {}
                Err(error) => return Err(refused(error)),
            }
        }
        Ok(())
    }
}

const RELIABILITIES: [QosName; 2] = [QosName::ConnectionReliability, QosName::EventReliability];

/// QoS and admin properties by name, in one table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Properties(BTreeMap<Spanned<String>, Scalar>);

impl Properties {
    /// `base` with these laid over it.
    pub(super) fn over(&self, base: &Qos) -> Result<Qos, Problem> {
        [Level::Channel, Level::Limits].into_iter().try_fold(base.clone(), |qos, level| {
            let (keys, settings): (Vec<_>, Vec<_>) = self.at(level)?.into_iter().unzip();
            qos.merged(&settings, QosContext::at(level)).map_err(|errors| {
                let culprit =
                    settings.iter().position(|setting| errors.0.iter().any(|one| one.name == setting.name));
                Problem::at(keys[culprit.unwrap_or(0)], errors.to_string())
            })
        })
    }

    /// The admin properties for [`Level::Limits`], and otherwise the QoS.
    fn settings(&self, level: Level) -> Vec<Setting> {
        self.at(level).into_iter().flatten().map(|(_, setting)| setting).collect()
    }

    fn at(&self, level: Level) -> Result<Vec<(&Spanned<String>, Setting)>, Problem> {
        let mut settings = Vec::new();
        for (key, Scalar(text)) in &self.0 {
            let property = property_named(key)?;
            let setting = Setting::parse(property.name(), text).map_err(|cause| Problem::at(key, cause))?;
            if property.allowed_at(Level::Limits) == (level == Level::Limits) {
                settings.push((key, setting));
            }
        }
        Ok(settings)
    }
}

fn property_named(key: &Spanned<String>) -> Result<QosName, Problem> {
    let plain = key.get_ref().replace(['_', '-'], "");
    QosName::ALL.iter().copied().find(|known| known.name().eq_ignore_ascii_case(&plain)).ok_or_else(|| {
        let known: Vec<_> = QosName::ALL.iter().map(|known| known.name()).collect();
        Problem::at(key, unknown("property", key.get_ref(), &known))
    })
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ChannelTable {
    qos: Properties,
    pub ior_file: Option<std::path::PathBuf>,
    /// Its names in the Naming Service.
    pub naming: Option<Vec<crate::corba::Name>>,
}

impl ChannelTable {
    fn is_persistent(&self) -> bool {
        !self.qos.settings(Level::Channel).contains(&Setting::new(QosName::ConnectionReliability, 0))
    }

    fn request(&self, name: &str) -> NewChannel {
        let mut qos = self.qos.settings(Level::Channel);
        for reliability in RELIABILITIES {
            if qos.iter().all(|setting| setting.name != reliability.name()) {
                qos.push(Setting::new(reliability, self.is_persistent()));
            }
        }
        let admin_properties = self.qos.settings(Level::Limits);
        NewChannel { name: Some(name.to_owned()), qos, admin_properties, ..NewChannel::default() }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GroupTable {
    life_cycle: LifeCycleName,
    publish: Option<Vec<String>>,
    subscribe: Option<Vec<String>>,
    members: Option<Vec<Spanned<String>>>,
    max_reconnect_duration: Option<Interval>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LifeCycleName {
    ExplicitDestroy,
    DestroyOnDisconnect,
}

impl GroupTable {
    fn group(&self, name: &str) -> Group {
        let patterns = |texts: &Option<Vec<String>>| match texts {
            Some(texts) => texts.iter().map(|text| EventType::parse(text)).collect(),
            None => vec![EventType::wildcard()],
        };
        Group {
            name: name.to_owned(),
            life_cycle: match self.life_cycle {
                LifeCycleName::ExplicitDestroy => LifeCycle::ExplicitDestroy,
                LifeCycleName::DestroyOnDisconnect => LifeCycle::DestroyOnDisconnect,
            },
            publish: patterns(&self.publish),
            subscribe: patterns(&self.subscribe),
            members: self
                .members
                .as_ref()
                .map(|names| names.iter().map(|name| name.get_ref().clone()).collect()),
            max_reconnect_duration: self
                .max_reconnect_duration
                .map_or(TimeT(0), |interval| interval.0.into()),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TypeTable {
    publishable: Option<bool>,
    storage: Option<StorageName>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StorageName {
    Volatile,
    Guaranteed,
}

impl TypeTable {
    fn document_type(&self, name: &str) -> DocumentType {
        DocumentType {
            event_type: EventType::parse(name),
            publishable: self.publishable.unwrap_or(true),
            storage: match self.storage {
                Some(StorageName::Guaranteed) => Storage::Guaranteed,
                Some(StorageName::Volatile) | None => Storage::Volatile,
            },
        }
    }
}
