//! `postgres://` URLs, with the TLS parameters that libpq has and the driver lacks.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use super::error::with_causes;
use crate::net::tls::{ClientTls, TlsOptions};
use crate::store::{Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_PORT: u16 = 5432;

/// Where a database is and how to log in. Neither `Display` nor `Debug` shows the password.
#[derive(Clone, Debug)]
pub(crate) struct PostgresUrl {
    pub(super) config: Box<Config>,
    tls: TlsOptions,
    verify: bool,
}

impl PostgresUrl {
    pub fn parse(url: &str) -> Result<Self> {
        Self::read(url).map_err(|cause| StoreError::Unusable(format!("the PostgreSQL URL is wrong: {cause}")))
    }

    fn read(url: &str) -> Result<Self, String> {
        if url.matches('@').count() > 1 {
            return Err("write an @ in a name or a password as %40".into());
        }
        let after_login = url.find('@').unwrap_or(0);
        let (base, query) =
            url.split_at(url[after_login..].find('?').map_or(url.len(), |at| after_login + at));
        let (mut mode, mut ca, mut certificate, mut key) = (String::from("prefer"), None, None, None);
        let mut others = Vec::new();
        for parameter in query.trim_start_matches('?').split('&').filter(|text| !text.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or("a parameter has no value")?;
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "sslmode" => mode = value,
                "sslrootcert" => ca = Some(value),
                "sslcert" => certificate = Some(PathBuf::from(value)),
                "sslkey" => key = Some(PathBuf::from(value)),
                _ => others.push(parameter),
            }
        }
        let mut config: Config =
            format!("{base}?{}", others.join("&")).parse().map_err(|e| with_causes(&e))?;
        config.ssl_mode(match mode.as_str() {
            "disable" => SslMode::Disable,
            "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into()),
        });
        let identity = match (certificate, key) {
            (None, Some(_)) => return Err("sslkey needs sslcert".into()),
            (certificate, key) => certificate.map(|chain| (chain.clone(), key.unwrap_or(chain))),
        };
        let verify = mode.starts_with("verify") || ca.is_some();
        let ca = ca.filter(|file| file != "system").map(PathBuf::from);
        let tls = TlsOptions { ca, identity, ignore_host_name: mode != "verify-full" };
        Ok(Self { config: Box::new(with_defaults(config)?), tls, verify })
    }

    pub(super) fn tls(&self) -> Result<ClientTls> {
        let tls = if self.verify { ClientTls::new(&self.tls) } else { ClientTls::trusting_anyone(&self.tls) };
        tls.map_err(|error| StoreError::Unusable(error.to_string()))
    }
}

fn with_defaults(mut config: Config) -> Result<Config, String> {
    if config.get_hosts().is_empty() {
        return Err("it names no host".into());
    }
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("cosnotify");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    // Of several hosts, that picks the primary.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    Ok(config)
}

impl fmt::Display for PostgresUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(place, host)| {
            let port = ports.get(place).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(path) => format!("{}:{port}", path.display()),
            }
        });
        let database = self.config.get_dbname().unwrap_or_default();
        write!(out, "postgres://{}/{database}", hosts.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_parameters_mean_what_they_do_in_libpq() {
        for (query, mode, verify, any_host) in [
            ("", SslMode::Prefer, false, true),
            ("?sslmode=disable&connect_timeout=9", SslMode::Disable, false, true),
            ("?sslmode=require", SslMode::Require, false, true),
            ("?sslmode=require&sslrootcert=ca.pem", SslMode::Require, true, true),
            ("?sslmode=verify-full", SslMode::Require, true, false),
        ] {
            let url = PostgresUrl::parse(&format!("postgres://ann:a?b@one,two:6000/events{query}")).unwrap();
            let found = (url.config.get_ssl_mode(), url.verify, url.tls.ignore_host_name);
            assert_eq!(found, (mode, verify, any_host), "{query}");
            assert_eq!(url.config.get_password(), Some(&b"a?b"[..]));
            assert_eq!(url.to_string(), "postgres://one:5432,two:6000/events");
        }
    }

    #[test]
    fn a_wrong_url_is_explained_without_its_password() {
        for (url, cause) in [
            ("postgres://ann:hunter2@db:port/events", "port"),
            ("postgres://ann:x@hunter2@db/events", "%40"),
            ("postgres://ann:hunter2/events", "port"),
            ("postgres://ann:hunter2@/events", "no host"),
            ("postgres://ann:hunter2@db/events?sslmode=always", "sslmode"),
            ("postgres://ann:hunter2@db/events?colour=red", "colour"),
            ("postgres://ann:hunter2@db/events?sslkey=key.pem", "sslcert"),
        ] {
            let message = PostgresUrl::parse(url).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
        assert!(
            !format!("{:?}", PostgresUrl::parse("postgres://ann:hunter2@db").unwrap()).contains("hunter2")
        );
    }
}
