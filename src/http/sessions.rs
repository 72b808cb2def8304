//! Pulling: open a session, poll it, acknowledge, close it.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::api::Api;
use super::caller::Caller;
use super::consumer::{Consumer, MAX_BATCH_EVENTS, Parcel};
use super::error::{ApiError, Code};
use super::leases::InUse;
use super::render::{Delivered, Format, Lost};
use super::request::{JsonBody, Path, Query, duration};
use super::subscriber::Subscriber;
use crate::access::secret::new_token;
use crate::model::{Flow, Position};

const DEFAULT_LEASE: Duration = Duration::from_secs(60);
const LONGEST_LEASE: Duration = Duration::from_secs(3600);
const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const DEFAULT_BATCH_EVENTS: usize = 100;

#[derive(Serialize, ToSchema)]
struct Opened {
    session: String,
    /// False if the session has returned to a client state that existed.
    created: bool,
}

/// Opens a consumer's session. It gets the events that are published from now on.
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
    let (consumer, created) = subscriber.open(&api, &caller, &channel, Flow::Pull).await?;
    api.sessions.get_or_insert(session.clone(), consumer, lease, &api.broker)?;
    Ok((
        StatusCode::CREATED,
        [(LOCATION, format!("/v1/sessions/{session}"))],
        Json(Opened { session, created }),
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Pull {
    /// How long to wait for an event; `30s` unless given. More than `5m` counts as that.
    wait: Option<String>,
    /// The most events to return; 100 unless given.
    limit: Option<usize>,
    /// First acknowledges this event, and all that came before it.
    ack: Option<String>,
    format: Option<Format>,
}

#[derive(Serialize, ToSchema)]
struct Pulled {
    #[schema(value_type = Vec<Delivered>)]
    events: Vec<Value>,
    #[schema(value_type = Vec<Lost>)]
    losses: Vec<Value>,
}

/// Returns the events that are not yet acknowledged or, if there are none, waits for new ones.
#[utoipa::path(
    get,
    path = "/v1/sessions/{session}/events",
    params(("session" = String, Path), Pull),
    responses((status = 200, description = "Events; none if the wait ran out", content(
        (Pulled = "application/json"),
        (Vec<Object> = "application/cloudevents-batch+json"),
    ))),
)]
pub(super) async fn pull(
    State(api): State<Api>,
    caller: Caller,
    Path(session): Path<String>,
    Query(pull): Query<Pull>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let consumer = find(&api, &caller, &session)?;
    let wait = duration("wait", pull.wait.as_deref())?.unwrap_or(DEFAULT_WAIT).min(LONGEST_WAIT);
    let max = pull.limit.unwrap_or(DEFAULT_BATCH_EVENTS).clamp(1, MAX_BATCH_EVENTS);
    if let Some(id) = &pull.ack {
        consumer.acknowledge_through(event_id(id)?)?;
    }
    let reader = consumer.reader(caller, Format::wanted(pull.format, &headers));
    let mut parcel = consumer.repeat(&mut consumer.unacknowledged()?, max, reader.format)?;
    if parcel.is_empty() {
        parcel = tokio::time::timeout(wait, consumer.receive(max, &reader))
            .await
            .unwrap_or(Ok(Parcel::default()))?;
    }
    let (losses, events) = (parcel.losses, parcel.events.into_iter().map(|(_, event)| event));
    Ok(match reader.format {
        Format::Json => Json(Pulled { events: events.collect(), losses }).into_response(),
        Format::CloudEvents => {
            let batch: Vec<_> = losses.into_iter().chain(events).collect();
            ([(CONTENT_TYPE, "application/cloudevents-batch+json")], Json(batch)).into_response()
        }
    })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Verdicts {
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
    request_body = Verdicts,
    responses((status = 204, description = "Done")),
)]
pub(super) async fn acknowledge(
    State(api): State<Api>,
    caller: Caller,
    Path(session): Path<String>,
    JsonBody(Verdicts { reject, ids, through }): JsonBody<Verdicts>,
) -> Result<StatusCode, ApiError> {
    let consumer = find(&api, &caller, &session)?;
    if reject.len() + ids.len() > MAX_BATCH_EVENTS {
        return Err(ApiError::too_large(format!("a request may have at most {MAX_BATCH_EVENTS} ids")));
    }
    let parsed = |ids: &[String]| ids.iter().map(|id| event_id(id)).collect::<Result<Vec<_>, _>>();
    let (reject, ids, through) = (parsed(&reject)?, parsed(&ids)?, parsed(through.as_slice())?);
    // `through` may name an event that is also in `ids`, so it comes before them.
    reject.into_iter().try_for_each(|id| consumer.settle(id, false))?;
    through.into_iter().try_for_each(|id| consumer.acknowledge_through(id))?;
    ids.into_iter().try_for_each(|id| consumer.settle(id, true))?;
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
    consumer.check(caller).map(|()| consumer)
}

pub(super) fn event_id(text: &str) -> Result<Position, ApiError> {
    text.trim().parse().map_err(|_| ApiError::bad_request(format!("{text:?} is not the id of an event")))
}
