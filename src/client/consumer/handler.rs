//! A consumer that calls the application.

use std::time::Duration;

use async_trait::async_trait;

use super::{Consumer, Delivery, Event, Loss};
use crate::client::Error;

/// Keeps a handler that always fails from spinning.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Why a [`Handler`] could not deal with an event.
pub type HandlerError = Box<dyn std::error::Error + Send + Sync>;

/// What [`Consumer::run`] calls. Implement it with `#[async_trait]`.
#[async_trait]
pub trait Handler: Send {
    /// Deals with one event. Success acknowledges it; an error is logged and rejects it.
    async fn on_event(&mut self, event: &Event) -> Result<(), HandlerError>;

    /// Learns that events were lost. By default this is logged.
    async fn on_loss(&mut self, loss: &Loss) {
        loss.log();
    }
}

impl Consumer {
    /// Calls the handler for each delivery, one at a time, until the session ends for good; then tells why.
    ///
    /// To stop sooner, drop the future. From this call on the consumer acknowledges nothing by itself, so an
    /// event whose handler was interrupted stays unacknowledged.
    pub async fn run(&mut self, handler: &mut (impl Handler + ?Sized)) -> Error {
        self.inbox.switch_to_manual_ack();
        loop {
            match self.pull().await {
                Ok(Delivery::Event(event)) => match handler.on_event(&event).await {
                    Ok(()) => event.ack(),
                    Err(error) => {
                        tracing::warn!(?event, %error, "the handler failed");
                        event.reject();
                        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    }
                },
                Ok(Delivery::Loss(loss)) => handler.on_loss(&loss).await,
                Err(error) => return error,
            }
        }
    }
}
