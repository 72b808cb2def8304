//! The rights of a CORBA client that makes no calls, and is known only as the creator of its proxy.

use std::net::SocketAddr;

use super::login::identify_by_connection;
use super::principal::grants_of;
use super::{Access, Grant, Method, Origin, Right, Scope};
use crate::model::{Login, Service};

impl Access {
    /// Whether a client that came to `service` now, with this certificate and address, would have the right.
    pub fn login_has(&self, service: Service, login: &Login, right: Right, scope: Scope<'_>) -> bool {
        let policy = self.0.policy.read();
        let origin = Origin { service, peer: SocketAddr::new(login.address, 0) };
        let certificate = login.certificate.as_deref().filter(|_| service.uses_tls());
        if certificate.is_none() && policy.rules(service).requires_certificate {
            return false;
        }
        let identity = identify_by_connection(origin, certificate, &policy);
        grants_of(identity.as_ref(), origin, &policy)
            .is_some_and(|grants| grants.iter().any(|grant| grant.covers(right, scope)))
    }

    /// For a proxy that was stored without its login: whether `user`, or else an anonymous client, could
    /// still log in to `service` from somewhere, and have this right there.
    pub fn maker_has(&self, service: Service, user: Option<&str>, right: Right, scope: Scope<'_>) -> bool {
        let policy = self.0.policy.read();
        let rules = policy.rules(service);
        let covers = |grants: &[Grant]| grants.iter().any(|grant| grant.covers(right, scope));
        let Some(name) = user else {
            return policy.accepts(service, Method::None) && rules.anonymous.as_deref().is_none_or(covers);
        };
        policy.users.get(name).is_some_and(|user| {
            let by_address = !user.addresses.is_empty() && policy.accepts(service, Method::Address);
            let by_certificate = !user.certificates.is_empty()
                && service == Service::Ssliop
                && policy.accepts(service, Method::Certificate);
            (by_address || by_certificate) && rules.is_open_to(name) && covers(&user.allow)
        })
    }
}
