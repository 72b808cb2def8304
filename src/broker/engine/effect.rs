//! What the engine wants done, once its lock is released.

use std::sync::Arc;

use super::{SessionHandle, Signal};
use crate::broker::types::{ProxyLabel, Teardown};
use crate::model::{AdminId, ChannelId, Peer, ProxyKind, Reason, Side, TimeT, Uid};

#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub list: Vec<Effect>,
    pub log_news: Vec<crate::broker::types::LogNews>,
    /// There are records to store.
    pub commit: bool,
    /// The next deadline has moved closer.
    pub reschedule: bool,
    /// There are route changes to collect.
    pub reroute: bool,
    /// A supplier that waits for room should look again.
    pub room: bool,
}

#[derive(Debug)]
pub(crate) enum Effect {
    /// A session has something to do.
    Wake(Arc<Signal>),
    /// Push to this peer, or poll it, until the session ends.
    Drive(SessionHandle, ProxyKind, Peer),
    /// Probe the peer within the deadline, and report to `pinged`.
    Ping(Uid, Peer, TimeT),
    /// Tell the peer of changed offers or subscriptions until `next_update` has no more.
    Update(Uid),
    /// Ask the consumer's remote filters until `next_unevaluated` has no more.
    Evaluate(Uid),
    /// Wait so long, and then read the past for a consumer until `catch_up_step` has no more.
    CatchUp(Uid, TimeT),
    /// Make the peer's disconnect callback.
    DisconnectCallback(ProxyKind, Peer),
    /// Something that an operator should be able to read in the log.
    Report(Box<Report>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Report {
    Destroyed(Teardown),
    /// A native client's session was ended, and its state stays.
    SessionEnded {
        proxy: ProxyLabel,
        reason: Reason,
    },
    /// `attempt` is 0 for the first failure of an outage.
    CallFailed {
        proxy: ProxyLabel,
        attempt: u32,
        error: String,
    },
    /// The access rules forbid calling a peer, which keeps its queue meanwhile.
    Forbidden {
        proxy: ProxyLabel,
        cause: String,
    },
    AllowedAgain {
        proxy: ProxyLabel,
    },
    Recovered {
        proxy: ProxyLabel,
        attempts: u32,
        outage: TimeT,
    },
    /// A push has failed, perhaps because of an event's size.
    LargeEventFailed {
        proxy: ProxyLabel,
        bytes: u64,
        likely_cause: &'static str,
    },
    /// A queue has lost an event to this limit, for the first time since it was last empty.
    Overflow {
        proxy: ProxyLabel,
        limit: &'static str,
    },
    /// An event was dropped for one consumer. These grow rarer as `total` grows.
    Undeliverable {
        proxy: ProxyLabel,
        reason: &'static str,
        cause: String,
        total: u64,
    },
    /// Stored events are close to a limit, and this consumer holds the most of them.
    DiskFilling {
        proxy: ProxyLabel,
        limit: &'static str,
        used: u64,
        events: u64,
    },
    /// A stop has discarded so many of a stored consumer's volatile events, or a crash an unknown number.
    VolatileLost {
        proxy: ProxyLabel,
        events: Option<u64>,
    },
    /// The oldest dead letters have made room under this limit.
    DeadLettersForgotten {
        channel: ChannelId,
        total: u64,
        limit: &'static str,
    },
    /// A restart has taken the volatile events out of a channel's history and state.
    VolatilePastLost {
        channel: ChannelId,
    },
    /// A consumer will not get all of the past that it asked for.
    PastMissing {
        proxy: ProxyLabel,
        cause: &'static str,
    },
    /// The oldest history, or as a last resort the oldest state, has made room.
    PastShed {
        channel: ChannelId,
        what: &'static str,
        limit: &'static str,
    },
    /// These grow rarer as `total` grows.
    Keyless {
        channel: ChannelId,
        total: u64,
    },
    EmptyAdminDestroyed {
        channel: ChannelId,
        side: Side,
        admin: AdminId,
    },
}
