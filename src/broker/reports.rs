//! Writes the engine's reports to the log, and remembers recent teardowns.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use tracing::{debug, info, warn};

use super::engine::Report;
use super::{Broker, Counters, LatencyHistogram, Teardown};
use crate::model::Reason;

const REMEMBERED_TEARDOWNS: usize = 10_000;

#[derive(Default)]
pub(super) struct Reports {
    teardowns: Mutex<Teardowns>,
    /// What destroyed channels had counted, so that the service's totals never fall.
    pub retired: Mutex<(Counters, LatencyHistogram)>,
}

#[derive(Default)]
struct Teardowns {
    recent: VecDeque<Teardown>,
    by_reason: BTreeMap<Reason, u64>,
}

/// Logs a line about a proxy, with the fields that name it first.
macro_rules! log_proxy {
    ($level:ident, $proxy:expr, $message:literal, $($fields:tt)*) => {
        $level!(
            channel = $proxy.channel,
            admin = $proxy.admin,
            proxy = $proxy.proxy,
            kind = %$proxy.kind,
            $($fields)*,
            client = $proxy.name.as_deref(),
            $message
        )
    };
}

impl Reports {
    pub fn record(&self, report: Report) {
        match report {
            Report::Destroyed(teardown) => self.record_teardown(teardown),
            Report::SessionEnded { proxy, reason } => {
                log_proxy!(
                    info,
                    proxy,
                    "session ended",
                    reason = reason.name(),
                    peer = proxy.peer.as_deref()
                );
            }
            Report::CallFailed { proxy, attempt: 0, error } => {
                log_proxy!(warn, proxy, "peer failed, retrying", peer = proxy.peer.as_deref(), error);
            }
            Report::CallFailed { proxy, attempt, error } => {
                log_proxy!(debug, proxy, "retry failed", peer = proxy.peer.as_deref(), attempt, error);
            }
            Report::Forbidden { proxy, cause } => {
                log_proxy!(warn, proxy, "the access rules forbid calling this client", cause);
            }
            Report::AllowedAgain { proxy } => {
                let peer = proxy.peer.as_deref();
                log_proxy!(info, proxy, "the access rules allow calling this client again", peer);
            }
            Report::Recovered { proxy, attempts, outage } => {
                let outage = humantime::format_duration(Duration::from_millis(
                    Duration::from(outage).as_millis() as u64,
                ));
                log_proxy!(info, proxy, "peer recovered", peer = proxy.peer.as_deref(), attempts, %outage);
            }
            Report::LargeEventFailed { proxy, bytes, likely_cause } => {
                log_proxy!(warn, proxy, "a large event was not taken", bytes, likely_cause);
            }
            Report::Overflow { proxy, limit } => log_proxy!(warn, proxy, "queue overflowed", limit),
            Report::Undeliverable { proxy, reason, cause, total } => {
                log_proxy!(warn, proxy, "event dropped", reason, cause, total);
            }
            Report::DiskFilling { proxy, limit, used, events } => {
                log_proxy!(
                    warn,
                    proxy,
                    "stored events near a limit, most held by this consumer",
                    limit,
                    bytes = used,
                    events
                );
            }
            Report::VolatileLost { proxy, events: Some(discarded) } => {
                log_proxy!(warn, proxy, "volatile events were discarded by a stop", discarded);
            }
            Report::VolatileLost { proxy, events: None } => {
                log_proxy!(warn, proxy, "volatile events may have been lost", reason = "crash");
            }
            Report::DeadLettersForgotten { channel, total } => {
                warn!(channel, total, "the oldest dead letters are giving way to new events on the disk");
            }
            Report::EmptyAdminDestroyed { channel, side, admin } => {
                info!(
                    channel,
                    admin,
                    side = side.name(),
                    reason = Reason::Inactivity.name(),
                    "admin destroyed"
                );
            }
        }
    }

    fn record_teardown(&self, teardown: Teardown) {
        let Teardown { proxy, reason, attempts, last_error, discarded, .. } = &teardown;
        let (peer, attempts) = (proxy.peer.as_deref(), last_error.as_ref().map(|_| attempts));
        log_proxy!(
            info,
            proxy,
            "proxy destroyed",
            reason = reason.name(),
            peer,
            attempts,
            last_error,
            discarded
        );
        let mut teardowns = self.teardowns.lock();
        *teardowns.by_reason.entry(*reason).or_default() += 1;
        teardowns.recent.truncate(REMEMBERED_TEARDOWNS - 1);
        teardowns.recent.push_front(teardown);
    }
}

impl Broker {
    /// Looks at the most recent teardowns, the newest first.
    pub fn teardowns<T>(&self, look: impl FnOnce(&VecDeque<Teardown>) -> T) -> T {
        look(&self.0.reports.teardowns.lock().recent)
    }

    /// All teardowns since the service started.
    pub fn teardown_counts(&self) -> BTreeMap<Reason, u64> {
        self.0.reports.teardowns.lock().by_reason.clone()
    }

    /// The counts and delivery latencies of all channels since the service started, destroyed ones too.
    pub fn totals(&self) -> (Counters, LatencyHistogram) {
        let (mut counters, mut latency) = *self.0.reports.retired.lock();
        for status in self.channels().iter().map(|channel| channel.read(|state, now| state.status(now))) {
            counters.add(&status.counters);
            latency.add(&status.latency);
        }
        (counters, latency)
    }
}
