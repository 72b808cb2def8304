//! Describes a service before it starts.

use std::path::{Path, PathBuf};

use super::config::Sources;
use super::{Error, Server, Service};

/// The settings of a [`Server`]. Later calls override earlier ones, and all override the configuration file.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder(pub(crate) Sources);

impl Builder {
    /// Reads a TOML configuration file, as `cosnotify serve --config` does.
    pub fn config_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.0.file = Some(file.into());
        self
    }

    /// Stores persistent channels and events in this folder. Without one, the server refuses
    /// Persistent QoS and Guaranteed events.
    pub fn data_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.0.set_path("data_dir", folder.as_ref());
        self
    }

    /// Runs a service at `HOST:PORT`, where port 0 takes a free one. Once this is used, no other services run.
    pub fn listen(mut self, service: Service, address: impl ToString) -> Self {
        self.0.services.get_or_insert_default().push(service);
        self.0.set_text(service.name(), &format!("services.{service}.listen"), address.to_string());
        self
    }

    /// Lets services listen beyond loopback without an `authenticate` setting, open to anybody who can connect.
    pub fn allow_anonymous(mut self) -> Self {
        self.0.allow_anonymous = Service::ALL.into();
        self
    }

    /// Sets any key of the configuration by its dotted name. The value is TOML, and text needs no quotes.
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.0.set(key, key, value.to_string());
        self
    }

    /// Starts the service on threads of its own, and returns once it listens.
    pub async fn start(self) -> Result<Server, Error> {
        Server::start(self.0.load()?, self.0).await
    }
}
