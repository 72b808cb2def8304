//! The plain values that front ends and the broker exchange.

mod compatibility;
mod counters;
mod delivery;
mod error;
mod failure;
mod record_log;
mod requests;
mod status;

pub(crate) use self::compatibility::{Compatibility, Retries};
pub(crate) use self::counters::{Counters, LatencyHistogram};
pub(crate) use self::delivery::*;
pub(crate) use self::error::{Error, Result};
pub(super) use self::error::{next_id, within};
pub(crate) use self::failure::{Failure, FailureKind};
pub(crate) use self::record_log::*;
pub(crate) use self::requests::*;
pub(crate) use self::status::*;
