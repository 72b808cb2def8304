//! The one task that writes to the store. Each commit takes all that queued up during the one before.

use std::pin::pin;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tracing::{error, info};

use super::{Broker, Channel, Error, LatencyHistogram, Result};
use crate::model::ChannelId;
use crate::store::Commit;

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
}

impl Committer {
    pub fn request(&self, channel: &Channel) {
        if !channel.0.awaits_commit.swap(true, Ordering::AcqRel) {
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
        self.0.committer.health.lock().failure.clone()
    }

    pub(super) async fn commit_forever(self) {
        loop {
            self.0.committer.wake.notified().await;
            let channels = std::mem::take(&mut *self.0.committer.waiting.lock());
            self.commit(channels).await;
        }
    }

    async fn commit(&self, channels: Vec<Channel>) {
        let (mut commits, mut covered) = (Vec::new(), Vec::new());
        for channel in channels {
            channel.0.awaits_commit.store(false, Ordering::Release);
            if channel.0.retired.load(Ordering::Acquire) {
                refuse(std::mem::take(&mut channel.0.locked.lock().waiters), &Error::Moving);
                continue;
            }
            let ((records, waiters), _) = channel.run(false, |locked, now| {
                (locked.state.take_records(now), std::mem::take(&mut locked.waiters))
            });
            let writes = !records.is_empty();
            if writes {
                commits.push(Commit { channel: channel.id(), epoch: channel.0.epoch, records });
            }
            covered.push((channel, waiters, writes));
        }
        let mut writing = pin!(self.write(commits));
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
        for (channel, mut waiters, writes) in covered {
            let outcome = match &fenced {
                Err(error) if writes => Err(error.clone()),
                Ok(fenced) if fenced.contains(&channel.id()) => {
                    channel.abandon();
                    Err(Error::Moving)
                }
                _ => Ok(()),
            };
            let (forgotten, _) = channel.run(false, |locked, now| {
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
                channel.wake_timer();
            }
        }
        self.spill();
    }

    async fn write(&self, commits: Vec<Commit>) -> Result<Vec<ChannelId>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let started = self.now().moment;
        let result = self.0.store.commit(commits).await.map_err(Error::from);
        let mut health = self.0.committer.health.lock();
        health.latency.record(self.now().moment - started);
        match (std::mem::replace(&mut health.failure, result.as_ref().err().cloned()), &result) {
            (None, Err(cause)) => error!(%cause, "persistent events are refused until the store recovers"),
            (Some(_), Ok(_)) => info!("the store has recovered"),
            _ => {}
        }
        result
    }
}

fn refuse(waiters: Vec<oneshot::Sender<Result<()>>>, error: &Error) {
    waiters.into_iter().for_each(|waiter| drop(waiter.send(Err(error.clone()))));
}
