//! An OMG CORBA Notification Service with durable queues, proxy clean-up and a native protocol.
//!
//! [`client`] publishes and subscribes without an ORB. With the default feature `server`, the module of
//! that name embeds the whole service in a program.

// The client uses only a part of the modules that it shares with the server. The full build checks the rest.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

mod cdr;
pub mod client;
mod data;
mod model;
#[cfg(feature = "server")]
mod mqtt;
mod native;
mod net;

#[cfg(feature = "server")]
mod access;
#[cfg(feature = "unstable-benchmarks")]
#[doc(hidden)]
pub mod benchmarks;
#[cfg(feature = "server")]
mod broker;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "server")]
mod corba;
#[cfg(feature = "server")]
mod filter;
#[cfg(any(all(test, feature = "server"), feature = "unstable-fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "server")]
mod http;
#[cfg(feature = "server")]
mod idl;
#[cfg(feature = "server")]
mod orb;
#[cfg(feature = "server")]
pub mod server;
#[cfg(all(test, feature = "server"))]
mod stated_limits;
#[cfg(feature = "server")]
mod store;
