//! Finds clients among very many, without holding up their channels.

use std::cmp::Reverse;

use axum::Json;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::view::{ClientState, ClientView, Role};
use crate::broker::{Channel, ProxyStatus};
use crate::http::admin::names::{admin_id, client_id};
use crate::http::admin::operator::{Operator, Result};
use crate::http::admin::page::{Page, Paging, Search};
use crate::http::request::Query;
use crate::model::ProxyRecord;

/// How many clients are looked at under one hold of a channel's lock.
const SCAN_STEP: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    Age,
    Queued,
    Lost,
    Attention,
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
    /// Part of an id, name, application, group, owner, kind or address.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    search: Search,
    /// What comes first: the oldest, the longest queue, the most lost events, or those in trouble.
    #[param(inline)]
    sort: Option<Order>,
}

impl Selection {
    fn includes(&self, record: &ProxyRecord, status: &ProxyStatus) -> bool {
        let side = record.kind.side();
        self.role.is_none_or(|role| role == side.into())
            && self.state.is_none_or(|state| state == ClientState::of(record, status))
            && self.admin.as_ref().is_none_or(|admin| *admin == admin_id(side, record.admin))
            && mentions(&self.search, record, status)
    }

    fn rank(&self, record: &ProxyRecord, status: &ProxyStatus) -> (Option<ClientState>, Reverse<u64>) {
        match self.sort.unwrap_or(Order::Age) {
            Order::Age => (None, Reverse(0)),
            Order::Queued => (None, Reverse(status.queued)),
            Order::Lost => (None, Reverse(status.counters.lost())),
            Order::Attention => (Some(ClientState::of(record, status)), Reverse(status.queued)),
        }
    }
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
}

/// Shows `visit` every client of the channels.
pub(super) async fn scan<'a>(
    channels: &'a [Channel],
    mut visit: impl FnMut(&'a Channel, &ProxyRecord, &ProxyStatus),
) {
    for channel in channels {
        let mut uids = channel.read(|state, _| state.all_proxy_uids());
        uids.sort();
        for step in uids.chunks(SCAN_STEP) {
            channel.read(|state, now| {
                for &uid in step {
                    if let (Ok(record), Ok(status)) = (state.proxy_record(uid), state.proxy_status(uid, now))
                    {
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
        if selection.includes(record, status) {
            found.push((selection.rank(record, status), channel, record.uid));
        }
    })
    .await;
    found.sort_by_key(|(rank, ..)| *rank);
    Ok(Json(paging.of(found, |(_, channel, uid)| {
        channel.read(|state, now| {
            Some(ClientView::of(state, state.proxy_record(uid).ok()?, state.proxy_status(uid, now).ok()?))
        })
    })))
}
