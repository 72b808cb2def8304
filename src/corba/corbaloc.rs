//! The plain-text keys of `corbaloc:` URLs.
//!
//! A request to one is forwarded to the full reference, which has the version and the code sets that a URL lacks.

use super::Corba;
use super::dispatch::{Caller, Outcome};
use super::faults::no_such_object;
use super::interface::Interface;
use super::key::Object;
use super::logs::{LogFamily, log_object};
use super::naming;
use crate::broker::{Channel, Error, NewChannel};

/// As clients of JacORB, TAO, omniNotify and REDHAWK expect.
const FACTORY_KEYS: [&str; 6] = [
    "NotificationService",
    "TypedNotificationService",
    "NotifyEventChannelFactory",
    "ChannelFactory",
    "EventService",
    "EventChannelFactory",
];
const MONITOR_KEY: &str = "TAO_MonitorAndControl";
/// omniNotify and TAO start with a channel. Here it is created when it is first asked for.
const DEFAULT_CHANNELS: [&str; 2] = ["EventChannel", "NotifyEventChannel"];

impl Corba {
    /// The factory, the monitor or the Naming Service, whose keys no channel's name can take over.
    pub(super) fn fixed_object(&self, name: &str) -> Option<Object> {
        let settings = &self.settings;
        if FACTORY_KEYS.contains(&name)
            || name == settings.factory_name
            || settings.factory_keys.iter().any(|key| key == name)
        {
            return Some(Object::FACTORY);
        }
        // A channel that had such a name before there were logs keeps it.
        if let Some(family) = LogFamily::of_key(name)
            && matches!(self.broker.find_channel(self.channel_name(name)), Err(Error::NoSuchChannel(_)))
        {
            return Some(family.factory());
        }
        if name == naming::KEY && self.naming.plan.serve {
            return Some(naming::ROOT);
        }
        (name == MONITOR_KEY || name.strip_prefix("MC_") == Some(&settings.factory_name))
            .then_some(Object::MONITOR)
    }

    pub(super) async fn knows_name(&self, key: &[u8]) -> bool {
        let Ok(name) = str::from_utf8(key) else { return false };
        let channel = self.channel_name(name);
        self.fixed_object(name).is_some()
            || self.creates(channel)
            || !matches!(self.broker.locate_named(channel).await, Err(Error::NoSuchChannel(_)))
    }

    fn channel_name<'a>(&'a self, key: &'a str) -> &'a str {
        self.settings.channel_keys.get(key).map_or(key, String::as_str)
    }

    fn creates(&self, name: &str) -> bool {
        DEFAULT_CHANNELS.contains(&name) && self.broker.options().create_on_first_use
    }
}

impl Caller<'_> {
    pub async fn look_up_name(&self, key: &[u8]) -> Outcome<Object> {
        let name = str::from_utf8(key).map_err(|_| no_such_object())?;
        if let Some(object) = self.corba.fixed_object(name) {
            return Ok(object);
        }
        let name = self.corba.channel_name(name);
        let channel =
            self.channel_on_demand(key, name, self.corba.creates(name).then(NewChannel::default)).await?;
        let plain = Object { interface: Interface::Channel, channel: channel.id(), uid: channel.uid() };
        Ok(log_object(&channel).unwrap_or(plain))
    }

    /// The channel of this name, for a request to `key`. With `new`, it is made like that on first use.
    pub async fn channel_on_demand(
        &self,
        key: &[u8],
        name: &str,
        new: Option<NewChannel>,
    ) -> Outcome<Channel> {
        let broker = &self.corba.broker;
        let channel = match broker.locate_named(name).await {
            Err(Error::NoSuchChannel(_))
                if let Some(new) = new
                    && self.principal.sees(name) =>
            {
                match broker.create_channel(NewChannel { name: Some(name.into()), ..new }).await {
                    Err(Error::NameTaken(_)) => broker.locate_named(name).await,
                    created => created,
                }
            }
            found => found,
        };
        let channel = channel.map_err(|error| self.corba.redirect(key, error))?;
        self.require_sight(&channel)?;
        Ok(channel)
    }
}
