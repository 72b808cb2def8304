//! Why clients have gone.

use std::collections::HashMap;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::clients::Role;
use super::clients::list::nature;
use super::figures::timestamp;
use super::names::client_id;
use super::operator::{Operator, Result};
use super::page::{Page, Paging, Search, check_choice};
use crate::access::{Right, Scope};
use crate::broker::{Channel, Teardown};
use crate::http::request::Query;
use crate::model::Reason;

#[derive(Serialize, ToSchema)]
pub(super) struct TeardownView {
    at: String,
    channel: u32,
    /// Known for as long as the channel exists.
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
    /// A channel's id or name. One that has been destroyed is known by its id alone.
    channel: Option<String>,
    /// As in the log, or `unasked` for all but `client_request`.
    reason: Option<String>,
    /// Part of the client's id, name, kind or address, or of the reason or the last error.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    search: Search,
}

const UNASKED: &str = "unasked";

fn id_of(Teardown { proxy, .. }: &Teardown) -> String {
    client_id(proxy.kind.side(), proxy.admin, proxy.proxy)
}

impl Selection {
    fn includes(&self, teardown: &Teardown) -> bool {
        let Teardown { proxy, reason, last_error, .. } = teardown;
        let stated = [proxy.name.as_deref(), proxy.peer.as_deref(), last_error.as_deref()];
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

/// The last 10,000 teardowns since the service started, the newest first.
#[utoipa::path(get, path = "/v1/teardowns", operation_id = "list_teardowns", params(Selection, Paging),
    responses((status = 200, body = Page<TeardownView>)))]
pub(super) async fn list(
    operator: Operator,
    Query(selection): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<TeardownView>>> {
    let reasons: Vec<_> = Reason::ALL.map(Reason::name).into_iter().chain([UNASKED]).collect();
    check_choice("reason", selection.reason.as_deref(), &reasons)?;
    let sees_all = operator.allows(Right::Observe, Scope::SERVICE);
    let only = selection.channel.as_deref().map(|key| match key.parse() {
        Ok(id) if sees_all => Ok(id),
        _ => operator.channel(key).map(|channel| channel.id()),
    });
    let only = only.transpose()?;
    let visible: HashMap<_, _> = operator.channels(None)?.into_iter().map(|one| (one.id(), one)).collect();
    let is_shown = |teardown: &&Teardown| {
        let id = teardown.proxy.channel;
        only.is_none_or(|only| only == id)
            && (sees_all || visible.contains_key(&id))
            && selection.includes(teardown)
    };
    let describe = |teardown: &Teardown| {
        let Teardown { proxy, reason, at, attempts, last_error, discarded } = teardown.clone();
        Some(TeardownView {
            at: timestamp(at),
            channel: proxy.channel,
            channel_name: visible.get(&proxy.channel).and_then(Channel::name).map(str::to_owned),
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
    Ok(Json(operator.broker.teardowns(|recent| paging.of(recent.iter().filter(is_shown), describe))))
}
