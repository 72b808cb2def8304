//! The Telecom Log Service. A log is a channel with history, whose name says which factory has it and under which id.

mod attributes;
mod factory;
mod iterators;
mod notices;
mod query;
mod records;

use std::path::PathBuf;
use std::sync::LazyLock;

use serde::Deserialize;

pub(super) use self::iterators::Iterators;
pub(super) use self::notices::Notices;
pub(super) use self::records::push_fault;
use super::Name;
use super::dispatch::{Caller, Outcome, Target};
use super::faults::no_such_operation;
use super::interface::Interface;
use super::key::Object;
use crate::broker::Channel;
use crate::idl::Idl;
use crate::model::{Any, Value};
use crate::orb::{Call, write_object};

type LogId = u32;

/// Which of the three factories, each of which numbers its own logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogFamily {
    Basic,
    Event,
    Notify,
}

/// The `[corba.log_factories]` table of the configuration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LogFactories {
    basic: LogFactorySettings,
    event: LogFactorySettings,
    notify: LogFactorySettings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LogFactorySettings {
    pub naming: Option<Vec<Name>>,
    pub ior_file: Option<PathBuf>,
}

impl LogFactories {
    pub fn each(&self) -> impl Iterator<Item = (LogFamily, &LogFactorySettings)> {
        LogFamily::ALL.into_iter().zip([&self.basic, &self.event, &self.notify])
    }
}

impl LogFamily {
    pub const ALL: [Self; 3] = [Self::Basic, Self::Event, Self::Notify];

    /// As in the configuration and in channels' names.
    pub fn word(self) -> &'static str {
        ["basic", "event", "notify"][self as usize]
    }

    /// The factory's corbaloc key, and its usual name in the Naming Service.
    pub fn factory_name(self) -> &'static str {
        ["BasicLogFactory", "EventLogFactory", "NotifyLogFactory"][self as usize]
    }

    /// TAO's keys end in `Service`.
    pub(super) fn of_key(key: &str) -> Option<Self> {
        let stem = key.strip_suffix("Factory").or(key.strip_suffix("Service"));
        Self::ALL.into_iter().find(|family| family.factory_name().strip_suffix("Factory") == stem)
    }

    pub(super) fn factory(self) -> Object {
        Object { interface: Interface::LogFactory(self), ..Object::FACTORY }
    }

    fn channel_name(self, id: LogId) -> String {
        format!("{}-log-{id}", self.word())
    }

    /// The channel that carries the factory's own events.
    fn notice_channel(self) -> String {
        format!("{}-log-factory", self.word())
    }

    fn of_channel_name(name: &str) -> Option<(Self, LogId)> {
        let id = name.rsplit('-').next()?.parse().ok()?;
        Self::ALL.into_iter().find(|family| family.channel_name(id) == name).map(|family| (family, id))
    }

    fn log(self, channel: &Channel) -> Object {
        Object { interface: Interface::Log(self), channel: channel.id(), uid: channel.uid() }
    }
}

/// `None` unless the channel is a log.
pub(super) fn log_object(channel: &Channel) -> Option<Object> {
    let (family, _) = LogFamily::of_channel_name(channel.name()?)?;
    channel.is_log().then(|| family.log(channel))
}

/// A value of a type that the service's IDL declares.
fn declared(name: &str, value: Value) -> Any {
    static IDL: LazyLock<Idl> = LazyLock::new(|| {
        Idl::parse("logs", "#include <DsLogNotification.idl>").expect("the tests read the standard files")
    });
    Any { ty: IDL.types.get(name).expect("the tests use each type"), value }
}

fn structure(members: impl IntoIterator<Item = Value>) -> Value {
    Value::Struct(members.into_iter().map(|value| ("".into(), value)).collect())
}

fn integer(number: impl Into<i128>) -> Value {
    Value::Integer(number.into())
}

impl Caller<'_> {
    pub async fn log(&self, family: LogFamily, target: &Target, call: &mut Call<'_>) -> Outcome {
        let log = &target.channel;
        if matches!(call.operation, "write_records" | "write_recordlist" | "flush") {
            return self.write_records(log, call).await;
        }
        self.require_sight(log)?;
        // Whoever has written reads that back. A failure is for `flush` to report.
        log.await_writes().await.ok();
        let operation = call.operation;
        match operation {
            "id" => call.out.u32(log.name().and_then(LogFamily::of_channel_name).map_or(0, |(_, id)| id)),
            "my_factory" => write_object(&mut call.out, &self.corba.reference(family.factory())),
            "copy" | "copy_with_id" => self.copy_log(family, log, call).await?,
            "query" | "retrieve" | "match" | "get_record_attribute" => self.read_records(log, call).await?,
            "delete_records" | "delete_records_by_id" | "set_record_attribute" | "set_records_attribute" => {
                self.change_records(log, call).await?;
            }
            "get_filter" | "set_filter" if family == LogFamily::Notify => self.log_filter(log, call).await?,
            _ if self.log_attribute(log, call).await? => {}
            _ if family != LogFamily::Basic || operation == "destroy" => self.channel(target, call).await?,
            _ => return Err(no_such_operation()),
        }
        Ok(())
    }
}
