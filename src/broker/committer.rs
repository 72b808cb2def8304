//! The one task that writes to the store. Each commit takes all that queued up during the one before.
//!
//! It never waits for a channel that is busy. That channel joins a later commit.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot};
use tracing::{error, info};

use super::channel::Locked;
use super::cpu::{self, LOCK_PATIENCE, long_work_if};
use super::publishing::MANY_COPIES;
use super::{Broker, Channel, Error, LatencyHistogram, Result};
use crate::model::{ChannelId, Moment, Record, TimeT};
use crate::store::Commit;

/// Encoding a commit of more bytes is long work.
const LARGE_COMMIT_BYTES: usize = 4 << 20;
/// Once a commit has this many bytes, the remaining channels wait for the next.
const FULL_COMMIT_BYTES: usize = 32 << 20;
/// The store counts as failing while a commit has taken longer than this.
const STUCK_COMMIT: TimeT = TimeT::from_secs(10);
/// What encoding a record, or one item of a list in it, costs beside its bytes.
const ITEM_BYTES: usize = 256;

type Waiters = Vec<oneshot::Sender<Result<()>>>;

#[derive(Default)]
pub(super) struct Committer {
    waiting: Mutex<Vec<Channel>>,
    wake: Notify,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    latency: LatencyHistogram,
    /// Why the last commit failed, if it did.
    failure: Option<Error>,
    /// When the commit that is under way began.
    began: Option<Moment>,
}

impl Committer {
    pub fn request(&self, channel: &Channel) {
        if !channel.0.awaits_commit.swap(true, Ordering::SeqCst) {
            self.waiting.lock().push(channel.clone());
            self.wake.notify_one();
        }
    }

    pub fn clear(&self) {
        self.waiting.lock().clear();
    }
}

impl Broker {
    /// How long commits have taken.
    pub fn sync_latency(&self) -> LatencyHistogram {
        self.0.committer.health.lock().latency
    }

    /// Why the store cannot be written to at present, if it cannot.
    pub fn store_failure(&self) -> Option<Error> {
        let health = self.0.committer.health.lock();
        let is_stuck = health.began.is_some_and(|began| self.now().moment - began > STUCK_COMMIT);
        let stuck = || is_stuck.then(|| Error::Store("a commit has had no answer for over 10 s".into()));
        self.lease_failure().or_else(|| health.failure.clone()).or_else(stuck)
    }

    pub(super) async fn commit_forever(self) {
        loop {
            self.0.committer.wake.notified().await;
            let channels = std::mem::take(&mut *self.0.committer.waiting.lock());
            self.commit(channels).await;
        }
    }

    async fn commit(&self, channels: Vec<Channel>) {
        let (mut commits, mut covered, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut channels = channels.into_iter();
        while bytes < FULL_COMMIT_BYTES
            && let Some(channel) = channels.next()
        {
            channel.0.awaits_commit.store(false, Ordering::SeqCst);
            if channel.0.concluding.load(Ordering::SeqCst) {
                continue;
            }
            let Some(mut locked) = channel.0.locked.try_lock_for(LOCK_PATIENCE) else {
                self.spawn(channel.clone().commit_when_free());
                continue;
            };
            if channel.0.retired.load(Ordering::Acquire) {
                refuse(std::mem::take(&mut locked.waiters), &Error::Moving);
                continue;
            }
            let is_long = locked.state.unsynced_copies() > MANY_COPIES;
            let ((records, waiters), _) = channel.run_locked(locked, is_long, false, |locked, now| {
                (locked.state.take_records(now), std::mem::take(&mut locked.waiters))
            });
            let writes = !records.is_empty();
            if writes {
                bytes += records.iter().map(rough_size).sum::<usize>();
                commits.push(Commit { channel: channel.id(), epoch: channel.0.epoch, records });
            }
            covered.push((channel, waiters, writes));
        }
        if channels.len() > 0 {
            self.0.committer.waiting.lock().splice(0..0, channels);
            self.0.committer.wake.notify_one();
        }
        let mut writing = pin!(self.write(commits, bytes));
        let fenced = tokio::select! {
            biased;
            fenced = &mut writing => fenced,
            // The commit is still seen through, but its callers may be better off at another node.
            () = self.cut_off() => {
                covered.iter_mut().for_each(|(_, waiters, _)| refuse(std::mem::take(waiters), &Error::InDoubt));
                for channel in self.channels() {
                    refuse(std::mem::take(&mut channel.0.locked.lock().waiters), &Error::InDoubt);
                }
                writing.await
            }
        };
        for (channel, waiters, writes) in covered {
            let outcome = match &fenced {
                Err(error) if writes => Err(error.clone()),
                Ok(fenced) if fenced.contains(&channel.id()) => {
                    channel.drop_in_flight();
                    Err(Error::Moving)
                }
                _ => Ok(()),
            };
            channel.conclude_commit(waiters, outcome);
        }
        self.check_memory();
    }

    async fn write(&self, commits: Vec<Commit>, bytes: usize) -> Result<Vec<ChannelId>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let started = self.now().moment;
        self.0.committer.health.lock().began = Some(started);
        let mut committing = pin!(self.0.store.commit(commits));
        let result =
            poll_fn(|context| long_work_if(bytes > LARGE_COMMIT_BYTES, || committing.as_mut().poll(context)))
                .await
                .map_err(Error::from);
        let mut health = self.0.committer.health.lock();
        health.began = None;
        health.latency.record(self.now().moment - started);
        match (std::mem::replace(&mut health.failure, result.as_ref().err().cloned()), &result) {
            (None, Err(cause)) => error!(%cause, "persistent events are refused until the store recovers"),
            (Some(_), Ok(_)) => info!("the store has recovered"),
            _ => {}
        }
        result
    }
}

impl Channel {
    async fn commit_when_free(self) {
        drop(cpu::lock(&self.0.locked));
        self.broker().0.committer.request(&self);
    }

    /// Tells the engine and the callers how a commit went. If that takes long, a task of its own does it.
    fn conclude_commit(&self, waiters: Waiters, outcome: Result<()>) {
        let free = self.0.locked.try_lock_for(LOCK_PATIENCE);
        if let Some(locked) = free.filter(|locked| locked.state.unsynced_copies() <= MANY_COPIES) {
            return self.conclude_locked(locked, false, waiters, outcome);
        }
        self.0.concluding.store(true, Ordering::SeqCst);
        let channel = self.clone();
        self.broker().spawn(async move {
            channel.conclude_locked(cpu::lock(&channel.0.locked), true, waiters, outcome);
            channel.0.concluding.store(false, Ordering::SeqCst);
            channel.broker().0.committer.request(&channel);
        });
    }

    fn conclude_locked(
        &self,
        locked: MutexGuard<'_, Locked>,
        is_long: bool,
        mut waiters: Waiters,
        outcome: Result<()>,
    ) {
        let (forgotten, _) = self.run_locked(locked, is_long, false, |locked, now| {
            if outcome.is_ok() {
                locked.state.committed(now);
            } else {
                locked.state.commit_failed(now);
                waiters.append(&mut locked.waiters);
            }
            locked.state.is_forgotten()
        });
        for waiter in waiters {
            waiter.send(outcome.clone()).ok();
        }
        if forgotten {
            self.wake_timer();
        }
    }
}

fn rough_size(record: &Record) -> usize {
    match record {
        Record::Events(events) => events.iter().map(|one| one.event.size()).sum(),
        Record::Filter(filter) => {
            filter.constraints.iter().map(|one| ITEM_BYTES + one.expression.len()).sum()
        }
        Record::Compact(_, kept) => ITEM_BYTES * (1 + kept.len()),
        _ => ITEM_BYTES,
    }
}

fn refuse(waiters: Waiters, error: &Error) {
    waiters.into_iter().for_each(|waiter| drop(waiter.send(Err(error.clone()))));
}
