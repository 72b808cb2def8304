//! Limits how fast one address can guess credentials.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use super::Origin;
use crate::model::Service;

const FREE_FAILURES: u32 = 10;
/// One failure is forgiven in this time.
const FORGIVE_EVERY: Duration = Duration::from_secs(3);
const MAX_TRACKED_ADDRESSES: usize = 10_000;

/// For each address, when all its failures will have been forgiven.
#[derive(Default)]
pub(super) struct Throttle(HashMap<(Service, IpAddr), Instant>);

impl Throttle {
    pub fn blocks(&self, origin: Origin, now: Instant) -> bool {
        self.0.get(&key(origin)).is_some_and(|&clear| clear > now + FORGIVE_EVERY * (FREE_FAILURES - 1))
    }

    pub fn record_failure(&mut self, origin: Origin, now: Instant) {
        if self.0.len() >= MAX_TRACKED_ADDRESSES {
            // Keeps the half with the most to be forgiven.
            let mut times: Vec<_> = self.0.values().copied().collect();
            let median = *times.select_nth_unstable(MAX_TRACKED_ADDRESSES / 2).1;
            self.0.retain(|_, clear| *clear > median);
        }
        let clear = self.0.entry(key(origin)).or_insert(now);
        *clear = now.max(*clear) + FORGIVE_EVERY;
    }
}

/// One IPv6 host usually has a whole /64 to choose from.
fn key(origin: Origin) -> (Service, IpAddr) {
    let host = match origin.peer.ip().to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    };
    (origin.service, host)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(address: u32) -> Origin {
        Origin { service: Service::Http, peer: (std::net::Ipv4Addr::from_bits(address), 1).into() }
    }

    #[test]
    fn a_guesser_is_slowed_to_one_try_per_interval_and_others_are_not() {
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        for _ in 0..FREE_FAILURES {
            assert!(!throttle.blocks(from(1), start));
            throttle.record_failure(from(1), start);
        }
        assert!(throttle.blocks(from(1), start + FORGIVE_EVERY / 2));
        assert!(!throttle.blocks(from(2), start));
        assert!(!throttle.blocks(from(1), start + FORGIVE_EVERY));
        throttle.record_failure(from(1), start + FORGIVE_EVERY);
        assert!(throttle.blocks(from(1), start + FORGIVE_EVERY));
    }

    #[test]
    fn many_addresses_neither_fill_memory_nor_free_a_guesser() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        (0..FREE_FAILURES).for_each(|_| throttle.record_failure(from(0), now));
        (1..3 * MAX_TRACKED_ADDRESSES as u32).for_each(|address| throttle.record_failure(from(address), now));
        assert!(throttle.0.len() <= MAX_TRACKED_ADDRESSES);
        assert!(throttle.blocks(from(0), now));
    }
}
