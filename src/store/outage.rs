//! Waiting for a database that is away.

use std::time::Duration;

use tracing::warn;

use super::{Result, StoreError};

const RETRY_EVERY: Duration = Duration::from_millis(500);

/// Repeats `attempt` for as long as the store is unavailable. Each new cause is logged.
pub(crate) async fn until_available<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let mut told = String::new();
    loop {
        match attempt().await {
            Err(StoreError::Unavailable(cause)) if cause != told => {
                warn!(cause, "waiting for the database");
                told = cause;
            }
            Err(StoreError::Unavailable(_)) => {}
            outcome => return outcome,
        }
        tokio::time::sleep(RETRY_EVERY).await;
    }
}
