//! Users, their rights and the rules of each service, as the configuration states them.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::secret::{PasswordHash, TokenHash};
use super::{Destination, Network};
use crate::model::Service;
use crate::model::glob;

#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub users: BTreeMap<String, User>,
    pub services: BTreeMap<Service, ServiceRules>,
    /// For users that set none of their own, and for all anonymous clients together.
    pub caps: Caps,
    /// `None` allows every address.
    pub callbacks: Option<Vec<Destination>>,
}

impl Policy {
    pub(super) fn rules(&self, service: Service) -> &ServiceRules {
        static UNSET: ServiceRules = ServiceRules {
            authenticate: None,
            allow_from: None,
            users: None,
            anonymous: None,
            requires_certificate: false,
        };
        self.services.get(&service).unwrap_or(&UNSET)
    }

    pub fn accepts(&self, service: Service, method: Method) -> bool {
        match &self.rules(service).authenticate {
            _ if service.is_admin() && matches!(method, Method::None | Method::Address) => false,
            Some(methods) => methods.contains(&method),
            None => true,
        }
    }
}

/// In each field, `None` sets no restriction.
#[derive(Clone, Debug, Default)]
pub(crate) struct ServiceRules {
    pub authenticate: Option<Vec<Method>>,
    pub allow_from: Option<Vec<Network>>,
    pub users: Option<Vec<String>>,
    /// What a client without a credential may do, where there can be one.
    pub anonymous: Option<Vec<Grant>>,
    /// The TLS handshake enforces this on those who connect.
    pub requires_certificate: bool,
}

impl ServiceRules {
    pub(super) fn admits(&self, address: IpAddr) -> bool {
        self.allow_from.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(address)))
    }

    pub(super) fn is_open_to(&self, user: &str) -> bool {
        self.users.as_ref().is_none_or(|users| users.iter().any(|name| name == user))
    }
}

/// A way of telling who a peer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Method {
    None,
    Password,
    Token,
    Certificate,
    Address,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct User {
    pub password: Option<PasswordHash>,
    pub tokens: Vec<TokenHash>,
    /// Names in client certificates.
    pub certificates: Vec<String>,
    pub addresses: Vec<Network>,
    pub allow: Vec<Grant>,
    pub caps: Caps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Right {
    Publish,
    Subscribe,
    /// An operator's view, without changing anything.
    Observe,
    /// Creating, changing and destroying channels and other people's clients. It includes the other rights.
    Administer,
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Publish => "publish",
            Self::Subscribe => "subscribe",
            Self::Observe => "observe",
            Self::Administer => "administer",
        })
    }
}

/// What a right is wanted for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope<'a> {
    channel: Option<&'a str>,
    group: Option<&'a str>,
}

impl<'a> Scope<'a> {
    /// The service as a whole, which only a grant for every channel covers.
    pub const SERVICE: Self = Self { channel: None, group: None };

    /// A channel by its name, or by its number in decimal if it has none.
    pub fn channel(name: &'a str) -> Self {
        Self { channel: Some(name), group: None }
    }

    pub fn in_group(self, group: &'a str) -> Self {
        Self { group: Some(group), ..self }
    }
}

impl fmt::Display for Scope<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.channel {
            Some(channel) => write!(out, "channel {channel:?}")?,
            None => out.write_str("the whole service")?,
        }
        self.group.map_or(Ok(()), |group| write!(out, " in group {group:?}"))
    }
}

/// Some rights, on the channels and in the client groups that match. A list that is left out matches all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    pub rights: Vec<Right>,
    pub channels: Option<Vec<String>>,
    pub groups: Option<Vec<String>>,
}

impl Grant {
    pub fn everything() -> Self {
        Self { rights: vec![Right::Administer], channels: None, groups: None }
    }

    pub(super) fn covers(&self, right: Right, scope: Scope<'_>) -> bool {
        self.rights.iter().any(|&held| held == right || held == Right::Administer)
            && lists(self.channels.as_deref(), scope.channel)
            && lists(self.groups.as_deref(), scope.group)
    }

    pub(super) fn mentions(&self, channel: &str) -> bool {
        !self.rights.is_empty() && lists(self.channels.as_deref(), Some(channel))
    }
}

fn lists(patterns: Option<&[String]>, name: Option<&str>) -> bool {
    let matches = |pattern: &String| name.map_or(pattern == "*", |name| glob(pattern, name));
    patterns.is_none_or(|patterns| patterns.iter().any(matches))
}

/// The things of which one user may have only so many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Capped {
    Connections,
    Channels,
    /// Proxies, native and HTTP clients, and admins.
    Clients,
    Filters,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Caps {
    connections: Option<usize>,
    channels: Option<usize>,
    clients: Option<usize>,
    filters: Option<usize>,
}

impl Caps {
    pub(super) fn of(self, what: Capped) -> Option<usize> {
        match what {
            Capped::Connections => self.connections,
            Capped::Channels => self.channels,
            Capped::Clients => self.clients,
            Capped::Filters => self.filters,
        }
    }
}

impl Capped {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Connections => "connections",
            Self::Channels => "channels",
            Self::Clients => "clients",
            Self::Filters => "filters",
        }
    }

    /// Applies to named users where the configuration sets no cap.
    pub(super) fn default_cap(self) -> usize {
        match self {
            Self::Channels => 1_000,
            Self::Connections => 20_000,
            Self::Clients | Self::Filters => 100_000,
        }
    }
}
