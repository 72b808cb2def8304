//! Reading a channel's history and current state: for a query, for a consumer that catches up, and to delete them.

mod record_log;

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::sleep;
use tracing::warn;

use super::administering::Administration;
use super::clock::bounded;
use super::engine::{CatchUpStep, KeptEvents, PastPage};
use super::loading::REREAD_PAUSE;
use super::routing::{Mapped, Subscriptions};
use super::{Broker, Channel, Charge, Delivery, Error, Failure, NotAdmitted, Result};
use crate::access::{Principal, Right, Scope};
use crate::model::{
    Event, Group, HeaderQos, PastCursor, Peer, Position, StartFrom, Subscription, TimeT, Uid,
};

/// One answer looks at no more than about this many events, however few of them match.
const MAX_SCANNED_EVENTS: usize = 65_536;
const MAX_PAST_BYTES: usize = 256 << 10;
const COMMIT_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// A part of a channel's past.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PastRange {
    pub from: StartFrom,
    /// It is included. `Now` leaves the range open.
    pub until: StartFrom,
}

/// Where a reading goes on: the next position, and the end that its first answer fixed.
pub(crate) type Continuation = (Position, Position);

pub(crate) struct PastBatch {
    /// Oldest first. There may be none although more follow.
    pub events: Vec<Delivery>,
    pub next: Option<Continuation>,
    /// A part of the range is no longer kept.
    pub is_incomplete: bool,
    pub charge: Charge,
}

/// Reads those events of a channel's past that match some subscriptions. It is no client of the channel.
pub(crate) struct PastReader {
    channel: Channel,
    wanted: Subscriptions,
}

impl Broker {
    /// For a user who could subscribe to the same. Without subscriptions it reads all that the group allows.
    pub async fn past_reader(
        &self,
        principal: &Principal,
        channel: &str,
        group: &str,
        subscriptions: &[Subscription],
    ) -> Result<PastReader, NotAdmitted> {
        let check = |label: &str| principal.check(Right::Subscribe, Scope::channel(label).in_group(group));
        check(&self.label_for(channel))?;
        let group = self.group_for(group, principal.user())?;
        let channel = self.locate_named(channel).await?;
        check(&channel.label())?;
        Ok(channel.past_reader(&group, subscriptions)?)
    }
}

impl Channel {
    pub fn past_reader(&self, group: &Group, subscriptions: &[Subscription]) -> Result<PastReader> {
        let allowed = group.all_subscriptions();
        let wanted = self.compile(if subscriptions.is_empty() { &allowed } else { subscriptions }, group)?;
        Ok(PastReader { channel: self.clone(), wanted })
    }

    /// The only positions at which a topic's retained message can be, if that is known.
    pub fn retained_range(&self, topic: &str) -> Option<std::ops::Range<Position>> {
        let key = crate::filter::StateKey::of_topic(topic);
        self.read(|state, _| state.retained_range(key))
    }

    /// Waits until each event before `end` has been stored, or has been refused.
    pub async fn until_settled(&self, end: Position) -> Result<()> {
        while !self.read(|state, _| state.level_of(self.uid()).map(|_| state.has_admitted(end)))? {
            sleep(COMMIT_CHECK_INTERVAL).await;
        }
        Ok(())
    }

    /// The events of a page that are in its range, oldest first.
    async fn load_past(&self, page: &mut PastPage) -> Result<Vec<Delivery>> {
        let expected = page.events.count();
        let KeptEvents { page: number, in_memory: mut events, spilled, stored } =
            std::mem::take(&mut page.events);
        if events.len() < expected {
            let _turn = self.turn_to_read().await;
            let loaded = self.read_spilled(spilled.iter().map(|(read, ..)| read.clone()).collect()).await?;
            let origins: HashMap<_, _> = spilled
                .into_iter()
                .map(|(read, source, sequence)| (read.position, (source, sequence)))
                .collect();
            events.extend(loaded.into_iter().filter_map(|(position, body)| {
                let (source, sequence) = origins.get(&position)?.clone();
                let (event, arrival) = (body.event, body.arrival.utc);
                Some(Delivery {
                    position,
                    event,
                    source,
                    sequence,
                    arrival,
                    stored: false,
                    redelivered: false,
                })
            }));
            let page = if stored.is_empty() { Vec::new() } else { self.read_stored(number).await? };
            let page = page.into_iter().filter(|one| stored.binary_search(&one.position).is_ok());
            events.extend(page.map(Delivery::from));
            events.sort_by_key(|event| event.position);
        }
        // A key that changes loses its old event. Any other that has gone was overtaken, or is damaged.
        page.is_missing |= events.len() < expected && !page.after.of_state && !page.after.takes_oldest;
        page.finish(&mut events);
        Ok(events)
    }

    /// Reads the past for a consumer, until it has a page to take.
    pub(super) async fn catch_up(self, consumer: Uid, delay: TimeT) {
        if delay.0 > 0 {
            sleep(bounded(delay)).await;
        }
        loop {
            self.until_free().await;
            let pause = match self.update(|state, now| state.catch_up_step(consumer, now)) {
                CatchUpStep::Done => return,
                CatchUpStep::Wait => Some(COMMIT_CHECK_INTERVAL),
                CatchUpStep::Read(page) => self.add_page(consumer, *page).await,
            };
            match pause {
                Some(pause) => sleep(pause).await,
                None => tokio::task::coop::consume_budget().await,
            }
        }
    }

    /// Returns the pause before another try, if the disk or a remote filter has failed.
    async fn add_page(&self, consumer: Uid, mut page: PastPage) -> Option<Duration> {
        let events = match self.load_past(&mut page).await {
            Ok(events) => events,
            Err(cause) => {
                warn!(channel = self.id(), %cause, "cannot read stored events");
                return Some(REREAD_PAUSE);
            }
        };
        match self.select_for(consumer, events).await {
            Ok(passed) => self.update(|state, now| state.add_past(consumer, &page, passed, now)),
            Err((filter, failure)) => {
                return self
                    .update(|state, now| state.filter_failed(consumer, &filter, failure, now))
                    .map(bounded);
            }
        }
        None
    }

    /// Those of the events that pass a consumer's filters.
    async fn select_for(
        &self,
        consumer: Uid,
        events: Vec<Delivery>,
    ) -> Result<Vec<(Delivery, Mapped, HeaderQos)>, (Peer, Failure)> {
        let Some((selector, timeout)) = self.selector_of(consumer) else { return Ok(Vec::new()) };
        let (mut passed, is_open) = (Vec::with_capacity(events.len()), selector.is_open());
        for one in events {
            let mapped = match is_open {
                true => Some(Mapped::default()),
                false => self.pass_through(consumer, &selector, timeout, &one.event).await?,
            };
            let header = crate::cdr::header_qos(&one.event);
            passed.extend(mapped.map(|mapped| (one, mapped, header)));
        }
        Ok(passed)
    }

    /// The newest event of the history that is `wanted`, given the event and its supplier.
    pub(super) async fn newest_in_history(
        &self,
        wanted: impl Fn(&Event, Uid) -> bool,
    ) -> Result<Option<Event>> {
        let (mut end, mut scanned) = (Position::MAX, 0);
        while scanned < MAX_SCANNED_EVENTS
            && let Some(cursor) = self.read(|state, _| state.history_before(end))
        {
            let events =
                self.load_past(&mut self.update(|state, now| state.read_past(cursor, false, now))?).await?;
            (end, scanned) = (cursor.next, scanned + events.len());
            if let Some(found) = events.into_iter().rfind(|one| wanted(&one.event, one.source.uid)) {
                return Ok(Some(found.event));
            }
        }
        Ok(None)
    }
}

impl PastReader {
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Up to `limit` events of a range, from its start or from where an earlier answer ended.
    pub async fn read(
        &self,
        range: PastRange,
        after: Option<Continuation>,
        limit: usize,
    ) -> Result<PastBatch> {
        let (channel, buffers) = (&self.channel, &self.channel.broker().0.buffers);
        let (mut cursor, mut is_incomplete) = self.begin(range, after)?;
        let (first_end, room) = (cursor.end, MAX_PAST_BYTES.min(buffers.allowance(channel.id()).0));
        let (mut events, mut bytes, mut scanned) = (Vec::new(), 0, 0);
        while !cursor.is_done()
            && (cursor.since.is_some()
                || events.len() < limit && bytes < room && scanned < MAX_SCANNED_EVENTS)
        {
            let mut page =
                channel.update(|state, now| state.read_past(cursor, range.until == StartFrom::Now, now))?;
            scanned += page.events.count().max(16);
            let loaded = channel.load_past(&mut page).await?;
            (cursor, is_incomplete) = (page.after, is_incomplete || page.is_missing);
            for one in loaded {
                if events.len() >= limit || bytes >= room {
                    cursor.next = one.position;
                    break;
                } else if self.wants(&one.event) {
                    bytes += one.event.size();
                    events.push(one);
                }
            }
            tokio::task::coop::consume_budget().await;
        }
        if cursor.of_state && cursor.end > first_end {
            events = self.newest_of_each_key(events);
        }
        let next = (!cursor.is_done()).then_some((cursor.next, cursor.end));
        Ok(PastBatch { events, next, is_incomplete, charge: channel.charge(bytes) })
    }

    fn begin(
        &self,
        PastRange { from, until }: PastRange,
        after: Option<Continuation>,
    ) -> Result<(PastCursor, bool)> {
        let from =
            after.filter(|_| from != StartFrom::State).map_or(from, |(next, _)| StartFrom::Position(next));
        let (mut cursor, is_missing) =
            self.channel.read(|state, now| state.begin_reading(from, until, now))?;
        if let Some((next, end)) = after {
            (cursor.next, cursor.end) = (next, cursor.end.min(end));
        }
        Ok((cursor, is_missing && after.is_none()))
    }

    fn wants(&self, event: &Event) -> bool {
        self.wanted.want_everything()
            || self.channel.broker().run_filters(event, |subject| self.wanted.matches(&subject))
    }

    /// A key that changed during the reading may have been read twice.
    fn newest_of_each_key(&self, mut events: Vec<Delivery>) -> Vec<Delivery> {
        let (_, Some(rule)) = self.channel.read(|state, _| state.past_rules()) else { return events };
        let (mut seen, broker) = (foldhash::HashSet::default(), self.channel.broker());
        events.reverse();
        events.retain(|one| {
            let change = broker.run_filters(&one.event, |subject| rule.change(&subject));
            change.is_none_or(|change| seen.insert(change.key))
        });
        events.reverse();
        events
    }
}

impl Administration<'_> {
    /// Sends a connected consumer a part of the past, through its own filters and ahead of its queue.
    pub async fn replay_past(self, consumer: Uid, PastRange { from, until }: PastRange) -> Result<()> {
        self.0.change(|state, now| state.replay_past(consumer, from, until, now)).await
    }

    /// Takes what a reader finds in a range out of the history, or out of the state. Returns how many events.
    pub async fn delete_past(self, reader: &PastReader, range: PastRange) -> Result<u64> {
        let (mut after, mut deleted) = (None, 0);
        loop {
            let PastBatch { events, next, .. } = reader.read(range, after, usize::MAX).await?;
            let positions = Vec::from_iter(events.iter().map(|one| one.position));
            let of_state = range.from == StartFrom::State;
            deleted +=
                self.0.change(|state, _| Ok::<_, Error>(state.delete_past(of_state, &positions))).await?;
            if next.is_none() {
                return Ok(deleted);
            }
            after = next;
        }
    }
}
