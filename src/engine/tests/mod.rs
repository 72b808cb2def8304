//! The engine on a virtual clock.

mod clients;
mod disk;
mod filters;
mod objects;
mod persistence;
mod queue_model;
mod queueing;
pub(crate) mod rig;
mod selection;
mod simulator;
mod teardown;
