//! Channels, client groups, document types and default QoS.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::Config;
use super::problem::{Problem, unknown};
use crate::broker::{self, Broker, NewChannel};
use crate::idl::Idl;
use crate::model::written::{ChannelSettings, Scalar, StorageName, TypeSettings};
use crate::model::{DocumentType, Level, Qos, QosContext, QosName, Setting};
use crate::server::Error;

impl Config {
    pub(super) fn check_declarations(&self) -> Result<(), Problem> {
        for name in self.channels.keys().chain(self.groups.keys()).chain(self.types.keys()) {
            let is_channel = self.channels.contains_key(name);
            let check =
                if is_channel { broker::Error::check_channel_name } else { broker::Error::check_name };
            check(Some(name.get_ref())).map_err(|error| Problem::at(name, error.to_string()))?;
        }
        if let Some(name) = self.channels.keys().find(|name| name.get_ref().parse::<u64>().is_ok()) {
            return Err(Problem::at(name, "a number stands for a channel's id, so it cannot be a name"));
        }
        let base = self.default_qos.over(&Qos::default())?;
        for table in self.channels.values() {
            table.qos.lay(table.settings(true)?, &base)?;
        }
        for (name, settings) in &self.groups {
            settings.group(name.get_ref()).map_err(|cause| Problem::at(name, cause))?;
            self.check_user_names(settings.members.as_deref())?;
        }
        self.document_types().map(drop)
    }

    /// Reads the IDL files, and the types that stand on them.
    fn document_types(&self) -> Result<(Idl, Vec<DocumentType>), Problem> {
        let idl = Idl::read(&self.idl).map_err(|error| Problem::general(error.to_string()))?;
        let declared = self.types.iter().map(|(name, table)| {
            idl.document_type(name.get_ref(), &table.settings()).map_err(|cause| Problem::at(name, cause))
        });
        let declared = declared.collect::<Result<_, _>>()?;
        Ok((idl, declared))
    }

    pub async fn declare(&self, broker: &Broker) -> Result<(), Error> {
        for (name, settings) in &self.groups {
            let group = settings.group(name.get_ref()).map_err(Error::config)?;
            broker.assume_group(group).map_err(Error::config)?;
        }
        let (idl, types) = self.document_types().map_err(|problem| Error::Config(problem.message))?;
        broker.set_idl(idl);
        for declared in types {
            broker.assume_document_type(broker.keeping_shape(declared)).map_err(Error::config)?;
        }
        for (name, table) in &self.channels {
            let refused = |error| Error::Config(format!("cannot declare the channel {name}: {error}"));
            let ChannelSettings { qos, admin_properties } = table
                .settings(broker.options().can_store)
                .map_err(|problem| Error::Config(problem.message))?;
            let request = NewChannel { name: Some(name.to_string()), qos, admin_properties, owner: None };
            match broker.declare_channel(request).await {
                Ok(_) | Err(broker::Error::Elsewhere(_) | broker::Error::Moving) => {}
                Err(error) => return Err(refused(error)),
            }
        }
        Ok(())
    }
}

/// QoS and admin properties by name, in one table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Properties(BTreeMap<Spanned<String>, Scalar>);

impl Properties {
    /// `base` with these laid over it.
    pub(super) fn over(&self, base: &Qos) -> Result<Qos, Problem> {
        self.lay(self.settings()?, base)
    }

    /// A refusal is traced to the key that it is about, if that is in this table.
    fn lay(&self, settings: ChannelSettings, base: &Qos) -> Result<Qos, Problem> {
        let (mut qos, entries) = (base.clone(), self.entries()?);
        for (level, settings) in [(Level::Channel, settings.qos), (Level::Limits, settings.admin_properties)]
        {
            qos = qos.merged(&settings, QosContext::at(level)).map_err(|errors| {
                let is_refused = |setting: &Setting| errors.0.iter().any(|one| one.name == setting.name);
                match entries.iter().find(|(_, setting)| is_refused(setting)).or(entries.first()) {
                    Some((key, _)) => Problem::at(key, errors.to_string()),
                    None => Problem::general(errors.to_string()),
                }
            })?;
        }
        Ok(qos)
    }

    pub(super) fn settings(&self) -> Result<ChannelSettings, Problem> {
        Ok(ChannelSettings::of(self.entries()?.into_iter().map(|(_, setting)| setting)))
    }

    /// A property has several spellings. The one that was written last counts, as an override must.
    fn entries(&self) -> Result<Vec<(&Spanned<String>, Setting)>, Problem> {
        let mut written: Vec<_> = self.0.iter().collect();
        written.sort_by_key(|(key, _)| key.span().start);
        let mut entries = Vec::<(_, Setting)>::new();
        for (key, value) in written {
            let setting =
                value.setting(property_named(key)?.name()).map_err(|cause| Problem::at(key, cause))?;
            entries.retain(|(_, earlier)| earlier.name != setting.name);
            entries.push((key, setting));
        }
        Ok(entries)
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
    fn settings(&self, can_store: bool) -> Result<ChannelSettings, Problem> {
        Ok(self.qos.settings()?.persistent_by_default(can_store))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TypeTable {
    publishable: Option<bool>,
    storage: Option<StorageName>,
    fields: Option<BTreeMap<Spanned<String>, String>>,
    optional: Vec<String>,
    body: Option<String>,
    plain_any: bool,
}

impl TypeTable {
    fn settings(&self) -> TypeSettings {
        let Self { publishable, storage, fields, optional, body, plain_any } = self.clone();
        let fields = fields.map(|fields| {
            // A TOML table has no order, but its keys have places in the file.
            let mut written = Vec::from_iter(fields);
            written.sort_by_key(|(name, _)| name.span().start);
            written.into_iter().map(|(name, ty)| (name.into_inner(), ty.into())).collect()
        });
        let publishable = publishable.unwrap_or(true);
        TypeSettings { publishable, storage, fields, optional, body, plain_any, named_types: None }
    }
}
