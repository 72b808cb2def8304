//! A consumer that is being sent the past.
//!
//! The past is read a page at a time, when the consumer has taken the page before. Such events wait where those
//! that were given back do: ahead of live events, and outside the queue's limit.

use roaring::RoaringTreemap;

use super::{Outcome, Proxy};
use crate::broker::engine::common::Common;
use crate::broker::engine::queue::QueueItem;
use crate::broker::engine::{Effect, Report};
use crate::model::{DropReason, Moment, Now, PAGE_POSITIONS, PastCursor, Position, QosName, TimeT};

/// The priority of every event of the past, so that they come oldest first.
pub(in crate::broker::engine) const PAST_PRIORITY: i16 = i16::MAX;

#[derive(Debug, Default)]
pub(in crate::broker::engine) struct CatchUp {
    pub cursor: PastCursor,
    /// The events of the past that are in the queue or in flight.
    pub held: RoaringTreemap,
    /// New events are left in the history for it, where its queue's limit would discard them.
    pub follows_head: bool,
    /// An operator asked for it, so the consumer has had live events before.
    pub is_replay: bool,
    /// Its queue may have some of the same events already.
    pub may_overlap: bool,
    /// What it may have been sent before a restart. `None` is all of it.
    pub sent_before: Option<RoaringTreemap>,
    /// A task is reading for it.
    pub is_reading: bool,
    /// How long the first reading waits.
    pub delay: TimeT,
    /// Its filters have changed since the last page was read.
    pub is_stale: bool,
}

impl CatchUp {
    pub fn new(cursor: PastCursor) -> Self {
        Self { cursor, sent_before: Some(RoaringTreemap::new()), ..Self::default() }
    }
}

impl Proxy {
    /// Whether a part of the past has yet to be read for it.
    #[inline]
    pub fn is_behind(&self) -> bool {
        self.consumer.catch_up.as_ref().is_some_and(|catch_up| !catch_up.cursor.is_done())
    }

    /// Whether it is to read this new event from the history, instead of having it queued.
    #[inline]
    pub fn leaves_to_history(&mut self, position: Position, common: &Common) -> bool {
        let Some(catch_up) = &mut self.consumer.catch_up else { return false };
        catch_up.follows_head &= self.record.rules.qos.is_on(QosName::MaxEventsPerConsumer)
            && common.past.history.covers(position);
        if catch_up.follows_head {
            if catch_up.cursor.is_done() {
                catch_up.cursor.next = position;
            }
            catch_up.cursor.end = catch_up.cursor.end.max(position + 1);
            self.consumer.offered_or_absent = self.consumer.offered_or_absent.wrapping_add(1);
        }
        catch_up.follows_head
    }

    /// Whether the next page is due.
    pub fn needs_page(&self) -> bool {
        self.is_behind()
            && !self.consumer.queue.has_returned()
            && self.consumer.queue.parked_len() < PAGE_POSITIONS
    }

    /// Has the next page read.
    pub(super) fn read_past(&mut self, common: &mut Common) {
        if let Some(catch_up) = &mut self.consumer.catch_up
            && !std::mem::replace(&mut catch_up.is_reading, true)
        {
            common.emit(Effect::CatchUp(self.record.uid, std::mem::take(&mut catch_up.delay)));
        }
    }

    /// An event whose start time is yet to come waits for it as a live one would.
    pub fn enqueue_past(
        &mut self,
        item: QueueItem,
        start: Option<Moment>,
        volatile_bytes: Option<u64>,
        common: &mut Common,
    ) {
        self.count_enqueued(volatile_bytes, common);
        let consumer = &mut self.consumer;
        let Some(catch_up) = &mut consumer.catch_up else { return };
        consumer.offered_or_absent = consumer.offered_or_absent.wrapping_sub(1);
        if catch_up.sent_before.as_ref().is_none_or(|sent| sent.contains(item.position)) {
            consumer.sent.insert(item.position);
        }
        catch_up.held.insert(item.position);
        common.past.lent += 1;
        match start {
            Some(start) => consumer.queue.hold_until(item, start),
            None => consumer.queue.give_back(item),
        }
    }

    /// Takes the newest events of the past out of the queue again, to be read anew. Those that have been sent
    /// stay, unless `even_sent`.
    pub fn unread_past(&mut self, even_sent: bool, common: &mut Common, now: Now) {
        while let Some(catch_up) = &mut self.consumer.catch_up
            && let Some(newest) = catch_up.held.max()
            && (even_sent || !self.consumer.sent.contains(newest))
            && self.consumer.queue.remove(newest, PAST_PRIORITY).is_some()
        {
            catch_up.cursor.next = newest;
            self.settle(newest, Outcome::Dropped(DropReason::Filtered), common, now);
        }
    }

    pub fn report_missing_past(&mut self, cause: &'static str, common: &mut Common) {
        if self.record.kind.is_native() {
            self.consumer.losses.note_unnumbered(None, None, DropReason::NotKept);
        }
        common.report(Report::PastMissing { proxy: self.label(common), cause });
    }
}
