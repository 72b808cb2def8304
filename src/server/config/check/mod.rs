//! Mistakes that lie between keys, or that a value's type does not catch.

mod exposure;

use std::collections::HashMap;

use toml::Spanned;

use super::problem::{Problem, unknown};
use super::{ClientCertificates, Config, LOCAL_ADMIN, ServiceTable};
use crate::access::Method;
use crate::net::Service;

const LEAST_MAX_MEMORY: usize = 1 << 20;

impl Config {
    pub(super) fn check(&self) -> Result<(), Problem> {
        if let Some(name) = self.instance.as_ref().filter(|name| !is_word(name.get_ref())) {
            return Err(Problem::at(name, "an instance's name is one word of printable ASCII"));
        }
        if let Some(bind) = self.bind.as_ref().filter(|bind| bind.get_ref().port.is_some()) {
            return Err(Problem::at(bind, "bind takes a host alone; a port belongs in a service's `listen`"));
        }
        if let Some(size) = self.max_memory.as_ref().filter(|size| size.get_ref().0 < LEAST_MAX_MEMORY) {
            return Err(Problem::at(
                size,
                "max_memory is at least 1MiB; a number without a unit counts bytes",
            ));
        }
        if self.enabled().next().is_none() {
            return Err(Problem::general("no service is enabled"));
        }
        for (service, _) in self.enabled() {
            if service.uses_tls() && self.tls.certificate_file.is_none() {
                let advice = "`cosnotify certificate` makes one for development";
                return Err(Problem::general(format!("{service} needs tls.certificate_file; {advice}")));
            }
        }
        for (&service, table) in &self.services {
            self.check_service(service, table)?;
            check_methods(service, table)?;
        }
        self.check_cluster()?;
        self.check_users()?;
        self.check_discovery()?;
        self.read_webhooks()?;
        self.check_declarations()
    }

    fn check_service(&self, service: Service, table: &ServiceTable) -> Result<(), Problem> {
        let threads = table.threads();
        if let Some(min) = table.threads.min.as_ref().filter(|_| threads.min > threads.max) {
            return Err(Problem::at(min, format!("min is above max, which is {}", threads.max)));
        }
        if let Some(name) = &table.channel {
            if !matches!(service, Service::Mqtt | Service::Mqtts | Service::Http | Service::Https) {
                return Err(Problem::at(
                    name,
                    format!("`channel` is for MQTT clients, which {service} does not serve"),
                ));
            }
            crate::broker::Error::check_name(Some(name.get_ref()))
                .map_err(|cause| Problem::at(name, cause.to_string()))?;
        }
        if let Some(mode) = &table.client_certificates {
            if !service.uses_tls() {
                return Err(Problem::at(mode, format!("{service} does not use TLS")));
            }
            if *mode.get_ref() != ClientCertificates::Off && self.tls.ca_file.is_none() {
                return Err(Problem::at(
                    mode,
                    "client certificates need tls.ca_file, the authority that signs them",
                ));
            }
        }
        self.check_user_names(table.users.as_deref())
    }

    pub(super) fn check_user_names(&self, names: Option<&[Spanned<String>]>) -> Result<(), Problem> {
        let known: Vec<_> =
            self.users.keys().map(|name| name.get_ref().as_str()).chain([LOCAL_ADMIN]).collect();
        match names.into_iter().flatten().find(|name| !known.contains(&name.get_ref().as_str())) {
            Some(name) => Err(Problem::at(name, unknown("user", name.get_ref(), &known))),
            None => Ok(()),
        }
    }

    fn check_users(&self) -> Result<(), Problem> {
        let mut owners = HashMap::new();
        for (name, user) in &self.users {
            if name.get_ref() == LOCAL_ADMIN {
                return Err(Problem::at(
                    name,
                    format!("{LOCAL_ADMIN} is the user of the generated admin token"),
                ));
            }
            // HTTP's basic authentication ends the name at the first colon.
            if name.get_ref().is_empty() || name.get_ref().contains(':') {
                return Err(Problem::at(name, "a user's name may not be empty or hold a colon"));
            }
            let tokens = user.tokens.iter().map(|hash| ("a token", hash.to_string()));
            let certificates = user.certificates.iter().map(|name| ("a certificate", name.clone()));
            let ranges = user.addresses.iter().map(|range| ("an address range", format!("{range:?}")));
            for proof @ (kind, _) in tokens.chain(certificates).chain(ranges).collect::<Vec<_>>().iter() {
                if let Some(other) = owners.insert(proof.clone(), name).filter(|&other| other != name) {
                    return Err(Problem::at(name, format!("users {other} and {name} share {kind}")));
                }
            }
        }
        Ok(())
    }
}

fn check_methods(service: Service, table: &ServiceTable) -> Result<(), Problem> {
    let needs_credential = |methods: &Spanned<Vec<Method>>| !methods.get_ref().contains(&Method::None);
    if let Some(grants) = &table.anonymous
        && (service.is_admin() || table.authenticate.as_ref().is_some_and(needs_credential))
    {
        return Err(Problem::at(grants, format!("{service} admits no anonymous clients")));
    }
    let Some(methods) = &table.authenticate else { return Ok(()) };
    if methods.get_ref().is_empty() {
        return Err(Problem::at(
            methods,
            "an empty list admits nobody; \"none\" admits clients without a credential",
        ));
    }
    for method in methods.get_ref() {
        let obstacle = match (method, service) {
            (_, Service::PortMapper) => "can be restricted by allow_from only",
            (Method::None | Method::Address, _) if service.is_admin() => "always needs a credential",
            (Method::Password | Method::Token, Service::Iiop | Service::Ssliop) => {
                "carries no passwords or tokens"
            }
            (Method::Certificate, _) if !service.uses_tls() => "has no TLS, and so no certificates",
            _ => continue,
        };
        return Err(Problem::at(methods, format!("{service} {obstacle}")));
    }
    Ok(())
}

pub(super) fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}
