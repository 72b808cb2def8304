//! Decides who gets an event. It works on a copy of the channel's rules, so no filter runs under its lock.

mod batch;
mod filter;
mod indexing;
mod router;
mod selector;
mod shared_map;
mod state_rule;
mod subscriptions;

pub(crate) use batch::{Destination, Routed, RoutedEvent};
pub(crate) use filter::{Clause, ConstraintText, Filter};
pub(crate) use router::{Route, Router};
pub(crate) use selector::{Answer, Held, HeldFilters, Mapped, Question, Selector, Verdict};
pub(crate) use shared_map::SharedMap;
pub(crate) use state_rule::{StateRule, check_start};
pub(crate) use subscriptions::Subscriptions;
