//! The three factories. Those of event logs and notify logs are consumer admins too, for their own events.

use std::collections::BTreeSet;

use super::attributes::{read_full_action, read_thresholds, size_setting};
use super::{LogFamily, LogId, log_object};
use crate::access::{Right, Scope};
use crate::broker::{Channel, Error, NewChannel};
use crate::corba::Corba;
use crate::corba::dispatch::{Caller, Outcome, Target};
use crate::corba::faults::{no_such_object, no_such_operation, omg};
use crate::corba::interface::Interface;
use crate::corba::marshal::{write_ids, write_sequence};
use crate::model::{Level, LogSettings, ObjectRef, Offered, QosName, QosValue, Setting, Side};
use crate::orb::{Call, Fault, write_object};

impl Corba {
    /// Those of the whole cluster, by their channels' names.
    fn log_ids(&self, family: LogFamily) -> BTreeSet<LogId> {
        let named = self
            .broker
            .channel_ids()
            .into_iter()
            .filter_map(|id| LogFamily::of_channel_name(&self.label_of(id)));
        named.filter(|(own, _)| *own == family).map(|(_, id)| id).collect()
    }

    /// A log on another node is reached by its name.
    fn log_reference(
        &self,
        family: LogFamily,
        name: String,
        found: Result<Channel, Error>,
    ) -> Option<ObjectRef> {
        match found {
            Ok(channel) => log_object(&channel).map(|log| self.reference(log)),
            Err(Error::NoSuchChannel(_)) => None,
            Err(_) => Some(self.references.here().reference(
                Interface::Log(family).type_id(),
                name.into(),
                &self.nodes(),
            )),
        }
    }
}

impl Caller<'_> {
    pub async fn log_factory(&self, family: LogFamily, call: &mut Call<'_>) -> Outcome {
        let (corba, broker) = (self.corba, &self.corba.broker);
        let seen_name = |id| Some(family.channel_name(id)).filter(|name| self.principal.sees(name));
        let listed = || {
            corba.log_ids(family).into_iter().filter_map(|id| {
                let name = seen_name(id)?;
                let found = broker.find_channel(&name);
                Some((id, corba.log_reference(family, name, found)?))
            })
        };
        match call.operation {
            "list_logs_by_id" => write_ids(&mut call.out, listed().map(|(id, _)| id)),
            "list_logs" => write_sequence(&mut call.out, listed(), |out, (_, log)| {
                write_object(out, &log);
                Ok(())
            })?,
            "find_log" => {
                let mut log = None;
                if let Some(name) = seen_name(call.args.u32()?) {
                    let found = broker.locate_named(&name).await;
                    log = corba.log_reference(family, name, found);
                }
                write_object(&mut call.out, &log.unwrap_or_default());
            }
            "create" | "create_with_id" => self.create_log(family, call).await?,
            _ if family == LogFamily::Basic => return Err(no_such_operation()),
            _ => {
                let name = family.notice_channel();
                if !self.principal.sees(&name) {
                    self.principal.check(Right::Subscribe, Scope::channel(&name))?;
                }
                // Its consumers outlast a restart, as those of the logs do.
                let new = NewChannel::lasting(&name, broker);
                let channel = self.channel_on_demand(call.key, &name, Some(new)).await?;
                let uid =
                    channel.inspect(|view| view.find_admin(Side::Consumer, 0)).ok_or_else(no_such_object)?;
                self.admin(&Target { channel, uid }, Side::Consumer, call).await?;
            }
        }
        Ok(())
    }

    async fn create_log(&self, family: LogFamily, call: &mut Call<'_>) -> Outcome {
        let id = (call.operation == "create_with_id").then(|| call.args.u32()).transpose()?;
        let mut settings = LogSettings { halts: read_full_action(&mut call.args)?, ..LogSettings::default() };
        let max_size = call.args.u64()?;
        if family != LogFamily::Basic {
            settings.thresholds = read_thresholds(&mut call.args)?;
        }
        let mut properties = [Vec::new(), Vec::new()];
        if family == LogFamily::Notify {
            properties = [self.settings(&mut call.args)?, self.settings(&mut call.args)?];
        }
        let qos = &mut properties[0];
        let mut defaults = vec![size_setting(max_size), Setting::new(QosName::HistoryDuration, 0)];
        if !qos.contains(&Setting::new(QosName::ConnectionReliability, 0)) {
            defaults.extend(NewChannel::lasting("", &self.corba.broker).qos);
        }
        defaults.retain(|default| qos.iter().all(|given| given.name != default.name));
        qos.extend(defaults);
        self.corba.broker.place_channel().map_err(|error| self.corba.redirect(call.key, error))?;
        self.new_log(family, id, properties, settings, call).await.map(drop)
    }

    /// The copy has the log's settings, QoS and filter, and no records.
    pub(super) async fn copy_log(&self, family: LogFamily, log: &Channel, call: &mut Call<'_>) -> Outcome {
        let id = (call.operation == "copy_with_id").then(|| call.args.u32()).transpose()?;
        let qos = log.inspect(|view| view.channel().qos.clone());
        let setting = |(property, value): (QosName, QosValue)| match value {
            QosValue::Text(text) => {
                Setting { name: property.name().into(), value: Offered::Text(text.to_string()) }
            }
            other => Setting::new(property, other.number()),
        };
        let chosen = |level| {
            qos.list(level).filter(|&(property, _)| qos.set_at(property).is_some()).map(setting).collect()
        };
        let properties = [Level::Channel, Level::Limits].map(chosen);
        let copy = self.new_log(family, id, properties, log.log_status()?.settings, call).await?;
        if let Some(filter) = log.log_filter() {
            copy.administer().set_log_filter(Some(filter.header.uid)).await?;
        }
        Ok(())
    }

    /// Replies with the log, and with its id unless the client chose that.
    async fn new_log(
        &self,
        family: LogFamily,
        chosen: Option<LogId>,
        properties: [Vec<Setting>; 2],
        settings: LogSettings,
        call: &mut Call<'_>,
    ) -> Outcome<Channel> {
        let mut taken = self.corba.log_ids(family);
        let (log, id) = loop {
            let after_last = taken.last().and_then(|last| last.checked_add(1));
            let unused =
                || after_last.or_else(|| (1..=LogId::MAX).find(|id| !taken.contains(id))).unwrap_or_default();
            let id = chosen.unwrap_or_else(unused);
            let name = family.channel_name(id);
            self.may_create_channel(Some(&name))?;
            let create = |[qos, admin_properties]: [_; 2]| {
                let (name, owner) = (Some(name.clone()), self.owner());
                self.corba.broker.create_channel(NewChannel { name, owner, qos, admin_properties })
            };
            match self.leniently(properties.clone(), create).await {
                Err(Error::NameTaken(_)) if chosen.is_some() => {
                    return Err(Fault::user(omg!("DsLogAdmin/LogIdAlreadyExists")));
                }
                Err(Error::NameTaken(_)) => taken.insert(id),
                created => break (created?, id),
            };
        };
        if let Err(error) = log.administer().configure_log(|own| *own = settings).await {
            log.destroy().await.ok();
            return Err(error.into());
        }
        self.corba.log_notices.created(&log);
        write_object(&mut call.out, &self.corba.reference(family.log(&log)));
        if chosen.is_none() {
            call.out.u32(id);
        }
        Ok(log)
    }
}
