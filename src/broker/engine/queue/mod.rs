//! One consumer's queue: positions in the channel's log, never copies of events.

mod lane;
mod lanes;
mod subqueue;
mod time_index;

use std::collections::BTreeMap;

use roaring::{MultiOps, RoaringTreemap};

use self::lanes::Lanes;
pub(crate) use self::subqueue::QueueItem;
use self::subqueue::Subqueue;
use self::time_index::TimeIndex;
use crate::model::{Moment, Pick, Position, Uid};

/// Every item is on exactly one of the three subqueues.
#[derive(Debug, Default)]
pub(crate) struct Queue {
    ready: Subqueue,
    /// Sent before and not acknowledged. These go first, and no limit discards them.
    returned: Subqueue,
    /// Not deliverable yet, for the reasons that the three indexes below give.
    aside: Subqueue,
    starts: TimeIndex,
    /// Awaiting a remote filter's verdict, with their provisional priority.
    unevaluated: BTreeMap<Position, i16>,
    /// Passed over because another session holds their source.
    parked: BTreeMap<Uid, Lanes>,
}

/// The next event to deliver, and where it lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Next {
    pub item: QueueItem,
    place: Place,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Returned,
    Parked(Uid),
    Ready,
}

impl Queue {
    pub fn len(&self) -> u64 {
        self.limited_len() + self.returned.len()
    }

    /// What counts toward MaxEventsPerConsumer.
    pub fn limited_len(&self) -> u64 {
        self.ready.len() + self.aside.len()
    }

    pub fn ready_len(&self) -> u64 {
        self.ready.len() + self.returned.len()
    }

    pub fn has_returned(&self) -> bool {
        self.returned.len() > 0
    }

    /// An estimate of the memory that the queue itself takes.
    pub fn bytes(&self) -> usize {
        let timed = self.subqueues().iter().map(|subqueue| subqueue.deadlines.bytes()).sum::<usize>();
        self.len() as usize + timed + self.starts.bytes() + self.unevaluated.len() * 24
    }

    /// Once an event awaits a verdict, all later ones wait behind it. Returns whether this one waits.
    pub fn push(&mut self, item: QueueItem, start: Option<Moment>, evaluated: bool) -> bool {
        let awaits_verdict = !evaluated || !self.unevaluated.is_empty();
        if awaits_verdict {
            self.unevaluated.insert(item.position, item.priority);
        }
        if let Some(start) = start {
            self.starts.insert(item.position, item.priority, start);
        }
        if awaits_verdict || start.is_some() { &mut self.aside } else { &mut self.ready }.insert(item);
        awaits_verdict
    }

    pub fn hold_until(&mut self, item: QueueItem, start: Moment) {
        self.starts.insert(item.position, item.priority, start);
        self.aside.insert(item);
    }

    pub fn parked_len(&self) -> u64 {
        self.parked.values().map(Lanes::len).sum()
    }

    pub fn give_back(&mut self, item: QueueItem) {
        self.returned.insert(item);
    }

    /// What a session would get next. `may_take` says which sources' parked events are open to it.
    /// Without `with_ready`, only those and what was given back count.
    pub fn next(&self, order: Pick, with_ready: bool, may_take: impl Fn(Uid) -> bool) -> Option<Next> {
        if let Some(item) = self.returned.first(order) {
            return Some(Next { item, place: Place::Returned });
        }
        let parked =
            self.parked.iter().filter(|(source, _)| may_take(**source)).filter_map(|(&source, lanes)| {
                let (position, priority) = lanes.first(order)?;
                Some(Next { item: self.aside.item(position, priority), place: Place::Parked(source) })
            });
        let ready =
            self.ready.first(order).filter(|_| with_ready).map(|item| Next { item, place: Place::Ready });
        parked.chain(ready).min_by_key(|next| next.item.rank(order))
    }

    /// About the next `count` positions to be delivered. `None` if they come in the order of their arrival.
    pub fn upcoming(&self, order: Pick, count: usize) -> Option<Vec<Position>> {
        let subqueue = if self.has_returned() { &self.returned } else { &self.ready };
        match order {
            Pick::HighestPriority => Some(subqueue.lanes.by_priority()?.take(count).collect()),
            Pick::EarliestDeadline if !subqueue.deadlines.is_empty() => {
                Some(subqueue.deadlines.earliest_positions(count))
            }
            _ => None,
        }
    }

    /// How many events would come from `next` on with consecutive positions and items otherwise alike, or fewer.
    pub fn run_from(&self, next: Next) -> u64 {
        let is_plain =
            matches!(next.place, Place::Ready) && self.parked.is_empty() && self.ready.deadlines.is_empty();
        let is_oldest = || self.oldest_ready() == Some(next.item.position);
        if is_plain && is_oldest() { self.ready.lanes.first_run() } else { 1 }
    }

    /// Takes `count` events from `next` on, which is at most [`Self::run_from`].
    pub fn take_run(&mut self, next: Next, count: u64) {
        match count {
            0 => {}
            1 => self.take(next),
            _ => self.ready.lanes.remove_first(next.item.priority, count),
        }
    }

    pub fn take(&mut self, next: Next) {
        let QueueItem { position, priority, .. } = next.item;
        let subqueue = match next.place {
            Place::Returned => &mut self.returned,
            Place::Ready => &mut self.ready,
            Place::Parked(source) => {
                let lanes = self.parked.get_mut(&source);
                if lanes.is_some_and(|lanes| lanes.remove(position, priority) && lanes.len() == 0) {
                    self.parked.remove(&source);
                }
                &mut self.aside
            }
        };
        subqueue.remove(position, priority);
    }

    /// Sets an event aside until its source is free, or its holder has room.
    pub fn park(&mut self, next: Next, source: Uid) {
        self.take(next);
        self.aside.insert(next.item);
        self.parked.entry(source).or_default().insert(next.item.position, next.item.priority);
    }

    /// What a limit would discard.
    pub fn victim(&self, pick: Pick) -> Option<QueueItem> {
        [&self.ready, &self.aside]
            .iter()
            .filter_map(|subqueue| subqueue.first(pick))
            .min_by_key(|one| one.rank(pick))
    }

    /// The same, over and over, among the positions that are inside `set`, or outside it.
    pub fn victims(
        &self,
        pick: Pick,
        set: &RoaringTreemap,
        inside: bool,
    ) -> impl Iterator<Item = QueueItem> + use<> {
        let mut subqueues = [&self.ready, &self.aside].map(|subqueue| subqueue.selection(set, inside, pick));
        std::iter::from_fn(move || {
            let candidates = subqueues
                .iter_mut()
                .filter_map(|subqueue| Some((subqueue.first(pick)?.rank(pick), subqueue)));
            candidates.min_by_key(|(rank, _)| *rank)?.1.pop(pick)
        })
    }

    /// Takes an event out, wherever it is. `likely` is a guess at its priority.
    pub fn remove(&mut self, position: Position, likely: i16) -> Option<QueueItem> {
        let quick = self.ready.remove(position, likely).or_else(|| self.returned.remove(position, likely));
        quick.or_else(|| self.remove_aside(position, likely)).or_else(|| {
            let priority =
                self.subqueues().iter().find_map(|subqueue| subqueue.lanes.priority_of(position, likely))?;
            self.remove(position, priority)
        })
    }

    fn remove_aside(&mut self, position: Position, priority: i16) -> Option<QueueItem> {
        let item = self.aside.remove(position, priority)?;
        if self.starts.remove(position).is_none() & self.unevaluated.remove(&position).is_none() {
            self.parked.retain(|_, lanes| !lanes.remove(position, priority) || lanes.len() > 0);
        }
        Some(item)
    }

    /// The event that `pick` selects among all three subqueues.
    pub fn first(&self, pick: Pick) -> Option<QueueItem> {
        self.subqueues().iter().filter_map(|subqueue| subqueue.first(pick)).min_by_key(|one| one.rank(pick))
    }

    pub fn pop(&mut self, pick: Pick) -> Option<QueueItem> {
        self.first(pick).and_then(|first| self.remove(first.position, first.priority))
    }

    pub fn oldest_ready(&self) -> Option<Position> {
        self.ready.lanes.first(Pick::Oldest).map(|(position, _)| position)
    }

    pub fn next_expiry(&self) -> Option<Moment> {
        self.subqueues().iter().filter_map(|subqueue| subqueue.deadlines.earliest()).min()
    }

    pub fn next_start(&self) -> Option<Moment> {
        self.starts.earliest()
    }

    /// Lets go of the event whose start time is earliest.
    pub fn start_next(&mut self) {
        let Some((position, priority)) = self.starts.first() else { return };
        self.starts.remove(position);
        if !self.unevaluated.contains_key(&position)
            && let Some(item) = self.aside.remove(position, priority)
        {
            self.ready.insert(item);
        }
    }

    pub fn next_unevaluated(&self) -> Option<QueueItem> {
        self.unevaluated.first_key_value().map(|(&position, &priority)| self.aside.item(position, priority))
    }

    /// Admits an event that awaited a verdict, with the priority and deadline that its mapping filters gave.
    pub fn admit(&mut self, item: QueueItem) {
        let Some(provisional) = self.unevaluated.remove(&item.position) else { return };
        self.aside.remove(item.position, provisional);
        match self.starts.remove(item.position) {
            Some(start) => {
                self.starts.insert(item.position, item.priority, start);
                self.aside.insert(item);
            }
            None => self.ready.insert(item),
        }
    }

    pub fn positions(&self) -> RoaringTreemap {
        self.subqueues().into_iter().flat_map(|subqueue| subqueue.lanes.sets()).map(|(_, lane)| lane).union()
    }

    /// Up to `limit` events from position `from` on, oldest first, each with its start time if that is to come.
    pub fn browse(&self, from: Position, limit: usize) -> Vec<(QueueItem, Option<Moment>)> {
        let mut positions = self.positions();
        positions.remove_range(..from);
        let locate = |position| {
            let mut subqueues = self.subqueues().into_iter();
            let item = subqueues.find_map(|subqueue| {
                Some(subqueue.item(position, subqueue.lanes.priority_of(position, 0)?))
            })?;
            Some((item, self.starts.get(position)))
        };
        positions.iter().take(limit).filter_map(locate).collect()
    }

    fn subqueues(&self) -> [&Subqueue; 3] {
        [&self.ready, &self.returned, &self.aside]
    }
}
