//! A channel's history and current state: reading them, deleting from them, and replaying them to a consumer.

use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::figures::timestamp;
use super::operator::{Resource, Result};
use crate::broker::{Error, PastRange, PastReader, PastStatus};
use crate::http::connection::Cut;
use crate::http::error::ApiError;
use crate::http::past::{ALL_STATE, Paging, PastPage, Period, Wanted};
use crate::http::request::Query;
use crate::model::{Group, LifeCycle, StartFrom, Subscription};

/// What a channel remembers.
#[derive(Serialize, ToSchema)]
pub(super) struct PastView {
    history_events: u64,
    history_bytes: u64,
    /// No event of the history arrived earlier.
    history_since: Option<String>,
    state_keys: u64,
    /// Events that lacked a part of the StateKey, or found the state full.
    keyless_events: u64,
    /// Events that a log forwarded without logging them, as it was full, locked or off duty.
    unlogged_events: Option<u64>,
}

impl From<PastStatus> for PastView {
    fn from(past: PastStatus) -> Self {
        Self {
            history_events: past.history_events,
            history_bytes: past.history_bytes,
            history_since: past.history_since.map(timestamp),
            state_keys: past.keys,
            keyless_events: past.keyless,
            unlogged_events: past.unlogged,
        }
    }
}

pub(super) fn reader(resource: &Resource, wanted: &[Subscription]) -> Result<PastReader> {
    resource.check_reads_events()?;
    Ok(resource.channel.past_reader(&Group::open("", LifeCycle::DestroyOnDisconnect), wanted)?)
}

/// The events that the channel accepted in a period. It needs the right to subscribe too.
#[utoipa::path(get, path = "/v1/channels/{channel}/history", operation_id = "read_history",
    params(Period, Wanted, Paging), responses((status = 200, body = PastPage)))]
pub(super) async fn history(
    resource: Resource,
    Extension(cut): Extension<Cut>,
    Query(period): Query<Period>,
    Query(wanted): Query<Wanted>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    paging.answer(&reader(&resource, &wanted.subscriptions())?, period.history()?, &cut).await
}

/// The newest event of each key. It needs the right to subscribe too.
#[utoipa::path(get, path = "/v1/channels/{channel}/state", operation_id = "read_state",
    params(Wanted, Paging), responses((status = 200, body = PastPage)))]
pub(super) async fn state(
    resource: Resource,
    Extension(cut): Extension<Cut>,
    Query(wanted): Query<Wanted>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    paging.answer(&reader(&resource, &wanted.subscriptions())?, ALL_STATE, &cut).await
}

#[derive(Serialize, ToSchema)]
pub(super) struct Deleted {
    deleted: u64,
}

fn summary(PastRange { from, until }: PastRange) -> String {
    if from == StartFrom::State { from.to_string() } else { format!("from {from} until {until}") }
}

async fn delete(
    resource: &Resource,
    action: &str,
    range: PastRange,
    wanted: Wanted,
) -> Result<Json<Deleted>> {
    let wanted = wanted.subscriptions();
    let detail = wanted
        .iter()
        .fold(summary(range), |text, one| format!("{text}, {} {}", one.event_type, one.expression));
    let change =
        async { Ok(resource.channel.administer().delete_past(&reader(resource, &wanted)?, range).await?) };
    Ok(Json(Deleted { deleted: resource.change(action, detail, change).await? }))
}

/// Takes events out of the history. They stay in queues and in the state.
#[utoipa::path(delete, path = "/v1/channels/{channel}/history", operation_id = "delete_history",
    params(Period, Wanted), responses((status = 200, body = Deleted)))]
pub(super) async fn delete_history(
    resource: Resource,
    Query(period): Query<Period>,
    Query(wanted): Query<Wanted>,
) -> Result<Json<Deleted>> {
    delete(&resource, "delete_history", period.history()?, wanted).await
}

/// Removes the keys whose events match. Consumers are not told.
#[utoipa::path(delete, path = "/v1/channels/{channel}/state", operation_id = "delete_state",
    params(Wanted), responses((status = 200, body = Deleted)))]
pub(super) async fn delete_state(resource: Resource, Query(wanted): Query<Wanted>) -> Result<Json<Deleted>> {
    delete(&resource, "delete_state", ALL_STATE, wanted).await
}

/// Sends a consumer a period of the history, or with `since=state` the state, ahead of its queue.
#[utoipa::path(post, path = "/v1/channels/{channel}/clients/{client}/replay", operation_id = "replay_past",
    params(Period), responses((status = 204)))]
pub(super) async fn replay(resource: Resource, Query(period): Query<Period>) -> Result<StatusCode> {
    let range = period.range()?;
    let change = async {
        match resource.channel.administer().replay_past(resource.object.uid, range).await {
            Err(Error::NotConnected) => {
                Err(ApiError::bad_request("only a connected consumer can be sent the past"))
            }
            outcome => Ok(outcome?),
        }
    };
    resource.change("replay_past", summary(range), change).await.map(|()| StatusCode::NO_CONTENT)
}
