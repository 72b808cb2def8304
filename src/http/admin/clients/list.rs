//! Finds clients among very many, without holding up their channels.

use std::cmp::{Ordering, Reverse};

use axum::Json;
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::view::{ClientState, ClientView, Role};
use crate::broker::{Channel, ProxyStatus};
use crate::http::admin::figures::seconds;
use crate::http::admin::names::{admin_id, client_id};
use crate::http::admin::operator::{Operator, Result};
use crate::http::admin::page::{Page, Paging, Search};
use crate::http::request::Query;
use crate::model::{ProxyKind, ProxyRecord, TimeT, Utc};

/// How many clients are looked at under one hold of a channel's lock.
const SCAN_STEP: usize = 256;
/// A backlog whose oldest event is younger than this is merely in use.
const LAGGING: TimeT = TimeT::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    Age,
    Queued,
    Lost,
    Attention,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    Corba,
    Native,
    Mqtt,
    Webhook,
}

impl Protocol {
    fn of(record: &ProxyRecord) -> Self {
        let application = record.client.as_ref().and_then(|client| client.application.as_deref());
        match record.kind {
            ProxyKind::Corba { .. } => Self::Corba,
            ProxyKind::Native(_) if application == Some("MQTT") => Self::Mqtt,
            ProxyKind::Native(_) => Self::Native,
            ProxyKind::Webhook => Self::Webhook,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(in crate::http::admin) struct Selection {
    /// A channel's id or name.
    channel: Option<String>,
    /// An admin's id.
    admin: Option<String>,
    #[param(inline)]
    role: Option<Role>,
    #[param(inline)]
    state: Option<ClientState>,
    /// A kind, such as `webhook`.
    kind: Option<String>,
    /// What it speaks. HTTP clients count as `native`.
    #[param(inline)]
    protocol: Option<Protocol>,
    /// Part of an id, name, application, group, owner, kind, address or state, or of its channel's name.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    search: Search,
    /// What comes first: the oldest, the largest backlog, the most lost events, or those in trouble.
    #[param(inline)]
    sort: Option<Order>,
}

impl Selection {
    fn includes(&self, channel: &Channel, record: &ProxyRecord, status: &ProxyStatus) -> bool {
        let side = record.kind.side();
        self.role.is_none_or(|role| role == side.into())
            && self.state.is_none_or(|state| state == ClientState::of(record, status))
            && self.admin.as_ref().is_none_or(|admin| *admin == admin_id(side, record.admin))
            && self.kind.as_ref().is_none_or(|kind| *kind == record.kind.to_string())
            && self.protocol.is_none_or(|protocol| protocol == Protocol::of(record))
            && (mentions(&self.search, record, status)
                || self.search.finds([channel.name(), Some(ClientState::of(record, status).name())]))
    }

    /// The lowest comes first.
    fn rank(&self, record: &ProxyRecord, status: &ProxyStatus) -> (Weight, Utc) {
        let (state, backlog) = (ClientState::of(record, status), status.queued + status.in_flight);
        let order = self.sort.unwrap_or(Order::Age);
        (order.weigh(state, backlog, status.counters.lost(), status.oldest > Some(LAGGING)), record.created)
    }
}

type Weight = (Reverse<u64>, Option<ClientState>);

impl Order {
    fn weigh(self, state: ClientState, backlog: u64, lost: u64, is_lagging: bool) -> Weight {
        match self {
            Self::Age => (Reverse(0), None),
            Self::Queued => (Reverse(backlog), None),
            Self::Lost => (Reverse(lost), None),
            Self::Attention if state == ClientState::Active && !is_lagging => (Reverse(0), Some(state)),
            // The largest backlog that is stuck comes first. Among equals, the state decides.
            Self::Attention => (Reverse(backlog), Some(state)),
        }
    }
}

/// The order of [`Selection::rank`], for the rows that the nodes of a cluster give.
pub(in crate::http::admin) fn compare_rows(sort: Option<&str>, one: &Value, other: &Value) -> Ordering {
    let order = Order::deserialize(Value::from(sort)).unwrap_or(Order::Age);
    let weight = |row: &Value| {
        let count = |field: &Value| field.as_u64().unwrap_or(0);
        let state = ClientState::deserialize(&row["state"]).unwrap_or(ClientState::Active);
        let is_lagging = row["oldest_event_age_seconds"].as_f64() > Some(seconds(LAGGING));
        order.weigh(
            state,
            count(&row["queued"]) + count(&row["in_flight"]),
            count(&row["events"]["lost"]),
            is_lagging,
        )
    };
    (weight(one), one["created"].as_str()).cmp(&(weight(other), other["created"].as_str()))
}

pub(super) fn mentions(search: &Search, record: &ProxyRecord, status: &ProxyStatus) -> bool {
    let client = record.client.as_ref();
    let stated = [
        record.name.as_deref(),
        record.owner.as_deref(),
        status.label.peer.as_deref(),
        client.and_then(|client| client.application.as_deref()),
        client.map(|client| client.group.as_str()),
    ];
    search.finds(stated.into_iter().chain(status.sessions.iter().map(|one| Some(&*one.info.address))))
        || search.finds(
            [&*client_id(record.kind.side(), record.admin, record.id), &*record.kind.to_string()].map(Some),
        )
        || search.finds([Some(&*match Protocol::of(record) {
            Protocol::Mqtt => nature(record.kind).replace("native", "MQTT"),
            _ => nature(record.kind),
        })])
}

/// What the client itself is, in the console's words: `CORBA structured push consumer`.
pub(in crate::http::admin) fn nature(kind: ProxyKind) -> String {
    let words = kind.to_string().replace('_', " ");
    match words.rsplit_once(' ') {
        Some((style, _)) if kind.is_corba() => format!("CORBA {style} {}", kind.side().name()),
        _ => words,
    }
}

/// Shows `visit` every client of the channels.
pub(super) async fn scan<'a>(
    channels: &'a [Channel],
    mut visit: impl FnMut(&'a Channel, &ProxyRecord, &ProxyStatus),
) {
    for channel in channels {
        let mut uids = channel.inspect(|view| view.all_proxies());
        uids.sort();
        for step in uids.chunks(SCAN_STEP) {
            channel.inspect(|view| {
                for &uid in step {
                    if let (Ok(record), Ok(status)) = (view.proxy(uid), view.proxy_status(uid)) {
                        visit(channel, record, &status);
                    }
                }
            });
            tokio::task::yield_now().await;
        }
    }
}

/// The clients of one channel or of all, the oldest first unless `sort` says otherwise.
#[utoipa::path(get, path = "/v1/clients", operation_id = "list_clients", params(Selection, Paging),
    responses((status = 200, body = Page<ClientView>)))]
pub(in crate::http::admin) async fn list(
    operator: Operator,
    Query(selection): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ClientView>>> {
    let (channels, mut found) = (operator.channels(selection.channel.as_deref())?, Vec::new());
    scan(&channels, |channel, record, status| {
        if selection.includes(channel, record, status) {
            found.push((selection.rank(record, status), channel, record.uid));
        }
    })
    .await;
    found.sort_by_key(|(rank, ..)| *rank);
    Ok(Json(paging.of(found, |(_, channel, uid)| {
        channel
            .inspect(|view| Some(ClientView::of(view, view.proxy(uid).ok()?, view.proxy_status(uid).ok()?)))
    })))
}
