//! The flags that say which service a command reaches, and as whom.

use std::path::PathBuf;

use crate::cli::failure::Failure;
use crate::cli::login::{LoginFlags, Secret};
use crate::client::ConnectionFactory;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(in crate::cli) struct ConnectionFlags {
    /// HOST[:PORT] of a port mapper, or tcp://, tls://, http:// or https://HOST:PORT; ?SETTING=VALUE may follow
    /// [default: localhost]
    #[arg(long, short, env = "COSNOTIFY_SERVER", value_name = "ADDRESS[,ADDRESS]", hide_env_values = true)]
    server: Option<String>,
    /// Use the settings under [factories.NAME] in the file given with --config
    #[arg(long, env = "COSNOTIFY_FACTORY", value_name = "NAME", requires = "config")]
    factory: Option<String>,
    /// The file that holds --factory
    #[arg(long, short, env = "COSNOTIFY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    login: LoginFlags,
}

impl ConnectionFlags {
    pub fn names_a_service(&self) -> bool {
        self.server.is_some() || self.factory.is_some()
    }

    pub fn factory(self) -> Result<ConnectionFactory, Failure> {
        let mut factory = match self.factory.zip(self.config) {
            Some((name, file)) => ConnectionFactory::from_file(file, &name)?,
            None => ConnectionFactory::default().application("cosnotify"),
        };
        if let Some(url) = &self.server {
            factory = factory.url(url)?;
        }
        factory = match self.login.secret()? {
            Some(Secret::Password { user, password }) => factory.password(user, password),
            Some(Secret::Token(token)) => factory.token(token),
            None => factory,
        };
        if let Some((chain, key)) = self.login.identity() {
            factory = factory.certificate(chain, key);
        }
        if let Some(file) = self.login.ca_file {
            factory = factory.ca_file(file);
        }
        Ok(factory)
    }
}
