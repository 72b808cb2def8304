//! The `[corba]` table of the configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::logs::LogFactories;
use crate::cdr::Wrapping;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// A corbaloc key of the factory, and the start of every statistic's name.
    pub factory_name: String,
    /// Further corbaloc keys of the factory.
    pub factory_keys: Vec<String>,
    /// Further corbaloc keys of channels, each with the channel's name.
    pub channel_keys: BTreeMap<String, String>,
    pub monitor_ior_file: Option<PathBuf>,
    pub log_factories: LogFactories,
    /// Whether a client may be called back over a connection that it opened.
    pub bidirectional: bool,
    /// Whether TAO's operations that stop the service do so.
    pub allow_shutdown: bool,
    /// From the `[compatibility]` table.
    #[serde(skip)]
    pub compatibility: CorbaCompatibility,
}

/// How the interfaces behave for the clients of a replaced service. The default is the OMG's behaviour.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CorbaCompatibility {
    pub wrapping: Wrapping,
    /// A property that cannot be set as it is given is taken by its plain meaning, or else left out.
    pub lenient_qos: bool,
    pub admin_qos: AdminQos,
    /// A consumer's `subscription_change` has no effect.
    pub ignore_subscriptions: bool,
}

/// Which of the properties that are set on an admin also reach the proxies that it already has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AdminQos {
    #[default]
    None,
    /// Those of the queue, which in TAO belongs to the admin.
    Queue,
    All,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            factory_name: "NotifyEventChannelFactory".into(),
            factory_keys: Vec::new(),
            channel_keys: BTreeMap::new(),
            monitor_ior_file: None,
            log_factories: LogFactories::default(),
            bidirectional: false,
            allow_shutdown: false,
            compatibility: CorbaCompatibility::default(),
        }
    }
}
