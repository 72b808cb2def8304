//! One timer for each object, at its earliest deadline.

use std::collections::BTreeSet;

use crate::model::{Moment, Uid};

/// A timer only ever moves closer. One whose cause has passed fires, finds nothing due, and is set anew,
/// which is cheaper than moving it for every event.
#[derive(Debug, Default)]
pub(super) struct Timers(BTreeSet<(Moment, Uid)>);

/// When an object's timer is set for.
#[derive(Debug, Default)]
pub(super) struct Timer(Option<Moment>);

impl Timers {
    pub fn next(&self) -> Option<Moment> {
        self.0.first().map(|&(at, _)| at)
    }

    /// Returns whether this is now the first to fire.
    pub fn set(&mut self, timer: &mut Timer, object: Uid, at: Moment) -> bool {
        if timer.0.is_some_and(|set| set <= at) {
            return false;
        }
        self.clear(timer, object);
        timer.0 = Some(at);
        self.0.insert((at, object));
        self.next() == Some(at)
    }

    pub fn clear(&mut self, timer: &mut Timer, object: Uid) {
        if let Some(at) = timer.0.take() {
            self.0.remove(&(at, object));
        }
    }

    /// The object's timer must be cleared next.
    pub fn pop_due(&mut self, now: Moment) -> Option<Uid> {
        self.next().filter(|&at| at <= now).and_then(|_| self.0.pop_first()).map(|(_, object)| object)
    }
}
