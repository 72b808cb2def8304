//! A channel as a state machine. It does no I/O and reads no clock: each call takes `now`, and leaves
//! [`Effects`] for the broker to carry out.

mod channel;
mod common;
mod counters;
mod dead_letters;
mod effect;
mod error;
mod habits;
mod log;
mod proxy;
pub(crate) mod queue;
mod routing;
#[cfg(test)]
pub(crate) mod tests;
mod timers;

pub(crate) use channel::*;
pub(crate) use counters::{Counters, LatencyHistogram};
pub(crate) use effect::{Effect, Effects, ProxyLabel, Report, Teardown};
pub(crate) use error::{Error, Result};
use error::{next_id, within};
pub(crate) use habits::{Habits, Retries};
pub(crate) use log::{Read, Usage};
pub(crate) use proxy::{
    Batch, Delivery, Demand, Failure, FailureKind, SessionInfo, SessionKey, SessionTicket, Signal, Take,
};
pub(crate) use routing::*;

pub(crate) use crate::model::Loss;
