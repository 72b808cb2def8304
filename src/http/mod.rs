//! The HTTP front end: the API of the NORMAL services, and that of the ADMIN ones.

pub(crate) mod admin;
mod caller;
mod connection;
mod error;
mod request;

pub(crate) use connection::Http;
