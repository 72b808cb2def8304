//! When to ping a quiet peer, and when to give it up.

use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Sleep, sleep};

/// Counts intervals in which nothing was heard, so that traffic costs a store and no timer update.
pub(crate) struct Keepalive {
    interval: Duration,
    timer: Pin<Box<Sleep>>,
    heard: bool,
    pinged: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Silence {
    Ping,
    Dead,
}

impl Keepalive {
    /// An interval of zero never pings.
    pub fn new(interval: Duration) -> Self {
        let interval = if interval.is_zero() { Duration::MAX } else { interval };
        Self { interval, timer: Box::pin(sleep(interval)), heard: false, pinged: false }
    }

    pub fn heard(&mut self) {
        self.heard = true;
    }

    /// Waits for a whole interval of silence. Cancelling loses nothing.
    pub async fn silence(&mut self) -> Silence {
        loop {
            self.timer.as_mut().await;
            self.timer.set(sleep(self.interval));
            let quiet = !std::mem::take(&mut self.heard);
            match (quiet, std::mem::replace(&mut self.pinged, quiet)) {
                (false, _) => {}
                (true, false) => return Silence::Ping,
                (true, true) => return Silence::Dead,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_peer_is_dead_only_after_a_ping_goes_unanswered() {
        let start = Instant::now();
        let mut keepalive = Keepalive::new(Duration::from_secs(30));
        assert_eq!((keepalive.silence().await, start.elapsed().as_secs()), (Silence::Ping, 30));
        keepalive.heard();
        assert_eq!((keepalive.silence().await, start.elapsed().as_secs()), (Silence::Ping, 90));
        assert_eq!((keepalive.silence().await, start.elapsed().as_secs()), (Silence::Dead, 120));
    }

    #[tokio::test(start_paused = true)]
    async fn zero_turns_pings_off() {
        let mut keepalive = Keepalive::new(Duration::ZERO);
        assert!(timeout(Duration::from_secs(86_400), keepalive.silence()).await.is_err());
    }
}
