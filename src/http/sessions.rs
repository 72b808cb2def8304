//! A consumer's session: opening it, acknowledging its events, and closing it.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use tokio::task::coop::consume_budget;
use utoipa::{IntoParams, ToSchema};

use super::api::Api;
use super::caller::Caller;
use super::consumer::{Consumer, Kind};
use super::cursor::event_id;
use super::error::{ApiError, Code};
use super::leases::InUse;
use super::request::{JsonBody, Path, Query, duration};
use super::subscriber::Subscriber;
use crate::access::secret::new_token;
use crate::broker::Settlement;

const DEFAULT_LEASE: Duration = Duration::from_secs(60);
const LONGEST_LEASE: Duration = Duration::from_secs(3600);
const MAX_IDS: usize = 10_000;

#[derive(Serialize, ToSchema)]
struct Opened {
    session: String,
    /// False if the session has returned to a client state that existed.
    created: bool,
}

/// Opens a consumer's session. It gets the events that are published from now on, after what `from` selects.
#[utoipa::path(
    post,
    path = "/v1/channels/{channel}/sessions",
    operation_id = "open_session",
    params(("channel" = String, Path)),
    request_body = Subscriber,
    responses((status = 201, description = "The new session", body = Opened)),
)]
pub(super) async fn open(
    State(api): State<Api>,
    caller: Caller,
    Path(channel): Path<String>,
    JsonBody(subscriber): JsonBody<Subscriber>,
) -> Result<impl IntoResponse, ApiError> {
    let lease = duration("lease", subscriber.lease.as_deref())?.unwrap_or(DEFAULT_LEASE);
    if lease.is_zero() || lease > LONGEST_LEASE {
        return Err(ApiError::bad_request("a lease is above 0 and at most 1h"));
    }
    let session = new_token().map_err(ApiError::internal)?;
    let (consumer, created) = subscriber.open(&api, &caller, &channel, Kind::Session).await?;
    api.sessions.get_or_insert(session.clone(), consumer, lease, &api.broker)?;
    Ok((
        StatusCode::CREATED,
        [(LOCATION, format!("/v1/sessions/{session}"))],
        Json(Opened { session, created }),
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Acknowledgement {
    /// Events to deliver again. They are taken out first.
    #[serde(default)]
    reject: Vec<String>,
    /// Events that are done with.
    #[serde(default)]
    ids: Vec<String>,
    /// An event that is done with, as are all that came before it.
    through: Option<String>,
}

/// Acknowledges or rejects events. An id that is not outstanding is ignored.
#[utoipa::path(
    post,
    path = "/v1/sessions/{session}/ack",
    params(("session" = String, Path)),
    request_body = Acknowledgement,
    responses((status = 204, description = "Done")),
)]
pub(super) async fn acknowledge(
    State(api): State<Api>,
    caller: Caller,
    Path(session): Path<String>,
    JsonBody(Acknowledgement { reject, ids, through }): JsonBody<Acknowledgement>,
) -> Result<StatusCode, ApiError> {
    let consumer = find(&api, &caller, &session)?;
    if reject.len() + ids.len() > MAX_IDS {
        return Err(ApiError::too_large(format!("a request may have at most {MAX_IDS} ids")));
    }
    let parsed =
        |ids: &[String]| ids.iter().filter_map(|id| event_id(id).transpose()).collect::<Result<Vec<_>, _>>();
    let (reject, ids, through) = (parsed(&reject)?, parsed(&ids)?, parsed(through.as_slice())?);
    consumer.note_acknowledgement();
    // `through` may name an event that is also in `ids`, so it comes before them.
    let answers = [Settlement::Reject, Settlement::AcknowledgeThrough, Settlement::Acknowledge];
    for (answer, ids) in answers.into_iter().zip([reject, through, ids]) {
        for id in ids {
            consumer.session.settle([answer(id)])?;
            consume_budget().await;
        }
    }
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Close {
    /// Also destroys the client's state, with its queue.
    destroy: Option<bool>,
}

/// Ends a session. What it has not acknowledged stays queued, if the client's state stays.
#[utoipa::path(
    delete,
    path = "/v1/sessions/{session}",
    operation_id = "close_session",
    params(("session" = String, Path), Close),
    responses((status = 204, description = "Done")),
)]
pub(super) async fn close(
    State(api): State<Api>,
    caller: Caller,
    Path(session): Path<String>,
    Query(close): Query<Close>,
) -> Result<StatusCode, ApiError> {
    let consumer = find(&api, &caller, &session)?;
    api.sessions.remove(&session);
    match close.destroy {
        Some(true) => consumer.session.destroy_client().await?,
        _ => consumer.session.close().await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(super) fn find(api: &Api, caller: &Caller, session: &String) -> Result<InUse<Consumer>, ApiError> {
    let advice = "there is no such session; its lease may have run out, so open another";
    let consumer = api.sessions.get(session).ok_or_else(|| ApiError::new(Code::NoSession, advice))?;
    consumer.check(caller)?;
    consumer.session.confirm_alive();
    Ok(consumer)
}
