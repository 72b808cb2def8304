//! Counts events out and in. Each event's name is the time at which it was sent.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub(super) struct Meter {
    origin: Instant,
    consumers: u64,
    tally: Mutex<Tally>,
    room: Notify,
}

/// One phase's counts.
pub(super) struct Tally {
    in_flight: u64,
    pub published: u64,
    pub delivered: u64,
    pub nanoseconds: Histogram<u64>,
}

impl Tally {
    fn new(in_flight: u64) -> Self {
        let nanoseconds = Histogram::new(3).expect("three significant digits are allowed");
        Self { in_flight, published: 0, delivered: 0, nanoseconds }
    }
}

impl Meter {
    pub fn new(consumers: u32) -> Self {
        let tally = Mutex::new(Tally::new(1));
        Self { origin: Instant::now(), consumers: consumers.into(), tally, room: Notify::new() }
    }

    /// Starts to count afresh, with this many events allowed in flight, and returns the old counts.
    pub fn restart(&self, in_flight: u64) -> Tally {
        std::mem::replace(&mut self.tally.lock(), Tally::new(in_flight))
    }

    /// The deliveries made, and those still to come.
    pub fn progress(&self) -> (u64, u64) {
        let tally = self.tally.lock();
        (tally.delivered, self.awaited(&tally))
    }

    /// Waits until another event may be in flight, and counts it.
    pub async fn admit(&self) {
        self.when(|tally| {
            let has_room = self.awaited(tally).div_ceil(self.consumers) < tally.in_flight;
            tally.published += u64::from(has_room);
            has_room
        })
        .await;
    }

    /// Waits until every event has reached every consumer.
    pub async fn settled(&self) {
        self.when(|tally| self.awaited(tally) == 0).await;
    }

    pub fn name_for(&self, sent: Instant) -> String {
        ((sent - self.origin).as_nanos() as u64).to_string()
    }

    pub fn arrived(&self, name: &str) {
        let latency = self.origin.elapsed().saturating_sub(Duration::from_nanos(name.parse().unwrap_or(0)));
        let mut tally = self.tally.lock();
        tally.delivered += 1;
        tally.nanoseconds.record(latency.as_nanos() as u64).ok();
        // Waking publishers for each delivery would cost more than what is measured.
        let awaited = self.awaited(&tally);
        if awaited == 0 || awaited == (tally.in_flight / 2).saturating_mul(self.consumers) {
            self.room.notify_waiters();
        }
    }

    fn awaited(&self, tally: &Tally) -> u64 {
        (tally.published * self.consumers).saturating_sub(tally.delivered)
    }

    async fn when(&self, done: impl Fn(&mut Tally) -> bool) {
        loop {
            let room = {
                let mut tally = self.tally.lock();
                if done(&mut tally) {
                    return;
                }
                self.room.notified()
            };
            room.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_event_is_in_flight_until_every_consumer_has_it() {
        let meter = Meter::new(2);
        let name = meter.name_for(Instant::now());
        assert!(meter.admit().now_or_never().is_some());
        meter.arrived(&name);
        let mut second = Box::pin(meter.admit());
        assert!(second.as_mut().now_or_never().is_none());
        assert_eq!(meter.progress(), (1, 1));

        meter.arrived(&name);
        assert!(second.now_or_never().is_some());
        assert!(meter.settled().now_or_never().is_none());
        let tally = meter.restart(1);
        assert_eq!((tally.published, tally.delivered, tally.nanoseconds.len()), (2, 2, 2));
    }
}
