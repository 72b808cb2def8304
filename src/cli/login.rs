//! How a command proves who runs it, and whom it trusts.

use std::path::PathBuf;

use super::{Exit, Failure};

// Secrets come from the environment, since other users can read a command line.
pub(super) const PASSWORD_VARIABLE: &str = "COSNOTIFY_PASSWORD";
pub(super) const TOKEN_VARIABLE: &str = "COSNOTIFY_TOKEN";

#[derive(clap::Args)]
pub(super) struct LoginFlags {
    /// Log in with the password in COSNOTIFY_PASSWORD; without this, COSNOTIFY_TOKEN is used if it is set
    #[arg(long, global = true, env = "COSNOTIFY_USER", value_name = "NAME")]
    user: Option<String>,
    /// Trust the authorities in this PEM file, and insist on TLS
    #[arg(long, global = true, env = "COSNOTIFY_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Present this client certificate
    #[arg(long, global = true, env = "COSNOTIFY_CERTIFICATE_FILE", value_name = "FILE")]
    certificate_file: Option<PathBuf>,
    /// The certificate's key, if it is in a file of its own
    #[arg(
        long,
        global = true,
        env = "COSNOTIFY_KEY_FILE",
        value_name = "FILE",
        requires = "certificate_file"
    )]
    key_file: Option<PathBuf>,
}

pub(super) enum Secret {
    Password { user: String, password: String },
    Token(String),
}

impl LoginFlags {
    pub fn secret(&self) -> Result<Option<Secret>, Failure> {
        let Some(user) = self.user.clone() else {
            let token = std::env::var(TOKEN_VARIABLE).unwrap_or_default().trim().to_owned();
            return Ok((!token.is_empty()).then_some(Secret::Token(token)));
        };
        let unset = |_| Exit::Usage.because(format!("--user needs a password in {PASSWORD_VARIABLE}"));
        Ok(Some(Secret::Password { user, password: std::env::var(PASSWORD_VARIABLE).map_err(unset)? }))
    }

    /// The files of the client certificate and of its key.
    pub fn identity(&self) -> Option<(PathBuf, PathBuf)> {
        let chain = self.certificate_file.clone()?;
        Some((chain.clone(), self.key_file.clone().unwrap_or(chain)))
    }
}
