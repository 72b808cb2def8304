//! Finds the consumers that want an event, at a cost that follows their number.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Gate, Mapped, Verdict};
use crate::filter::{Index, Subject};
use crate::model::{Event, HeaderQos, Side, Uid};

/// A change to the routes: a connected proxy's new gate, or `None` once it has gone.
pub(crate) type Route = (Uid, Option<(Side, Arc<Gate>)>);

#[derive(Default)]
pub(crate) struct Router {
    /// Consumers that take every event as it is.
    open: BTreeSet<Uid>,
    /// The gates of the others, which are either in the index or tried for every event.
    gates: HashMap<Uid, Arc<Gate>>,
    index: Index<Uid>,
    unindexed: BTreeSet<Uid>,
    /// The suppliers that have filters.
    suppliers: HashMap<Uid, Arc<Gate>>,
}

/// A supplier's events, each with the consumers that it is for.
#[derive(Debug, Default)]
pub(crate) struct Routed {
    pub events: Vec<RoutedEvent>,
    pub targets: Vec<Target>,
}

#[derive(Debug)]
pub(crate) struct RoutedEvent {
    pub event: Event,
    pub header: HeaderQos,
    /// Its document type is declared Guaranteed.
    pub guaranteed: bool,
    /// Its part of [`Routed::targets`]; `None` if the supplier's own filters stopped it.
    pub targets: Option<Range<usize>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub consumer: Uid,
    /// `None` until a remote filter has spoken.
    pub mapped: Option<Mapped>,
}

impl Router {
    pub fn apply(&mut self, (proxy, route): Route) {
        self.open.remove(&proxy);
        self.suppliers.remove(&proxy);
        if self.gates.remove(&proxy).is_some() && !self.unindexed.remove(&proxy) {
            self.index.remove(proxy);
        }
        match route {
            Some((Side::Supplier, gate)) if !gate.is_open() => drop(self.suppliers.insert(proxy, gate)),
            Some((Side::Consumer, gate)) if gate.is_open() => drop(self.open.insert(proxy)),
            Some((Side::Consumer, gate)) => {
                match gate.necessary() {
                    Some(constraints) => self.index.insert(proxy, constraints),
                    None => drop(self.unindexed.insert(proxy)),
                }
                self.gates.insert(proxy, gate);
            }
            _ => {}
        }
    }

    /// `None` for a supplier without filters.
    pub fn supplier_gate(&self, supplier: Uid) -> Option<&Arc<Gate>> {
        self.suppliers.get(&supplier)
    }

    /// Appends an event's consumers to `targets`, and says where they are. `scratch` is working space.
    pub fn route(
        &self,
        subject: &Subject<'_>,
        targets: &mut Vec<Target>,
        scratch: &mut Vec<Uid>,
    ) -> Range<usize> {
        let first = targets.len();
        targets
            .extend(self.open.iter().map(|&consumer| Target { consumer, mapped: Some(Mapped::default()) }));
        scratch.clear();
        if self.gates.len() > self.unindexed.len() {
            self.index.candidates(subject, scratch);
        }
        for &consumer in scratch.iter().chain(&self.unindexed) {
            match self.gates.get(&consumer).map(|gate| gate.judge(subject, &[])) {
                Some(Verdict::Pass(mapped)) => targets.push(Target { consumer, mapped: Some(mapped) }),
                Some(Verdict::Ask(_)) => targets.push(Target { consumer, mapped: None }),
                Some(Verdict::Reject) | None => {}
            }
        }
        first..targets.len()
    }
}
