//! Finds the admin API, and the credential for it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::api::{Api, CONNECT_PATIENCE, Endpoint};
use crate::cli::login::{LoginFlags, Secret, TOKEN_VARIABLE};
use crate::cli::{Exit, Failure};
use crate::net::tls::TlsOptions;
use crate::net::{HostPort, Service, port_mapper};
use crate::server::files::{ADDRESS_FILE, Addresses, TOKEN_FILE, default_data_dir};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(in crate::cli) struct Connection {
    /// The data directory of a service on this machine, which tells its address and token
    /// [default: ~/.local/state/cosnotify]
    #[arg(long, global = true, env = "COSNOTIFY_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// http:// or https://HOST:PORT of an ADMIN service, or HOST[:PORT] of a port mapper
    #[arg(long, short, global = true, env = "COSNOTIFY_ADMIN_SERVER", value_name = "ADDRESS")]
    pub server: Option<String>,
    #[command(flatten)]
    login: LoginFlags,
}

/// An ADMIN service, and where it listens.
type Place = (Service, HostPort);

impl Connection {
    pub fn folder(&self) -> Option<PathBuf> {
        self.data_dir.clone().or_else(default_data_dir)
    }

    pub async fn open(&self) -> Result<Api, Failure> {
        let folder = self.folder().unwrap_or_default();
        let listed = read_addresses(&folder);
        let local = listed.iter().flat_map(|listed| &listed.services);
        let local: Vec<Place> = local.map(|(&service, &address)| (service, address.into())).collect();
        let offered = match (&self.server, &listed) {
            (Some(address), _) => remote(address).await?,
            (None, Ok(_)) => local.clone(),
            (None, Err(failure)) => return Err(failure.exit.because(&failure.message)),
        };
        let (service, address) = self.choose(offered)?;
        // The local token goes only to the service that it was made for.
        let is_local = local.iter().any(|(_, own)| {
            own.port == address.port && (own.host == address.host || address.host == "localhost")
        });
        let own_ca = listed
            .ok()
            .and_then(|listed| listed.ca_file)
            .filter(|_| is_local && self.login.ca_file.is_none());
        let trust = TlsOptions {
            ignore_host_name: own_ca.is_some(),
            ca: self.login.ca_file.clone().or(own_ca),
            identity: self.login.identity(),
        };
        let endpoint = Endpoint::new(address, service.uses_tls().then_some(&trust))?;
        let stated = self.login.secret()?;
        let is_own = is_local && stated.is_none() && trust.identity.is_none();
        let secret = if is_own { Some(local_token(&folder)?) } else { stated };
        Ok(Api::new(endpoint, secret.map(authorization)))
    }

    /// Over TLS where there is a choice, unless the service is on this machine.
    fn choose(&self, mut offered: Vec<Place>) -> Result<Place, Failure> {
        let needs_tls = self.login.ca_file.is_some() || self.login.identity().is_some();
        offered.retain(|(service, _)| service.is_admin() && (service.uses_tls() || !needs_tls));
        let preferred =
            offered.into_iter().max_by_key(|(service, _)| service.uses_tls() == self.server.is_some());
        preferred.ok_or_else(|| {
            Exit::Unreachable.because(match needs_tls {
                true => "a certificate or an authority was given, and there is no ssladmin service there",
                false => "the service runs neither admin nor ssladmin; add one to its --services",
            })
        })
    }
}

fn authorization(secret: Secret) -> String {
    match secret {
        Secret::Password { user, password } => {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
        }
        Secret::Token(token) => format!("Bearer {token}"),
    }
}

fn local_token(folder: &Path) -> Result<Secret, Failure> {
    let file = folder.join(TOKEN_FILE);
    let token = std::fs::read_to_string(&file).map_err(|error| {
        let advice = format!("run this as the service's user, or set {TOKEN_VARIABLE}");
        Exit::Denied.because(format!("cannot read {}: {error}; {advice}", file.display()))
    })?;
    Ok(Secret::Token(token.trim().to_owned()))
}

fn read_addresses(folder: &Path) -> Result<Addresses, Failure> {
    let file = folder.join(ADDRESS_FILE);
    let unusable = |cause: String| format!("cannot read {}: {cause}", file.display());
    let text = std::fs::read(&file).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Exit::Unreachable.because(format!(
            "no service is running on {}; start one with `cosnotify serve`, \
             or name yours with --data-dir or --server",
            folder.display()
        )),
        _ => Exit::Denied.because(unusable(format!("{error}; run this as the service's user"))),
    })?;
    serde_json::from_slice(&text).map_err(|error| Exit::Failed.because(unusable(error.to_string())))
}

async fn remote(text: &str) -> Result<Vec<Place>, Failure> {
    let (scheme, rest) = text.trim().trim_end_matches('/').split_once("://").unwrap_or(("", text.trim()));
    let HostPort { host, port } =
        rest.parse().map_err(|cause| Exit::Usage.because(format!("--server: {cause}")))?;
    let at = |port| HostPort { host: host.clone(), port: Some(port) };
    match scheme.to_ascii_lowercase().as_str() {
        "http" => return Ok(vec![(Service::Admin, at(port.unwrap_or(80)))]),
        "https" => return Ok(vec![(Service::SslAdmin, at(port.unwrap_or(443)))]),
        "" => {}
        _ => {
            return Err(
                Exit::Usage.because("--server takes http://, https://, or HOST[:PORT] of a port mapper")
            );
        }
    }
    let port = port.unwrap_or(port_mapper::DEFAULT_PORT);
    let listed = tokio::time::timeout(CONNECT_PATIENCE, port_mapper::lookup(&host, port)).await;
    let listed = listed.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
        let advice = "if that is the admin API itself, put http:// or https:// before it";
        Exit::Unreachable.because(format!("cannot ask the port mapper at {}: {error}; {advice}", at(port)))
    })?;
    Ok(listed.into_iter().map(|(service, port)| (service, at(port))).collect())
}
