//! Server-Sent Events.

use std::convert::Infallible;
use std::fmt::Write;
use std::ops::Deref;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;

use super::api::Api;
use super::caller::Caller;
use super::consumer::{Consumer, Parcel, Reader};
use super::error::ApiError;
use super::render::Format;
use super::request::{Path, Query};
use super::sessions::{event_id, find};
use super::subscriber::Subscriber;
use crate::broker::Batch;
use crate::model::Flow;
use crate::model::written::SharingName;

const BATCH_EVENTS: usize = 256;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Listener {
    /// A pattern such as `Plant/*`.
    r#type: Option<String>,
    /// A constraint such as `$severity > 2`.
    filter: Option<String>,
    /// Names the client's state, so that it queues events while the client is away.
    client_id: Option<String>,
    group: Option<String>,
    application: Option<String>,
    sharing: Option<SharingName>,
    format: Option<Format>,
}

/// Streams a channel's events. Each counts as acknowledged once it is written.
#[utoipa::path(
    get,
    path = "/v1/channels/{channel}/stream",
    operation_id = "stream_channel",
    params(("channel" = String, Path), Listener),
    responses((status = 200, description = "A message for each event", body = String, content_type = "text/event-stream")),
)]
pub(super) async fn of_channel(
    State(api): State<Api>,
    caller: Caller,
    Path(channel): Path<String>,
    Query(Listener { r#type, filter, client_id, group, application, sharing, format }): Query<Listener>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let subscriber =
        Subscriber { r#type, filter, client_id, group, application, sharing, ..Subscriber::default() };
    let (consumer, _) = subscriber.open(&api, &caller, &channel, Flow::Push).await?;
    let reader = consumer.reader(caller, Format::wanted(format, &headers));
    Ok(Feed { consumer: Box::new(consumer), reader, owed: Batch::default(), acknowledges: true }
        .into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Resume {
    format: Option<Format>,
}

/// Streams a session's events, beginning with those that are not yet acknowledged.
#[utoipa::path(
    get,
    path = "/v1/sessions/{session}/stream",
    operation_id = "stream_session",
    params(
        ("session" = String, Path),
        ("Last-Event-ID" = Option<String>, Header, description = "Acknowledges this event and all before it"),
        Resume,
    ),
    responses((status = 200, description = "A message for each event", body = String, content_type = "text/event-stream")),
)]
pub(super) async fn of_session(
    State(api): State<Api>,
    caller: Caller,
    Path(session): Path<String>,
    Query(Resume { format }): Query<Resume>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let consumer = find(&api, &caller, &session)?;
    if let Some(id) = headers.get("last-event-id") {
        consumer.acknowledge_through(event_id(&String::from_utf8_lossy(id.as_bytes()))?)?;
    }
    let reader = consumer.reader(caller, Format::wanted(format, &headers));
    let owed = consumer.unacknowledged()?;
    Ok(Feed { consumer, reader, owed, acknowledges: false }.into_response())
}

struct Feed<C> {
    consumer: C,
    reader: Reader,
    /// What an earlier request was sent, and this one sends again first.
    owed: Batch,
    acknowledges: bool,
}

impl<C: Deref<Target = Consumer> + Send + Sync + 'static> Feed<C> {
    /// It is asked only when the connection has room, so a slow reader's events stay in its queue.
    async fn next(&mut self) -> Result<String, ApiError> {
        if !self.owed.is_empty() {
            return self.consumer.repeat(&mut self.owed, BATCH_EVENTS, self.reader.format).map(messages);
        }
        if self.acknowledges {
            self.consumer.acknowledge_all()?;
        }
        let quiet = self.reader.caller.connection.ping_interval.unwrap_or(Duration::MAX);
        match tokio::time::timeout(quiet, self.consumer.receive(BATCH_EVENTS, &self.reader)).await {
            Ok(parcel) => parcel.map(messages),
            Err(_) => Ok(": ping\n\n".to_owned()),
        }
    }

    fn into_response(self) -> Response {
        let rest = stream::unfold(Some(self), async |feed| {
            let mut feed = feed?;
            Some(match feed.next().await {
                Ok(text) => (text, Some(feed)),
                Err(error) => (format!("event: end\ndata: {}\n\n", json!(error.body)), None),
            })
        });
        // Some clients and proxies pass nothing on, not even the head, before the body has begun.
        let text = stream::iter([": subscribed\n\n".to_owned()]).chain(rest);
        let headers = [(CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")];
        (headers, Body::from_stream(text.map(Ok::<_, Infallible>))).into_response()
    }
}

/// Compact JSON has no line ends, so an event cannot forge a message.
fn messages(Parcel { losses, events }: Parcel) -> String {
    let mut text = String::new();
    for loss in losses {
        write!(text, "event: loss\ndata: {loss}\n\n").ok();
    }
    for (id, event) in events {
        write!(text, "id: {id}\ndata: {event}\n\n").ok();
    }
    text
}
