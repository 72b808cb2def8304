//! Keeps the access rules in step with the configuration file.

use tracing::{info, warn};

use super::config::{Config, Sources};
use super::{Endpoint, Error, Service};
use crate::access::{Access, Method};

pub(super) struct Rules {
    pub access: Access,
    pub admin_token: Option<String>,
    pub sources: Sources,
    pub endpoints: Vec<Endpoint>,
}

impl Rules {
    pub fn reload(&self) -> Result<(), Error> {
        let config =
            self.sources.load().inspect_err(|error| warn!(%error, "keeping the old users and rules"))?;
        self.apply(&config);
        info!("users and rules reloaded");
        Ok(())
    }

    pub fn apply(&self, config: &Config) {
        let policy = config.policy(self.admin_token.as_deref());
        let exposed = self.endpoints.iter().filter(|endpoint| !endpoint.bound.ip().is_loopback());
        for &Endpoint { service, bound: address, .. } in exposed {
            if service == Service::Admin {
                warn!(%service, %address, "listening beyond loopback without TLS: credentials travel in the clear");
            }
            let needs_certificate =
                config.enabled().any(|(enabled, table)| enabled == service && table.requires_certificate());
            if service != Service::PortMapper && policy.accepts(service, Method::None) && !needs_certificate {
                warn!(%service, %address, "listening beyond loopback without authentication");
            }
        }
        self.access.replace(policy);
    }
}
