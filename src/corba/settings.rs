//! The `[corba]` table of the configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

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
    /// Whether a client may be called back over a connection that it opened.
    pub bidirectional: bool,
    /// Whether TAO's operations that stop the service do so.
    pub allow_shutdown: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            factory_name: "NotifyEventChannelFactory".into(),
            factory_keys: Vec::new(),
            channel_keys: BTreeMap::new(),
            monitor_ior_file: None,
            bidirectional: false,
            allow_shutdown: false,
        }
    }
}
