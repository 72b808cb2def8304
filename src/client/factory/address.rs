//! Where a service is, and how to get there.

use std::fmt;

use crate::net::{HostPort, Service, port_mapper};

/// The services that carry the protocol, in the order that the client prefers them, with their URL schemes.
pub(in crate::client) const TRANSPORTS: [(Service, &str); 4] = [
    (Service::Native, "tcp"),
    (Service::SslNative, "tls"),
    (Service::Http, "http"),
    (Service::Https, "https"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::client) enum Route {
    Direct(Service),
    /// Ask the port mapper, for this service or for the best that it lists.
    Mapped(Option<Service>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::client) struct Address {
    pub host: String,
    pub port: u16,
    pub route: Route,
}

impl Address {
    /// Reads `HOST[:PORT][/SERVICE]` or `SCHEME://HOST[:PORT]`.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains('@') {
            return Err("an address takes no credentials; use the settings user and password".into());
        }
        Self::read(text.trim().trim_end_matches('/'))
            .map_err(|cause| format!("bad address {text:?}: {cause}"))
    }

    fn read(text: &str) -> Result<Self, String> {
        let find = |what: &str, name: &str, names: [&str; 4]| {
            let index = names.iter().position(|known| known.eq_ignore_ascii_case(name));
            let index = index.ok_or(format!("the {what} {name:?} is not one of {}", names.join(", ")))?;
            Ok::<_, String>(TRANSPORTS[index].0)
        };
        let (place, route) = match (text.split_once("://"), text.split_once('/')) {
            (Some((scheme, place)), _) => {
                (place, Route::Direct(find("scheme", scheme, TRANSPORTS.map(|t| t.1))?))
            }
            (None, Some((place, name))) => {
                (place, Route::Mapped(Some(find("service", name, TRANSPORTS.map(|t| t.0.name()))?)))
            }
            (None, None) => (text, Route::Mapped(None)),
        };
        let HostPort { host, port } = place.parse()?;
        let port = match (port, route) {
            (Some(port), _) => port,
            (None, Route::Mapped(_)) => port_mapper::DEFAULT_PORT,
            (None, Route::Direct(Service::Http)) => 80,
            (None, Route::Direct(Service::Https)) => 443,
            (None, Route::Direct(_)) => return Err("it needs a port".into()),
        };
        Ok(Self { host, port, route })
    }

    /// The port mapper of this machine.
    pub fn local() -> Self {
        Self { host: "localhost".into(), port: port_mapper::DEFAULT_PORT, route: Route::Mapped(None) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = HostPort { host: self.host.clone(), port: Some(self.port) };
        match (self.route, TRANSPORTS.iter().find(|(service, _)| self.route == Route::Direct(*service))) {
            (_, Some((_, scheme))) => write!(out, "{scheme}://{place}"),
            (Route::Mapped(Some(service)), _) => write!(out, "{place}/{service}"),
            _ => place.fmt(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_in_every_form() {
        for (text, expected) in [
            ("hub", "hub:7676"),
            (" hub:99 ", "hub:99"),
            ("hub/sslnative", "hub:7676/sslnative"),
            ("::1", "[::1]:7676"),
            ("TCP://[::1]:5", "tcp://[::1]:5"),
            ("https://hub.example/", "https://hub.example:443"),
        ] {
            assert_eq!(Address::parse(text).map(|address| address.to_string()).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_bad_address_names_its_fault() {
        for (text, expected) in [
            ("", "not HOST:PORT"),
            ("tcp://hub", "needs a port"),
            ("hub:http", "\"http\" is not a port"),
            ("iiop://hub:1", "not one of tcp, tls, http, https"),
            ("hub/jms", "not one of native"),
            ("http://a\r\nb", "not HOST:PORT"),
            ("tcp://ann:secret@hub:1", "no credentials"),
        ] {
            let error = Address::parse(text).unwrap_err();
            assert!(error.contains(expected) && !error.contains("secret"), "{error}");
        }
    }
}
