//! Decides who gets an event. It works on a copy of the channel's rules, so no filter runs under its lock.

mod batch;
mod filter;
mod gate;
mod indexing;
mod router;
mod shared_map;
mod subscriptions;

pub(crate) use batch::{Routed, RoutedEvent, Target};
pub(crate) use filter::{Clause, ConstraintText, Filter};
pub(crate) use gate::{Answer, Gate, Held, HeldFilters, Mapped, Question, Verdict};
pub(crate) use router::{Route, Router};
pub(crate) use shared_map::SharedMap;
pub(crate) use subscriptions::Subscriptions;
