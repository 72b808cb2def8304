//! Turns changes into records for the store, and hears how each commit went.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::ChannelState;
use super::publish::{Placement, Plan, Planned};
use crate::broker::engine::common::Dirty;
use crate::broker::engine::log::page_of;
use crate::broker::engine::proxy::Proxy;
use crate::broker::types::Compatibility;
use crate::model::{
    DropReason, Exposure, FilterRef, Moment, Now, PageNumber, PastCursor, Position, Progress, Record, Side,
    StoredEvent, StoredTarget, TimeT, Uid,
};

/// How long progress may go unstored, which bounds what a crash makes consumers see again.
const CHECKPOINT_INTERVAL: TimeT = TimeT::from_millis(400);

/// A backlog that has not been read out of order for this long loses its copy in the spill file.
pub(super) const CACHE_LIFETIME: TimeT = TimeT::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Journal {
    /// The store has, or may have, the channel's record.
    pub channel_is_stored: bool,
    /// Consumers whose progress cannot wait for a checkpoint.
    pub urgent_progress: BTreeSet<Uid>,
    /// The same for the record of the past.
    pub urgent_past: bool,
    /// The store knows that the past has volatile events, so a restart will report their loss.
    pub past_is_exposed: bool,
    /// The keys of the state that events on their way to the store will change.
    pub unsynced_keys: foldhash::HashSet<[u64; 2]>,
    pub unsynced_events: u64,
    pub unsynced_bytes: usize,
    pub drop_caches_at: Option<Moment>,
    checkpoint_at: Option<Moment>,
    checkpoint_due: bool,
    under_way: Option<Commit>,
}

impl Journal {
    pub fn checkpoint_by(&mut self, latest: Moment) {
        self.checkpoint_at = Some(self.checkpoint_at.map_or(latest, |at| at.min(latest)));
    }
}

/// What the commit that is under way covers.
#[derive(Debug)]
struct Commit {
    dirty: Dirty,
    plans: usize,
    appended: Vec<PageNumber>,
    compacted: Vec<PageNumber>,
    exposures: Vec<(Uid, Exposure)>,
    exposes_past: bool,
    forgets_channel: bool,
}

impl ChannelState {
    /// Rises with each change that should be stored before its caller is answered.
    pub fn writes(&self) -> u64 {
        self.common.writes
    }

    /// Has the caller wait for the store if that may lack the object's present state, as after a failed commit.
    /// A repeated request finds its work done, but must not say so while a crash would undo it.
    pub fn vouch_for(&mut self, object: Uid) {
        let under_way = self.journal.under_way.iter().map(|commit| &commit.dirty);
        if self.is_stored()
            && under_way.chain([&self.common.dirty]).any(|dirty| dirty.objects.contains(&object))
        {
            self.common.demand_commit();
        }
    }

    /// Whether the channel is destroyed, and the store has nothing of it left.
    pub fn is_forgotten(&self) -> bool {
        self.common.destroyed && !self.journal.channel_is_stored
    }

    /// Has progress and dead letters stored now, and not at the next checkpoint.
    pub fn checkpoint_now(&mut self) {
        if self.is_stored() {
            self.journal.checkpoint_due = true;
            self.common.demand_commit();
        }
    }

    pub(super) fn schedule_housekeeping(&mut self, now: Moment) {
        let may_reclaim = self.common.log.may_reclaim() && self.is_stored();
        let journal = &mut self.journal;
        if journal.checkpoint_at.is_none()
            && !journal.checkpoint_due
            && (!self.common.dirty.is_empty() || may_reclaim)
        {
            journal.checkpoint_at = Some(now + CHECKPOINT_INTERVAL);
        }
        let releases_at = (!self.destroyed_proxies.is_empty()).then_some(now);
        let next = [journal.checkpoint_at, journal.drop_caches_at, releases_at, self.common.past.trim_at]
            .into_iter()
            .flatten()
            .min();
        self.common.set_timer(&mut self.timer, self.record.uid, next);
    }

    pub(super) fn do_housekeeping(&mut self, now: Now) {
        self.release_backlogs(now);
        self.common.trim_past(now);
        if self.journal.drop_caches_at.take_if(|at| *at <= now.moment).is_some() {
            self.common.log.drop_caches();
        }
        if self.journal.checkpoint_at.take_if(|at| *at <= now.moment).is_some() {
            self.journal.checkpoint_due = true;
            self.common.effects.commit = true;
        }
    }

    /// Begins a commit. Exactly one of [`Self::committed`] and [`Self::commit_failed`] must follow.
    pub fn take_records(&mut self, now: Now) -> Vec<Record> {
        let checkpoint = std::mem::take(&mut self.journal.checkpoint_due);
        let mut dirty = std::mem::take(&mut self.common.dirty);
        if !checkpoint && self.is_stored() {
            self.common.dirty.progress = std::mem::take(&mut dirty.progress);
            // A page is rewritten only beside a record of the past that no longer names what it drops.
            self.common.dirty.past = !self.common.log.has_suspects() && std::mem::take(&mut dirty.past);
        }
        dirty.past |= std::mem::take(&mut self.journal.urgent_past);
        dirty.progress.append(&mut self.journal.urgent_progress);
        dirty.progress.extend(dirty.objects.iter().flat_map(|&holder| self.behind_remote_filters_of(holder)));
        let mut records = Vec::new();
        if self.is_stored() {
            self.journal.channel_is_stored = true;
            self.describe(&dirty, &mut records);
            let horizon = self.admitted_head();
            records.extend(dirty.past.then(|| Record::Past(self.common.past.record(horizon))));
            if checkpoint || self.common.log.has_suspects() {
                self.common.log.reclaim(&mut records);
            }
            self.unsynced
                .iter()
                .for_each(|plan| append_events(plan, &self.common.compatibility, &mut records, now));
        } else if self.journal.channel_is_stored {
            records.push(Record::ForgetChannel);
        }
        let (mut appended, mut compacted, mut exposures) = (Vec::new(), Vec::new(), Vec::new());
        for record in &records {
            match record {
                Record::Events(events) => appended.push(page_of(events[0].position)),
                Record::Compact(page, _) => compacted.push(*page),
                Record::Progress(uid, progress) => exposures.push((*uid, progress.exposure)),
                _ => {}
            }
        }
        // Until the outcome is known, the store may have either.
        for (uid, new) in &exposures {
            let Some(old) = self.proxies.get_mut(uid).map(|proxy| &mut proxy.consumer.stored_exposure) else {
                continue;
            };
            *old = Exposure { repeats: old.repeats && new.repeats, losses: old.losses && new.losses };
        }
        self.journal.under_way = Some(Commit {
            exposes_past: dirty.past && self.common.past.has_volatile,
            dirty,
            plans: self.unsynced.len(),
            appended,
            compacted,
            exposures,
            forgets_channel: !self.is_stored(),
        });
        records
    }

    fn describe(&self, dirty: &Dirty, records: &mut Vec<Record>) {
        records
            .extend(dirty.objects.iter().map(|&uid| self.object_record(uid).unwrap_or(Record::Forget(uid))));
        let stored = |uid: &Uid| self.proxy(*uid).ok().filter(|proxy| proxy.stored);
        let marks = dirty.marks.iter().filter_map(stored);
        records.extend(
            marks.filter_map(|proxy| Some(Record::Marks(proxy.uid(), proxy.supplier.as_ref()?.marks))),
        );
        let progress = dirty.progress.iter().filter_map(stored);
        records.extend(progress.map(|proxy| Record::Progress(proxy.uid(), self.progress_of(proxy))));
        let attributes = |at| self.common.past.record_log.as_ref()?.attributes.get(&at).cloned();
        records.extend(dirty.attributes.iter().map(|&at| Record::Attributes(at, attributes(at))));
        records.extend(dirty.old_dead_letters.iter().map(|&id| Record::ForgetDeadLetter(id)));
        let letters = dirty.new_dead_letters.iter().filter_map(|id| self.common.dead_letters.by_id.get(id));
        records.extend(letters.cloned().map(Record::DeadLetter));
    }

    /// `None` for an object that the store should not have.
    fn object_record(&self, uid: Uid) -> Option<Record> {
        if uid == self.record.uid {
            Some(Record::Channel(self.record.clone()))
        } else if let Some(admin) = self.admins.get(&uid) {
            admin.stored.then(|| Record::Admin(admin.record.clone()))
        } else if let Some(proxy) = self.proxies.get(&uid) {
            proxy.stored.then(|| Record::Proxy(proxy.record.clone()))
        } else {
            let held = self
                .filters
                .get(&uid)
                .filter(|held| held.holders.iter().any(|&one| self.holder_is_stored(one)))?;
            Some(Record::Filter(held.filter.as_ref()?.record()))
        }
    }

    fn progress_of(&self, proxy: &Proxy) -> Progress {
        let stored = &self.common.log.stored;
        let in_flight = proxy.sessions.iter().flat_map(|session| &session.in_flight);
        let mut sent = proxy.consumer.sent.clone();
        sent.extend(in_flight.map(|(item, _)| item.position));
        sent &= stored;
        let mut outstanding = (proxy.consumer.queue.positions() & stored) | &sent;
        let catch_up = proxy.consumer.catch_up.as_ref().map(|catch_up| {
            outstanding -= &catch_up.held;
            PastCursor { next: catch_up.held.min().unwrap_or(catch_up.cursor.next), ..catch_up.cursor }
        });
        outstanding.optimize();
        // What an earlier run sent of the past stays marked, even if this run never gets to it.
        let sent_before = proxy.consumer.catch_up.as_ref().map(|catch_up| catch_up.sent_before.as_ref());
        sent.extend(sent_before.flatten().into_iter().flatten());
        let (horizon, consumer) = (self.admitted_head(), &proxy.consumer);
        let lost = DropReason::ALL.into_iter().filter(|&reason| reason != DropReason::Filtered);
        let lost =
            lost.map(|reason| (reason, proxy.counters.dropped(reason))).filter(|&(_, count)| count > 0);
        // A webhook is posted to as soon as the service starts, with no session opening first.
        let is_attached =
            proxy.record.webhook.is_some() || proxy.record.kind.is_native() && !proxy.sessions.is_empty();
        Progress {
            horizon,
            outstanding,
            sent,
            evaluated_before: Some(consumer.queue.next_unevaluated().map_or(horizon, |item| item.position)),
            remapped: consumer.remapped.clone(),
            losses: proxy.unread_losses().cloned().collect(),
            lost: lost.collect(),
            lost_at_stop: consumer.lost_at_stop,
            exposure: Exposure {
                repeats: is_attached || sent_before == Some(None),
                losses: consumer.took_volatile,
            },
            catch_up,
        }
    }

    /// The consumers whose events pass a remote filter of this admin or proxy. Their progress is stored with it, so
    /// that a restart does not ask the filter about events from before its time.
    fn behind_remote_filters_of(&self, holder: Uid) -> Vec<Uid> {
        let has_remote = self.rules(holder).is_ok_and(|rules| {
            let mut all = rules.filters.values().chain(&rules.priority_filter).chain(&rules.lifetime_filter);
            all.any(|filter| matches!(filter, FilterRef::Remote(..)))
        });
        let mut proxies =
            if has_remote { [self.proxy_uids_of(holder), vec![holder]].concat() } else { Vec::new() };
        proxies.retain(|&uid| self.proxy(uid).is_ok_and(|proxy| proxy.side() == Side::Consumer));
        proxies
    }

    /// Every event before this position has reached its queues.
    pub(super) fn admitted_head(&self) -> Position {
        let first_unsynced = self.unsynced.iter().find_map(|plan| plan.events.first());
        first_unsynced.map_or(self.common.log.head(), |planned| planned.position)
    }

    /// The records are safe, so their events may now be delivered.
    pub fn committed(&mut self, now: Now) {
        let Some(commit) = self.journal.under_way.take() else { return };
        self.journal.channel_is_stored &= !commit.forgets_channel;
        self.journal.past_is_exposed |= commit.exposes_past;
        for (uid, exposure) in commit.exposures {
            self.proxies.entry(uid).and_modify(|proxy| proxy.consumer.stored_exposure = exposure);
        }
        let mut covered = commit.plans;
        while let Some(plan) = self.next_unsynced(|plan| covered > 0 || plan.confirm.is_none()) {
            covered = covered.saturating_sub(1);
            let source = plan.source.uid;
            self.admit(plan, now);
            self.end_source_if_gone(source, now);
        }
        commit.appended.into_iter().for_each(|page| self.common.log.count_chunk(page));
    }

    /// Refuses every batch whose supplier waits, those accepted since the commit began too, and keeps the
    /// other changes for the next try.
    pub fn commit_failed(&mut self, now: Now) {
        let Some(commit) = self.journal.under_way.take() else { return };
        let mut reset = BTreeSet::new();
        while let Some(plan) = self.next_unsynced(|_| true) {
            let source = plan.source.uid;
            match plan.confirm {
                None => self.admit(plan, now),
                Some((series, mark)) => {
                    self.count_refused(source, plan.received);
                    self.note_failed_write(source);
                    let supplier = self.proxies.get_mut(&source).and_then(|proxy| proxy.supplier.as_mut());
                    if let Some(supplier) = supplier.filter(|_| reset.insert((source, series))) {
                        supplier.marks.published[series as usize] = mark;
                    }
                }
            }
            self.end_source_if_gone(source, now);
        }
        // The commit may be on disk after all. The next one undoes that, or a restart would show the events.
        commit.appended.into_iter().chain(commit.compacted).for_each(|page| self.common.log.distrust(page));
        self.journal.urgent_progress.extend(&commit.dirty.progress);
        self.journal.urgent_past |= commit.dirty.past;
        self.common.dirty.merge(commit.dirty);
        self.common.dirty.objects.insert(self.record.uid);
    }

    fn next_unsynced(&mut self, wanted: impl FnOnce(&Plan) -> bool) -> Option<Plan> {
        let plan = self.unsynced.pop_front_if(|plan| wanted(plan))?;
        self.journal.unsynced_events -= plan.events.len() as u64;
        self.journal.unsynced_bytes -= plan.bytes;
        self.common.made_room();
        let supplier = self.proxies.get_mut(&plan.source.uid).and_then(|proxy| proxy.supplier.as_mut());
        if let Some((supplier, (series, _))) = supplier.zip(plan.confirm) {
            supplier.unsynced[series as usize] -= 1;
        }
        Some(plan)
    }

    pub(super) fn source_is_gone(&self, source: Uid) -> bool {
        !self.proxies.contains_key(&source) && self.unsynced.iter().all(|plan| plan.source.uid != source)
    }

    /// A source with batches on their way to the store ends only when the last has arrived.
    pub(super) fn end_source_if_gone(&mut self, source: Uid, now: Now) {
        if self.source_is_gone(source) {
            self.source_gone(source, now);
        }
    }
}

/// Adds a batch's stored events to the records, one record for each page.
fn append_events(plan: &Plan, compatibility: &Compatibility, records: &mut Vec<Record>, now: Now) {
    let mut previous: Option<(&Planned, Arc<[StoredTarget]>)> = None;
    for planned in plan.events.iter().filter(|planned| planned.stored) {
        let goes_alike =
            |other: &Planned| other.placements == planned.placements && other.header == planned.header;
        let targets = match &previous {
            Some((other, targets)) if goes_alike(other) => targets.clone(),
            _ => previous.insert((planned, stored_targets(plan, planned, compatibility, now))).1.clone(),
        };
        let event = StoredEvent {
            position: planned.position,
            source: plan.source.clone(),
            sequence: planned.sequence,
            arrival: plan.arrival.utc,
            event: planned.event.clone(),
            targets,
            state: planned.state,
        };
        match records.last_mut() {
            Some(Record::Events(page)) if page_of(page[0].position) == page_of(event.position) => {
                page.push(event)
            }
            _ => records.push(Record::Events(vec![event])),
        }
    }
}

fn stored_targets(
    plan: &Plan,
    planned: &Planned,
    compatibility: &Compatibility,
    now: Now,
) -> Arc<[StoredTarget]> {
    let target = |&Placement { consumer, consumer_qos, .. }: &Placement| {
        let event_qos =
            consumer_qos.event_qos(&planned.header, plan.arrival.moment, compatibility, plan.arrival);
        StoredTarget {
            consumer,
            priority: event_qos.priority,
            start: event_qos.start.map(|start| now.utc_of(start)),
            deadline: event_qos.deadline.map(|deadline| now.utc_of(deadline)),
        }
    };
    plan.placements[planned.placements.clone()]
        .iter()
        .filter(|placement| placement.stored)
        .map(target)
        .collect()
}
