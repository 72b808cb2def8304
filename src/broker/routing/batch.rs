//! A supplier's events, each with the consumers that it is for.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;

use super::Mapped;
use super::router::Candidate;
use crate::broker::types::{Error, Result};
use crate::model::{Event, HeaderQos, StateChange, Uid};

/// The most entries in the different lists of consumers of one batch.
const MAX_TARGETS: usize = 1 << 22;
/// A shorter list is compared only with the one before it.
const LONG_LIST: usize = 16;

/// Events that go to the same consumers share one list, or a batch would take events times consumers in memory.
#[derive(Debug, Default)]
pub(crate) struct Routed {
    pub events: Vec<RoutedEvent>,
    pub targets: Vec<Destination>,
    /// The revision of the routes that its first event met.
    pub revision: Option<u64>,
    /// One of its events is a retained message.
    pub has_retained: bool,
    latest: Range<usize>,
    /// By their hash.
    long_lists: HashMap<u64, Range<usize>>,
    too_varied: bool,
    /// Working space for the router.
    pub(super) candidates: Vec<Candidate>,
}

#[derive(Debug)]
pub(crate) struct RoutedEvent {
    pub event: Event,
    pub header: HeaderQos,
    /// Its document type is declared Guaranteed.
    pub guaranteed: bool,
    /// Its list in [`Routed::targets`]; `None` if the supplier's own filters stopped it.
    pub targets: Option<Range<usize>>,
    pub state: Option<StateChange>,
    /// False only on a log that does not log it.
    pub is_logged: bool,
}

impl RoutedEvent {
    /// It has yet to be routed.
    pub fn new(event: Event, header: HeaderQos, guaranteed: bool) -> Self {
        Self { event, header, guaranteed, targets: None, state: None, is_logged: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Destination {
    pub consumer: Uid,
    /// `None` until a remote filter has spoken.
    pub mapped: Option<Mapped>,
}

impl Routed {
    /// Makes a list of the targets from `first` on, unless there is one like it already.
    #[inline]
    pub(super) fn close_list(&mut self, first: usize) -> Range<usize> {
        let new = first..self.targets.len();
        let list = &self.targets[new.clone()];
        if *list != self.targets[self.latest.clone()] {
            let hash = (list.len() >= LONG_LIST).then(|| self.long_lists.hasher().hash_one(list));
            let known = hash.map(|hash| self.long_lists.entry(hash).or_insert(new.clone()).clone());
            self.latest = known.filter(|known| self.targets[known.clone()] == *list).unwrap_or(new.clone());
        }
        if self.latest != new {
            self.targets.truncate(first);
        } else if new.end > MAX_TARGETS {
            (self.too_varied, self.latest) = (true, 0..0);
            self.targets.clear();
            self.long_lists.clear();
        }
        self.latest.clone()
    }

    /// Adds consumers that the router did not know yet. Their filters have yet to be tried.
    pub fn add_unevaluated(&mut self, consumers: &[Uid]) {
        let (old, mut lists) = (std::mem::take(&mut self.targets), HashMap::default());
        for list in self.events.iter_mut().filter_map(|one| one.targets.as_mut()) {
            let widened = lists.entry(list.clone()).or_insert_with(|| {
                let (first, known) = (self.targets.len(), &old[list.clone()]);
                let new = consumers.iter().filter(|&&uid| known.iter().all(|one| one.consumer != uid));
                self.targets.extend(known);
                self.targets.extend(new.map(|&consumer| Destination { consumer, mapped: None }));
                first..self.targets.len()
            });
            *list = widened.clone();
        }
    }

    /// After an error here, the events' lists are void.
    pub fn check(&self) -> Result<()> {
        let what = "entries in the lists of consumers of one batch";
        if self.too_varied { Err(Error::TooMany { what, limit: MAX_TARGETS }) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(routed: &mut Routed, consumers: Range<u64>) -> Range<usize> {
        let first = routed.targets.len();
        routed
            .targets
            .extend(consumers.map(|consumer| Destination { consumer: Uid(consumer), mapped: None }));
        routed.close_list(first)
    }

    #[test]
    fn events_that_go_alike_share_a_list() {
        let mut routed = Routed::default();
        let lists = [0..20, 0..20, 5..6, 5..6, 0..0, 1..21, 0..20].map(|to| list(&mut routed, to));
        assert_eq!(lists, [0..20, 0..20, 20..21, 20..21, 21..21, 21..41, 0..20]);
        assert_eq!(routed.targets.len(), 41);
    }

    #[test]
    fn the_lists_of_a_batch_are_bounded() {
        let mut routed = Routed::default();
        list(&mut routed, 0..MAX_TARGETS as u64 - 1);
        for (consumer, fits) in [(7, true), (7, true), (8, false)] {
            list(&mut routed, consumer..consumer + 1);
            assert_eq!(routed.check().is_ok(), fits);
        }
    }
}
