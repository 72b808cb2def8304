//! The connection services, by name.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// One way into the service: a protocol over a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Service {
    /// CORBA clients, over TCP.
    Iiop,
    /// CORBA clients, over TLS.
    Ssliop,
    /// The native protocol, over TCP.
    Native,
    /// The native protocol, over TLS.
    SslNative,
    /// The HTTP API, and the native protocol through it.
    Http,
    /// The same as `Http`, over TLS.
    Https,
    /// The admin API, over TCP.
    Admin,
    /// The admin API, over TLS.
    SslAdmin,
    /// Tells clients the ports of the other services.
    PortMapper,
    /// MQTT, over TCP.
    Mqtt,
    /// MQTT, over TLS.
    Mqtts,
}

impl Service {
    pub(crate) const ALL: [Self; 11] = [
        Self::Iiop,
        Self::Ssliop,
        Self::Native,
        Self::SslNative,
        Self::Http,
        Self::Https,
        Self::Mqtt,
        Self::Mqtts,
        Self::Admin,
        Self::SslAdmin,
        Self::PortMapper,
    ];

    /// The name in `--services`, the configuration and the port mapper's list.
    pub fn name(self) -> &'static str {
        match self {
            Self::Iiop => "iiop",
            Self::Ssliop => "ssliop",
            Self::Native => "native",
            Self::SslNative => "sslnative",
            Self::Http => "http",
            Self::Https => "https",
            Self::Mqtt => "mqtt",
            Self::Mqtts => "mqtts",
            Self::Admin => "admin",
            Self::SslAdmin => "ssladmin",
            Self::PortMapper => "portmapper",
        }
    }

    pub(crate) fn uses_tls(self) -> bool {
        matches!(self, Self::Ssliop | Self::SslNative | Self::Https | Self::Mqtts | Self::SslAdmin)
    }

    pub(crate) fn is_admin(self) -> bool {
        matches!(self, Self::Admin | Self::SslAdmin)
    }
}

impl fmt::Display for Service {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for Service {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|service| service.name().eq_ignore_ascii_case(name.trim())).ok_or_else(
            || {
                format!(
                    "there is no service {name:?}; the services are {}",
                    Self::ALL.map(Self::name).join(", ")
                )
            },
        )
    }
}
