//! Starts the service's tasks, and stops the service if one of them fails.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::Broker;

impl Broker {
    /// Runs a task until it ends or the broker closes. If it panics, the service has [failed](Self::failed).
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<Option<()>> {
        self.spawn_on(&self.0.runtime, Box::pin(task))
    }

    pub(super) fn spawn_on(&self, runtime: &Handle, task: BoxFuture<'static, ()>) -> JoinHandle<Option<()>> {
        let broker = self.clone();
        // A token of its own, since each poll locks it.
        runtime.spawn(self.0.stopped.child_token().run_until_cancelled_owned(async move {
            if let Err(panic) = AssertUnwindSafe(broker.clone().share_cpu(task)).catch_unwind().await {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
                broker.fail(format!("a task panicked: {message}"));
            }
        }))
    }

    /// Resolves, with the cause, once the service cannot do its job. Its owner must then [`Self::abort`] it.
    pub async fn failed(&self) -> &str {
        self.0.failure.wait().await
    }

    /// Only the first cause counts.
    pub(super) fn fail(&self, cause: String) {
        self.0.draining.set(()).ok();
        self.0.failure.set(cause).ok();
    }
}

/// Fails the service if a panic drops it. What the panic interrupted is half done, and must not be served.
pub(super) struct FailOnPanic<'a>(pub &'a Broker);

impl Drop for FailOnPanic<'_> {
    fn drop(&mut self) {
        self.0.fail("a panic interrupted a change to a channel".into());
    }
}

impl FailOnPanic<'_> {
    pub fn disarm(self) {
        std::mem::forget(self);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::broker::{NewChannel, Options};
    use crate::store::Store;

    async fn broker() -> Broker {
        Broker::open(Store::in_memory(), Options::default(), Handle::current()).await.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_that_panics_fails_the_service() {
        let broker = broker().await;
        broker.spawn(async {}).await.unwrap();
        assert!(broker.failed().now_or_never().is_none() && !broker.is_draining());
        broker.spawn(async { panic!("lost count at {}", 7) });
        assert_eq!(broker.failed().await, "a task panicked: lost count at 7");
        assert!(broker.is_draining());
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_in_the_middle_of_a_change_fails_the_service_whoever_made_it() {
        let broker = broker().await;
        let channel = broker.create_channel(NewChannel::default()).await.unwrap();
        tokio::spawn(async move { channel.update(|_, _| panic!("half done")) }).await.unwrap_err();
        assert_eq!(broker.failed().await, "a panic interrupted a change to a channel");
    }
}
