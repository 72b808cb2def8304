//! Ranges of addresses.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde::Deserialize;

use crate::model::HostPort;
use crate::model::glob;

/// `10.0.0.0/8`, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Network(IpNet);

impl Network {
    pub fn contains(self, address: IpAddr) -> bool {
        // A socket bound to `::` reports IPv4 peers as mapped IPv6 addresses.
        self.0.contains(&address.to_canonical())
    }

    pub(super) fn prefix_bits(self) -> u8 {
        self.0.prefix_len()
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        range.map(Self).map_err(|_| format!("{text:?} is not an address or a range such as \"10.0.0.0/8\""))
    }
}

/// An entry of the call-back allow list.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Destination {
    Range(Network),
    /// A name, in which `*` matches anything, or an address; with a port, only that port.
    Host(HostPort),
}

impl Destination {
    pub(super) fn covers(&self, host: &str, address: SocketAddr) -> bool {
        match self {
            Self::Range(range) => range.contains(address.ip()),
            Self::Host(allowed) => {
                let same_host = match allowed.host.parse::<IpAddr>() {
                    Ok(ip) => ip == address.ip().to_canonical(),
                    Err(_) => glob(&allowed.host, &host.to_ascii_lowercase()),
                };
                same_host && allowed.port.is_none_or(|port| port == address.port())
            }
        }
    }
}

impl TryFrom<String> for Destination {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // As a pattern for names, `10.0.*` would also match `10.0.example.org`.
        let numeric = text.chars().all(|letter| letter.is_ascii_digit() || ".*".contains(letter));
        if text.contains('/') || numeric {
            return Network::try_from(text).map(Self::Range);
        }
        text.to_ascii_lowercase().parse().map(Self::Host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allow_list_matches_ranges_names_and_ports() {
        for (entry, host, address, expected) in [
            ("10.0.0.0/8", "a", "10.1.2.3:1", true),
            ("10.0.0.0/8", "a", "[::ffff:10.1.2.3]:1", true),
            ("10.0.0.0/8", "10.1.2.3", "11.1.2.3:1", false),
            ("10.1.2.3:5", "a", "10.1.2.3:5", true),
            ("10.1.2.3:5", "a", "10.1.2.3:6", false),
            ("*.Plant.example", "HMI.plant.example", "10.1.2.3:1", true),
            ("*.plant.example", "plant.example.org", "10.1.2.3:1", false),
        ] {
            let destination = Destination::try_from(entry.to_owned()).unwrap();
            assert_eq!(destination.covers(host, address.parse().unwrap()), expected, "{entry} {address}");
        }
        assert!(Destination::try_from("10.0.*".to_owned()).is_err());
    }
}
