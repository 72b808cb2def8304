//! Times and counts, as every part of the API gives them.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use utoipa::ToSchema;

use crate::broker::Counters;
use crate::model::{DropReason, TimeT, Utc};

pub(super) fn seconds(interval: TimeT) -> f64 {
    Duration::from(interval).as_secs_f64()
}

/// RFC 3339 in UTC. The format has no room for other years, which only a broken clock gives.
pub(super) fn timestamp(time: Utc) -> String {
    const END_OF_9999: Utc = Utc(Utc::UNIX_EPOCH.0 + TimeT::from_secs(253_402_300_799).0);
    humantime::format_rfc3339_millis(SystemTime::from(time.clamp(Utc::UNIX_EPOCH, END_OF_9999))).to_string()
}

/// What has become of events since the service started.
#[derive(Serialize, ToSchema)]
pub(super) struct EventCounts {
    /// Accepted from suppliers.
    received: u64,
    /// Accepted, and then stopped by filters on the suppliers' side.
    stopped: u64,
    /// Answered with an error.
    refused: u64,
    /// Sent again by a publisher, and recognised.
    duplicates: u64,
    delivered: u64,
    /// The sum of `dropped`, without `filtered`.
    lost: u64,
    /// Once for each consumer that did not get an event, by reason.
    dropped: BTreeMap<&'static str, u64>,
}

impl From<Counters> for EventCounts {
    fn from(counters: Counters) -> Self {
        let Counters { received, stopped, refused, duplicates, delivered, .. } = counters;
        let dropped = DropReason::ALL.map(|reason| (reason.name(), counters.dropped(reason))).into();
        Self { received, stopped, refused, duplicates, delivered, lost: counters.lost(), dropped }
    }
}
