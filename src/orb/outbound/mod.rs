//! The calling end: a [`Remote`] for each object, over connections that one [`Client`] pools.

mod callee;
mod client;
mod error;
mod link;
mod pool;
mod remote;
mod reply;
mod turns;

pub(crate) use callee::encoding_for;
#[cfg(any(test, feature = "unstable-fuzzing"))]
pub(crate) use client::Dial;
pub(crate) use client::{Address, Client};
pub(crate) use error::{CallError, Lost};
pub(super) use link::Link;
#[cfg(test)]
pub(super) use pool::{IDLE_TIMEOUT, REAP_EVERY};
pub(crate) use remote::Remote;
pub(crate) use reply::Reply;
#[cfg(test)]
pub(super) use turns::{MAX_TURNS, STANDSTILL};
