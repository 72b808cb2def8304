//! What operators and monitors see of channels, clients and events.

use std::sync::Arc;

use super::{Counters, LatencyHistogram, SessionInfo};
use crate::model::{
    AdminId, ChannelId, Event, Moment, Position, ProxyId, ProxyKind, Reason, Source, TimeT, Uid, Utc,
};

#[derive(Clone, Debug)]
pub(crate) struct ChannelStatus {
    /// Live proxies, by [`Side`].
    pub proxies: [u64; 2],
    pub counters: Counters,
    pub latency: LatencyHistogram,
    pub usage: Usage,
    pub in_flight: u64,
    pub dead_letters: u64,
    /// The age of the oldest event that a consumer holds.
    pub oldest: Option<TimeT>,
    pub past: PastStatus,
}

/// What a channel keeps as history and as current state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PastStatus {
    pub history_events: u64,
    pub history_bytes: u64,
    /// No event of the history arrived earlier.
    pub history_since: Option<Utc>,
    pub keys: u64,
    /// Events that lacked a component of the StateKey, or found the state full, since the service started.
    pub keyless: u64,
    /// For a log: the events that it should have logged, and only forwarded.
    pub unlogged: Option<u64>,
}

/// What a channel's events take up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// Distinct events that consumers hold.
    pub events: u64,
    /// Bytes of events in memory.
    pub memory: usize,
    /// Bytes of memory that keep track of events, wherever those are.
    pub bookkeeping: usize,
    /// Bytes of events in the store, those of dead letters included.
    pub stored: u64,
    /// Bytes of volatile events in the spill file.
    pub spilled: u64,
    /// Events that are kept for dead letters alone.
    pub dead: u64,
    /// Volatile events that are history or current state.
    pub kept_volatile: u64,
}

impl Usage {
    pub fn disk(&self) -> u64 {
        self.stored + self.spilled
    }
}

/// How a proxy is named to people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProxyLabel {
    pub channel: ChannelId,
    pub admin: AdminId,
    pub proxy: ProxyId,
    pub uid: Uid,
    pub kind: ProxyKind,
    pub name: Option<String>,
    /// The address of its peer, or of a native client's latest session.
    pub peer: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub(crate) struct ProxyStatus {
    pub label: ProxyLabel,
    /// It comes back after a restart.
    pub stored: bool,
    pub counters: Counters,
    pub queued: u64,
    pub in_flight: u64,
    /// The age of its oldest queued event.
    pub oldest: Option<TimeT>,
    /// The time since it last took in or handed out an event.
    pub idle: TimeT,
    /// How soon it will be destroyed if nothing happens, and why.
    pub teardown: Option<(TimeT, Reason)>,
    pub outage: Option<OutageStatus>,
    /// It has yet to get a part of the past, and live events wait for that.
    pub is_catching_up: bool,
    /// A native client's.
    pub sessions: Vec<SessionStatus>,
}

#[derive(Clone, Debug)]
pub(crate) struct OutageStatus {
    pub lasted: TimeT,
    /// Tries after the first failure.
    pub attempts: u32,
    pub next_try: TimeT,
    pub last_error: String,
    /// The size of the largest event in the push that failed.
    pub event_bytes: Option<u64>,
    pub likely_cause: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub(crate) struct SessionStatus {
    pub id: u64,
    pub info: SessionInfo,
    pub age: TimeT,
    pub in_flight: usize,
    /// How soon inactivity ends it.
    pub idles_out: Option<TimeT>,
}

/// An event in a queue.
#[derive(Clone, Debug)]
pub(crate) struct QueuedEvent {
    pub position: Position,
    pub priority: i16,
    pub expires_in: Option<TimeT>,
    pub starts_in: Option<TimeT>,
}

/// An event in the log.
#[derive(Clone, Debug)]
pub(crate) struct LoggedEvent {
    /// `None` while it is on disk alone.
    pub event: Option<Event>,
    pub source: Arc<Source>,
    pub sequence: u64,
    pub arrival: Moment,
    pub stored: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Teardown {
    /// As it was then.
    pub channel_name: Option<String>,
    pub proxy: ProxyLabel,
    pub reason: Reason,
    pub at: Utc,
    /// Tries after the first failure.
    pub attempts: u32,
    pub last_error: Option<String>,
    /// Events that were queued or in flight.
    pub discarded: u64,
}

/// An event that was taken out of a consumer's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Skipped {
    pub bytes: u64,
    /// `None` for a volatile event, which is not kept.
    pub dead_letter: Option<u64>,
}
