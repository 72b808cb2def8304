//! Runs whole services and their clients on a virtual clock, through cuts, hangs, failing commits, stops and
//! crashes, and judges by what the clients saw.
//!
//! `SIMULATE_HISTORIES` sets how many histories run, and `SIMULATE_SEED` the first. A failure names its seed.
//! To cover another protocol, add its clients to `actors`.

mod actors;
mod history;
mod journal;
mod judge;
mod network;
mod plan;
mod planted;
mod service;

use std::cell::Cell;
use std::sync::Once;

use tracing::Level;

use self::judge::Violation;
use self::plan::Plan;
use self::planted::Planted;

thread_local! {
    /// Tokio hides the panic of a task that nobody waits for.
    static PANICS: Cell<u32> = const { Cell::new(0) };
}

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn simulate(seed: u64, planted: Option<Planted>) -> Result<(), Violation> {
    static COUNT_PANICS: Once = Once::new();
    COUNT_PANICS.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let verdict = runtime.block_on(history::run(Plan::new(seed), planted));
    drop(runtime);
    if PANICS.take() > 0 { Err(Violation::Panic) } else { verdict }
}

#[test]
fn no_history_loses_an_event_in_silence() {
    let (first, count) = (variable("SIMULATE_SEED", 0), variable("SIMULATE_HISTORIES", 60));
    // A single history is a replay, which shows the clients' journal between the services' logs.
    let log = tracing_subscriber::fmt().with_max_level(Level::DEBUG).without_time().with_test_writer();
    let _log = (count == 1).then(|| tracing::subscriber::set_default(log.with_ansi(false).finish()));
    let failures = (first..first + count).filter_map(|seed| {
        simulate(seed, None)
            .err()
            .map(|violation| format!("SIMULATE_SEED={seed} SIMULATE_HISTORIES=1: {violation}"))
    });
    let failures: Vec<_> = failures.take(20).collect();
    assert!(failures.is_empty(), "to replay a history, set its variables:\n{}", failures.join("\n"));
}

#[test]
fn planted_faults_are_caught() {
    for planted in Planted::ALL {
        let suitable = (0..20_000).filter(|&seed| planted.may_show_in(&Plan::new(seed)));
        let is_caught =
            |seed| simulate(seed, Some(planted)).is_err_and(|violation| planted.explains(&violation));
        let caught = suitable.take(200).find(|&seed| is_caught(seed) && simulate(seed, None).is_ok());
        assert!(caught.is_some(), "{planted:?} went unnoticed");
    }
}
