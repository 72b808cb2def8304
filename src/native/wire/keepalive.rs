//! When to ping a quiet peer, and when to give it up.

use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// Traffic only notes the time. The timer is set anew when it fires.
pub(crate) struct Keepalive {
    interval: Duration,
    timer: Pin<Box<Sleep>>,
    /// When the peer was last heard from, or was pinged.
    since: Instant,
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
        Self { interval, timer: Box::pin(sleep(interval)), since: Instant::now(), pinged: false }
    }

    pub fn heard(&mut self) {
        (self.since, self.pinged) = (Instant::now(), false);
    }

    /// Waits for a whole interval of silence. Cancelling loses nothing.
    pub async fn silence(&mut self) -> Silence {
        loop {
            self.timer.as_mut().await;
            let left = self.interval.saturating_sub(self.since.elapsed());
            if left.is_zero() {
                self.since = Instant::now();
                self.timer.set(sleep(self.interval));
                return if std::mem::replace(&mut self.pinged, true) { Silence::Dead } else { Silence::Ping };
            }
            self.timer.set(sleep(left));
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_peer_is_dead_two_intervals_after_its_last_word() {
        let start = Instant::now();
        let mut keepalive = Keepalive::new(Duration::from_secs(30));
        assert_eq!((keepalive.silence().await, start.elapsed().as_secs()), (Silence::Ping, 30));
        sleep(Duration::from_secs(1)).await;
        keepalive.heard();
        assert_eq!((keepalive.silence().await, start.elapsed().as_secs()), (Silence::Ping, 61));
        assert_eq!((keepalive.silence().await, start.elapsed().as_secs()), (Silence::Dead, 91));
    }

    #[tokio::test(start_paused = true)]
    async fn zero_turns_pings_off() {
        let mut keepalive = Keepalive::new(Duration::ZERO);
        assert!(timeout(Duration::from_secs(86_400), keepalive.silence()).await.is_err());
    }
}
