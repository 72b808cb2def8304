//! A service that other machines can reach must say who may use it.

use std::net::ToSocketAddrs;

use super::Config;
use crate::net::Service;

impl Config {
    /// The services that are set to listen beyond loopback. A host that is not known here counts as that.
    pub fn beyond_loopback(&self) -> impl Iterator<Item = Service> {
        let is_local = |host: &str| {
            let addresses = (host, 0).to_socket_addrs();
            addresses.is_ok_and(|mut all| all.all(|address| address.ip().to_canonical().is_loopback()))
        };
        self.enabled()
            .filter(move |(service, table)| {
                self.is_open_unasked(*service) && !is_local(&self.bind_address(*service, table).host)
            })
            .map(|(service, _)| service)
    }

    /// The admin API always takes a credential, and the port mapper tells only of ports.
    fn is_open_unasked(&self, service: Service) -> bool {
        !service.is_admin() && service != Service::PortMapper && self.table(service).authenticate.is_none()
    }

    /// Fails, with the lines to add, if one of the `exposed` services does not state its `authenticate`.
    pub fn check_exposure(&self, exposed: impl Iterator<Item = Service>) -> Result<(), String> {
        let line = |service| {
            let methods = match service {
                Service::Iiop => r#"["address"]"#,
                Service::Ssliop => r#"["certificate"]"#,
                _ => r#"["password", "token"]"#,
            };
            format!("`authenticate = {methods}` under [services.{service}]")
        };
        let lines: Vec<_> = exposed.filter(|&service| self.is_open_unasked(service)).map(line).collect();
        if lines.is_empty() {
            return Ok(());
        }
        Err(format!(
            "a service that listens beyond loopback must say who may use it. Add {}. \
             To admit anybody who can connect, put \"none\" in the list, or give --allow-anonymous",
            lines.join(", and ")
        ))
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::access::Method;
    use crate::server::config::Sources;

    fn sources(settings: &[(&str, &str)]) -> Sources {
        let mut sources = Sources::default();
        settings.iter().for_each(|(key, value)| sources.set("test", key, *value));
        sources
    }

    #[test]
    fn each_service_beyond_loopback_must_state_who_may_use_it() {
        for host in ["0.0.0.0", "[::]", "192.0.2.1"] {
            let settings = [("bind", host), ("services.http.authenticate", "['none']")];
            let message = sources(&settings).load().unwrap_err().to_string();
            let iiop = r#"`authenticate = ["address"]` under [services.iiop]"#;
            let native = r#"`authenticate = ["password", "token"]` under [services.native]"#;
            assert!(message.contains(&format!("Add {iiop}, and {native}.")), "{message}");
        }
        for host in ["127.0.0.2", "[::1]", "localhost"] {
            sources(&[("bind", host)]).load().unwrap();
        }
        sources(&[("services.admin.listen", "0.0.0.0"), ("services.portmapper.listen", "0.0.0.0")])
            .load()
            .unwrap();
    }

    #[test]
    fn allowing_anonymous_clients_opens_no_service_that_is_closed() {
        let mut sources = sources(&[("bind", "0.0.0.0"), ("services.native.authenticate", "['token']")]);
        sources.allow_anonymous = Service::ALL.into();
        let policy = sources.load().unwrap().policy(None);
        let open =
            [Service::Iiop, Service::Native, Service::Admin].map(|one| policy.accepts(one, Method::None));
        assert_eq!(open, [true, false, false]);
    }
}
