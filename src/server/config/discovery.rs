//! How CORBA clients find the service and its channels, and how it finds the services that it bridges to.

use std::path::Path;

use serde::Deserialize;

use super::Config;
use super::problem::{Problem, unknown};
use crate::corba::{self, Announced, BridgeSettings, Locator, Name, NamingPlan};
use crate::net::Service;

/// The ids and kinds that clients of omniNotify, REDHAWK and JacORB look for.
const OTHER_FACTORY_NAMES: [(&str, &str); 4] = [
    ("ChannelFactory", "ChannelFactory"),
    ("EventChannelFactory", ""),
    ("NotificationService", ""),
    ("TypedNotificationService", ""),
];
/// omniNotify's clients expect this channel's kind to equal its id.
const OMNINOTIFY_CHANNEL: &str = "EventChannel";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct NamingTable {
    url: Option<Locator>,
    serve: Option<bool>,
    factory: Option<Vec<Name>>,
    monitor: Option<Vec<Name>>,
}

impl Config {
    pub(super) fn check_discovery(&self) -> Result<(), Problem> {
        let serves_corba =
            self.enabled().any(|(service, _)| matches!(service, Service::Iiop | Service::Ssliop));
        if self.naming.url.is_some() && !serves_corba {
            return Err(Problem::general(
                "there is nothing to register in naming.url without iiop or ssliop",
            ));
        }
        let channels: Vec<_> = self.channels.keys().map(|name| name.get_ref().as_str()).collect();
        for (name, bridge) in &self.bridges {
            let is_twin =
                |other: &BridgeSettings| other.channel == bridge.channel && other.remote == bridge.remote;
            if !channels.contains(&bridge.channel.as_str()) {
                let cause = unknown("channel", &bridge.channel, &channels);
                return Err(Problem::at(name, format!("a bridge needs a declared channel: {cause}")));
            } else if bridge.receives() && !serves_corba {
                return Err(Problem::at(
                    name,
                    "a bridge receives through iiop or ssliop, and neither is enabled",
                ));
            } else if self.bridges.values().filter(|other| is_twin(other)).count() > 1 {
                return Err(Problem::at(name, "two bridges between the same channels would echo; keep one"));
            }
        }
        Ok(())
    }

    pub fn naming_plan(&self) -> NamingPlan {
        let NamingTable { url, serve, factory, monitor } = self.naming.clone();
        let own = &self.corba.factory_name;
        // A site that names its factories has several, and they must not compete for the usual names.
        let others = OTHER_FACTORY_NAMES.iter().filter(|_| *own == corba::Settings::default().factory_name);
        let usual =
            [Name::simple(own, "")].into_iter().chain(others.map(|(id, kind)| Name::simple(id, kind)));
        let has_usual_names = factory.is_none() && *own == corba::Settings::default().factory_name;
        let mut names = vec![
            (factory.unwrap_or_else(|| usual.collect()), Announced::Factory),
            (monitor.unwrap_or_else(|| vec![Name::simple(&format!("MC_{own}"), "")]), Announced::Monitor),
        ];
        // The site may still run TAO's logging services, so only names that it lists are taken from those.
        let mut yielding = Vec::new();
        for (family, table) in self.corba.log_factories.each() {
            let usual = Vec::from_iter(has_usual_names.then(|| Name::simple(family.factory_name(), "")));
            yielding.extend(usual.iter().filter(|_| table.naming.is_none()).cloned());
            names.push((table.naming.clone().unwrap_or(usual), Announced::LogFactory(family)));
        }
        for (name, table) in &self.channels {
            let name = name.get_ref();
            let kinds = [""].into_iter().chain((name == OMNINOTIFY_CHANNEL).then_some(OMNINOTIFY_CHANNEL));
            let usual = || kinds.map(|kind| Name::simple(name, kind)).collect();
            names.push((table.naming.clone().unwrap_or_else(usual), Announced::Channel(name.clone())));
        }
        let each =
            |(names, what): (Vec<Name>, Announced)| names.into_iter().map(move |name| (name, what.clone()));
        NamingPlan {
            serve: serve.unwrap_or(true),
            url,
            yielding,
            bindings: names.into_iter().flat_map(each).collect(),
        }
    }

    pub fn bridges(&self) -> Vec<(String, BridgeSettings)> {
        self.bridges.iter().map(|(name, bridge)| (name.get_ref().clone(), bridge.clone())).collect()
    }

    /// The factory's comes last, since scripts wait for that one and then read the others.
    pub fn ior_files(&self) -> impl Iterator<Item = (&Path, Announced)> {
        let channels = self
            .channels
            .iter()
            .map(|(name, table)| (&table.ior_file, Announced::Channel(name.get_ref().clone())));
        let fixed =
            [(&self.corba.monitor_ior_file, Announced::Monitor), (&self.ior_file, Announced::Factory)];
        let logs = self
            .corba
            .log_factories
            .each()
            .map(|(family, table)| (&table.ior_file, Announced::LogFactory(family)));
        channels.chain(logs).chain(fixed).filter_map(|(file, what)| Some((file.as_deref()?, what)))
    }
}
