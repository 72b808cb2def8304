//! What a start line comes to: keys of the configuration, and the options that there is no key for.

use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};

use crate::cli::serve::Output;
use crate::net::{HostPort, Service};
use crate::server::Error;
use crate::server::config::{Config, Sources};

/// Looks up a variable of the environment.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Why a start line is refused.
pub(super) type Refusal = String;

pub(super) const NO_THREADS: &str = "threads are not tied to consumers or suppliers here";
pub(super) const NO_COUNTERPART: &str = "it tunes a part that this service does not have";
pub(super) const NOT_KNOWN: &str = "it is not known, and the replaced program passed over it too";
pub(super) const ONE_ENDPOINT: &str = "the service listens on one IIOP address, the first";

/// Whatever is not given is as the configuration has it or else, as in other ORBs, any interface and port.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Endpoint {
    pub origin: String,
    pub host: Option<String>,
    pub port: Option<u16>,
}

#[derive(Default)]
pub(super) struct Translation {
    pub sources: Sources,
    pub without_effect: Vec<(String, &'static str)>,
    pub endpoint: Option<Endpoint>,
    /// The port of `ssliop`, on the endpoint's host.
    pub tls_port: Option<u16>,
    /// References are to hold an IP address, not a host name.
    pub numeric_host: bool,
    pub daemon: bool,
    pub log_file: Option<PathBuf>,
    pub pid_file: Option<PathBuf>,
    pub output: Output,
}

impl Translation {
    pub fn over(mut sources: Sources) -> Self {
        // Sites run several of these programs on one machine, which cannot share a directory or a fixed port.
        sources.default_data_dir = None;
        sources.set_default("services.portmapper", "{ enabled = false }");
        // The replaced products admit anybody, so their start lines ask for that.
        sources.allow_anonymous.extend([Service::Iiop, Service::Ssliop]);
        Self { sources, ..Self::default() }
    }

    pub fn ignore(&mut self, option: impl Into<String>, why: &'static str) {
        self.without_effect.push((option.into(), why));
    }

    /// A number as TAO reads it: the digits that the text starts with, or else 0.
    pub fn leading_number(&mut self, option: &str, text: &str) -> u64 {
        let text = text.trim();
        let (digits, rest) =
            text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
        if !rest.is_empty() {
            self.ignore(format!("{rest:?} in {option} {text}"), "only the leading digits count, as in TAO");
        }
        digits.parse().unwrap_or(0)
    }

    pub fn listen(&mut self, endpoint: Endpoint) {
        match self.endpoint {
            None => self.endpoint = Some(endpoint),
            Some(_) => self.ignore(endpoint.origin, ONE_ENDPOINT),
        }
    }

    /// Declares a channel that, like those of clients, is as reliable as `default_qos` says. Returns its key.
    pub fn channel(&mut self, origin: &str, name: &str, reliabilities: [&str; 2]) -> Result<String, Refusal> {
        if name.is_empty() || name.contains('"') || name.parse::<u64>().is_ok() {
            return Err(format!("{origin}: {name:?} cannot be a channel's name"));
        }
        let key = format!("channels.\"{name}\"");
        for (property, value) in ["ConnectionReliability", "EventReliability"].into_iter().zip(reliabilities)
        {
            self.sources.set_default(&format!("{key}.qos.{property}"), value);
        }
        Ok(key)
    }

    /// Settles the addresses, which depend on the rest of the configuration.
    pub fn finish(&mut self) -> Result<Config, Error> {
        let config = self.sources.load()?;
        let Endpoint { origin, host, port } = self.endpoint.clone().unwrap_or_default();
        let table = config.table(Service::Iiop);
        let host = host.as_deref().or(config.chosen_host(&table)).unwrap_or("0.0.0.0").to_owned();
        let ports =
            [(Service::Iiop, port.or(table.listen.port).or(Some(0))), (Service::Ssliop, self.tls_port)];
        for (service, port) in ports.into_iter().filter(|(_, port)| port.is_some()) {
            let address = HostPort { host: host.clone(), port };
            self.sources.set_text(&origin, &format!("services.{service}.listen"), address.to_string());
        }
        if let Some(address) = self.numeric_host.then(|| numeric(&host)).flatten() {
            self.sources.set_default("advertise", &quoted(&address));
        }
        self.sources.load()
    }
}

/// For all interfaces, the address of this machine's name, unless only this machine could use it.
fn numeric(host: &str) -> Option<String> {
    let is_everywhere = matches!(host, "0.0.0.0" | "::");
    let name = if is_everywhere { machine_name() } else { host.to_owned() };
    let addresses = (name.as_str(), 0).to_socket_addrs().ok()?.map(|address| address.ip());
    let usable = addresses.filter(|address| !(is_everywhere && address.is_loopback()));
    usable.min_by_key(|address| address.is_ipv6()).map(|address| address.to_string())
}

pub(super) fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// `[HOST][:[PORT]]`, as both ORBs write it.
pub(super) fn endpoint(origin: &str, address: &str) -> Result<Endpoint, Refusal> {
    let (host, port) = match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    let port = Some(port).filter(|port| !port.is_empty()).map(str::parse).transpose();
    let port = port.map_err(|_| format!("{origin}: {address:?} is not HOST:PORT"))?;
    Ok(Endpoint {
        origin: origin.to_owned(),
        host: Some(host.to_owned()).filter(|host| !host.is_empty()),
        port,
    })
}

/// A TOML string.
pub(super) fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A TOML list of strings.
pub(super) fn listed(items: impl IntoIterator<Item = String>) -> String {
    toml::Value::from(items.into_iter().collect::<Vec<_>>()).to_string()
}

pub(super) fn number(option: &str, value: &str) -> Result<u64, Refusal> {
    value.trim().parse().map_err(|_| format!("{option} takes a whole number, not {value:?}"))
}

pub(super) fn switch(option: &str, value: &str) -> Result<bool, Refusal> {
    match value.trim() {
        "0" => Ok(false),
        "1" => Ok(true),
        _ => Err(format!("{option} takes 0 or 1, not {value:?}")),
    }
}

pub(super) fn value_of(option: &str, words: &mut impl Iterator<Item = String>) -> Result<String, Refusal> {
    words.next().ok_or_else(|| format!("{option} needs a value"))
}

/// Whether a list of names, separated by white space, has this one in any letter case.
pub(super) fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known.eq_ignore_ascii_case(name))
}

/// Reads a file as editors save it. Old ones have Latin-1 in their comments.
pub(super) fn read(file: &Path) -> Result<String, Refusal> {
    let bytes = std::fs::read(file).map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
    let text =
        crate::data::decode_text(&bytes).unwrap_or_else(|_| bytes.into_iter().map(char::from).collect());
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
