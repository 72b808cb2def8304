//! The calling end: a [`Remote`] for each object, over connections that one [`Client`] pools.

mod client;
mod error;
mod link;
mod pool;
mod remote;
mod reply;
mod target;

#[cfg(test)]
pub(super) use client::Dial;
pub(crate) use client::{Address, Client};
pub(crate) use error::{CallError, Lost};
pub(super) use link::Link;
#[cfg(test)]
pub(super) use pool::{IDLE_TIMEOUT, MAX_EXCLUSIVE_CONNECTIONS};
pub(crate) use remote::Remote;
pub(crate) use reply::Reply;
