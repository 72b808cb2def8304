//! The native protocol (docs/native-protocol.md): its frames, and the service's side of them.

pub(crate) mod wire;
