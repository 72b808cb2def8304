//! The serving end of a connection.

mod call;
mod connection;
mod outbox;
mod request;
mod waits;

pub(crate) use call::{Call, Servant};
pub(crate) use connection::{ServeOptions, serve};
