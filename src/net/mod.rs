//! What lies beneath every protocol: streams, TLS, the names of services and how to reach them.

#[cfg(feature = "server")]
mod connection;
#[cfg(feature = "server")]
mod descriptors;
#[cfg(feature = "server")]
mod dialer;
pub(crate) mod port_mapper;
#[cfg(feature = "server")]
mod renewable;
#[cfg(all(test, feature = "server"))]
pub(crate) mod simulated;
mod stream;
pub(crate) mod tls;
pub(crate) mod upgrade;
#[cfg(feature = "server")]
pub(crate) mod websocket;

pub(crate) use crate::model::HostPort;
pub use crate::model::Service;
#[cfg(feature = "server")]
pub(crate) use connection::{Connection, FrontEnd};
#[cfg(feature = "server")]
pub(crate) use descriptors::Reserve;
#[cfg(feature = "server")]
pub(crate) use dialer::Dialer;
#[cfg(feature = "server")]
pub(crate) use renewable::Renewable;
pub(crate) use stream::{ReadHalf, Stream, WriteHalf};
