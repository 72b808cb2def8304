//! Why clients have gone.

use std::cmp::{Ordering, Reverse};

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::clients::Role;
use super::clients::list::nature;
use super::figures::timestamp;
use super::names::client_id;
use super::operator::{Operator, Result};
use super::page::{Page, Paging, Search, check_choice};
use crate::access::{Right, Scope};
use crate::broker::Teardown;
use crate::http::request::Query;
use crate::model::Reason;

#[derive(Serialize, ToSchema)]
pub(super) struct TeardownView {
    at: String,
    channel: u32,
    /// As it was then.
    channel_name: Option<String>,
    client: String,
    client_name: Option<String>,
    role: Role,
    kind: String,
    reason: &'static str,
    peer: Option<String>,
    /// Tries after the first failure.
    attempts: u32,
    last_error: Option<String>,
    /// Events that were queued or in flight.
    lost: u64,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// A channel's id or name.
    channel: Option<String>,
    /// As in the log, or `unasked` for all but `client_request`.
    reason: Option<String>,
    /// Part of the client's id, name, kind, address or channel, or of the reason or the last error.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    search: Search,
    /// What comes first: the newest, or those that lost the most events.
    #[param(inline)]
    sort: Option<Order>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    Time,
    Lost,
}

/// The order of the list, for the rows that the nodes of a cluster give.
pub(super) fn compare_rows(sort: Option<&str>, one: &Value, other: &Value) -> Ordering {
    let lost = |row: &Value| row["lost"].as_u64().filter(|_| sort == Some("lost"));
    (lost(other), other["at"].as_str()).cmp(&(lost(one), one["at"].as_str()))
}

const UNASKED: &str = "unasked";

fn id_of(Teardown { proxy, .. }: &Teardown) -> String {
    client_id(proxy.kind.side(), proxy.admin, proxy.proxy)
}

impl Selection {
    fn includes(&self, teardown: &Teardown) -> bool {
        let Teardown { proxy, reason, last_error, channel_name, .. } = teardown;
        let stated =
            [proxy.name.as_deref(), proxy.peer.as_deref(), last_error.as_deref(), channel_name.as_deref()];
        let has_reason = |wanted: &String| match wanted.as_str() {
            UNASKED => *reason != Reason::ClientRequest,
            name => name == reason.name(),
        };
        self.reason.as_ref().is_none_or(has_reason)
            && (self.search.finds(stated)
                || self.search.finds(
                    [&*id_of(teardown), &*nature(proxy.kind), &*reason.name().replace('_', " ")].map(Some),
                ))
    }
}

/// The last 10,000 teardowns, the newest first unless `sort` says otherwise.
#[utoipa::path(get, path = "/v1/teardowns", operation_id = "list_teardowns", params(Selection, Paging),
    responses((status = 200, body = Page<TeardownView>)))]
pub(super) async fn list(
    operator: Operator,
    Query(selection): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<TeardownView>>> {
    let reasons: Vec<_> = Reason::ALL.map(Reason::name).into_iter().chain([UNASKED]).collect();
    check_choice("reason", selection.reason.as_deref(), &reasons)?;
    operator.channels(None)?;
    let key = selection.channel.as_deref();
    let is_named = |teardown: &Teardown| {
        key == teardown.channel_name.as_deref()
            || key.and_then(|key| key.parse().ok()) == Some(teardown.proxy.channel)
    };
    let may_observe = |teardown: &Teardown| {
        let label = teardown.channel_name.clone().unwrap_or_else(|| teardown.proxy.channel.to_string());
        operator.allows(Right::Observe, Scope::channel(&label))
    };
    // A channel that has gone is still known by what it was called.
    let live = key.map(|key| operator.channel(key)).transpose();
    let live = live.or_else(|error| {
        operator
            .broker
            .teardowns(|all| all.iter().any(|one| is_named(one) && may_observe(one)))
            .then_some(None)
            .ok_or(error)
    })?;
    let is_shown = |teardown: &&Teardown| {
        (key.is_none() || is_named(teardown) || live.as_ref().is_some_and(|channel| teardown.is_of(channel)))
            && may_observe(teardown)
            && selection.includes(teardown)
    };
    let describe = |teardown: &Teardown| {
        let Teardown { channel_name, proxy, reason, at, attempts, last_error, discarded } = teardown.clone();
        Some(TeardownView {
            at: timestamp(at),
            channel: proxy.channel,
            channel_name,
            client: id_of(teardown),
            client_name: proxy.name,
            role: proxy.kind.side().into(),
            kind: proxy.kind.to_string(),
            reason: reason.name(),
            peer: proxy.peer.as_deref().map(str::to_owned),
            attempts,
            last_error,
            lost: discarded,
        })
    };
    Ok(Json(operator.broker.teardowns(|recent| {
        let mut shown = Vec::from_iter(recent.iter().filter(is_shown));
        if selection.sort == Some(Order::Lost) {
            shown.sort_by_key(|teardown| Reverse(teardown.discarded));
        }
        paging.of(shown, describe)
    })))
}
