//! Decides who gets an event. It works on a copy of the channel's rules, so no filter runs under its lock.

mod batch;
mod filter;
mod gate;
mod router;

pub(crate) use batch::{Routed, RoutedEvent, Target};
pub(crate) use filter::{Clause, ConstraintText, Filter, Subscriptions};
pub(crate) use gate::{Answer, Gate, Held, Mapped, Question, Verdict};
pub(crate) use router::{Route, Router};
