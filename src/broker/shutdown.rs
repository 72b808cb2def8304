//! Stopping in good order, so that nothing is delivered twice and little is lost.

use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};
use tokio::time::{Instant, sleep, timeout};
use tracing::error;

use super::channel::DISCONNECT_WAIT;
use super::{Broker, Channel, Error};

const DRAIN_CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// How long the last commit may take, beyond what is left of the time for draining.
const LAST_COMMIT_TIMEOUT: Duration = Duration::from_secs(2);

const AFFAIRS_TIMEOUT: Duration = Duration::from_secs(1);

impl Broker {
    pub fn is_draining(&self) -> bool {
        self.0.draining.initialized()
    }

    /// Resolves once [`Self::is_draining`].
    pub async fn draining(&self) {
        self.0.draining.wait().await;
    }

    /// The first step of a stop, taken while clients are still connected. It refuses suppliers, gives
    /// consumers up to half of `grace` to take what would not survive, and the rest to answer for it.
    pub async fn drain(&self, grace: Duration) {
        self.0.draining.set(()).ok();
        let (began, channels) = (Instant::now(), self.channels());
        if let Some(cluster) = &self.0.cluster {
            cluster.begin_leaving().await;
        }
        quiesce(&channels, began, grace).await;
    }

    /// The last step: it ends every session, logs the proxies that will not come back, stores each
    /// consumer's progress and closes the store.
    pub async fn close_within(&self, unused_grace: Duration) {
        self.0.draining.set(()).ok();
        let channels = self.channels();
        let stopping =
            channels.iter().map(|channel| channel.run(true, |locked, now| locked.state.shut_down(now)).1);
        let stored = join_all(stopping.map(|pending| pending.settle(DISCONNECT_WAIT)));
        let outcomes = timeout(unused_grace.saturating_add(LAST_COMMIT_TIMEOUT), stored)
            .await
            .unwrap_or_else(|_| vec![Err(Error::Store("no answer".into()))]);
        if let Some(cause) = outcomes.into_iter().find_map(Result::err) {
            error!(%cause, "the last commit failed, so some events may be delivered again");
        }
        self.release();
        // Both at once, so that a frozen database holds the stop up only once.
        let leaving = OptionFuture::from(self.0.cluster.as_ref().map(|cluster| cluster.leave(false)));
        tokio::join!(timeout(AFFAIRS_TIMEOUT, self.store_affairs()), leaving).0.ok();
        self.0.store.close().await;
    }

    #[cfg(test)]
    pub async fn close(&self) {
        self.close_within(Duration::from_secs(8)).await;
    }

    /// Stops after a failure. Nothing more is stored, so the next start recovers as after a crash.
    pub async fn abort(&self) {
        self.release();
        if let Some(cluster) = &self.0.cluster {
            cluster.leave(true).await;
        }
        timeout(LAST_COMMIT_TIMEOUT, self.0.store.close()).await.ok();
    }

    /// Ends the broker's tasks and lets go of its channels, each of which holds the broker.
    pub(crate) fn release(&self) {
        self.0.stopped.cancel();
        for channel in self.channels() {
            channel.0.locked.lock().waiters.clear();
            channel.close_taps();
        }
        self.0.registry.clear();
    }
}

/// Gives consumers up to half of `grace` to take what would not survive, and the rest to answer for it.
pub(super) async fn quiesce(channels: &[Channel], began: Instant, grace: Duration) {
    settle(channels, began + grace / 2).await;
    channels.iter().for_each(|channel| channel.update(|state, _| state.halt()));
    settle(channels, began + grace).await;
}

async fn settle(channels: &[Channel], deadline: Instant) {
    while Instant::now() < deadline
        && channels.iter().any(|channel| channel.read(|state, _| state.is_draining()))
    {
        sleep(DRAIN_CHECK_INTERVAL).await;
    }
}
