//! The engine on a virtual clock.

mod clients;
mod dead_letters;
mod disk;
mod filters;
mod losses;
mod objects;
mod persistence;
mod queue_model;
mod queueing;
pub(crate) mod rig;
mod selection;
mod simulator;
mod spilling;
mod teardown;
