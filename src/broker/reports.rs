//! Writes the engine's reports to the log, and counts teardowns.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::{debug, info, warn};

use super::engine::Report;
use super::{Broker, Counters, LatencyHistogram, Teardown};
use crate::model::Reason;

#[derive(Default)]
pub(super) struct Reports {
    teardowns: Mutex<BTreeMap<Reason, u64>>,
    /// What destroyed channels had counted, so that the service's totals never fall.
    pub retired: Mutex<(Counters, LatencyHistogram)>,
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

impl Broker {
    pub(super) fn report(&self, report: Report) {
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
            Report::DeadLettersForgotten { channel, total, limit } => {
                warn!(channel, total, limit, "the oldest dead letters are giving way");
            }
            Report::VolatilePastLost { channel } => {
                warn!(channel, "the restart has taken volatile events out of the history and the state");
            }
            Report::PastMissing { proxy, cause } => {
                log_proxy!(warn, proxy, "a consumer misses a part of the past", cause)
            }
            Report::PastShed { channel, what, limit } => {
                warn!(channel, what, limit, "the oldest events that a channel remembers are giving way");
            }
            Report::Keyless { channel, total } => {
                warn!(
                    channel,
                    total,
                    "events are not kept as state: they lack a part of the StateKey, or the state is full"
                );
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
        *self.0.reports.teardowns.lock().entry(*reason).or_default() += 1;
        self.note_teardown(teardown);
    }

    /// All teardowns since the service started.
    pub fn teardown_counts(&self) -> BTreeMap<Reason, u64> {
        self.0.reports.teardowns.lock().clone()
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
