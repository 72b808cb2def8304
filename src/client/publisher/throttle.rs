//! How fast the client-side queue drains into a service that has refused some of it.
//!
//! A batch is refused whole, so one that is larger than a channel's room would never get in. After a refusal
//! batches go one at a time and at half the size, and each success doubles the size again.

use std::time::Duration;

use tokio::time::Instant;

use crate::client::Error;
use crate::native::wire::MAX_LIST;

const FIRST_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Throttle {
    longest_pause: Duration,
    /// The size of the next batch, while the service is refusing some.
    batch_events: Option<u64>,
    /// The last pause, if nothing has been accepted since.
    pause: Option<Duration>,
    paused_until: Option<Instant>,
}

impl Throttle {
    pub fn new(longest_pause: Duration) -> Self {
        Self { longest_pause, batch_events: None, pause: None, paused_until: None }
    }

    pub fn paused_until(&self) -> Option<Instant> {
        self.paused_until
    }

    pub fn note_time(&mut self) {
        self.paused_until.take_if(|until| *until <= Instant::now());
    }

    /// Whether the last word from the service was that it has no room.
    pub fn is_holding_back(&self) -> bool {
        self.pause.is_some()
    }

    /// The most events that the next stored batch may have, if one may go now.
    pub fn allowance(&self, one_is_in_flight: impl FnOnce() -> bool) -> Option<u64> {
        match self.batch_events {
            None => Some(u64::MAX),
            Some(_) if self.paused_until.is_some() || one_is_in_flight() => None,
            limit => limit,
        }
    }

    pub fn go_carefully(&mut self, refused_events: u64) {
        (self.batch_events, self.pause) = (Some(refused_events.div_ceil(2)), None);
    }

    /// The service has no room now. If it has none even for one event, the pauses grow.
    pub fn refused(&mut self, events: u64, cause: &Error) {
        if self.batch_events.is_none() {
            tracing::warn!(%cause, "events wait in the client-side queue");
        }
        let next = self.pause.map_or(FIRST_PAUSE, |last| last.saturating_mul(2).max(FIRST_PAUSE));
        let pause = if events > 1 { Duration::ZERO } else { next.min(self.longest_pause) };
        self.go_carefully(events);
        self.pause = Some(pause);
        self.paused_until = Instant::now().checked_add(pause).filter(|_| !pause.is_zero());
    }

    pub fn accepted(&mut self, was_the_last: bool) {
        let doubled = self.batch_events.map(|events| events * 2);
        self.batch_events = doubled.filter(|&events| events <= MAX_LIST as u64 && !was_the_last);
        self.pause = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn batches_shrink_to_one_event_and_then_the_pauses_grow() {
        let (mut throttle, mut tries) = (Throttle::new(Duration::from_millis(30)), Vec::new());
        let start = Instant::now();
        for _ in 0..7 {
            let events = throttle.allowance(|| false).unwrap().min(5);
            tries.push((events, start.elapsed().as_millis()));
            throttle.refused(events, &Error::Full(String::new()));
            if let Some(until) = throttle.paused_until() {
                assert_eq!(throttle.allowance(|| false), None);
                tokio::time::sleep_until(until).await;
                throttle.note_time();
            }
        }
        assert_eq!(tries, [(5, 0), (3, 0), (2, 0), (1, 0), (1, 10), (1, 30), (1, 60)]);
        throttle.accepted(false);
        assert_eq!((throttle.allowance(|| false), throttle.allowance(|| true)), (Some(2), None));
        throttle.accepted(true);
        assert_eq!(throttle.allowance(|| true), Some(u64::MAX));
    }
}
