//! Keeps the access rules in step with the configuration file.

use std::net::SocketAddr;

use tracing::{info, warn};

use super::config::{Config, Sources};
use super::{Endpoint, Error, Service};
use crate::access::{Access, Method, Policy};

pub(super) struct Rules {
    pub access: Access,
    pub admin_token: Option<String>,
    pub sources: Sources,
    pub endpoints: Vec<Endpoint>,
}

impl Rules {
    pub fn reload(&self) -> Result<(), Error> {
        let config = self.load().inspect_err(|error| warn!(%error, "keeping the old users and rules"))?;
        self.apply(&config);
        info!("users and rules reloaded");
        Ok(())
    }

    /// The services stay where they listen, whatever the file says of that by now.
    fn load(&self) -> Result<Config, Error> {
        let config = self.sources.load()?;
        let exposed = self.endpoints.iter().filter(|endpoint| !is_local(endpoint.bound));
        self.sources
            .check_exposure(&config, exposed.map(|endpoint| endpoint.service))
            .map_err(Error::Config)?;
        Ok(config)
    }

    pub fn apply(&self, config: &Config) {
        let policy = config.policy(self.admin_token.as_deref());
        for endpoint @ Endpoint { service, bound, .. } in &self.endpoints {
            if let Some(lack) = exposure(endpoint, config, &policy) {
                warn!(%service, address = %bound, "listening beyond loopback without {lack}");
            }
        }
        self.access.replace(policy);
    }
}

fn is_local(bound: SocketAddr) -> bool {
    bound.ip().to_canonical().is_loopback()
}

/// What a service that other machines can reach should have, and has not.
fn exposure(
    &Endpoint { service, bound, .. }: &Endpoint,
    config: &Config,
    policy: &Policy,
) -> Option<&'static str> {
    let needs_certificate =
        config.enabled().any(|(one, table)| one == service && table.requires_certificate());
    match service {
        _ if is_local(bound) || needs_certificate => None,
        Service::PortMapper => None,
        Service::Admin => Some("TLS, so credentials travel in the clear"),
        _ => policy.accepts(service, Method::None).then_some("authentication"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reload_cannot_open_a_service_that_already_listens_beyond_loopback() {
        let bound = "192.0.2.1:1".parse().unwrap();
        let endpoints = vec![Endpoint { service: Service::Native, bound, host: String::new(), port: 1 }];
        let mut rules =
            Rules { access: Access::default(), admin_token: None, sources: Sources::default(), endpoints };
        assert!(rules.reload().unwrap_err().to_string().contains("under [services.native]"));
        rules.sources.set("test", "services.native.authenticate", "['token']");
        rules.reload().unwrap();
    }

    #[test]
    fn only_an_open_service_beyond_loopback_is_warned_of() {
        let mut sources = Sources::default();
        sources.set("test", "services.native.authenticate", "['token']");
        let config = sources.load().unwrap();
        for (service, bound, expected) in [
            (Service::Iiop, "0.0.0.0:1", Some("authentication")),
            (Service::Https, "192.0.2.1:1", Some("authentication")),
            (Service::Iiop, "[::1]:1", None),
            (Service::Native, "0.0.0.0:1", None),
            (Service::SslAdmin, "0.0.0.0:1", None),
            (Service::Admin, "0.0.0.0:1", Some("TLS, so credentials travel in the clear")),
        ] {
            let endpoint = Endpoint { service, bound: bound.parse().unwrap(), host: String::new(), port: 1 };
            assert_eq!(exposure(&endpoint, &config, &config.policy(None)), expected, "{service} {bound}");
        }
    }
}
