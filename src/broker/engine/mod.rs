//! A channel as a state machine. It does no I/O and reads no clock: each call takes `now`, and leaves
//! [`Effects`] for the broker to carry out.

mod channel;
mod common;
mod dead_letters;
mod effect;
mod log;
mod past;
mod proxy;
pub(super) mod queue;
#[cfg(test)]
pub(super) mod tests;
mod timers;

pub(super) use self::channel::{CatchUpStep, ChannelState, Departure, Pressure, Restoring, Submission};
pub(super) use self::effect::{Effect, Effects, Report};
pub(super) use self::log::{KeptEvents, Read};
pub(super) use self::past::PastPage;
pub(super) use self::proxy::{SessionHandle, SessionKey, Signal, Take, Turn};
