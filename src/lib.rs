//! An OMG CORBA Notification Service with durable queues, proxy clean-up and a native protocol.

mod cdr;
pub mod client;
#[cfg(feature = "server")]
mod corba;
mod data;
#[cfg(feature = "server")]
mod filter;
mod model;
mod native;
mod net;
#[cfg(feature = "server")]
mod orb;

#[cfg(feature = "server")]
mod access;
#[cfg(feature = "server")]
mod broker;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "server")]
mod engine;
mod http;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "server")]
mod store;
