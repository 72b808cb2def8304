//! The `[services.NAME]` and `[tls]` tables.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::values::{Address, Interval};
use crate::access::{Grant, Method, Network, ServiceRules};
use crate::net::Service;
use crate::server::pool::{Model, Threads};

const DEFAULT_MAX_CONNECTIONS: usize = 20_000;
const DEFAULT_MAX_SIDE_CONNECTIONS: usize = 1_000;
const DEFAULT_MAX_DEDICATED_THREADS: usize = 1_000;
const DEFAULT_PING_INTERVAL: Interval = Interval::seconds(120);
const DEFAULT_THREAD_IDLE_TIMEOUT: Interval = Interval::seconds(60);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServiceTable {
    pub enabled: Option<bool>,
    pub listen: Address,
    pub advertise: Address,
    max_connections: Option<NonZeroUsize>,
    ping_interval: Option<Interval>,
    pub client_certificates: Option<Spanned<ClientCertificates>>,
    pub authenticate: Option<Spanned<Vec<Method>>>,
    pub allow_from: Option<Vec<Network>>,
    pub users: Option<Vec<Spanned<String>>>,
    pub anonymous: Option<Spanned<Vec<Grant>>>,
    pub channel: Option<Spanned<String>>,
    pub threads: ThreadsTable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ClientCertificates {
    Off,
    Optional,
    Required,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ThreadsTable {
    model: Model,
    pub min: Option<Spanned<usize>>,
    max: Option<NonZeroUsize>,
    idle_timeout: Option<Interval>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TlsTable {
    pub certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub check_callback_host: bool,
}

impl TlsTable {
    /// The files of the certificate chain and of its key.
    pub fn identity(&self) -> Option<(PathBuf, PathBuf)> {
        let certificate = self.certificate_file.clone()?;
        Some((certificate.clone(), self.key_file.clone().unwrap_or(certificate)))
    }

    pub fn files(&self) -> Vec<PathBuf> {
        [&self.certificate_file, &self.key_file, &self.ca_file].into_iter().flatten().cloned().collect()
    }
}

impl ServiceTable {
    /// Those that are not found through the port mapper or the data directory have a fixed one.
    pub fn port(&self, service: Service) -> u16 {
        self.listen.port.unwrap_or(match service {
            Service::Iiop => 6809,
            Service::Ssliop => 6810,
            Service::Http => 7680,
            Service::Https => 7643,
            Service::Mqtt => 1883,
            Service::Mqtts => 8883,
            Service::PortMapper => crate::net::port_mapper::DEFAULT_PORT,
            Service::Native | Service::SslNative | Service::Admin | Service::SslAdmin => 0,
        })
    }

    pub fn max_connections(&self, service: Service) -> usize {
        let carries_events = !service.is_admin() && service != Service::PortMapper;
        let default = if carries_events { DEFAULT_MAX_CONNECTIONS } else { DEFAULT_MAX_SIDE_CONNECTIONS };
        self.max_connections.map_or(default, NonZeroUsize::get)
    }

    pub fn requires_certificate(&self) -> bool {
        self.client_certificates.as_ref().is_some_and(|mode| *mode.get_ref() == ClientCertificates::Required)
    }

    pub fn ping_interval(&self) -> Option<Duration> {
        self.ping_interval.unwrap_or(DEFAULT_PING_INTERVAL).nonzero()
    }

    pub fn threads(&self) -> Threads {
        let ThreadsTable { model, min, max, idle_timeout } = &self.threads;
        let min = min.as_ref().map_or(1, |min| *min.get_ref());
        let usual_max = match model {
            Model::Shared => std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            Model::Dedicated => DEFAULT_MAX_DEDICATED_THREADS,
        };
        Threads {
            model: *model,
            min,
            max: max.map_or(usual_max.max(min), NonZeroUsize::get),
            idle_timeout: idle_timeout.unwrap_or(DEFAULT_THREAD_IDLE_TIMEOUT).or_never(),
        }
    }

    pub fn rules(&self) -> ServiceRules {
        ServiceRules {
            authenticate: self.authenticate.clone().map(Spanned::into_inner),
            allow_from: self.allow_from.clone(),
            users: self.users.as_ref().map(|users| users.iter().map(|name| name.get_ref().clone()).collect()),
            anonymous: self.anonymous.clone().map(Spanned::into_inner),
            requires_certificate: self.requires_certificate(),
        }
    }
}
