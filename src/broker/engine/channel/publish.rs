//! Accepts a supplier's batch, whole or not at all, and puts it in the queues once it is safe.

use std::ops::Range;
use std::sync::Arc;

use super::ChannelState;
use super::event_qos::{ConsumerQos, SupplierQos};
use crate::broker::engine::log::Arrival;
use crate::broker::engine::queue::QueueItem;
use crate::broker::routing::{Destination, Routed, RoutedEvent};
use crate::broker::types::{Error, Numbering, Receipt, Result};
use crate::model::{
    DropReason, Event, HeaderQos, Marks, Now, Position, QosName, Side, Source, StateChange, Storage, Uid,
};

/// How far a stored source's counter runs ahead of its volatile events, so that no number is used twice
/// after a crash though nothing is stored for those events.
const SEQUENCE_RESERVE: u64 = 1 << 20;

/// Who offers a batch, and how.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Submission {
    pub supplier: Uid,
    /// A native publisher's session.
    pub session: Option<u64>,
    /// `None` leaves it to the channel's EventReliability and each event's header, as for CORBA.
    pub storage: Option<Storage>,
    pub numbering: Option<Numbering>,
    /// The series that the numbers count in, if that is not the one of `storage`.
    pub series: Option<Storage>,
}

impl Submission {
    pub fn by(supplier: Uid) -> Self {
        Self { supplier, session: None, storage: None, numbering: None, series: None }
    }
}

/// What the whole service is short of.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pressure {
    pub memory_full: bool,
    pub disk_filling: bool,
    /// How much more the store's disk may take, if that is known.
    pub disk_room: Option<u64>,
    /// The batch replaces dead letters, so it need not fit in the channel's share beside them.
    pub replaying: bool,
}

/// An accepted batch.
#[derive(Debug)]
pub(super) struct Plan {
    pub source: Arc<Source>,
    pub arrival: Now,
    pub events: Vec<Planned>,
    pub placements: Vec<Placement>,
    pub received: u64,
    /// Events that reached the consumers' side, whether or not anybody wanted them.
    pub offered: u64,
    /// Those of them that lack a component of the StateKey.
    pub keyless: u64,
    /// They are dead letters for certain consumers, or a log's written records. No consumer has turned them down.
    pub is_addressed: bool,
    pub bytes: usize,
    /// If its supplier waits for the commit: its storage type, and the mark to go back to on a failure.
    pub confirm: Option<(Storage, u64)>,
}

#[derive(Debug)]
pub(super) struct Planned {
    pub position: Position,
    pub sequence: u64,
    pub event: Event,
    pub header: HeaderQos,
    /// It is persistent, and for a stored consumer or for the past.
    pub stored: bool,
    /// Events that go alike share theirs.
    pub placements: Range<usize>,
    pub state: Option<StateChange>,
    pub is_history: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Placement {
    pub consumer: Uid,
    pub consumer_qos: ConsumerQos,
    pub evaluated: bool,
    /// The consumer comes back after a restart.
    pub stored: bool,
}

impl ChannelState {
    /// If this raises [`Self::writes`], the supplier must not be answered before the next commit.
    pub fn publish(
        &mut self,
        submission: Submission,
        routed: Routed,
        pressure: Pressure,
        now: Now,
    ) -> Result<Receipt> {
        let offered = routed.events.len() as u64;
        let result = self.accept(submission, routed, pressure, now);
        if result.is_err() {
            self.count_refused(submission.supplier, offered);
        }
        result
    }

    pub fn count_refused(&mut self, supplier: Uid, events: u64) {
        self.common.counters.refused += events;
        if let Some(proxy) = self.proxies.get_mut(&supplier) {
            proxy.counters.refused += events;
        }
    }

    fn accept(
        &mut self,
        submission: Submission,
        mut routed: Routed,
        pressure: Pressure,
        now: Now,
    ) -> Result<Receipt> {
        let (Marks { published, .. }, one_series) = self.check_supplier(&submission, now)?;
        let series =
            submission.series.or(submission.storage).filter(|_| !one_series).unwrap_or(Storage::Guaranteed);
        // The client may have numbered volatile events apart through another protocol.
        let mark = if one_series { published[0].max(published[1]) } else { published[series as usize] };
        let duplicates = match submission.numbering {
            Some(numbering) if numbering.requires > mark => return Err(Error::OutOfOrder),
            Some(Numbering { first, .. }) if first <= mark => {
                (mark - first).saturating_add(1).min(routed.events.len() as u64)
            }
            _ => 0,
        };
        routed.check()?;
        routed.events.drain(..duplicates as usize);
        self.include_late_consumers(&mut routed);
        if routed.has_retained && !std::mem::replace(&mut self.common.past.has_retained, true) {
            self.journal.urgent_past = true;
        }
        // A dead letter that is sent again is not news.
        let is_remembered = self.common.past.is_on() && !pressure.replaying;
        let logged_bytes = if is_remembered { self.sort_for_log(&mut routed, pressure, now)? } else { 0 };
        let (mut plan, guaranteed) = self.plan(&submission, routed, is_remembered, now)?;
        plan.is_addressed = pressure.replaying;
        self.check_room(&plan, pressure)?;
        self.make_disk_room(&plan, pressure, now)?;
        self.count_logged(logged_bytes);
        for planned in &mut plan.events {
            planned.position = self.common.log.allocate(planned.event.size());
        }
        let mut warns_consumers = self.expect_volatile(&plan);
        if self.common.past.is_on() {
            if self.unsynced.is_empty() {
                self.journal.unsynced_keys = Default::default();
            }
            let stored = plan.events.iter().filter(|planned| planned.stored);
            self.journal.unsynced_keys.extend(stored.filter_map(|planned| Some(planned.state?.key)));
            warns_consumers |= self.protect_past(
                plan.events.iter().any(|one| !one.stored && (one.is_history || one.state.is_some())),
            );
            if !is_remembered {
                self.common.past.history.deleted.extend(plan.events.iter().map(|planned| planned.position));
                self.journal.urgent_past = true;
            } else if self.common.past.record_log.is_some() {
                for unlogged in plan.events.iter().filter(|planned| !planned.is_history) {
                    self.common.past.history.deleted.insert(unlogged.position);
                    self.journal.urgent_past |= unlogged.stored;
                }
            }
        }

        let proxy = self.proxies.get_mut(&submission.supplier).ok_or(Error::Gone)?;
        let supplier = proxy.supplier.as_mut().ok_or(Error::WrongKind)?;
        supplier.sequence += plan.offered;
        if let Some(Numbering { first, .. }) = submission.numbering.filter(|_| plan.received > 0) {
            supplier.marks.published[series as usize] = first.saturating_add(duplicates + plan.received - 1);
            // The series goes on after a restart, also where its events were volatile.
            self.common.dirty.marks.extend((one_series && proxy.stored).then_some(submission.supplier));
        }
        let marks_matter = guaranteed && proxy.stored && submission.numbering.is_some();
        // A repeat, or a successor, of a batch that may yet fail shares its fate.
        let follows = supplier.unsynced[series as usize] > 0;
        if marks_matter || follows || warns_consumers || plan.events.iter().any(|planned| planned.stored) {
            plan.confirm = Some((series, mark));
            supplier.unsynced[series as usize] += 1;
            supplier.marks.sequence = supplier.marks.sequence.max(supplier.sequence);
            self.common.dirty.marks.extend(proxy.stored.then_some(submission.supplier));
            self.common.demand_commit();
        } else if proxy.stored
            && !guaranteed
            && plan.offered > 0
            && supplier.sequence + SEQUENCE_RESERVE / 2 > supplier.marks.sequence
        {
            supplier.marks.sequence = supplier.sequence + SEQUENCE_RESERVE;
            self.common.dirty.marks.insert(submission.supplier);
            self.common.effects.commit = true;
        }
        if plan.received > 0 {
            proxy.last_event = now.moment;
            if let Some(Ok(index)) = submission.session.map(|id| proxy.session_index(id)) {
                proxy.sessions[index].last_event = now.moment;
            }
        }
        proxy.counters.duplicates += duplicates;
        self.common.counters.duplicates += duplicates;

        let receipt = Receipt { accepted: plan.received as usize, duplicates: duplicates as usize };
        self.admit_when_safe(plan, now);
        Ok(receipt)
    }

    pub(super) fn admit_when_safe(&mut self, plan: Plan, now: Now) {
        if plan.confirm.is_none() && self.unsynced.is_empty() {
            self.admit(plan, now);
        } else {
            self.journal.unsynced_events += plan.events.len() as u64;
            self.journal.unsynced_bytes += plan.bytes;
            self.unsynced.push_back(plan);
        }
    }

    /// Returns its marks, and whether it has one series of numbers for all its events.
    fn check_supplier(&mut self, submission: &Submission, now: Now) -> Result<(Marks, bool)> {
        let proxy = self.proxies.get_mut(&submission.supplier).ok_or(Error::Gone)?;
        let session = submission.session.map(|id| proxy.session_index(id)).transpose()?;
        let one_series = session.is_some_and(|index| proxy.sessions[index].one_series);
        if proxy.side() != Side::Supplier {
            return Err(Error::WrongKind);
        } else if !proxy.record.connected {
            return Err(Error::NotConnected);
        } else if self.common.halted && !proxy.record.kind.is_called() {
            return Err(Error::ShuttingDown);
        } else if !proxy.record.kind.is_called() {
            proxy.note_success(&mut self.common, now.moment);
        }
        proxy.supplier.as_ref().map(|supplier| (supplier.marks, one_series)).ok_or(Error::WrongKind)
    }

    /// Works out where each event goes, changing nothing. Also tells whether any is guaranteed.
    fn plan(
        &self,
        submission: &Submission,
        routed: Routed,
        is_remembered: bool,
        now: Now,
    ) -> Result<(Plan, bool)> {
        let proxy = self.proxy(submission.supplier)?;
        let supplier = proxy.supplier.as_ref().ok_or(Error::WrongKind)?;
        let (supplier_qos, can_store) =
            (SupplierQos::of(proxy), self.record.qos.is_on(QosName::EventReliability));
        let mut plan = Plan {
            source: supplier.source.clone(),
            arrival: now,
            events: Vec::with_capacity(routed.events.len()),
            placements: routed.targets.iter().map(|target| self.place(target)).collect(),
            received: routed.events.len() as u64,
            offered: 0,
            keyless: 0,
            is_addressed: false,
            bytes: 0,
            confirm: None,
        };
        let mut any_guaranteed = false;
        let past = &self.common.past;
        let has_keys = is_remembered && past.keeps_state() && routed.revision >= Some(past.rule_revision);
        let is_mixed = has_keys && routed.events.iter().any(|one| one.guaranteed || one.header.best_effort);
        let mut stored_keys = foldhash::HashSet::default();
        for RoutedEvent { event, header, guaranteed, targets, state, is_logged } in routed.events {
            let is_history = is_remembered && past.history.is_on && is_logged;
            let stated = submission.storage.map(|storage| storage == Storage::Guaranteed);
            let state = state.filter(|_| has_keys);
            // A volatile event in place of a stored one would leave its key with neither after a restart.
            // A log has promised to keep all its records.
            let replaces_stored =
                || state.is_some_and(|one| stored_keys.contains(&one.key) || self.is_stored_key(one.key));
            let guaranteed = guaranteed
                || stated.unwrap_or(can_store && !header.best_effort)
                || can_store && (replaces_stored() || is_history && past.record_log.is_some());
            stored_keys.extend(state.filter(|_| guaranteed && is_mixed).map(|one| one.key));
            if guaranteed && !can_store {
                return Err(Error::CannotStore);
            }
            any_guaranteed |= guaranteed;
            let Some(placements) = targets else { continue };
            plan.offered += 1;
            plan.keyless += u64::from(has_keys && state.is_none() && past.rule.is_some());
            let is_kept = is_history || state.is_some();
            if is_kept || !placements.is_empty() {
                plan.bytes += event.size();
                let stored = guaranteed
                    && (is_kept || plan.placements[placements.clone()].iter().any(|one| one.stored));
                let (sequence, header) = (supplier.sequence + plan.offered, supplier_qos.apply(header));
                let state = state.map(|change| self.with_expiry(change, &header, now));
                plan.events.push(Planned {
                    position: 0,
                    sequence,
                    event,
                    header,
                    stored,
                    placements,
                    state,
                    is_history,
                });
            }
        }
        Ok((plan, any_guaranteed))
    }

    /// A consumer may have gone since the batch was routed. Its copies are counted when they are admitted.
    fn place(&self, &Destination { consumer, mapped }: &Destination) -> Placement {
        let proxy = self.proxies.get(&consumer);
        Placement {
            consumer,
            consumer_qos: proxy
                .map(|proxy| ConsumerQos::of(mapped.unwrap_or_default(), proxy.qos()))
                .unwrap_or_default(),
            evaluated: mapped.is_some(),
            stored: proxy.is_some_and(|proxy| proxy.stored),
        }
    }

    /// Puts a batch in the queues.
    pub(super) fn admit(&mut self, plan: Plan, now: Now) {
        let Plan { source, arrival, events, placements, received, offered, keyless, is_addressed, .. } = plan;
        let supplier = self.proxies.get_mut(&source.uid).map(|proxy| &mut proxy.counters);
        for counters in supplier.into_iter().chain([&mut self.common.counters]) {
            counters.received += received;
            counters.stopped += received - offered;
        }
        let offered = if is_addressed { 0 } else { offered };
        self.common.offered += offered;
        let mut unwanted = offered * self.connected_consumers;
        let mut touched = Vec::new();
        for Planned { position, sequence, event, header, stored, placements: range, state, .. } in events {
            let (held_before, bytes) = (self.queued_events(), event.size() as u64);
            let (is_kept, displaced) =
                self.common.past.enter(position, bytes, (arrival.utc, arrival.utc), state);
            if let Some(change) = state {
                self.common.dirty.past = true;
                self.journal.unsynced_keys.remove(&change.key);
            }
            let (event, stored_bytes, holders) = (Some(event), stored.then_some(bytes), range.len() as u32);
            let source = &source;
            self.common.log.append(Arrival {
                position,
                source,
                sequence,
                at: arrival,
                event,
                stored_bytes,
                holders,
                is_kept,
            });
            displaced.into_iter().for_each(|old| self.common.log.forget(old));
            for &Placement { consumer, ref consumer_qos, evaluated, .. } in &placements[range] {
                let Some(proxy) = self.proxies.get_mut(&consumer) else {
                    self.common.counters.enqueued += 1;
                    self.common.counters.count_dropped(DropReason::Teardown, 1);
                    self.common.log.release(position);
                    continue;
                };
                unwanted = unwanted.saturating_sub(1);
                proxy.consumer.offered_or_absent =
                    proxy.consumer.offered_or_absent.wrapping_sub(is_addressed.into());
                if !std::mem::replace(&mut proxy.consumer.touched, true) {
                    touched.push(consumer);
                }
                if proxy.leaves_to_history(position, &self.common) {
                    self.common.log.release(position);
                    continue;
                }
                let event_qos =
                    consumer_qos.event_qos(&header, arrival.moment, &self.common.compatibility, arrival);
                let item = QueueItem { position, priority: event_qos.priority, deadline: event_qos.deadline };
                proxy.enqueue(item, event_qos.start, evaluated, (!stored).then_some(bytes), &mut self.common);
                proxy.enforce_limit(&mut self.common, now);
            }
            self.enforce_queue_length(held_before, now);
        }
        self.common.counters.count_dropped(DropReason::Filtered, unwanted);
        if self.common.past.is_on() {
            self.count_keyless(keyless);
            self.common.trim_past(now);
        }
        for consumer in touched {
            if let Some(proxy) = self.proxies.get_mut(&consumer) {
                proxy.consumer.touched = false;
                proxy.review(&mut self.common, now.moment);
            }
        }
    }
}
