//! One client in brief.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::broker::{Inspection, ProxyStatus};
use crate::http::admin::figures::{EventCounts, seconds, timestamp};
use crate::http::admin::names::{admin_id, client_id};
use crate::model::written::{LifeCycleName, SharingName};
use crate::model::{ProxyRecord, QosName, Side};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::http::admin) enum Role {
    Consumer,
    Supplier,
}

impl From<Side> for Role {
    fn from(side: Side) -> Self {
        if side == Side::Consumer { Self::Consumer } else { Self::Supplier }
    }
}

/// Those that most need attention come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::http::admin) enum ClientState {
    /// A call to it failed, and will be tried again.
    Retrying,
    Suspended,
    /// A native or HTTP client without a session.
    Away,
    /// A proxy that no client has connected to.
    Unconnected,
    Active,
}

impl ClientState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Retrying => "retrying",
            Self::Suspended => "suspended",
            Self::Away => "away",
            Self::Unconnected => "unconnected",
            Self::Active => "active",
        }
    }

    pub fn of(record: &ProxyRecord, status: &ProxyStatus) -> Self {
        match () {
            () if !record.connected => Self::Unconnected,
            () if record.suspended => Self::Suspended,
            () if status.outage.is_some() => Self::Retrying,
            () if record.kind.is_native() && status.sessions.is_empty() => Self::Away,
            () => Self::Active,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(in crate::http::admin) struct ClientView {
    channel: u32,
    channel_name: Option<String>,
    #[schema(example = "c0.7")]
    id: String,
    admin: String,
    role: Role,
    /// As in the log, where a proxy is named for its own part: a `structured_push_supplier` serves a consumer.
    kind: String,
    /// A native client's id, or the name of a named proxy.
    name: Option<String>,
    application: Option<String>,
    group: Option<String>,
    life_cycle: Option<LifeCycleName>,
    sharing: Option<SharingName>,
    owner: Option<String>,
    created: String,
    /// The address of its CORBA object, or of its latest session.
    peer: Option<String>,
    state: ClientState,
    /// Whether it comes back after a restart.
    stored: bool,
    suspendable: bool,
    /// It is being sent a part of the past, and live events wait for that.
    catching_up: bool,
    sessions: usize,
    /// The filters on its proxy, and its subscriptions.
    filters: usize,
    queued: u64,
    in_flight: u64,
    /// What it has yet to acknowledge: `queued` and `in_flight` together.
    backlog: u64,
    oldest_event_age_seconds: Option<f64>,
    /// The time since it last sent or got an event.
    idle_seconds: f64,
    retry: Option<Retry>,
    /// What will happen unless it is heard from.
    teardown: Option<Countdown>,
    events: EventCounts,
}

#[derive(Serialize, ToSchema)]
struct Retry {
    /// The number of the coming try; the call that first failed is not counted.
    attempt: u32,
    max_attempts: Option<u64>,
    next_try_seconds: f64,
    outage_seconds: f64,
    last_error: String,
    /// The size of the largest event in the push that failed.
    event_bytes: Option<u64>,
    likely_cause: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
struct Countdown {
    left_seconds: f64,
    reason: &'static str,
}

impl ClientView {
    pub fn of(view: Inspection<'_>, record: &ProxyRecord, status: ProxyStatus) -> Self {
        let (side, client) = (record.kind.side(), record.client.as_ref());
        let listed =
            client.map(|it| &it.subscriptions).or(record.webhook.as_ref().map(|it| &it.subscriptions));
        let listed = listed.into_iter().flatten();
        let subscriptions =
            listed.filter(|one| !one.event_type.is_wildcard() || !one.expression.is_empty()).count();
        Self {
            channel: view.channel().id,
            channel_name: view.channel().name.clone(),
            id: client_id(side, record.admin, record.id),
            admin: admin_id(side, record.admin),
            role: side.into(),
            kind: record.kind.to_string(),
            name: record.name.clone(),
            application: client.and_then(|client| client.application.clone()),
            group: client.map(|client| client.group.clone()),
            life_cycle: client.map(|client| client.life_cycle.into()),
            sharing: client.map(|client| client.sharing.into()),
            owner: record.owner.clone(),
            created: timestamp(record.created),
            peer: status.label.peer.as_deref().map(str::to_owned),
            state: ClientState::of(record, &status),
            stored: status.stored,
            suspendable: record.connected && (side == Side::Consumer || record.kind.is_called()),
            catching_up: status.is_catching_up,
            sessions: status.sessions.len(),
            filters: record.rules.filters.len() + subscriptions,
            queued: status.queued,
            in_flight: status.in_flight,
            backlog: status.queued + status.in_flight,
            oldest_event_age_seconds: status.oldest.map(seconds),
            idle_seconds: seconds(status.idle),
            retry: status.outage.map(|outage| Retry {
                attempt: outage.attempts.saturating_add(1),
                max_attempts: record.rules.qos.limit(QosName::MaxReconnectAttempts),
                next_try_seconds: seconds(outage.next_try),
                outage_seconds: seconds(outage.lasted),
                last_error: outage.last_error,
                event_bytes: outage.event_bytes,
                likely_cause: outage.likely_cause,
            }),
            teardown: status
                .teardown
                .map(|(left, why)| Countdown { left_seconds: seconds(left), reason: why.name() }),
            events: status.counters.into(),
        }
    }
}
