//! What an operator does with queued events.

use super::errands::within;
use super::{Answer, Channel, Failure, Question, Result};
use crate::model::{Event, TimeT, Uid};

/// How many events a purge drops under one hold of the lock.
const PURGE_STEP: u64 = 8192;
/// How long an operator waits for a filter in a client's process.
const ASK_PATIENCE: TimeT = TimeT::from_secs(5);

impl Channel {
    /// What a remote filter says of an event that is not being delivered.
    pub async fn ask_filter(&self, question: &Question, event: &Event) -> Result<Answer, Failure> {
        within(ASK_PATIENCE, async { self.broker().peers().await.ask(question, event).await }).await
    }

    /// Drops what is in a consumer's queue now, and returns how many events that was.
    pub async fn purge(&self, consumer: Uid) -> Result<u64> {
        let queued = self.read(|state, now| state.proxy_status(consumer, now))?.queued;
        let mut purged = 0;
        while purged < queued {
            match self
                .change(|state, now| state.purge(consumer, PURGE_STEP.min(queued - purged), now))
                .await?
            {
                0 => break,
                step => purged += step,
            }
            tokio::task::yield_now().await;
        }
        Ok(purged)
    }
}
