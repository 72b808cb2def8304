//! Connection factories: named sets of connection settings.

mod address;
mod settings;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) use address::{Address, Route, TRANSPORTS};
pub(crate) use settings::FactorySettings;
pub(super) use settings::Secret;

use super::{Client, Error, Result};

/// How to reach a service, and what to do when it cannot be reached.
///
/// ```
/// # fn main() -> cosnotify::client::Result<()> {
/// use std::time::Duration;
/// use cosnotify::client::ConnectionFactory;
///
/// let factory = ConnectionFactory::from_url("hub-a,hub-b?order=random")?.retry_interval(Duration::from_secs(1));
/// let client = factory.client();
/// # Ok(()) }
/// ```
///
/// The default factory asks the port mapper of this machine.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConnectionFactory(FactorySettings);

impl ConnectionFactory {
    /// Reads `ADDRESS[,ADDRESS][?SETTING=VALUE[&SETTING=VALUE]]`.
    ///
    /// An address is `HOST[:PORT][/SERVICE]` for a port mapper, or `tcp://`, `tls://`, `http://` or `https://`
    /// and `HOST:PORT`. The settings are named like this type's methods, and their values are percent-decoded.
    pub fn from_url(url: &str) -> Result<Self> {
        Self::default().url(url)
    }

    /// Reads the table `[factories.NAME]` of a TOML file, which may be the service's own configuration.
    pub fn from_file(file: impl AsRef<Path>, name: &str) -> Result<Self> {
        let file = file.as_ref();
        let settings = FactorySettings::load(file, name);
        settings.map(Self).map_err(|cause| Error::Settings(format!("{}: {cause}", file.display())))
    }

    /// Replaces the address list, and whichever settings the URL names.
    pub fn url(mut self, url: &str) -> Result<Self> {
        self.0.apply_url(url).map_err(Error::Settings)?;
        Ok(self)
    }

    fn with(mut self, change: impl FnOnce(&mut FactorySettings)) -> Self {
        change(&mut self.0);
        self
    }

    /// Tries the addresses in a random order, not as listed. In a URL or a file: `order=random`.
    pub fn random_order(self) -> Self {
        self.with(|settings| settings.random_order = true)
    }

    /// How often to go through the address list, at least once. By default a first connection gets one round, and
    /// a lost one is tried for ever.
    pub fn rounds(self, rounds: u32) -> Self {
        self.with(|settings| settings.rounds = Some(rounds.max(1)))
    }

    /// How often to try each address in a round. The default and the least is 1.
    pub fn attempts(self, attempts: u32) -> Self {
        self.with(|settings| settings.attempts = attempts.max(1))
    }

    /// The wait between attempts, and between rounds. The default is 3 s.
    pub fn retry_interval(self, interval: Duration) -> Self {
        self.with(|settings| settings.retry_interval = interval)
    }

    /// Whether a lost connection is restored. It is by default.
    pub fn reconnect(self, reconnect: bool) -> Self {
        self.with(|settings| settings.reconnect = reconnect)
    }

    /// How long one attempt may take. The default is 10 s.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.connect_timeout = timeout)
    }

    /// How long the service may be silent before it is pinged, and then before it is given up. The default is
    /// 30 s; zero never pings.
    pub fn ping_interval(self, interval: Duration) -> Self {
        self.with(|settings| settings.ping_interval = interval)
    }

    /// How many connections a client's publishers and consumers share. The default is 2, the least 1.
    pub fn connections(self, connections: u32) -> Self {
        self.with(|settings| settings.connections = connections.max(1))
    }

    /// How many events a push consumer is sent ahead, refilled at half. The default is 1,000, the least 1.
    pub fn prefetch(self, events: u32) -> Self {
        self.with(|settings| settings.prefetch = events.max(1))
    }

    /// The same limit in bytes. The default is 16 MiB. An event that is larger still arrives.
    pub fn prefetch_bytes(self, bytes: u32) -> Self {
        self.with(|settings| settings.prefetch_bytes = bytes.max(1))
    }

    /// How many bytes a publisher may have unanswered before it waits. The default is 4 MiB.
    pub fn publish_window(self, bytes: u32) -> Self {
        self.with(|settings| settings.publish_window = bytes.max(1))
    }

    /// The application name that operators see for this client's publishers and consumers.
    pub fn application(self, name: impl Into<String>) -> Self {
        self.with(|settings| settings.application = Some(name.into()))
    }

    /// Logs in with a password. In a URL or a file: `user`, and `password` or `password_file`.
    pub fn password(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.with(|settings| {
            (settings.user, settings.password) = (Some(user.into()), Some(Secret::Text(password.into())));
            settings.token = None;
        })
    }

    /// Logs in with a token. In a URL or a file there is also `token_file`.
    pub fn token(self, token: impl Into<String>) -> Self {
        self.with(|settings| settings.token = Some(Secret::Text(token.into())))
    }

    /// Trusts the authorities in this PEM file instead of the system's, and uses no address without TLS.
    pub fn ca_file(self, file: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.ca_file = Some(file.into()))
    }

    /// Presents a client certificate, and uses no address without TLS. In a URL or a file: `certificate_file`
    /// and `key_file`.
    pub fn certificate(self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.with(|settings| {
            (settings.certificate_file, settings.key_file) = (Some(chain.into()), Some(key.into()))
        })
    }

    /// A client that connects when it first needs to, as one with a client-side queue should.
    pub fn client(&self) -> Client {
        Client::new(self.0.clone())
    }

    /// A client that has connected and logged in.
    pub async fn connect(&self) -> Result<Client> {
        let client = self.client();
        client.pool.check().await?;
        Ok(client)
    }
}
