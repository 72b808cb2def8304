//! The HTTP front end: the API of the NORMAL services, and that of the ADMIN ones.

pub(crate) mod admin;
mod api;
mod caller;
mod cloud_events;
mod connection;
mod consumer;
mod cursor;
mod described;
mod error;
mod feed;
mod leases;
mod origins;
mod past;
mod publication;
mod publish;
mod pull;
mod reader;
mod render;
mod request;
mod sessions;
mod settings;
mod sse;
mod stall;
mod stream;
mod subscriber;
#[cfg(test)]
mod tests;
mod upgrades;
pub(crate) mod webhook;

pub(crate) use api::router;
pub(crate) use connection::Http;
#[cfg(test)]
pub(crate) use error::Code as ErrorCode;
pub(crate) use origins::AllowedOrigin;
pub(crate) use render::Format;
pub(crate) use upgrades::Tunnels;
