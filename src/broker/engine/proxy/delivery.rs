//! Hands events to sessions, and takes their answers.

mod repeats;

use super::{Outcome, Proxy};
use crate::broker::engine::common::Common;
use crate::broker::engine::log::LogEntry;
use crate::broker::engine::queue::{Next, QueueItem};
use crate::broker::types::{Batch, Demand};
use crate::model::{
    DropReason, Flow, Level, Moment, Now, Pick, Position, ProxyKind, QosName, Sharing, TimeT, Uid,
};

/// The most events that one session may have unacknowledged.
const MAX_IN_FLIGHT: usize = 65_536;
/// How many events one take passes over, or hands out, before it lets go of the lock.
const TAKE_BUDGET: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Take {
    /// The batch has something in it.
    Ready,
    /// There is nothing now. The session is woken when that may have changed.
    Empty,
    /// There was too much to do at once: take again.
    Again,
    /// The next event is on disk: install its page, and take again.
    Load(Position),
    /// The past is being read. The session is woken when there is more.
    Past,
}

impl Proxy {
    /// Fills an empty batch for the session at `index`.
    pub fn take(
        &mut self,
        index: usize,
        demand: Demand,
        batch: &mut Batch,
        common: &mut Common,
        now: Now,
    ) -> Take {
        self.sessions[index].waiting_for = None;
        if !self.sweep(common, now) {
            return Take::Again;
        }
        if self
            .consumer
            .catch_up
            .as_mut()
            .is_some_and(|one| !one.is_reading && std::mem::take(&mut one.is_stale))
        {
            self.unread_past(false, common, now);
        }
        let size = self.batch_size(index, demand);
        let wanted = if demand.paced && self.record.kind.is_batched() { size as u64 } else { 1 };
        let mut unfinished = None;
        let may_call = self.may_call(common, now.moment);
        if may_call && self.sessions[index].is_repeating() {
            let size = demand.events.unwrap_or(MAX_IN_FLIGHT);
            unfinished = self.sessions[index].repeat(size, demand.bytes, batch, common);
        } else if may_call {
            batch.losses.extend(self.consumer.losses.0.drain(..));
            self.sessions[index].keep_losses(&batch.losses);
            if self.has_batch(index, wanted, common, now.moment) {
                unfinished = self.fill(index, size, demand.bytes, batch, common);
            }
            if self.needs_page() && demand.events != Some(0) {
                self.read_past(common);
                batch.has_more = true;
                if batch.is_empty() && self.filter_outage.is_none() {
                    self.sessions[index].waiting_for = Some(1);
                    return Take::Past;
                }
            }
            while self.has_ended_source(index) {
                batch.ended_sources.extend(self.sessions[index].sources.pop_end());
            }
        }
        let session = &mut self.sessions[index];
        if !batch.events.is_empty() {
            (self.last_event, session.last_event) = (now.moment, now.moment);
            session.calling_since = self.record.kind.is_called().then_some(now.moment);
            let consumer = &mut self.consumer;
            let due = if consumer.owed > 0 { consumer.owed } else { wanted };
            let rest = due.saturating_sub(batch.events.len() as u64);
            consumer.owed = rest.min(consumer.queue.ready_len());
            let oldest =
                consumer.queue.oldest_ready().filter(|_| wanted > 1).and_then(|at| common.log.get(at));
            consumer.ready_since = oldest.map(|entry| entry.arrival);
        }
        if !batch.is_empty() {
            self.note_progress(index, batch);
            return Take::Ready;
        }
        unfinished.unwrap_or_else(|| {
            // A session that asks for no events is woken for notices alone.
            self.sessions[index].waiting_for =
                Some(if demand.events == Some(0) { u64::MAX } else { wanted.max(1) });
            Take::Empty
        })
    }

    fn batch_size(&self, index: usize, demand: Demand) -> usize {
        let configured = self.qos().batch_size();
        let size = match (self.record.kind, demand.events) {
            (ProxyKind::Native(_), asked) => asked.unwrap_or(configured),
            (kind, _) if !kind.is_batched() => 1,
            (ProxyKind::Corba { flow: Flow::Pull, .. }, Some(asked))
                if self.qos().set_at(QosName::MaximumBatchSize).is_none() =>
            {
                asked
            }
            (_, asked) => asked.map_or(configured, |asked| asked.min(configured)),
        };
        size.min(MAX_IN_FLIGHT - self.sessions[index].in_flight.len())
    }

    /// The size of the event that the session would get next. It is an estimate for one on disk.
    pub fn next_size(&self, session: u64, common: &Common) -> Option<u64> {
        let repeated = self.sessions[self.session_index(session).ok()?].to_repeat().next();
        let position = repeated.or_else(|| Some(self.next_for(session)?.item.position))?;
        Some(common.log.get(position)?.bytes)
    }

    /// Says why it stopped, if that was before the batch was full or the queue empty.
    fn fill(
        &mut self,
        index: usize,
        size: usize,
        bytes: usize,
        batch: &mut Batch,
        common: &mut Common,
    ) -> Option<Take> {
        let (id, by_publisher) = (self.sessions[index].id, self.sharing() == Sharing::ByPublisher);
        let size = size.min(self.fair_share());
        let (mut room, mut budget) = (bytes, TAKE_BUDGET);
        while budget > 0 {
            let next = self.next_for(id).filter(|_| batch.events.len() < size)?;
            let consumer = &mut self.consumer;
            let mut wanted = consumer.queue.run_from(next).min(budget.min(size - batch.events.len()) as u64);
            let mut holder = None;
            if by_publisher {
                let source = common.log.get(next.item.position)?.source.uid;
                if consumer.holders.get(&source).is_some_and(|&(holder, _)| holder != id) {
                    consumer.queue.park(next, source);
                    budget -= 1;
                    continue;
                }
                (wanted, holder) = (1, Some(source));
            }
            // An event that was refused goes alone, so that it cannot take others down with it.
            let has_suspects = self.record.kind.is_called() && !consumer.rejections.is_empty();
            let suspect = has_suspects && consumer.rejections.contains_key(&next.item.position);
            if suspect && !batch.events.is_empty() {
                return None;
            }
            wanted = if has_suspects { 1 } else { wanted };
            let taken = self.hand_out(index, next, wanted, &mut room, batch, common);
            if let Some(source) = holder.filter(|_| taken > 0) {
                self.consumer.holders.entry(source).or_insert((id, 0)).1 += 1;
            }
            if taken < wanted {
                batch.has_more = true;
                let position = next.item.position + taken;
                return common.log.get(position)?.event.is_none().then_some(Take::Load(position));
            } else if suspect {
                return None;
            }
            budget -= taken as usize;
        }
        Some(Take::Again)
    }

    /// Moves up to `count` events from `next` on into flight, for as long as they are in memory and there is room.
    /// Returns how many.
    fn hand_out(
        &mut self,
        index: usize,
        next: Next,
        count: u64,
        room: &mut usize,
        batch: &mut Batch,
        common: &mut Common,
    ) -> u64 {
        let (in_flight, consumer) = (&mut self.sessions[index].in_flight, &mut self.consumer);
        let (before, mut any_stored) = (batch.events.len(), false);
        for position in next.item.position..next.item.position + count {
            let Some(entry @ LogEntry { event: Some(event), .. }) = common.log.get(position) else { break };
            if event.bytes().len() > *room && !batch.events.is_empty() {
                break;
            }
            *room = room.saturating_sub(event.bytes().len());
            any_stored |= entry.stored;
            in_flight.push_back((QueueItem { position, ..next.item }, entry.source.uid));
            batch.events.extend(
                entry.delivery(position, !consumer.sent.is_empty() && consumer.sent.contains(position)),
            );
        }
        let taken = (batch.events.len() - before) as u64;
        consumer.queue.take_run(next, taken);
        common.in_flight += taken;
        if taken > 0 {
            common.made_room();
        }
        if any_stored && self.stored && self.record.kind.is_native() {
            common.dirty.progress.insert(self.record.uid);
        }
        taken
    }

    /// Sessions that wait together divide what there is, whatever room each has.
    fn fair_share(&self) -> usize {
        let others = self.sessions.iter().filter(|session| session.info.is_some()).count().saturating_sub(1);
        if others == 0 { usize::MAX } else { self.consumer.queue.len().div_ceil(others as u64 + 1) as usize }
    }

    fn sharing(&self) -> Sharing {
        self.record.client.as_ref().map_or(Sharing::Exclusive, |client| client.sharing)
    }

    fn next_for(&self, session: u64) -> Option<Next> {
        let holders = &self.consumer.holders;
        let may_take = |source| holders.get(&source).is_none_or(|&(holder, _)| holder == session);
        self.consumer.queue.next(self.qos().order(), !self.is_behind(), may_take)
    }

    /// Whether the session at `index`, which would like `wanted` events at once, should be given some now.
    pub(super) fn has_batch(&self, index: usize, wanted: u64, common: &Common, now: Moment) -> bool {
        let Self { consumer, .. } = self;
        match wanted {
            u64::MAX => false,
            _ if self.sessions[index].is_repeating() => true,
            _ if self.sessions[index].in_flight.len() >= MAX_IN_FLIGHT => false,
            _ if self.is_behind() => self.next_for(self.sessions[index].id).is_some(),
            1 if self.sharing() == Sharing::ByPublisher => self.next_for(self.sessions[index].id).is_some(),
            _ if consumer.queue.ready_len() == 0 => false,
            _ => {
                consumer.queue.ready_len() >= wanted
                    || consumer.owed > 0
                    || consumer.queue.has_returned()
                    || self.pacing_ends(common).is_some_and(|at| at <= now)
            }
        }
    }

    /// When a partial batch is due.
    pub(super) fn pacing_ends(&self, common: &Common) -> Option<Moment> {
        let (qos, pacing) = (self.qos(), QosName::PacingInterval);
        let chosen = qos.interval(pacing).filter(|_| qos.set_at(pacing).is_some());
        let interval = if common.compatibility.eager_batches {
            chosen.unwrap_or(TimeT(0))
        } else {
            qos.interval(pacing)?
        };
        Some(self.consumer.ready_since? + interval)
    }

    pub(super) fn has_ended_source(&self, index: usize) -> bool {
        let Some(head) = self.sessions[index].sources.next_end() else { return false };
        let others = self.sessions.iter().filter(|other| other.id != self.sessions[index].id);
        let mut elsewhere = others.flat_map(|other| &other.in_flight).map(|(item, _)| item.position);
        !self.is_behind()
            && self.consumer.queue.first(Pick::Oldest).is_none_or(|oldest| oldest.position >= head)
            && elsewhere.all(|position| position >= head)
    }

    /// Accounts for an event of this source that is no longer in flight.
    #[inline]
    fn leave_flight(&mut self, source: Uid, common: &mut Common) {
        common.in_flight -= 1;
        if !self.consumer.holders.is_empty()
            && let Some((_, held)) = self.consumer.holders.get_mut(&source)
        {
            *held -= 1;
            if *held == 0 {
                self.consumer.holders.remove(&source);
            }
        }
    }

    pub fn find_in_flight(&self, index: usize, position: Position) -> Option<usize> {
        let in_flight = &self.sessions[index].in_flight;
        // Positions usually rise. Under another order of delivery the search may miss, but it finds nothing wrong.
        let found = in_flight.binary_search_by_key(&position, |(item, _)| item.position).ok();
        found.or_else(|| in_flight.iter().position(|(item, _)| item.position == position))
    }

    /// Settles the events in flight at these places.
    pub fn conclude(
        &mut self,
        index: usize,
        places: std::ops::Range<usize>,
        outcome: Outcome,
        common: &mut Common,
        now: Now,
    ) {
        self.sessions[index].note_leaving(places.clone(), outcome == Outcome::Delivered);
        let mut in_flight = std::mem::take(&mut self.sessions[index].in_flight);
        for (item, source) in in_flight.drain(places) {
            self.leave_flight(source, common);
            self.settle(item.position, outcome, common, now);
        }
        self.sessions[index].in_flight = in_flight;
    }

    pub fn give_back(&mut self, index: usize, at: usize, common: &mut Common) {
        self.sessions[index].note_leaving(at..at + 1, false);
        if let Some((item, source)) = self.sessions[index].in_flight.remove(at) {
            self.leave_flight(source, common);
            self.consumer.sent.insert(item.position);
            self.consumer.queue.give_back(item);
        }
    }

    pub fn give_back_all(&mut self, index: usize, common: &mut Common) {
        self.give_back_losses(index);
        for _ in 0..self.sessions[index].in_flight.len() {
            self.give_back(index, 0, common);
        }
    }

    /// Notes that the consumer refused an event in flight. Returns whether it has had all its tries.
    pub fn count_rejection(&mut self, index: usize, at: usize) -> bool {
        let Some(limit) = self.qos().limit(QosName::MaxEventRetries) else { return false };
        let rejections =
            self.consumer.rejections.entry(self.sessions[index].in_flight[at].0.position).or_default();
        *rejections += 1;
        *rejections >= limit
    }

    /// Drops an event in flight that can never be delivered.
    pub fn drop_in_flight(
        &mut self,
        index: usize,
        at: usize,
        reason: DropReason,
        cause: &str,
        common: &mut Common,
        now: Now,
    ) {
        self.conclude(index, at..at + 1, Outcome::Dropped(reason), common, now);
        self.report_undeliverable(reason, cause, common);
    }

    /// A Priority or a Timeout that was chosen for this supplier, and not just inherited from the channel.
    pub fn chose(&self, property: QosName) -> bool {
        matches!(self.qos().set_at(property), Some(Level::Admin | Level::Proxy))
    }
}
