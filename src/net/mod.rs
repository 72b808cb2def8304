//! What lies beneath every protocol: streams, TLS, the names of services and how to reach them.

#[cfg(feature = "server")]
mod connection;
#[cfg(feature = "server")]
mod dialer;
mod host_port;
pub(crate) mod port_mapper;
#[cfg(feature = "server")]
mod renewable;
mod service;
mod stream;
pub(crate) mod tls;
pub(crate) mod upgrade;

#[cfg(feature = "server")]
pub(crate) use connection::{Connection, FrontEnd};
#[cfg(feature = "server")]
pub(crate) use dialer::Dialer;
pub(crate) use host_port::HostPort;
#[cfg(feature = "server")]
pub(crate) use renewable::Renewable;
pub use service::Service;
pub(crate) use stream::{ReadHalf, Stream, WriteHalf};
