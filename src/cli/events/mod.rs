//! `publish` and `subscribe`: the native client, for shells and scripts.

mod connection;
mod exec;
mod lines;
pub(super) mod past;
pub(super) mod publish;
pub(super) mod subscribe;

pub(super) use connection::ConnectionFlags;
