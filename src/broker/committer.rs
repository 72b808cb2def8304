//! The one task that writes to the store. Each transaction takes the commits that channels have made ready, so that
//! they share its sync. It touches no channel, and so never waits for a busy one.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit, oneshot};
use tracing::{error, info};

use super::cpu::long_turns_if;
use super::{Broker, Error, LatencyHistogram, Result};
use crate::model::{ChannelId, Moment, TimeT};
use crate::store::Batch;

/// Encoding a commit of more bytes is long work.
pub(super) const LARGE_COMMIT_BYTES: usize = 4 << 20;
/// Commits are encoded only while those on their way have less than this. Small ones always are.
const MAX_ENCODED_BYTES: usize = 64 << 20;
const SMALL_COMMIT_BYTES: usize = 16 << 10;
/// The store counts as failing while a commit has taken longer than this.
const STUCK_COMMIT: TimeT = TimeT::from_secs(10);

pub(super) struct Committer {
    ready: Mutex<Vec<Ready>>,
    wake: Notify,
    is_writing: AtomicBool,
    has_written: Notify,
    room: Semaphore,
    health: Mutex<Health>,
}

struct Ready {
    batch: Batch,
    bytes: usize,
    channel: ChannelId,
    outcome: oneshot::Sender<Result<()>>,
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
    pub fn new() -> Self {
        let (ready, wake, is_writing, has_written, health) = Default::default();
        Self { ready, wake, is_writing, has_written, room: Semaphore::new(MAX_ENCODED_BYTES), health }
    }

    /// Waits for the end of the transaction that is under way. A commit that is begun then has all that came meanwhile.
    pub async fn between_writes(&self) {
        let has_written = self.has_written.notified();
        if self.is_writing.load(SeqCst) {
            has_written.await;
        }
    }

    /// To be held from a commit's encoding to its outcome.
    pub async fn room_for(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        match bytes {
            ..SMALL_COMMIT_BYTES => None,
            _ => self.room.acquire_many(bytes.min(MAX_ENCODED_BYTES) as u32).await.ok(),
        }
    }

    /// [`Error::Moving`] if another node has the channel by now.
    pub async fn write(&self, channel: ChannelId, batch: Batch, bytes: usize) -> Result<()> {
        let (outcome, written) = oneshot::channel();
        self.ready.lock().push(Ready { batch, bytes, channel, outcome });
        self.wake.notify_one();
        written.await.unwrap_or(Err(Error::ShuttingDown))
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
        let committer = &self.0.committer;
        loop {
            committer.wake.notified().await;
            // The other channels that were woken with the first get their turn, and so join it.
            tokio::task::yield_now().await;
            let ready = std::mem::take(&mut *committer.ready.lock());
            if ready.is_empty() {
                continue;
            }
            let bytes = ready.iter().map(|one| one.bytes).sum();
            let (batches, callers): (_, Vec<_>) =
                ready.into_iter().map(|one| (one.batch, (one.channel, one.outcome))).unzip();
            committer.is_writing.store(true, SeqCst);
            let fenced = self.write(batches, bytes).await;
            committer.is_writing.store(false, SeqCst);
            for (channel, outcome) in callers {
                let is_fenced = fenced.as_ref().map(|fenced| fenced.contains(&channel)).map_err(Error::clone);
                outcome
                    .send(is_fenced.and_then(|is_fenced| if is_fenced { Err(Error::Moving) } else { Ok(()) }))
                    .ok();
            }
            committer.has_written.notify_waiters();
        }
    }

    async fn write(&self, batches: Vec<Batch>, bytes: usize) -> Result<Vec<ChannelId>> {
        let started = self.now().moment;
        self.0.committer.health.lock().began = Some(started);
        let writing = pin!(self.0.store.write(batches));
        let result = long_turns_if(bytes > LARGE_COMMIT_BYTES, writing).await.map_err(Error::from);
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
