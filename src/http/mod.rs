//! The HTTP front end: the API of the NORMAL services, and that of the ADMIN ones.

pub(crate) mod admin;
mod api;
mod caller;
mod cloud_events;
mod connection;
mod consumer;
mod described;
mod error;
mod leases;
mod publication;
mod publish;
mod render;
mod request;
mod sessions;
mod stall;
mod stream;
mod subscriber;
mod terms;

pub(crate) use api::router;
pub(crate) use connection::Http;
#[cfg(test)]
pub(crate) use error::Code as ErrorCode;
