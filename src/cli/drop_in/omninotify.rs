//! omniNotify's `notifd`: its flags and its parameters.

use std::collections::BTreeMap;
use std::path::Path;

use super::omniorb::Orb;
use super::translation::{
    NO_COUNTERPART, NO_THREADS, NOT_KNOWN, Refusal, Translation, Variables, listed, number, quoted, read,
    value_of,
};
use crate::corba::Name;

pub(super) const USAGE: &str = "\
cosnotify, in place of omniNotify's notifd.

  -n            do not register in the Naming Service
  -c FILE       read parameters from a file of NAME VALUE lines
  -DNAME=VALUE  set a parameter
  -ORBendPoint giop:tcp:HOST:PORT
  -ORBInitRef NameService=URL

Other options of omniNotify and omniORB are accepted, and logged if they have no effect.
COSNOTIFY_CONFIG names a configuration file for all that they cannot say.";

/// Each parameter that is a key here, with its unit. One without a unit is a bare number.
const KEYS: [(&str, &str, &str); 22] = [
    ("EventReliability", "default_qos.EventReliability", ""),
    ("ConnectionReliability", "default_qos.ConnectionReliability", ""),
    ("Priority", "default_qos.Priority", ""),
    ("Timeout", "default_qos.Timeout", "ms"),
    ("StartTimeSupported", "default_qos.StartTimeSupported", ""),
    ("StopTimeSupported", "default_qos.StopTimeSupported", ""),
    ("OrderPolicy", "default_qos.OrderPolicy", ""),
    ("DiscardPolicy", "default_qos.DiscardPolicy", ""),
    ("PacingInterval", "default_qos.PacingInterval", "ms"),
    ("MaxEventsPerConsumer", "default_qos.MaxEventsPerConsumer", ""),
    ("MaximumBatchSize", "default_qos.MaximumBatchSize", ""),
    ("MaxQueueLength", "default_qos.MaxQueueLength", ""),
    ("MaxConsumers", "default_qos.MaxConsumers", ""),
    ("MaxSuppliers", "default_qos.MaxSuppliers", ""),
    ("RejectNewEvents", "default_qos.RejectNewEvents", ""),
    ("OutgoingTimeout", "default_qos.DeliveryTimeout", "ms"),
    ("PullEventPeriod", "default_qos.PullInterval", "ms"),
    ("IncomingTimeout", "request_timeout", "ms"),
    ("DeadConProxyInterval", "default_qos.MaxInactivityInterval", "s"),
    ("DeadOtherProxyInterval", "cleanup.unconnected_proxies", "s"),
    ("DeadAdminInterval", "cleanup.empty_admins", "s"),
    ("DeadFilterInterval", "cleanup.unattached_filters", "s"),
];
/// Those that act together with others.
const COMBINED: [&str; 7] = [
    "ChannelFactoryName",
    "DefaultChannelName",
    "FactoryIORFileName",
    "ChannelIORFileName",
    "ObjectGCPeriod",
    "NumOChangeThreads",
    "NumSChangeThreads",
];
const THREADS: [&str; 5] =
    ["NumAdminGroups", "NumAdminThreads", "NumProxyThreads", "NumPushThreads", "NumPullThreads"];
const UNUSED: [&str; 5] =
    ["QueueGCPeriod", "DeadChanInterval", "LocalClockInaccLo", "LocalClockInaccHi", "LocalClockTDF"];
const COMPATIBILITY: [(&str, &str); 12] = [
    ("compatibility.ignore_unfiltered_under_or", "true"),
    ("compatibility.disconnect_callbacks", "false"),
    ("compatibility.wrapping", "always"),
    ("compatibility.admin_qos_for_proxies", "all"),
    ("compatibility.default_consumer_admin_operator", "or"),
    ("compatibility.default_supplier_admin_operator", "or"),
    ("default_qos.OrderPolicy", "Any"),
    ("default_qos.MaximumBatchSize", "8"),
    ("default_qos.StartTimeSupported", "false"),
    ("default_qos.StopTimeSupported", "false"),
    ("default_qos.RejectNewEvents", "true"),
    ("default_qos.DeliveryTimeout", "10s"),
];

/// By name: where it was set, and its value.
#[derive(Default)]
struct Parameters(BTreeMap<String, (String, String)>);

pub(super) fn translate(
    words: Vec<String>,
    variables: Variables<'_>,
    into: &mut Translation,
) -> Result<(), Refusal> {
    COMPATIBILITY.iter().for_each(|(key, value)| into.sources.set_default(key, value));
    let (mut parameters, mut orb) = (Parameters::default(), Orb::default());
    let (mut words, mut definitions, mut registers) = (words.into_iter(), Vec::new(), true);
    while let Some(flag) = words.next() {
        match flag.as_str() {
            "-n" => registers = false,
            "-c" => parameters.read_file(&value_of(&flag, &mut words)?)?,
            "-i" => into.ignore(flag, "`cosnotify console` takes the place of the interactive mode"),
            _ if flag.starts_with("-D") => definitions.push(flag),
            _ if flag.starts_with("-ORB") => orb.read(&flag, &mut words)?,
            _ => into.ignore(flag, NOT_KNOWN),
        }
    }
    // The environment overrides the file, and the flags override both.
    for name in KEYS.iter().map(|(name, ..)| name).chain(&COMBINED) {
        if let Some(value) = variables(name) {
            parameters.set(format!("the variable {name}"), name, &value)?;
        }
    }
    for flag in definitions {
        match flag["-D".len()..].split_once('=').ok_or_else(|| format!("{flag}: expected -DNAME=VALUE"))? {
            ("CONFIGFILE", file) => parameters.read_file(file)?,
            (name, value) => parameters.set(format!("-D{name}"), name, value)?,
        }
    }
    orb.apply(variables, registers, into)?;
    parameters.apply(into)
}

impl Parameters {
    fn read_file(&mut self, file: &str) -> Result<(), Refusal> {
        for (line, number) in read(Path::new(file))?.lines().map(str::trim).zip(1..) {
            if !line.is_empty() && !line.starts_with('#') {
                let (name, value) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
                self.set(format!("{file}, line {number}: {name}"), name, value)?;
            }
        }
        Ok(())
    }

    fn set(&mut self, origin: String, name: &str, value: &str) -> Result<(), Refusal> {
        let mut known = KEYS.iter().map(|(name, ..)| name).chain(&COMBINED).chain(&THREADS).chain(&UNUSED);
        if !known.any(|known| *known == name) && !is_about_logs(name) {
            return Err(format!("{origin} is not a parameter of omniNotify"));
        } else if value.trim().is_empty() {
            return Err(format!("{origin} needs a value"));
        }
        self.0.insert(name.to_owned(), (origin, value.trim().to_owned()));
        Ok(())
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|(_, value)| value.as_str())
    }

    fn apply(mut self, into: &mut Translation) -> Result<(), Refusal> {
        self.announce(into)?;
        let is_zero = |name| self.value(name) == Some("0");
        let (collects, updates) =
            (!is_zero("ObjectGCPeriod"), !is_zero("NumOChangeThreads") || !is_zero("NumSChangeThreads"));
        for (name, (origin, value)) in self.0 {
            match KEYS.iter().find(|(known, ..)| *known == name) {
                Some(_) if name.starts_with("Dead") && !collects => {
                    into.ignore(origin, "ObjectGCPeriod is 0")
                }
                Some((_, key, "")) => into.sources.set_text(&origin, key, value),
                Some((_, key, unit)) => {
                    into.sources.set_text(&origin, key, format!("{}{unit}", number(&origin, &value)?))
                }
                None if name.ends_with("ChangeThreads") && !updates => {
                    into.sources.set(&origin, "compatibility.updates", "false");
                }
                None if name.starts_with("Num") => into.ignore(origin, NO_THREADS),
                None if name == "ObjectGCPeriod" && !collects => {}
                None if is_about_logs(&name) => {
                    into.ignore(origin, "the log is on standard error; see log_level")
                }
                None => into.ignore(origin, NO_COUNTERPART),
            }
        }
        Ok(())
    }

    /// Takes the parameters by which clients find the factory and the channel.
    fn announce(&mut self, into: &mut Translation) -> Result<(), Refusal> {
        let factory = self.take("ChannelFactoryName", "corba.factory_name", "ChannelFactory", into);
        self.take("FactoryIORFileName", "ior_file", "/tmp/rdifact.ior", into);
        let (origin, name) =
            self.0.remove("DefaultChannelName").unwrap_or_else(|| (String::new(), "EventChannel".into()));
        let reliabilities =
            ["ConnectionReliability", "EventReliability"].map(|name| self.value(name).unwrap_or("0"));
        let channel = into.channel(&origin, &name, reliabilities)?;
        self.take("ChannelIORFileName", &format!("{channel}.ior_file"), "/tmp/rdichan.ior", into);
        into.sources.set_default("corba.channel_keys.EventChannel", &quoted(&name));
        for (key, name) in [("naming.factory", factory), (&format!("{channel}.naming"), name)] {
            into.sources.set_default(key, &listed([Name::simple(&name, &name).to_string()]));
        }
        into.sources.set_default("naming.monitor", "[]");
        Ok(())
    }

    fn take(&mut self, name: &str, key: &str, default: &str, into: &mut Translation) -> String {
        into.sources.set_default(key, &quoted(default));
        let given = self.0.remove(name).inspect(|(origin, value)| into.sources.set_text(origin, key, value));
        given.map_or_else(|| default.to_owned(), |(_, value)| value)
    }
}

fn is_about_logs(name: &str) -> bool {
    name.starts_with("Debug") || name.starts_with("Report")
}
