//! Sends a consumer the past, and then live events, with no gap and no repeat between them.

use std::ops::Range;

use roaring::RoaringTreemap;

use super::ChannelState;
use super::event_qos::ConsumerQos;
use crate::broker::engine::PastPage;
use crate::broker::engine::proxy::{CatchUp, PAST_PRIORITY, Proxy};
use crate::broker::engine::queue::QueueItem;
use crate::broker::routing::{Mapped, Routed};
use crate::broker::types::{Delivery, Error, Result};
use crate::model::{
    DropReason, HeaderQos, Now, PastCursor, Pick, Position, Progress, QosName, Side, StartFrom, TimeT, Uid,
};

/// A push consumer cannot choose when it is called, and many add a filter just after connecting.
const TIME_FOR_FILTERS: TimeT = TimeT::from_millis(500);
/// A consumer that may have had more than this many of the events that it resumes with has all of them marked.
const MAX_REPEATED: u64 = 1 << 20;
const NOT_KEPT: &str = "the history does not reach back that far, or has a gap there";
const OVERTAKEN: &str = "the history has dropped events before the consumer got to them";

pub(crate) enum CatchUpStep {
    Read(Box<PastPage>),
    /// Events that it is to get are on their way to the store.
    Wait,
    Done,
}

impl ChannelState {
    /// To be called at a consumer's first connect. One that starts from the past and has been here before goes
    /// on from the history, as `resume` says. Failing that, one that starts from the state gets all of it again.
    pub(super) fn start_consumer(&mut self, uid: Uid, resume: Option<Range<Position>>, now: Now) {
        let is_reached =
            |had: &Range<Position>| self.common.past.history.is_on && self.history_reaches(had.start);
        let is_reached = resume.as_ref().is_some_and(is_reached);
        let Some(proxy) = self.proxies.get_mut(&uid).filter(|proxy| proxy.side() == Side::Consumer) else {
            return;
        };
        let (from, sent_before) = match (proxy.qos().start_from(), resume) {
            (StartFrom::Now, _) => return,
            (from, None) => (from, Some(RoaringTreemap::new())),
            (StartFrom::State, Some(_)) if !is_reached => (StartFrom::State, None),
            (_, Some(had)) => {
                let mut sent = RoaringTreemap::new();
                sent.insert_range(
                    had.start
                        ..had.end.min(self.common.log.head()).min(had.start.saturating_add(MAX_REPEATED)),
                );
                proxy.consumer.is_resumed = true;
                (StartFrom::Position(had.start), Some(sent).filter(|sent| sent.len() < MAX_REPEATED))
            }
        };
        if let Some(cause) = self.record.qos.lacks_for(from) {
            return proxy.report_missing_past(cause, &mut self.common);
        }
        let past = &mut self.common.past;
        past.revision += 1;
        (past.start_revision, proxy.consumer.start_revision) = (past.revision, past.revision);
        let (cursor, is_missing) = past.cursor(from, StartFrom::Now, self.common.log.head(), now.utc);
        let delay = if proxy.record.kind.is_called() { TIME_FOR_FILTERS } else { TimeT(0) };
        self.begin_catch_up(
            uid,
            CatchUp { follows_head: !cursor.of_state, delay, sent_before, ..CatchUp::new(cursor) },
            is_missing,
            now,
        );
    }

    /// Sends a connected consumer a part of the past, ahead of what it has queued.
    pub fn replay_past(&mut self, uid: Uid, from: StartFrom, until: StartFrom, now: Now) -> Result<()> {
        let (proxy, (cursor, is_missing)) = (self.proxy(uid)?, self.begin_reading(from, until, now)?);
        if proxy.side() != Side::Consumer || !proxy.record.connected {
            return Err(Error::NotConnected);
        } else if proxy.consumer.catch_up.is_some() {
            return Err(Error::CatchingUp);
        }
        self.begin_catch_up(
            uid,
            CatchUp { is_replay: true, may_overlap: true, ..CatchUp::new(cursor) },
            is_missing,
            now,
        );
        Ok(())
    }

    /// Gives up what a consumer has yet to be read of the past.
    pub fn end_catch_up(&mut self, uid: Uid, now: Now) -> Result<()> {
        self.with_proxy(uid, now, |proxy, common| {
            if let Some(catch_up) = proxy.consumer.catch_up.as_mut().filter(|one| !one.cursor.is_done()) {
                (catch_up.cursor.next, catch_up.follows_head) = (catch_up.cursor.end, false);
                common.dirty.progress.extend(proxy.stored.then_some(uid));
                proxy.report_missing_past("an operator has purged its queue", common);
            }
            Ok(())
        })
    }

    fn begin_catch_up(&mut self, uid: Uid, catch_up: CatchUp, is_missing: bool, now: Now) {
        let Some(proxy) = self.proxies.get_mut(&uid) else { return };
        proxy.consumer.catch_up = Some(Box::new(catch_up));
        if is_missing {
            proxy.report_missing_past(NOT_KEPT, &mut self.common);
        }
        if proxy.stored {
            self.journal.urgent_progress.insert(uid);
            self.common.demand_commit();
        }
        proxy.review(&mut self.common, now.moment);
    }

    pub(super) fn resume_catch_up(&mut self, uid: Uid, progress: &Progress) {
        let (Some(proxy), Some(cursor)) = (self.proxies.get_mut(&uid), progress.catch_up) else { return };
        let sent_before = (!progress.exposure.repeats).then(|| progress.sent.clone());
        proxy.consumer.catch_up = Some(Box::new(CatchUp {
            may_overlap: true,
            is_replay: true,
            sent_before,
            ..CatchUp::new(cursor)
        }));
        if self.common.past.has_gap_after(&cursor) {
            proxy.report_missing_past(NOT_KEPT, &mut self.common);
        }
    }

    /// Gives a batch to the consumers that started from the past after it was routed. The past does not have it.
    pub(super) fn include_late_consumers(&self, routed: &mut Routed) {
        if let Some(revision) = routed.revision.filter(|&revision| revision < self.common.past.start_revision)
        {
            let late = self.proxies.values().filter(|proxy| proxy.consumer.start_revision > revision);
            routed.add_unevaluated(&Vec::from_iter(late.map(|proxy| proxy.uid())));
        }
    }

    /// No event that a consumer has yet to be given lies before this position.
    pub fn first_unsent(&self, uid: Uid) -> Result<Position> {
        let consumer = &self.proxy(uid)?.consumer;
        let unread = consumer.catch_up.as_ref().map(|catch_up| catch_up.cursor.next);
        let queued = consumer.queue.first(Pick::Oldest).map(|item| item.position);
        Ok(unread.into_iter().chain(queued).fold(self.admitted_head(), Position::min))
    }

    /// What a consumer could resume from if it lost its state now. History is no substitute for a part of the state.
    pub fn complete_below(&self, uid: Uid) -> Option<Position> {
        let proxy = self.proxy(uid).ok().filter(|proxy| proxy.qos().text(QosName::StartFrom).is_some())?;
        let state = proxy.consumer.catch_up.as_ref().filter(|one| one.cursor.of_state);
        let has_state = |first: &Position| state.is_none_or(|one| *first >= one.cursor.end);
        self.first_unsent(uid).ok().filter(|first| has_state(first) && proxy.consumer.losses.0.is_empty())
    }

    /// Whether it began where an earlier state of its client had stopped.
    pub fn is_resumed(&self, uid: Uid) -> bool {
        self.proxy(uid).is_ok_and(|proxy| proxy.consumer.is_resumed)
    }

    /// What the task that reads for a consumer does next. [`Self::add_past`] follows a page.
    pub fn catch_up_step(&mut self, uid: Uid, now: Now) -> CatchUpStep {
        self.common.trim_past(now);
        let horizon = self.admitted_head();
        let step = self.with_proxy(uid, now, |proxy, common| {
            if proxy.consumer.catch_up.as_mut().is_some_and(|one| std::mem::take(&mut one.is_stale)) {
                proxy.unread_past(false, common, now);
            }
            let is_due = proxy.needs_page() && !common.halted;
            let catch_up = proxy.consumer.catch_up.as_mut().ok_or(Error::Gone)?;
            catch_up.is_reading = is_due;
            if !is_due {
                proxy.filter_outage.take_if(|_| !proxy.consumer.evaluating);
                proxy.wake_all(common);
                return Ok(CatchUpStep::Done);
            }
            let page = common.past.next_page(catch_up.cursor, horizon, &common.log, now.utc);
            Ok(page.map_or(CatchUpStep::Wait, |page| CatchUpStep::Read(Box::new(page))))
        });
        step.unwrap_or(CatchUpStep::Done)
    }

    /// Queues the events of a page that have passed the consumer's filters.
    pub fn add_past(
        &mut self,
        uid: Uid,
        page: &PastPage,
        events: Vec<(Delivery, Mapped, HeaderQos)>,
        now: Now,
    ) {
        let added = self.with_proxy(uid, now, |proxy, common| {
            proxy.note_filter_success(common, now.moment);
            let is_current = |one: &&mut Box<CatchUp>| !one.is_stale && one.cursor.next == page.before.next;
            let catch_up = proxy.consumer.catch_up.as_mut().filter(is_current).ok_or(Error::Gone)?;
            catch_up.cursor = PastCursor {
                end: if catch_up.cursor.end > page.before.end { catch_up.cursor.end } else { page.after.end },
                ..page.after
            };
            let own = catch_up.may_overlap.then(|| own_events(proxy));
            let mut is_missing = page.is_missing;
            for (read, mapped, header) in events {
                let position = read.position;
                let is_kept = match page.after.of_state {
                    true => common.past.state.events.contains(position),
                    false => common.log.keeps(position),
                };
                is_missing |= !is_kept
                    && !page.after.of_state
                    && !page.before.takes_oldest
                    && position < common.past.history.from;
                let qos = ConsumerQos::of(mapped, proxy.qos());
                let times = qos.event_qos(&header, now.moment_of(read.arrival), &common.compatibility, now);
                // History is what happened, so only state expires.
                let deadline = times.deadline.filter(|_| page.after.of_state);
                if !is_kept
                    || deadline.is_some_and(|at| at <= now.moment)
                    || own.as_ref().is_some_and(|own| own.contains(position))
                {
                    continue;
                }
                let deadline = deadline.filter(|_| proxy.qos().order() != Pick::EarliestDeadline);
                let volatile_bytes = (!read.stored).then_some(read.event.size() as u64);
                common.log.hold(read, now);
                proxy.enqueue_past(
                    QueueItem { position, priority: PAST_PRIORITY, deadline },
                    times.start,
                    volatile_bytes,
                    common,
                );
            }
            if is_missing {
                let passed = page.before.next..common.past.history.from.min(page.before.end);
                let count = if page.before.since.is_some() {
                    0
                } else {
                    common.past.history.dropped.range_cardinality(passed)
                };
                for counters in [&mut proxy.counters, &mut common.counters] {
                    counters.count_dropped(DropReason::NotKept, count);
                }
                proxy.report_missing_past(
                    if page.before.since.is_some() { NOT_KEPT } else { OVERTAKEN },
                    common,
                );
            }
            let fits = proxy
                .qos()
                .limit(QosName::MaxEventsPerConsumer)
                .is_none_or(|limit| proxy.consumer.queue.len() <= limit);
            if let Some(catch_up) =
                proxy.consumer.catch_up.as_mut().filter(|one| fits && one.cursor.is_done())
            {
                catch_up.follows_head = false;
            }
            common.dirty.progress.extend(proxy.stored.then_some(uid));
            Ok(())
        });
        added.ok();
    }
}

/// What a consumer has queued or in flight.
fn own_events(proxy: &Proxy) -> RoaringTreemap {
    let mut own = proxy.consumer.queue.positions();
    own.extend(proxy.sessions.iter().flat_map(|session| &session.in_flight).map(|(item, _)| item.position));
    own
}
