//! A supplier's batch on its way in: checked, filtered outside the lock, and then handed to the engine.

use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::{Notify, broadcast, oneshot};

use super::clock::bounded;
use super::{Channel, Error, Receipt, Result, Routed, RoutedEvent, Router, Submission, Verdict};
use crate::filter::Subject;
use crate::model::{Event, Group, TimeT, Uid, Utc};

/// How many events a tap may fall behind before it misses some.
const TAP_BACKLOG: usize = 256;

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

/// The outcome of a publish. It is ready at once unless the batch waits for the store, for room or for a
/// remote filter. Dropping it does not withdraw the batch.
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

/// A batch that has passed the checks of its types, and what has yet to be done with it.
enum Prepared {
    Routed(Routed),
    /// The supplier has a remote filter. Each event comes with whether its type is declared Guaranteed.
    Unjudged(Vec<(Event, bool)>),
}

impl Channel {
    /// Accepts a batch whole, or refuses it whole. One supplier's batches take effect in the order of these calls.
    pub fn publish(&self, submission: Submission, events: Vec<Event>) -> Publishing {
        if self.broker().0.draining.load(Ordering::Relaxed) {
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
        self.broker().relieve();
        let count = events.len();
        if !self.broker().has_lease() {
            return self.refuse(submission, count, Error::Moving);
        }
        let prepared = match self.prepare(submission.supplier, events, group) {
            Ok(prepared) => prepared,
            Err(error) => return self.refuse(submission, count, error),
        };
        let is_first = !self.0.intake.waiting.lock().contains_key(&submission.supplier);
        let prepared = match prepared {
            Prepared::Routed(routed) if is_first => match self.offer(submission, routed, true) {
                Break(publishing) => return publishing,
                Continue((routed, _)) => Prepared::Routed(routed),
            },
            other => other,
        };
        let ((done, next), (answer, result)) = (oneshot::channel(), oneshot::channel());
        let previous = self.0.intake.waiting.lock().insert(submission.supplier, next);
        let channel = self.clone();
        self.broker().spawn(async move {
            if let Some(previous) = previous {
                previous.await.ok();
            }
            let publishing = channel.offer_patiently(submission, prepared).await;
            done.send(()).ok();
            // If the list still has this batch's own end, no other has queued behind it.
            channel
                .0
                .intake
                .waiting
                .lock()
                .retain(|&one, last| one != submission.supplier || last.is_empty());
            answer.send(publishing.await).ok();
        });
        Publishing(Stage::Waiting(result))
    }

    pub(super) fn refuse(&self, submission: Submission, events: usize, error: Error) -> Publishing {
        self.update(|state, _| state.count_refused(submission.supplier, events as u64));
        Publishing(Stage::Done(Err(error)))
    }

    pub(super) fn router(&self) -> RwLockReadGuard<'_, Router> {
        if !self.0.routes_stale.load(Ordering::Acquire) {
            return self.0.router.read();
        }
        let mut router = self.0.router.write();
        self.0.routes_stale.store(false, Ordering::Release);
        self.update(|state, _| state.take_routes()).into_iter().for_each(|route| router.apply(route));
        RwLockWriteGuard::downgrade(router)
    }

    fn prepare(&self, supplier: Uid, events: Vec<Event>, group: Option<&Group>) -> Result<Prepared> {
        let (router, now) = (self.router(), self.broker().now().utc);
        let rules = self.broker().0.catalog.publishing(group, self.0.strict.load(Ordering::Relaxed));
        let gate = router.supplier_gate(supplier);
        if gate.is_some_and(|gate| gate.has_remote_filter()) {
            let checked = events.into_iter().map(|event| {
                let guaranteed = rules.check(&Subject::new(&event, now))?;
                Ok((event, guaranteed))
            });
            return checked.collect::<Result<_>>().map(Prepared::Unjudged);
        }
        let mut routed = Routed::default();
        routed.events.reserve_exact(events.len());
        for event in events {
            let subject = Subject::new(&event, now);
            let (header, guaranteed) = (subject.header_qos(), rules.check(&subject)?);
            let passes = gate.is_none_or(|gate| matches!(gate.judge(&subject, &[]), Verdict::Pass(_)));
            let targets = passes.then(|| router.route(&subject, &mut routed));
            drop(subject);
            routed.events.push(RoutedEvent { event, header, guaranteed, targets });
        }
        Ok(Prepared::Routed(routed))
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
        let (result, aftermath) = self.run(true, |locked, now| {
            let state = &mut locked.state;
            if let Some(wait) = may_wait.then(|| state.wait_for_room(&routed)).flatten() {
                return Continue((routed, wait));
            }
            let pressure = self.broker().pressure(state.memory().0);
            Break((state.publish(submission, routed, pressure, now), now.utc))
        });
        let (result, at) = match result {
            Break(published) => published,
            Continue(not_yet) => return Continue(not_yet),
        };
        if let (Some(tap), Ok(receipt)) = (tap, &result) {
            for event in tapped.into_iter().skip(receipt.duplicates) {
                tap.send(Tapped { event, supplier: submission.supplier, at }).ok();
            }
        }
        Break(Publishing(match (result, aftermath.commit) {
            (Ok(receipt), Some(commit)) => Stage::Committing(receipt, commit),
            (result, _) => Stage::Done(result),
        }))
    }

    pub(super) async fn publish_routed(&self, submission: Submission, routed: Routed) -> Result<Receipt> {
        self.offer_patiently(submission, Prepared::Routed(routed)).await.await
    }

    async fn offer_patiently(&self, submission: Submission, prepared: Prepared) -> Publishing {
        let mut routed = match prepared {
            Prepared::Routed(routed) => routed,
            Prepared::Unjudged(events) => self.judge_and_route(submission.supplier, events).await,
        };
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

    async fn judge_and_route(&self, supplier: Uid, events: Vec<(Event, bool)>) -> Routed {
        let mut routed = Routed::default();
        for (event, guaranteed) in events {
            let passes = self.judge(supplier, &event).await.is_some();
            let subject = Subject::new(&event, self.broker().now().utc);
            let targets = passes.then(|| self.router().route(&subject, &mut routed));
            routed.events.push(RoutedEvent {
                event: event.clone(),
                header: subject.header_qos(),
                guaranteed,
                targets,
            });
        }
        routed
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
