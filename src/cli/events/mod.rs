//! `publish` and `subscribe`: the native client, for shells and scripts.

pub(super) mod publish;
pub(super) mod subscribe;

use std::path::PathBuf;

use super::{Exit, Failure};
use crate::client::{ConnectionFactory, Error};

const PASSWORD_VARIABLE: &str = "COSNOTIFY_PASSWORD";
const TOKEN_VARIABLE: &str = "COSNOTIFY_TOKEN";

/// Secrets come from the environment or a factory's file, since other users can read a command line.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct ConnectionFlags {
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
    /// Log in with the password in COSNOTIFY_PASSWORD; without this, COSNOTIFY_TOKEN is used if it is set
    #[arg(long, env = "COSNOTIFY_USER", value_name = "NAME")]
    user: Option<String>,
    /// Trust the authorities in this PEM file, and insist on TLS
    #[arg(long, env = "COSNOTIFY_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Present this client certificate
    #[arg(long, value_name = "FILE")]
    certificate_file: Option<PathBuf>,
    /// The certificate's key, if it is in a file of its own
    #[arg(long, value_name = "FILE", requires = "certificate_file")]
    key_file: Option<PathBuf>,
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
        if let Some(user) = self.user {
            let unset = |_| Exit::Usage.because(format!("--user needs a password in {PASSWORD_VARIABLE}"));
            factory = factory.password(user, std::env::var(PASSWORD_VARIABLE).map_err(unset)?);
        } else if let Some(token) = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty()) {
            factory = factory.token(token);
        }
        if let Some(file) = self.ca_file {
            factory = factory.ca_file(file);
        }
        if let Some(chain) = self.certificate_file {
            factory = factory.certificate(&chain, self.key_file.as_ref().unwrap_or(&chain));
        }
        Ok(factory)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error {
            Error::Settings(_) | Error::InvalidFilter(_) | Error::InvalidQos(_) | Error::Data(_) => {
                Exit::Usage
            }
            Error::Unreachable(_) | Error::ProtocolMismatch(_) | Error::Tls(_) | Error::OutcomeUnknown(_) => {
                Exit::Unreachable
            }
            Error::Unauthenticated(_) | Error::Denied(_) | Error::ForbiddenType(_) => Exit::Denied,
            Error::NoSuchChannel(_) | Error::NoSuchGroup(_) => Exit::NotFound,
            _ => Exit::Failed,
        };
        exit.because(error)
    }
}
