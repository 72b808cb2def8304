//! The configuration. To add a key, add a field here and describe it in `example.toml`; a flag for it is one
//! line in `cli/serve.rs`.

mod check;
mod cluster;
mod compatibility;
mod declarations;
mod discovery;
mod problem;
mod services;
mod source;
mod values;
mod webhooks;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use compatibility::{CleanupTable, CompatibilityTable};
use declarations::{ChannelTable, Properties, TypeTable};
pub(crate) use services::{ClientCertificates, ServiceTable, TlsTable};
pub(crate) use source::{Sources, VARIABLE_PREFIX};
use values::{Address, Interval, Size};

use crate::access::secret::TokenHash;
use crate::access::{Caps, Destination, Grant, LOCAL_ADMIN, Policy, User};
use crate::broker;
use crate::client::FactorySettings;
use crate::model::Qos;
use crate::model::written::GroupSettings;
use crate::net::{HostPort, Service};

pub(crate) const EXAMPLE: &str = include_str!("example.toml");
const DEFAULT_SERVICES: [Service; 4] = [Service::Iiop, Service::Native, Service::Admin, Service::PortMapper];

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub instance: Option<Spanned<String>>,
    pub data_dir: Option<PathBuf>,
    store: Option<Spanned<String>>,
    node: Option<Spanned<String>>,
    lease: Option<Spanned<Interval>>,
    pub ior_file: Option<PathBuf>,
    bind: Option<Spanned<Address>>,
    pub advertise: Address,
    pub log_format: LogFormat,
    pub log_level: LogLevel,
    max_memory: Option<Spanned<Size>>,
    pub max_message_size: Size,
    pub request_timeout: Interval,
    pub drain_timeout: Interval,
    allow_callbacks: Option<Vec<Destination>>,
    pub allowed_origins: Vec<crate::http::AllowedOrigin>,
    services: BTreeMap<Service, ServiceTable>,
    pub tls: TlsTable,
    pub corba: crate::corba::Settings,
    naming: discovery::NamingTable,
    bridges: BTreeMap<Spanned<String>, crate::corba::BridgeSettings>,
    webhooks: BTreeMap<Spanned<String>, webhooks::WebhookTable>,
    users: BTreeMap<Spanned<String>, User>,
    caps: Caps,
    compatibility: CompatibilityTable,
    cleanup: CleanupTable,
    create_channels: bool,
    default_qos: Properties,
    channels: BTreeMap<Spanned<String>, ChannelTable>,
    groups: BTreeMap<Spanned<String>, GroupSettings<Spanned<String>>>,
    idl: crate::idl::Sources,
    types: BTreeMap<Spanned<String>, TypeTable>,
    /// Clients read these from the same file. Here they are only checked.
    pub factories: BTreeMap<String, FactorySettings>,
    /// What `--services` lists.
    #[serde(skip)]
    only: Option<Vec<Service>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            instance: None,
            data_dir: None,
            store: None,
            node: None,
            lease: None,
            ior_file: None,
            bind: None,
            advertise: Address::default(),
            log_format: LogFormat::Text,
            log_level: LogLevel::Info,
            max_memory: None,
            max_message_size: Size(64 << 20),
            request_timeout: Interval::seconds(30),
            drain_timeout: Interval::seconds(5),
            allow_callbacks: None,
            allowed_origins: Vec::new(),
            services: BTreeMap::new(),
            tls: TlsTable::default(),
            corba: Default::default(),
            naming: Default::default(),
            bridges: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            users: BTreeMap::new(),
            caps: Caps::default(),
            compatibility: CompatibilityTable::default(),
            cleanup: CleanupTable::default(),
            create_channels: true,
            default_qos: Properties::default(),
            channels: BTreeMap::new(),
            groups: BTreeMap::new(),
            idl: Default::default(),
            types: BTreeMap::new(),
            factories: BTreeMap::new(),
            only: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

impl Config {
    pub fn instance(&self) -> &str {
        self.instance.as_ref().map_or("cosnotify", |name| name.get_ref())
    }

    /// The services to start. Mentioning one in the configuration enables it.
    pub fn enabled(&self) -> impl Iterator<Item = (Service, ServiceTable)> {
        let runs = |service: &Service| match (&self.only, self.services.get(service)) {
            (Some(only), _) => only.contains(service),
            (None, Some(table)) => table.enabled.unwrap_or(true),
            (None, None) => DEFAULT_SERVICES.contains(service),
        };
        Service::ALL.into_iter().filter(runs).map(|service| (service, self.table(service)))
    }

    pub fn table(&self, service: Service) -> ServiceTable {
        self.services.get(&service).cloned().unwrap_or_default()
    }

    pub fn bind_address(&self, service: Service, table: &ServiceTable) -> HostPort {
        let host = self.chosen_host(table).unwrap_or("127.0.0.1");
        HostPort { host: host.to_owned(), port: Some(table.port(service)) }
    }

    pub fn chosen_host<'a>(&'a self, table: &'a ServiceTable) -> Option<&'a str> {
        let common = self.bind.as_ref().and_then(|bind| bind.get_ref().host.as_deref());
        table.listen.host.as_deref().or(common)
    }

    pub fn broker_options(&self, endpoints: &[super::Endpoint]) -> broker::Options {
        broker::Options {
            max_memory: self
                .max_memory
                .as_ref()
                .map_or(broker::Options::default().max_memory, |size| size.get_ref().0),
            default_qos: self.default_qos.over(&Qos::default()).unwrap_or_default(),
            spill_dir: Some(self.data_dir.clone().unwrap_or_else(std::env::temp_dir)),
            can_store: self.store_location().is_some(),
            create_on_first_use: self.create_channels,
            membership: self.membership(endpoints),
            compatibility: self.compatibility.compatibility(&self.cleanup),
        }
    }

    pub fn policy(&self, admin_token: Option<&str>) -> Policy {
        let users = self.users.iter().map(|(name, user)| (name.get_ref().clone(), user.clone()));
        let local_admin = admin_token.map(|token| {
            let user = User {
                tokens: vec![TokenHash::of(token)],
                allow: vec![Grant::everything()],
                ..User::default()
            };
            (LOCAL_ADMIN.to_owned(), user)
        });
        Policy {
            users: users.chain(local_admin).collect(),
            services: self.services.iter().map(|(&service, table)| (service, table.rules())).collect(),
            caps: self.caps,
            callbacks: self.allow_callbacks.clone(),
        }
    }
}
