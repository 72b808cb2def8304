//! JacORB's `ntfy`: its flags and its properties.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use java_properties::PropertiesIter;

use super::translation::{
    Endpoint, NO_COUNTERPART, Refusal, Translation, Variables, endpoint, is_among, listed, number, read,
    value_of,
};
use crate::cli::serve::Output;
use crate::corba::Name;
use crate::net::HostPort;

pub(super) const USAGE: &str = "\
cosnotify, in place of JacORB's Notification Service.

  -port PORT               the IIOP port
  -writeIOR FILE           write the factory's reference there
  -printIOR, -printCorbaloc
  -registerName ID[.KIND]  register the factory in the Naming Service
  -typed                   accepted; list the interfaces' files under [idl] in the configuration
  -channels N              start with N channels
  -DNAME=VALUE             set a property, over those of jacorb.properties

Properties that have no effect are logged.
COSNOTIFY_CONFIG names a configuration file for all that they cannot say.";

const MAIN_CLASS: &str = "org.jacorb.notification.ConsoleMain";
const PREFIX: &str = "jacorb.notification.";
const MAX_START_CHANNELS: u64 = 1000;
/// Each property under the prefix that is a key here, with its unit.
const KEYS: [(&str, &str, &str); 10] = [
    ("ior_file", "ior_file", ""),
    ("max_events_per_consumer", "default_qos.MaxEventsPerConsumer", ""),
    ("max_batch_size", "default_qos.MaximumBatchSize", ""),
    ("order_policy", "default_qos.OrderPolicy", ""),
    ("discard_policy", "default_qos.DiscardPolicy", ""),
    ("consumer.max_number", "default_qos.MaxConsumers", ""),
    ("supplier.max_number", "default_qos.MaxSuppliers", ""),
    ("admin.max_queue_length", "default_qos.MaxQueueLength", ""),
    ("supplier.poll_intervall", "default_qos.PullInterval", "ms"),
    ("consumer.backout_interval", "default_qos.ReconnectInterval", "ms"),
];
/// Those that are `on` or `off`.
const SWITCHES: [(&str, &str); 4] = [
    ("start_time_supported", "default_qos.StartTimeSupported"),
    ("stop_time_supported", "default_qos.StopTimeSupported"),
    ("admin.reject_new_events", "default_qos.RejectNewEvents"),
    ("proxy.destroy_causes_disconnect", "compatibility.disconnect_callbacks"),
];
const DEFAULTS: [(&str, &str); 9] = [
    ("compatibility.eager_batches", "true"),
    ("compatibility.ignore_subscriptions", "true"),
    ("compatibility.retries", "always"),
    ("default_qos.MaxReconnectAttempts", "2"),
    ("default_qos.ReconnectInterval", "2s"),
    ("default_qos.MaxEventsPerConsumer", "100"),
    ("default_qos.DiscardPolicy", "Priority"),
    ("default_qos.PacingInterval", "0"),
    ("default_qos.PullInterval", "1s"),
];

/// By name: where it was set, and its value.
#[derive(Default)]
struct Properties(BTreeMap<String, (String, String)>);

/// `home` is where JacORB's own script would have found its installation.
pub(super) fn translate(
    words: Vec<String>,
    home: Option<&Path>,
    variables: Variables<'_>,
    into: &mut Translation,
) -> Result<(), Refusal> {
    DEFAULTS.iter().for_each(|(key, value)| into.sources.set_default(key, value));
    let (mut given, mut class_path) = (Properties::default(), variables("CLASSPATH"));
    let mut words = words.into_iter();
    while let Some(flag) = words.next() {
        let mut value = || value_of(&flag, &mut words);
        let mut set = |name: &str, value: &str| given.set(&flag, &format!("{PREFIX}{name}"), value);
        match flag.as_str() {
            "-printIOR" => set("print_ior", "on"),
            "-printCorbaloc" => set("print_corbaloc", "on"),
            "-typed" => set("enable_typed_channel", "on"),
            "-channels" => set("start_channels", &value()?),
            "-writeIOR" => set("ior_file", &value()?),
            "-registerName" => {
                let name = value()?;
                let (id, kind) = name.split_once('.').unwrap_or((&name, ""));
                set("register_name.id", id);
                set("register_name.kind", kind);
            }
            "-port" => given.set(&flag, "OAPort", &value()?),
            "-cp" | "-classpath" => class_path = Some(value()?),
            MAIN_CLASS => {}
            _ if flag.starts_with("-D") => {
                let (name, value) = flag["-D".len()..].split_once('=').unwrap_or((&flag["-D".len()..], ""));
                given.set(&format!("-D{name}"), name, value);
            }
            _ if flag.starts_with("-X") || is_among("-server -client -ea", &flag) => {
                into.ignore(flag, "there is no Java machine");
            }
            _ if flag.starts_with('-') => return Err(format!("unknown flag {flag}; -help lists the flags")),
            _ => return Err(format!("{flag}: only {MAIN_CLASS} is replaced")),
        }
    }
    let mut properties = given.over_files(home, &class_path.unwrap_or_default(), variables)?;
    properties.listen(into)?;
    properties.secure(into)?;
    properties.announce(into)?;
    properties.apply(into)
}

impl Properties {
    fn set(&mut self, origin: &str, name: &str, value: &str) {
        self.0.insert(name.to_owned(), (origin.to_owned(), value.trim().to_owned()));
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    /// Its origin and its value. What is never taken has no effect.
    fn take(&mut self, name: &str) -> Option<(String, String)> {
        self.0.remove(name).filter(|(_, value)| !value.is_empty())
    }

    fn take_own(&mut self, name: &str) -> Option<(String, String)> {
        self.take(&format!("{PREFIX}{name}"))
    }

    /// Lays these over the files, which are read in JacORB's order. A missing one is no mistake there.
    fn over_files(
        self,
        home: Option<&Path>,
        class_path: &str,
        variables: Variables<'_>,
    ) -> Result<Self, Refusal> {
        // JacORB's script leaves an empty entry, the working directory, in the class path.
        let folders = || class_path.split(':').chain([""]).map(Path::new);
        let on_class_path =
            |name: &str| folders().map(|folder| folder.join(name)).find(|file| file.is_file());
        let mut all = Self::default();
        all.read_file(variables("HOME").map(|home| Path::new(&home).join("orb.properties")))?;
        all.read_file(on_class_path("orb.properties"))?;
        let value = |all: &Self, name| self.value(name).or(all.value(name)).map(String::from);
        let name = format!("{}.properties", value(&all, "ORBid").as_deref().unwrap_or("jacorb"));
        let homes = [
            value(&all, "jacorb.home").map(PathBuf::from),
            home.map(Path::to_owned),
            variables("JACORB_HOME").map(PathBuf::from),
        ];
        let in_home =
            || homes.iter().flatten().map(|home| home.join("etc").join(&name)).find(|file| file.is_file());
        all.read_file(
            value(&all, "jacorb.config.dir").map(|folder| Path::new(&folder).join(&name)).or_else(in_home),
        )?;
        all.read_file(on_class_path(&name))?;
        for file in value(&all, "custom.props").unwrap_or_default().split(',') {
            all.read_file(Some(file.trim().into()))?;
        }
        all.0.extend(self.0);
        all.0.retain(|name, _| !is_among("ORBid jacorb.home jacorb.config.dir custom.props", name));
        Ok(all)
    }

    fn read_file(&mut self, file: Option<PathBuf>) -> Result<(), Refusal> {
        let Some(file) = file.filter(|file| file.is_file()) else { return Ok(()) };
        let text = read(&file)?;
        PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
            .read_into(|name, value| self.set(&format!("{}: {name}", file.display()), &name, &value))
            .map_err(|cause| format!("{}: {cause}", file.display()))
    }

    /// An address that is given whole as `iiop://HOST:PORT`, or else in two parts.
    fn take_address(&mut self, [whole, host, port]: [&str; 3]) -> Result<Option<Endpoint>, Refusal> {
        if let Some((origin, url)) = self.take(whole) {
            return endpoint(&origin, url.strip_prefix("iiop://").unwrap_or(&url)).map(Some);
        }
        let (host, port) = (self.take(host), self.take(port));
        let Some((origin, _)) = port.as_ref().or(host.as_ref()) else { return Ok(None) };
        let port = port.as_ref().map_or("", |(_, port)| port);
        Ok(Some(Endpoint {
            host: host.clone().map(|(_, host)| host),
            ..endpoint(origin, &format!(":{port}"))?
        }))
    }

    fn listen(&mut self, into: &mut Translation) -> Result<(), Refusal> {
        into.endpoint = self.take_address(["OAAddress", "OAIAddr", "OAPort"])?;
        into.numeric_host = !is_on(self.take("jacorb.dns.enable"));
        let proxy = ["jacorb.ior_proxy_address", "jacorb.ior_proxy_host", "jacorb.ior_proxy_port"];
        if let Some(Endpoint { origin, host, port }) = self.take_address(proxy)? {
            let address = HostPort { host: host.unwrap_or_default(), port };
            into.sources.set_text(&origin, "advertise", address.to_string());
        }
        Ok(())
    }

    /// Carrying on without the TLS that a site had would put its events in the clear.
    fn secure(&mut self, into: &mut Translation) -> Result<(), Refusal> {
        let Some((origin, _)) =
            self.take("jacorb.security.support_ssl").filter(|given| is_on(Some(given.clone())))
        else {
            return Ok(());
        };
        if !into.sources.has("tls.certificate_file") {
            return Err(format!(
                "{origin}: a Java keystore cannot be read; set tls.certificate_file in the file that COSNOTIFY_CONFIG names"
            ));
        }
        into.tls_port =
            self.take_address(["", "", "OASSLPort"])?.and_then(|address| address.port).or(Some(0));
        // CORBA's association options, in hexadecimal.
        const NO_PROTECTION: u16 = 0x01;
        const TRUST_IN_CLIENT: u16 = 0x40;
        let (origin, required) =
            self.take("jacorb.security.ssl.server.required_options").unwrap_or((origin, "0".into()));
        let required =
            u16::from_str_radix(&required, 16).map_err(|_| format!("{origin} takes a hexadecimal number"))?;
        if required > NO_PROTECTION {
            into.sources.set(&origin, "services.iiop.enabled", "false");
        }
        if required & TRUST_IN_CLIENT != 0 {
            into.sources.set_text(&origin, "services.ssliop.client_certificates", "required");
        }
        Ok(())
    }

    /// Takes the properties by which clients find the factory and its channels.
    fn announce(&mut self, into: &mut Translation) -> Result<(), Refusal> {
        let (ior, corbaloc) = (is_on(self.take_own("print_ior")), is_on(self.take_own("print_corbaloc")));
        if ior || corbaloc {
            into.output = Output::Factory { ior, corbaloc };
        }
        let kind = self.take_own("register_name.kind").unwrap_or_default().1;
        if let Some((origin, id)) = self.take_own("register_name.id") {
            into.sources.set(&origin, "naming.factory", listed([Name::simple(&id, &kind).to_string()]));
            into.sources.set_default("naming.monitor", "[]");
            let default =
                self.take("ORBDefaultInitRef").map(|(origin, url)| (origin, format!("{url}/NameService")));
            match self.take("ORBInitRef.NameService").or(default) {
                // Java writes a file's URL with one slash.
                Some((origin, url)) if url.starts_with("file:/") && !url.starts_with("file://") => {
                    into.sources.set_text(&origin, "naming.url", url.replacen("file:", "file://", 1));
                }
                Some((origin, url)) => into.sources.set_text(&origin, "naming.url", url),
                None if into.sources.has("naming.url") => {}
                None => into.ignore(origin, "no Naming Service is named; the built-in one serves"),
            }
        }
        let Some((origin, count)) = self.take_own("start_channels") else { return Ok(()) };
        let count = number(&origin, &count)?;
        if count > MAX_START_CHANNELS {
            return Err(format!("{origin} takes at most {MAX_START_CHANNELS}"));
        }
        // New channels get their ids in the order of their names.
        for index in 0..count {
            let key = into.channel(&origin, &format!("channel-{index:03}"), ["0", "0"])?;
            into.sources.set_default(&format!("{key}.naming"), "[]");
        }
        Ok(())
    }

    fn apply(mut self, into: &mut Translation) -> Result<(), Refusal> {
        // The one factory is the typed one too.
        self.take_own("enable_typed_channel");
        for (name, key, unit) in KEYS {
            if let Some((origin, value)) = self.take_own(name) {
                into.sources.set_text(&origin, key, value + unit);
            }
        }
        for (name, key) in SWITCHES {
            if let Some(given) = self.take_own(name) {
                into.sources.set(&given.0.clone(), key, is_on(Some(given)).to_string());
            }
        }
        if let Some((origin, tries)) = self.take_own("consumer.error_threshold") {
            match number(&origin, &tries)? {
                0 | 1 => into.sources.set_text(&origin, "compatibility.retries", "persistent_connections"),
                tries => {
                    into.sources.set(&origin, "default_qos.MaxReconnectAttempts", (tries - 1).to_string())
                }
            }
        }
        if is_on(self.take_own("enable_gc"))
            && let Some((origin, interval)) = self.take_own("filter.dead_interval")
        {
            into.sources.set_text(&origin, "cleanup.unattached_filters", interval + "ms");
        }
        if let Some((origin, _)) = self.take("jacorb.log.default.verbosity").filter(|(_, level)| level == "4")
        {
            into.sources.set_text(&origin, "log_level", "debug");
        }
        into.log_file = self.take("jacorb.logfile").map(|(_, file)| file.into());
        // A site's file is often JacORB's template, with a hundred settings of the ORB.
        let (own, others): (Vec<_>, Vec<_>) =
            self.0.into_iter().partition(|(name, _)| name.starts_with(PREFIX));
        own.into_iter().for_each(|(_, (origin, _))| into.ignore(origin, NO_COUNTERPART));
        if !others.is_empty() {
            into.ignore(
                others.into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(" "),
                NO_COUNTERPART,
            );
        }
        Ok(())
    }
}

fn is_on(property: Option<(String, String)>) -> bool {
    property.is_some_and(|(_, value)| is_among("on true", &value))
}
