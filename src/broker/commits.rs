//! A channel's commits. A task of its own encodes each and takes in its outcome, so busy channels use several cores.

use std::pin::pin;
use std::sync::atomic::Ordering;

use tokio::sync::oneshot;

use super::channel::Locked;
use super::committer::LARGE_COMMIT_BYTES;
use super::cpu::{self, long_turns_if};
use super::publishing::MANY_COPIES;
use super::{Channel, Error, Result};
use crate::model::{Now, Record};

/// What encoding a record, or one item of a list in it, costs beside its bytes.
const ITEM_BYTES: usize = 256;

type Waiters = Vec<oneshot::Sender<Result<()>>>;

impl Channel {
    pub(super) fn request_commit(&self) {
        if self.0.commit_requests.fetch_add(1, Ordering::SeqCst) == 0 {
            self.broker().spawn(self.clone().commit_while_asked());
        }
    }

    async fn commit_while_asked(self) {
        let requests = &self.0.commit_requests;
        loop {
            self.see_through(self.broker().0.committer.between_writes(), &mut Vec::new()).await;
            self.until_free().await;
            let covered = requests.load(Ordering::SeqCst);
            self.commit().await;
            if requests.fetch_sub(covered, Ordering::SeqCst) == covered {
                return;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn commit(&self) {
        if self.0.retired.load(Ordering::Acquire) {
            return self.refuse_waiters(&mut Vec::new(), &Error::Moving);
        }
        let (records, mut waiters) = self.with_unsynced(|locked, now| {
            (locked.state.take_records(now), std::mem::take(&mut locked.waiters))
        });
        let outcome = if records.is_empty() {
            Ok(())
        } else {
            self.see_through(self.write(records), &mut waiters).await
        };
        if outcome == Err(Error::Moving) {
            self.drop_in_flight();
        }
        self.until_free().await;
        let is_forgotten = self.with_unsynced(|locked, now| {
            if outcome.is_ok() {
                locked.state.committed(now);
            } else {
                locked.state.commit_failed(now);
                waiters.append(&mut locked.waiters);
            }
            locked.state.is_forgotten()
        });
        waiters.into_iter().for_each(|waiter| drop(waiter.send(outcome.clone())));
        if is_forgotten {
            self.wake_timer();
        }
        self.broker().check_memory();
    }

    async fn write(&self, records: Vec<Record>) -> Result<()> {
        let (broker, bytes) = (self.broker(), records.iter().map(rough_size).sum());
        let _room = broker.0.committer.room_for(bytes).await;
        let encoding = pin!(broker.0.store.encode(self.id(), self.0.epoch, records));
        let batch = long_turns_if(bytes > LARGE_COMMIT_BYTES, encoding).await;
        broker.0.committer.write(self.id(), batch, bytes).await
    }

    /// For a change that visits every event that awaits a commit.
    fn with_unsynced<T>(&self, change: impl FnOnce(&mut Locked, Now) -> T) -> T {
        let locked = cpu::lock(&self.0.locked);
        let is_long = locked.state.unsynced_copies() > MANY_COPIES;
        self.run_locked(locked, is_long, false, change).0
    }

    /// Waits for the store. If the node is cut off meanwhile, the callers may be better off at another.
    async fn see_through<T>(&self, work: impl Future<Output = T>, waiters: &mut Waiters) -> T {
        let mut work = pin!(work);
        tokio::select! {
            biased;
            done = &mut work => return done,
            () = self.broker().cut_off() => self.refuse_waiters(waiters, &Error::InDoubt),
        }
        work.await
    }

    /// These, and those who wait for the next commit.
    fn refuse_waiters(&self, waiters: &mut Waiters, error: &Error) {
        waiters.append(&mut cpu::lock(&self.0.locked).waiters);
        waiters.drain(..).for_each(|waiter| drop(waiter.send(Err(error.clone()))));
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
