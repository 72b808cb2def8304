//! The native protocol (docs/native-protocol.md): its frames, and the service's side of them.

#[cfg(feature = "server")]
mod server;
pub(crate) mod wire;

#[cfg(feature = "server")]
pub(crate) use server::Native;
