//! The rights of a CORBA client that makes no calls, and is known only as the maker of its proxy.

use super::{Access, Grant, Method, Right, Scope};
use crate::model::Service;

impl Access {
    /// Whether `user`, or else an anonymous client, could still log in to `service` and have this right there.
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
