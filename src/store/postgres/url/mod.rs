//! What a `postgres://` URL means. It is read as libpq reads it, and what cannot be honoured is refused.

mod password_file;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::ProtocolVersion;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};

use self::syntax::{Environment, Parameters, described};
use super::tls::{TlsSettings, Trust};
use crate::net::HostPort;
use crate::store::{Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 5432;
/// Where Linux distributions have the server's socket, and where PostgreSQL's own build has it.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// Parameters that ask for what the driver lacks: the values that ask for nothing, and what to do instead.
const UNSUPPORTED: &[(&str, &[&str], &str)] = &[
    ("gssencmode", &["disable", "prefer"], "encrypt with sslmode=verify-full"),
    ("min_protocol_version", &["3.0"], "leave it out"),
    ("replication", &["0", "false", "no", "off"], "leave it out"),
    ("require_auth", &[], "use channel_binding=require, which insists on SCRAM"),
    ("requirepeer", &[], "keep the socket in a folder that only the server can write to"),
    ("service", &[], "put the service's parameters in the URL"),
    ("sslcertmode", &["allow", "disable"], "have pg_hba.conf ask for the certificate"),
    ("sslcrl", &[], "give sslrootcert only the authorities that are still trusted"),
    ("sslcrldir", &[], "give sslrootcert only the authorities that are still trusted"),
    ("sslpassword", &[], "decrypt the key with `openssl pkey`"),
];

/// Where a database is and how to log in. Neither `Display` nor `Debug` shows a password.
#[derive(Clone)]
pub(crate) struct PostgresUrl(pub(super) Arc<Settings>);

pub(super) struct Settings {
    pub hosts: Vec<Host>,
    /// What holds for every host.
    pub config: Config,
    /// For reaching one address and logging in there.
    pub timeout: Duration,
    /// What is tried at each address, in turn.
    pub encryption: &'static [SslMode],
    pub tls: TlsSettings,
    /// The kinds of server that `target_session_attrs` accepts, the best first.
    pub targets: &'static [Target],
}

pub(super) struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub name: String,
    /// Stands in for looking the name up.
    pub address: Option<IpAddr>,
    pub port: u16,
    pub password: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl PostgresUrl {
    pub fn parse(url: &str) -> Result<Self> {
        let settings = Settings::read(url, &|name| std::env::var(name).ok());
        let wrong = |cause| StoreError::Unusable(format!("the PostgreSQL URL is wrong: {cause}"));
        Ok(Self(Arc::new(settings.map_err(wrong)?)))
    }
}

impl Settings {
    fn read(url: &str, environment: Environment<'_>) -> Result<Self, String> {
        let given = Parameters::read(url, environment)?;
        for (name, harmless, remedy) in UNSUPPORTED {
            if given.get(name).is_some_and(|value| !harmless.contains(&value)) {
                return Err(format!("{} asks for what is not supported; {remedy}", described(name)));
            }
        }
        let home = environment("HOME").map(PathBuf::from);
        let (mode, config) = (mode(&given)?, config(&given)?);
        let direct = config.get_ssl_negotiation() == SslNegotiation::Direct;
        if direct && mode < Mode::Require {
            return Err("sslnegotiation=direct needs sslmode=require or stronger".into());
        }
        let mut hosts = hosts(&given)?;
        let file = given.get("passfile").map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(".pgpass")));
        let user = given.get("user").map(String::from).or_else(|| environment("USER")).unwrap_or_default();
        for host in &mut hosts {
            let name = if SOCKET_FOLDERS.contains(&&*host.name) { "localhost" } else { &host.name };
            let entry = [name, &host.port.to_string(), given.get("dbname").unwrap_or(&user), &user];
            host.password = match (given.get("password"), &file) {
                (None, Some(file)) => password_file::look_up(file, entry)?,
                (password, _) => password.map(Into::into),
            };
        }
        let targets: &[(_, &[_])] = &[
            ("any", &[Target::Any]),
            ("read-write", &[Target::ReadWrite]),
            ("read-only", &[Target::ReadOnly]),
            ("primary", &[Target::Primary]),
            ("standby", &[Target::Standby]),
            ("prefer-standby", &[Target::Standby, Target::Any]),
        ];
        Ok(Self {
            hosts,
            config,
            timeout: seconds(&given, "connect_timeout")?.unwrap_or(CONNECT_TIMEOUT),
            encryption: match mode {
                Mode::Disable => &[SslMode::Disable],
                Mode::Allow => &[SslMode::Disable, SslMode::Require],
                Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
                _ => &[SslMode::Require],
            },
            tls: tls(&given, mode, home.as_deref())?,
            targets: given
                .choice("target_session_attrs", targets)?
                .unwrap_or(&[Target::Primary, Target::Any]),
        })
    }
}

fn mode(given: &Parameters) -> Result<Mode, String> {
    let modes = [
        ("disable", Mode::Disable),
        ("allow", Mode::Allow),
        ("prefer", Mode::Prefer),
        ("require", Mode::Require),
        ("verify-ca", Mode::VerifyCa),
        ("verify-full", Mode::VerifyFull),
    ];
    match (given.choice("sslmode", &modes)?, given.get("sslrootcert")) {
        (None | Some(Mode::VerifyFull), Some("system")) => Ok(Mode::VerifyFull),
        (_, Some("system")) => {
            Err("sslrootcert=system needs sslmode=verify-full, as anybody can get such a certificate".into())
        }
        (None, _) if given.get("requiressl") == Some("1") => Ok(Mode::Require),
        (mode, _) => Ok(mode.unwrap_or(Mode::Prefer)),
    }
}

fn seconds(given: &Parameters, name: &str) -> Result<Option<Duration>, String> {
    Ok(positive(given, name)?.map(|count| Duration::from_secs(count.into())))
}

/// Zero and less stand for the default.
fn positive(given: &Parameters, name: &str) -> Result<Option<u32>, String> {
    Ok(given.number(name)?.filter(|&number| number > 0).map(i32::cast_unsigned))
}

fn config(given: &Parameters) -> Result<Config, String> {
    let mut config = Config::new();
    given.get("user").map(|user| config.user(user));
    given.get("dbname").map(|name| config.dbname(name));
    given.get("options").map(|options| config.options(options));
    let application = given.get("application_name").or(given.get("fallback_application_name"));
    config.application_name(application.unwrap_or("cosnotify"));
    config.keepalives(given.number("keepalives")? != Some(0));
    seconds(given, "keepalives_idle")?.map(|time| config.keepalives_idle(time));
    seconds(given, "keepalives_interval")?.map(|time| config.keepalives_interval(time));
    let retries = positive(given, "keepalives_count")?.or(positive(given, "keepalives_retries")?);
    retries.map(|count| config.keepalives_retries(count));
    positive(given, "tcp_user_timeout")?
        .map(|time| config.tcp_user_timeout(Duration::from_millis(time.into())));
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    given.choice("channel_binding", &bindings)?.map(|binding| config.channel_binding(binding));
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    given.choice("sslnegotiation", &negotiations)?.map(|way| config.ssl_negotiation(way));
    Ok(config)
}

fn hosts(given: &Parameters) -> Result<Vec<Host>, String> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|name| given.list(name));
    let count = names.len().max(addresses.len()).max(1);
    if ![names.len(), addresses.len()].iter().all(|length| [0, count].contains(length)) {
        return Err("host and hostaddr must be lists of the same length".into());
    } else if ports.len() > 1 && ports.len() != count {
        return Err("give one port, or one for each host".into());
    }
    let host = |place: usize| {
        let [name, address, port] =
            [names.get(place), addresses.get(place), ports.get(place).or(ports.first())]
                .map(|text| text.copied().filter(|text| !text.is_empty()));
        let port = port.map_or(Some(DEFAULT_PORT), |text| text.trim().parse().ok().filter(|&port| port != 0));
        let [usual, other] = SOCKET_FOLDERS;
        let socket = if Path::new(usual).is_dir() { usual } else { other };
        if name.is_some_and(|name| name.starts_with('@')) {
            return Err("abstract Unix sockets are not supported; give the socket's folder");
        }
        Ok(Host {
            name: name.or(address).unwrap_or(socket).into(),
            address: address.map(str::parse).transpose().map_err(|_| "hostaddr must be an IP address")?,
            port: port.ok_or("a port must be a number from 1 to 65535")?,
            password: None,
        })
    };
    Ok((0..count).map(host).collect::<Result<_, _>>()?)
}

fn tls(given: &Parameters, mode: Mode, home: Option<&Path>) -> Result<TlsSettings, String> {
    let usual = |name: &str| Some(home?.join(".postgresql").join(name)).filter(|file| file.exists());
    let file = |parameter, name| given.get(parameter).map(PathBuf::from).or_else(|| usual(name));
    let trust = match file("sslrootcert", "root.crt") {
        _ if mode == Mode::Disable => Trust::Anyone,
        Some(file) if file == Path::new("system") => Trust::System,
        Some(_) if usual("root.crl").is_some() => {
            return Err("revocation lists are not supported; move ~/.postgresql/root.crl away".into());
        }
        Some(file) => Trust::File { file, check_host: mode == Mode::VerifyFull },
        None if mode >= Mode::VerifyCa => Trust::System,
        None => Trust::Anyone,
    };
    let identity = match file("sslcert", "postgresql.crt") {
        _ if mode == Mode::Disable || given.get("sslcertmode") == Some("disable") => None,
        None if given.get("sslkey").is_some() => return Err("sslkey needs sslcert".into()),
        chain => chain.map(|chain| (chain.clone(), file("sslkey", "postgresql.key").unwrap_or(chain))),
    };
    let versions = [
        ("TLSv1", ProtocolVersion::TLSv1_0),
        ("TLSv1.1", ProtocolVersion::TLSv1_1),
        ("TLSv1.2", ProtocolVersion::TLSv1_2),
        ("TLSv1.3", ProtocolVersion::TLSv1_3),
    ];
    let bound = |name, default| Ok::<_, String>(given.choice(name, &versions)?.map_or(default, u16::from));
    let allowed = bound("ssl_min_protocol_version", 0)?..=bound("ssl_max_protocol_version", u16::MAX)?;
    let spoken = rustls::ALL_VERSIONS.iter().copied();
    let versions: Vec<_> = spoken.filter(|one| allowed.contains(&u16::from(one.version))).collect();
    if versions.is_empty() {
        return Err("the ssl_…_protocol_version bounds must allow TLSv1.2 or TLSv1.3".into());
    }
    Ok(TlsSettings { trust, identity, versions, send_host_name: given.number("sslsni")? != Some(0) })
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        HostPort { host: self.name.clone(), port: Some(self.port) }.fmt(out)
    }
}

impl fmt::Display for PostgresUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.0.hosts.iter().map(Host::to_string).collect();
        write!(out, "postgres://{}/{}", hosts.join(","), self.0.config.get_dbname().unwrap_or_default())
    }
}

impl fmt::Debug for PostgresUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
