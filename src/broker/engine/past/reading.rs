//! Reads the past a page at a time, and notices what is missing from it.

use super::Past;
use crate::broker::engine::log::{KeptEvents, Log, page_of};
use crate::broker::types::Delivery;
use crate::model::{PAGE_POSITIONS, PastCursor, Position, StartFrom, TimeT, Utc};

/// The next step of a reading. Its events are to be loaded, and then given to [`Self::finish`].
#[derive(Debug)]
pub(crate) struct PastPage {
    pub events: KeptEvents,
    /// Where the reading stood.
    pub before: PastCursor,
    /// Where it stands after this page.
    pub after: PastCursor,
    /// Something that was asked for is no longer kept.
    pub is_missing: bool,
    earliest_arrival: Utc,
}

fn time_of(point: StartFrom, now: Utc) -> Option<Utc> {
    match point {
        StartFrom::Time(time) => Some(time.into()),
        StartFrom::Ago(duration) => Some(Utc(now.0.saturating_sub(TimeT::from(duration).0))),
        _ => None,
    }
}

impl Past {
    /// A reading that goes no further than `head`. Also tells whether a part of it is known to be missing.
    pub fn cursor(&self, from: StartFrom, until: StartFrom, head: Position, now: Utc) -> (PastCursor, bool) {
        let (history, since) = (&self.history, time_of(from, now));
        let next = match (from, since) {
            (StartFrom::State, _) => 0,
            (StartFrom::Oldest, _) => history.from,
            (StartFrom::Position(position), _) => position,
            (_, Some(time)) => history.find(time).unwrap_or(head).min(head),
            _ => head,
        };
        let end = if let StartFrom::Position(last) = until { head.min(last.saturating_add(1)) } else { head };
        let is_too_early =
            from != StartFrom::State && time_of(until, now).is_some_and(|time| history.begins_after(time));
        let end = if is_too_early { next } else { end };
        let cursor = PastCursor {
            of_state: from == StartFrom::State,
            next,
            end,
            since,
            until: time_of(until, now),
            is_in_doubt: since.is_some() && history.dropped_until >= since,
            takes_oldest: from == StartFrom::Oldest,
        };
        (cursor, next > head || self.has_gap_after(&cursor) || cursor.is_done() && cursor.is_in_doubt)
    }

    /// Whether a restart may have lost volatile events that the reading has yet to reach.
    pub fn has_gap_after(&self, cursor: &PastCursor) -> bool {
        let gap = self.gap.filter(|_| !cursor.of_state && !cursor.takes_oldest);
        gap.is_some_and(|(position, time)| cursor.since.map_or(cursor.next < position, |since| since <= time))
    }

    /// `None` if the reading must wait for events before its end, which are entered up to `horizon`.
    pub fn next_page(&self, before: PastCursor, horizon: Position, log: &Log, now: Utc) -> Option<PastPage> {
        let (mut after, mut is_missing, history) = (before, false, &self.history);
        // One of those may clear a key, and the reader would never hear of it.
        if after.of_state && horizon < after.end {
            return None;
        }
        if !after.of_state && after.next < history.from {
            match after.since {
                Some(since) => after.is_in_doubt = history.dropped_until >= Some(since),
                None => is_missing = !after.takes_oldest,
            }
            after.next = history.from;
        }
        let mut positions =
            if after.of_state { self.state_from(after.next) } else { history.page_from(after.next) };
        positions.retain(|&position| position < after.end);
        after.next = match positions.last() {
            Some(last) => last + 1,
            None if horizon < after.end => return None,
            None => after.end,
        };
        let earliest_arrival = if after.of_state { Utc(0) } else { history.earliest_arrival(now) };
        Some(PastPage {
            events: log.locate_kept(positions.into_iter()),
            before,
            after,
            is_missing,
            earliest_arrival,
        })
    }

    fn state_from(&self, next: Position) -> Vec<Position> {
        let mut rest = self.state.events.iter();
        rest.advance_to(next.max(self.state.from));
        let Some(first) = rest.next() else { return Vec::new() };
        [first].into_iter().chain(rest.take_while(|&at| at < (page_of(first) + 1) * PAGE_POSITIONS)).collect()
    }
}

impl PastPage {
    /// Keeps those of the page's events that are in the range. `events` are all that could be loaded, in order.
    pub fn finish(&mut self, events: &mut Vec<Delivery>) {
        let cursor = &mut self.after;
        events.retain(|event| {
            if cursor.since.is_some_and(|since| event.arrival < since) {
                cursor.is_in_doubt = false;
                return false;
            }
            cursor.since = None;
            self.is_missing |= std::mem::take(&mut cursor.is_in_doubt);
            if cursor.until.is_some_and(|until| event.arrival > until) {
                cursor.end = cursor.end.min(event.position);
            }
            let (is_wanted, is_kept) = (event.position < cursor.end, event.arrival >= self.earliest_arrival);
            self.is_missing |= is_wanted && !is_kept && !cursor.takes_oldest;
            cursor.takes_oldest &= !is_kept;
            is_wanted && is_kept
        });
        self.is_missing |= cursor.is_done() && std::mem::take(&mut cursor.is_in_doubt);
    }
}
