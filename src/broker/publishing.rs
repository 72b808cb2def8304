//! A supplier's batch on its way in: checked, filtered outside the lock, and then handed to the engine.

use std::collections::hash_map::Entry;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, oneshot};

use super::clock::bounded;
use super::cpu::{self, long_work_if};
use super::engine::{ChannelState, Submission};
use super::filtering::Routing;
use super::routing::{Routed, RoutedEvent};
use super::{Channel, Error, Failure, Numbering, Receipt, Result, Session};
use crate::filter::Subject;
use crate::model::{Event, Group, Peer, Storage, TimeT, Uid, Utc};

/// How many events a tap may fall behind before it misses some.
const TAP_BACKLOG: usize = 256;
/// Checking the types of a batch of more bytes is long work, and so is queueing more copies of events.
const LARGE_BATCH_BYTES: usize = 2 << 20;
pub(super) const MANY_COPIES: usize = 50_000;

/// An accepted event, as an operator's tap sees it.
#[derive(Clone, Debug)]
pub(crate) struct Tapped {
    pub event: Event,
    pub supplier: Uid,
    pub at: Utc,
}

#[derive(Default)]
pub(super) struct Intake {
    pub room: Notify,
    /// For each supplier with a batch that is waiting, the end of its last one. Later ones queue behind it.
    waiting: Mutex<HashMap<Uid, oneshot::Receiver<()>>>,
    tap: Mutex<Option<broadcast::Sender<Tapped>>>,
}

/// The outcome of a publish. It is ready at once unless the batch waits for the store, for room or for
/// costly or remote filters. Dropping it does not withdraw the batch.
pub(crate) struct Publishing(Stage);

enum Stage {
    Done(Result<Receipt>),
    Committing(Receipt, oneshot::Receiver<Result<()>>),
    Waiting(oneshot::Receiver<Result<Receipt>>),
}

impl Future for Publishing {
    type Output = Result<Receipt>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = match &mut self.0 {
            Stage::Done(result) => Ok(result.clone()),
            Stage::Committing(receipt, commit) => {
                ready!(Pin::new(commit).poll(context)).map(|done| done.map(|()| *receipt))
            }
            Stage::Waiting(result) => ready!(Pin::new(result).poll(context)),
        };
        Poll::Ready(outcome.unwrap_or(Err(Error::ShuttingDown)))
    }
}

impl Session {
    /// Publishes as this native client, within what its group allows. Without a storage type the events are as
    /// reliable as their channel, and their numbers count with those of guaranteed events.
    pub fn publish(
        &self,
        events: Vec<Event>,
        storage: impl Into<Option<Storage>>,
        numbering: Option<Numbering>,
    ) -> Publishing {
        self.submit(Submission { storage: storage.into(), numbering, ..Submission::by(self.proxy()) }, events)
    }

    /// Publishes events that are as reliable as their channel, with numbers that count in either series.
    pub fn publish_in(&self, series: Storage, events: Vec<Event>, numbering: Numbering) -> Publishing {
        let (series, numbering) = (Some(series), Some(numbering));
        self.submit(Submission { series, numbering, ..Submission::by(self.proxy()) }, events)
    }

    fn submit(&self, submission: Submission, events: Vec<Event>) -> Publishing {
        let submission = Submission { session: Some(self.key().id), ..submission };
        match self.signal.ended.get() {
            Some(&reason) => self.channel().refuse(submission, events.len(), Error::Ended(reason)),
            None if self.channel().broker().is_draining() => self.channel().publish(submission, events),
            None => self.channel().publish_as(submission, events, self.current_group().as_deref()),
        }
    }

    /// Its publisher has one series of numbers for its volatile and its guaranteed events.
    pub fn number_in_one_series(&self) -> Result<()> {
        self.with(ChannelState::number_in_one_series)
    }

    /// The last number in that series which is accepted for good.
    pub fn last_published(&self) -> Result<u64> {
        self.with(|state, key, _| state.last_published(key))
    }

    /// The highest number that its publisher has given to an accepted event of this series.
    pub fn highest_number(&self, series: Storage) -> Result<u64> {
        self.with(|state, key, _| state.highest_number(key.proxy, series))
    }
}

impl Channel {
    /// Accepts a CORBA supplier's batch whole, or refuses it whole. Batches take effect in the order of the calls.
    pub fn push(&self, supplier: Uid, events: Vec<Event>) -> Publishing {
        self.publish(Submission::by(supplier), events)
    }

    /// Tells the consumers that a supplier has lost events before they reached the channel, and how many if known.
    pub async fn report_gap(&self, supplier: Uid, count: Option<u64>) -> Result<()> {
        let reported = self.change(|state, now| {
            state.report_gap(supplier, count, now);
            Ok(())
        });
        reported.await
    }

    pub(super) fn publish(&self, submission: Submission, events: Vec<Event>) -> Publishing {
        if self.broker().is_draining() {
            return self.refuse(submission, events.len(), Error::ShuttingDown);
        }
        self.publish_as(submission, events, None)
    }

    pub(super) fn publish_as(
        &self,
        submission: Submission,
        events: Vec<Event>,
        group: Option<&Group>,
    ) -> Publishing {
        let count = events.len();
        if !self.broker().has_lease() {
            return self.refuse(submission, count, Error::Moving);
        }
        let mut routing = match self.check_types(events, group) {
            Ok(batch) => Routing::new(submission.supplier, batch),
            Err(error) => return self.refuse(submission, count, error),
        };
        self.begin_routing(&mut routing);
        if routing.is_done()
            && !self.is_short_of_memory()
            && !self.0.intake.waiting.lock().contains_key(&submission.supplier)
        {
            routing.batch = match self.offer(submission, routing.batch, true) {
                Break(publishing) => return publishing,
                Continue((routed, _)) => routed,
            };
        }
        let ((done, next), (answer, result)) = (oneshot::channel(), oneshot::channel());
        let previous = self.0.intake.waiting.lock().insert(submission.supplier, next);
        let channel = self.clone();
        self.broker().spawn(async move {
            if let Some(previous) = previous {
                previous.await.ok();
            }
            let publishing = channel.route_and_offer(submission, routing).await;
            done.send(()).ok();
            // If the list still has this batch's own end, no other has queued behind it.
            if let Entry::Occupied(last) = channel.0.intake.waiting.lock().entry(submission.supplier)
                && !last.get().is_empty()
            {
                last.remove();
            }
            answer.send(publishing.await).ok();
        });
        Publishing(Stage::Waiting(result))
    }

    pub(super) fn refuse(&self, submission: Submission, events: usize, error: Error) -> Publishing {
        self.update(|state, _| state.count_refused(submission.supplier, events as u64));
        Publishing(Stage::Done(Err(error)))
    }

    /// The batch that it gives has yet to be routed.
    fn check_types(&self, events: Vec<Event>, group: Option<&Group>) -> Result<Routed> {
        long_work_if(events.iter().map(Event::size).sum::<usize>() > LARGE_BATCH_BYTES, || {
            let rules = self.broker().0.catalog.publishing(group, self.0.strict.load(Ordering::Relaxed));
            let mut batch = Routed::default();
            batch.events.reserve_exact(events.len());
            for event in events {
                let (event, storage) = rules.admit(event)?;
                let (mut header, guaranteed) =
                    (crate::cdr::header_qos(&event), storage == Some(Storage::Guaranteed));
                header.best_effort |= storage == Some(Storage::Volatile);
                batch.events.push(RoutedEvent::new(event, header, guaranteed));
            }
            Ok(batch)
        })
    }

    /// Hands the batch to the engine, unless it `may_wait` and should: then it comes back, with the longest wait.
    fn offer(
        &self,
        submission: Submission,
        routed: Routed,
        may_wait: bool,
    ) -> ControlFlow<Publishing, (Routed, TimeT)> {
        let tap = self.0.intake.tap.lock().clone().filter(|tap| tap.receiver_count() > 0);
        let tapped: Vec<_> = tap.iter().flat_map(|_| &routed.events).map(|one| one.event.clone()).collect();
        let copies: usize = routed.events.iter().flat_map(|one| &one.targets).map(|list| list.len()).sum();
        let pressure = self.pressure();
        let locked = cpu::lock(&self.0.locked);
        let (result, pending) = self.run_locked(locked, copies > MANY_COPIES, true, |locked, now| {
            let state = &mut locked.state;
            if let Some(wait) = may_wait.then(|| state.wait_for_room(&routed)).flatten() {
                return Continue((routed, wait));
            }
            Break((state.publish(submission, routed, pressure, now), now.utc))
        });
        let (result, at) = match result {
            Break(published) => published,
            Continue(not_yet) => return Continue(not_yet),
        };
        if matches!(result, Err(Error::DiskFull(_))) {
            self.broker().note_disk_refusal();
        }
        if let (Some(tap), Ok(receipt)) = (tap, &result) {
            for event in tapped.into_iter().skip(receipt.duplicates) {
                tap.send(Tapped { event, supplier: submission.supplier, at }).ok();
            }
        }
        Break(Publishing(match (result, pending.commit) {
            (Ok(receipt), Some(commit)) => Stage::Committing(receipt, commit),
            (result, _) => Stage::Done(result),
        }))
    }

    async fn route_and_offer(&self, submission: Submission, mut routing: Routing) -> Publishing {
        self.finish_routing(&mut routing).await;
        let count = routing.batch.events.len();
        let routed = match routing.is_done() {
            true => Ok(routing.batch),
            false => self.evaluate_and_route(submission.supplier, routing.batch.events).await,
        };
        self.wait_for_memory().await;
        match routed {
            Ok(routed) => self.offer_patiently(submission, routed).await,
            Err(error) => self.refuse(submission, count, error),
        }
    }

    async fn offer_patiently(&self, submission: Submission, mut routed: Routed) -> Publishing {
        let (began, mut may_wait) = (tokio::time::Instant::now(), true);
        loop {
            let room = pin!(self.0.intake.room.notified());
            let wait;
            (routed, wait) = match self.offer(submission, routed, may_wait) {
                Break(publishing) => return publishing,
                Continue(not_yet) => not_yet,
            };
            may_wait = tokio::time::timeout_at(began + bounded(wait), room).await.is_ok();
        }
    }

    async fn evaluate_and_route(&self, supplier: Uid, events: Vec<RoutedEvent>) -> Result<Routed> {
        let mut routed = Routed::default();
        for mut one in events {
            let unreachable =
                |(filter, failure): (Peer, Failure)| Error::FilterUnreachable(filter.address, failure.name);
            if self.evaluate(supplier, &one.event).await.map_err(unreachable)?.is_some() {
                let route =
                    |subject: Subject<'_>| self.router().place(&subject, one.header.retain, &mut routed);
                let (targets, state) = self.broker().run_filters(&one.event, route);
                (one.targets, one.state) = (Some(targets), state);
                one.is_logged = self.broker().run_filters(&one.event, |subject| self.router().logs(&subject));
            }
            routed.events.push(one);
        }
        Ok(routed)
    }

    /// Shows each accepted event from now on. It holds nobody up: a slow reader misses events, and is told so.
    pub fn tap(&self) -> broadcast::Receiver<Tapped> {
        self.0.intake.tap.lock().get_or_insert_with(|| broadcast::Sender::new(TAP_BACKLOG)).subscribe()
    }

    /// Ends every tap.
    pub(super) fn close_taps(&self) {
        self.0.intake.tap.lock().take();
    }
}
