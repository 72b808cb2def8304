//! Rebuilds a channel from the store. Events stay on disk until a consumer takes them.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::ChannelState;
use crate::broker::engine::Report;
use crate::broker::engine::log::{Arrival, page_of};
use crate::broker::engine::queue::QueueItem;
use crate::broker::routing::{Filter, Subscriptions};
use crate::broker::types::{Compatibility, Result};
use crate::model::{
    ChannelImage, ChunkIndex, Now, PastRecord, Position, Progress, Side, Source, StoredRun, Uid,
};

/// A channel that has its objects, and is being given its chunks in order.
pub(crate) struct Restoring {
    channel: ChannelState,
    consumers: HashMap<Uid, Resumed>,
    /// One copy of each source for all its events.
    sources: HashMap<Uid, Arc<Source>>,
    past: PastRecord,
}

struct Resumed {
    progress: Progress,
    /// The events that await its remote filters.
    unevaluated: Range<Position>,
}

impl Restoring {
    /// Timers start from `now`: time during which the service was down does not count.
    pub fn new(image: ChannelImage, compatibility: Compatibility, now: Now) -> Result<Self> {
        let mut channel = ChannelState::empty(image.channel, compatibility);
        // Nobody is to be told of offers and subscriptions that were there all along.
        channel.common.compatibility.updates = false;
        channel.journal.channel_is_stored = true;
        for record in image.filters {
            let held = channel.filters.entry(record.header.uid).or_default();
            held.filter = Some(Arc::new(Filter::restore(record)?));
        }
        for record in image.admins {
            let uid = record.uid;
            channel.uids.observe(uid);
            channel.insert_admin(record, true, now);
            channel.hold_restored_filters(uid);
        }
        channel.add_default_admins(now);
        for record in image.proxies {
            let Some(admin) = channel.find_admin(record.kind.side(), record.admin) else { continue };
            let listed = record.client.as_ref().map(|client| &client.subscriptions);
            let listed = listed.or(record.webhook.as_ref().map(|webhook| &webhook.subscriptions));
            let subscriptions = listed.map(|list| Subscriptions::compile(list));
            let (uid, is_consumer) = (record.uid, record.kind.side() == Side::Consumer);
            channel.uids.observe(uid);
            channel.insert_proxy(record, admin, now);
            if let Some(proxy) = channel.proxies.get_mut(&uid) {
                proxy.stored = true;
                proxy.consumer.subscriptions = subscriptions.transpose()?.filter(|_| is_consumer);
            }
            channel.hold_restored_filters(uid);
        }
        channel.filters.retain(|_, held| !held.holders.is_empty());
        for (uid, marks) in image.marks {
            if let Some(supplier) = channel.proxies.get_mut(&uid).and_then(|proxy| proxy.supplier.as_mut()) {
                (supplier.marks, supplier.sequence) = (marks, marks.sequence);
            }
        }
        for letter in image.dead_letters {
            channel.common.log.skip_to(letter.backlog.max().unwrap_or(letter.position) + 1);
            channel.common.keep_dead_letter(letter);
        }
        let past = image.past.unwrap_or_default();
        channel.restore_past(&past, now);
        channel.restore_log(past.log.clone(), image.attributes);
        let mut progress: HashMap<_, _> = image.progress.into_iter().collect();
        let mut consumers = HashMap::default();
        for uid in channel.all_proxy_uids() {
            let progress = progress.remove(&uid).unwrap_or_default();
            channel.common.log.skip_to(progress.horizon);
            channel.restore_losses(uid, &progress);
            channel.resume_catch_up(uid, &progress);
            let may_await_verdicts =
                channel.filters_at(uid)?.has_remote_filter() || progress.catch_up.is_some();
            let unevaluated = match (may_await_verdicts, progress.evaluated_before) {
                (true, first) => first.unwrap_or(0)..Position::MAX,
                (false, first) => first.unwrap_or(progress.horizon)..progress.horizon,
            };
            consumers.insert(uid, Resumed { progress, unevaluated });
        }
        channel.common.compatibility = compatibility;
        Ok(Self { channel, consumers, sources: HashMap::default(), past })
    }

    /// Returns the position from which to read further chunks.
    pub fn add_chunk(&mut self, chunk: ChunkIndex, now: Now) -> Option<Position> {
        let events: u64 = chunk.runs.iter().map(|run| u64::from(run.count)).sum();
        let end = chunk.runs.last().map(|run| run.position + u64::from(run.count))?;
        for run in &chunk.runs {
            self.add_run(run, &chunk, chunk.bytes / events.max(1), now);
        }
        self.channel.common.log.count_chunk(page_of(end - 1));
        self.channel.common.log.skip_to(end);
        Some(end)
    }

    fn add_run(&mut self, run: &StoredRun, chunk: &ChunkIndex, bytes: u64, now: Now) {
        let ChannelState { proxies, common, .. } = &mut self.channel;
        let source = self.sources.entry(run.source.uid).or_insert_with(|| run.source.clone());
        let positions = run.position..run.position + u64::from(run.count);
        let mut holders = vec![0; run.count as usize];
        for target in run.targets.iter() {
            let (Some(proxy), Some(resumed)) =
                (proxies.get_mut(&target.consumer), self.consumers.get(&target.consumer))
            else {
                continue;
            };
            let Progress { horizon, outstanding, sent, remapped, exposure, .. } = &resumed.progress;
            let deadline = target.deadline.map(|deadline| now.moment_of(deadline));
            let start = target.start.map(|start| now.moment_of(start)).filter(|&start| start > now.moment);
            for position in
                positions.clone().filter(|position| position >= horizon || outstanding.contains(*position))
            {
                let mut item = QueueItem { position, priority: target.priority, deadline };
                if let Some(&(priority, deadline)) = remapped.get(&position) {
                    (item.priority, item.deadline) = (priority, deadline.map(|at| now.moment_of(at)));
                    proxy.consumer.remapped.insert(position, (priority, deadline));
                }
                proxy.enqueue(item, start, !resumed.unevaluated.contains(&position), None, common);
                proxy.consumer.offered_or_absent = proxy.consumer.offered_or_absent.wrapping_sub(1);
                proxy.consumer.sent.extend((exposure.repeats || sent.contains(position)).then_some(position));
                holders[(position - run.position) as usize] += 1;
            }
        }
        let at = Now { moment: now.moment_of(chunk.arrival), utc: chunk.arrival };
        for ((position, sequence), holders) in positions.zip(run.sequence..).zip(holders) {
            let change = chunk.state_changes.binary_search_by_key(&position, |&(at, _)| at).ok();
            let is_current = common.past.keeps_state()
                && (position >= self.past.horizon || self.past.state.contains(position));
            let change = change.filter(|_| is_current).map(|index| chunk.state_changes[index].1);
            let (is_kept, displaced) =
                common.past.enter(position, bytes, (chunk.arrival, chunk.last_arrival), change);
            common.log.append(Arrival {
                position,
                source,
                sequence,
                at,
                event: None,
                stored_bytes: Some(bytes),
                holders,
                is_kept,
            });
            displaced.into_iter().for_each(|old| common.log.forget(old));
        }
    }

    pub fn finish(mut self, now: Now) -> ChannelState {
        self.channel.common.log.inspect_all_pages();
        self.channel.forget_stray_attributes();
        if self.channel.common.past.is_on() {
            self.channel.protect_past(false);
            self.channel.common.trim_past(now);
        }
        for uid in self.channel.all_proxy_uids() {
            self.channel.review(uid, now);
        }
        self.channel
    }
}

impl ChannelState {
    fn restore_past(&mut self, record: &PastRecord, now: Now) {
        let (past, log) = (&mut self.common.past, &mut self.common.log);
        self.was_restored = true;
        log.skip_to(record.reserved.max(record.horizon));
        (past.history.from, past.history.deleted) = (record.history_from, record.deleted.clone());
        (past.history.dropped_until, past.has_retained) = (record.dropped_until, record.has_retained);
        past.gap = if record.has_volatile { Some((log.head(), now.utc)) } else { record.gap };
        if record.has_volatile {
            self.common.report(Report::VolatilePastLost { channel: self.record.id });
        }
    }

    fn hold_restored_filters(&mut self, holder: Uid) {
        let held: Vec<_> = self.rules(holder).into_iter().flat_map(|rules| rules.local_filters()).collect();
        for uid in held {
            self.filters.entry(uid).or_default().holders.insert(holder);
        }
        self.rules_changed(holder);
    }
}
