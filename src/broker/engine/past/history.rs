//! Which events are a channel's history, with an index of their times.

use std::collections::VecDeque;

use roaring::RoaringTreemap;

use crate::broker::engine::log::{Offsets, page_of};
use crate::model::{PAGE_POSITIONS, PageNumber, Position, Qos, QosName, TimeT, Utc};

/// Over how many positions `dropped` reaches back.
const REMEMBERED_DROPS: u64 = 1 << 26;

/// The history in one page.
#[derive(Debug)]
struct Span {
    page: PageNumber,
    events: Offsets,
    bytes: u64,
    /// Its events arrived between these. Neither falls from one span to the next, even if the clock does.
    first: Utc,
    last: Utc,
}

#[derive(Debug, Default)]
pub(in crate::broker::engine) struct History {
    /// None is empty.
    spans: VecDeque<Span>,
    pub is_on: bool,
    duration: Option<TimeT>,
    size: Option<u64>,
    /// Earlier events are no longer history, though they may not have been let go of yet.
    pub from: Position,
    /// Later events that are no history.
    pub deleted: RoaringTreemap,
    /// No event that was dropped, or came before history was turned on, arrived later.
    pub dropped_until: Option<Utc>,
    /// The positions that the bounds have taken most recently, by which a slow consumer's loss is counted.
    pub dropped: RoaringTreemap,
    drops: u64,
    pub events: u64,
    pub bytes: u64,
}

impl History {
    pub fn follow(&mut self, qos: &Qos) {
        (self.duration, self.size) =
            (qos.interval(QosName::HistoryDuration), qos.limit(QosName::HistorySize));
        self.is_on = qos.keeps_history();
    }

    pub fn bookkeeping(&self) -> usize {
        self.spans.len() * size_of::<Span>()
    }

    /// Whether an event that gets this position is history.
    #[inline]
    pub fn covers(&self, position: Position) -> bool {
        self.is_on && position >= self.from && !self.deleted.contains(position)
    }

    /// Positions must rise.
    #[inline]
    pub fn add(&mut self, position: Position, bytes: u64, (first, last): (Utc, Utc)) {
        let page = page_of(position);
        if self.spans.back().is_none_or(|span| span.page != page) {
            let first = self.spans.back().map_or(first, |before| before.last.max(first));
            self.spans.push_back(Span { page, events: Offsets::default(), bytes: 0, first, last: first });
        }
        let Some(span) = self.spans.back_mut() else { return };
        span.events.insert(position);
        (span.bytes, span.last) = (span.bytes + bytes, span.last.max(last));
        (self.events, self.bytes) = (self.events + 1, self.bytes + bytes);
    }

    fn index_of(&self, position: Position) -> usize {
        self.spans.partition_point(|span| span.page < page_of(position))
    }

    pub fn contains(&self, position: Position) -> bool {
        self.spans
            .get(self.index_of(position))
            .is_some_and(|span| span.page == page_of(position) && span.events.contains(position))
    }

    /// Returns whether it was there. Events of a page count as being of one size.
    pub fn remove(&mut self, position: Position) -> bool {
        let is_first = self.spans.front().is_some_and(|span| span.page == page_of(position));
        let index = if is_first { 0 } else { self.index_of(position) };
        let Some(span) = self.spans.get_mut(index).filter(|span| span.page == page_of(position)) else {
            return false;
        };
        let bytes = span.bytes / span.events.len();
        if !span.events.remove(position) {
            return false;
        }
        span.bytes -= bytes;
        (self.events, self.bytes) = (self.events - 1, self.bytes - bytes);
        if span.events.is_empty() {
            self.spans.remove(index);
        }
        true
    }

    pub fn oldest(&self) -> Option<Position> {
        self.spans.front().and_then(|span| span.events.positions(span.page).next())
    }

    pub fn pop_oldest(&mut self) -> Option<Position> {
        let (oldest, arrived_by) = self.oldest().zip(self.spans.front().map(|span| span.last))?;
        self.remove(oldest);
        self.dropped_until = self.dropped_until.max(Some(arrived_by));
        self.from = self.from.max(oldest + 1);
        self.dropped.insert(oldest);
        self.drops += 1;
        if self.drops.is_multiple_of(1 << 14) {
            self.dropped.remove_range(..oldest.saturating_sub(REMEMBERED_DROPS));
            self.dropped.optimize();
        }
        Some(oldest)
    }

    /// Whether the oldest event is beyond a bound. By time, events go a page at once.
    #[inline]
    pub fn is_over(&self, now: Utc) -> bool {
        self.size.is_some_and(|size| self.bytes > size)
            || self.next_expiry().is_some_and(|at| at <= now)
            || self.oldest().is_some_and(|oldest| oldest < self.from)
    }

    pub fn next_expiry(&self) -> Option<Utc> {
        Some(Utc(self.spans.front()?.last.0.saturating_add(self.duration?.0)))
    }

    /// Events that arrived earlier are beyond HistoryDuration, whether or not their page has gone.
    pub fn earliest_arrival(&self, now: Utc) -> Utc {
        Utc(self.duration.map_or(0, |duration| now.0.saturating_sub(duration.0)))
    }

    /// Whether none of its events arrived by then.
    pub fn begins_after(&self, time: Utc) -> bool {
        self.spans.front().is_none_or(|span| span.first > time)
    }

    pub fn since(&self, now: Utc) -> Option<Utc> {
        Some(self.spans.front()?.first.max(self.earliest_arrival(now)))
    }

    /// A position before which no event arrived at `time` or later. `None` if that holds for all.
    pub fn find(&self, time: Utc) -> Option<Position> {
        let span = self.spans.get(self.spans.partition_point(|span| span.last < time))?;
        Some(self.from.max(span.page * PAGE_POSITIONS))
    }

    /// The events of the first page that has any from `next` on.
    pub fn page_from(&self, next: Position) -> Vec<Position> {
        let spans = self.spans.range(self.index_of(next)..);
        let mut pages =
            spans.map(|span| Vec::from_iter(span.events.positions(span.page).filter(|&at| at >= next)));
        pages.find(|page| !page.is_empty()).unwrap_or_default()
    }

    /// Where the last `count` events before `end` begin.
    pub fn count_back(&self, end: Position, mut count: u64) -> Position {
        for span in self.spans.range(..self.spans.partition_point(|span| span.page <= page_of(end))).rev() {
            let before_end = || span.events.positions(span.page).take_while(|&at| at < end);
            let length =
                if span.page == page_of(end) { before_end().count() as u64 } else { span.events.len() };
            match length.checked_sub(count) {
                Some(skipped) => return before_end().nth(skipped as usize).unwrap_or(end),
                None => count -= length,
            }
        }
        self.from
    }

    pub fn newest_page_before(&self, end: Position) -> Option<PageNumber> {
        Some(self.spans.get(self.index_of(end).checked_sub(1)?)?.page)
    }
}
