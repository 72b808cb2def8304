//! Addresses as people write them.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};
use std::str::FromStr;

/// `HOST`, `HOST:PORT` or `[IPV6]:PORT`. The host is kept without brackets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    pub host: String,
    pub port: Option<u16>,
}

impl FromStr for HostPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let malformed = || format!("{text:?} is not HOST:PORT");
        let (host, port) = if text.parse::<Ipv6Addr>().is_ok() {
            (text, None)
        } else if let Some(rest) = text.strip_prefix('[') {
            match rest.split_once(']').ok_or_else(malformed)? {
                (host, "") => (host, None),
                (host, rest) => (host, Some(rest.strip_prefix(':').ok_or_else(malformed)?)),
            }
        } else {
            text.split_once(':').map_or((text, None), |(host, port)| (host, Some(port)))
        };
        let fits_a_host = |letter: char| letter.is_ascii_alphanumeric() || "._-:%*".contains(letter);
        if host.is_empty() || !host.chars().all(fits_a_host) || text.contains('/') {
            return Err(malformed());
        }
        let port = port.map(|port| port.parse().map_err(|_| format!("{port:?} is not a port (0 to 65535)")));
        Ok(Self { host: host.to_owned(), port: port.transpose()? })
    }
}

impl From<SocketAddr> for HostPort {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: Some(address.port()) }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(out, "[{}]", self.host)?;
        } else {
            out.write_str(&self.host)?;
        }
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_read_with_and_without_ports() {
        for (text, host, port) in [
            ("example.org", "example.org", None),
            (" 10.0.0.5:4711 ", "10.0.0.5", Some(4711)),
            ("::1", "::1", None),
            ("[::1]", "::1", None),
            ("[::1]:0", "::1", Some(0)),
        ] {
            assert_eq!(text.parse(), Ok(HostPort { host: host.into(), port }));
        }
        for text in ["", ":80", "host:", "host:65536", "[::1", "[::1]80", "tcp://host:1", "a b:1"] {
            assert!(text.parse::<HostPort>().is_err(), "{text}");
        }
    }
}
