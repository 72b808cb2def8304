//! Drives the engine through random clients, QoS changes, failures and crashes, beside a model of its promises.
//!
//! `SIMULATE_HISTORIES` sets how many histories run, and `SIMULATE_SEED` the first. A failure names its seed.

mod ledger;
mod steps;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use world::{Fault, World};

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// The first seed whose history breaks a promise.
fn first_failure(seeds: std::ops::Range<u64>, fault: Option<Fault>) -> Option<u64> {
    seeds.into_iter().find(|&seed| catch_unwind(AssertUnwindSafe(|| World::new(seed, fault).live())).is_err())
}

#[test]
fn every_history_keeps_every_promise() {
    let first = variable("SIMULATE_SEED", 0);
    assert_eq!(
        first_failure(first..first + variable("SIMULATE_HISTORIES", 200), None),
        None,
        "the seed to replay"
    );
}

#[test]
fn planted_faults_are_caught() {
    for fault in [
        Fault::LosesChunks,
        Fault::InventsProgress,
        Fault::ForgetsMarks,
        Fault::FastClock,
        Fault::SwapsEvents,
    ] {
        assert!(first_failure(0..2000, Some(fault)).is_some(), "{fault:?} went unnoticed");
    }
}
