//! Opening a stream of Server-Sent Events, and finding where a reader that reconnects had got to.

use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use super::api::Api;
use super::caller::Caller;
use super::connection::Cut;
use super::consumer::{Consumer, Kind};
use super::cursor::Cursor;
use super::error::{ApiError, Code};
use super::feed::{Feed, is_event_source, tell_end};
use super::leases::InUse;
use super::reader::Reader;
use super::render::{Format, Style};
use super::request::{Path, Query};
use super::sessions::find;
use super::sse::{Messages, event_stream};
use super::subscriber::Subscriber;
use crate::broker::{Channel, Settlement};
use crate::data::Integers;
use crate::model::written::SharingName;
use crate::model::{Position, StartFrom};
use crate::net::Connection;

/// How long a stream's session waits for its reader to reconnect. A durable client's queue waits in any case.
const LINGER_WITH_ID: Duration = Duration::from_secs(5);
const LINGER_WITHOUT_ID: Duration = Duration::from_secs(30);

/// A reader returns to its session only with the same request, since another may ask for other events.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    stream: u64,
    channel: String,
    settings: [Option<String>; 4],
}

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
    /// Where a new client begins: `now`, `state`, `oldest`, a time, a duration ago such as `15m`, or a position.
    from: Option<String>,
    format: Option<Format>,
    /// With `text`, 64-bit integers are written as strings.
    int64: Option<Integers>,
}

/// Streams a channel's events. A refusal that may pass has the status 200, and a message named `end`.
#[utoipa::path(
    get,
    path = "/v1/channels/{channel}/stream",
    operation_id = "stream_channel",
    params(
        ("channel" = String, Path),
        ("Last-Event-ID" = Option<String>, Header, description = "The id of the last message received"),
        Listener,
    ),
    responses((status = 200, description = "A message for each event", body = String, content_type = "text/event-stream")),
)]
pub(super) async fn of_channel(
    State(api): State<Api>,
    caller: Result<Caller, ApiError>,
    Extension(connection): Extension<Connection>,
    Extension(cut): Extension<Cut>,
    Path(channel): Path<String>,
    Query(listener): Query<Listener>,
    headers: HeaderMap,
) -> Response {
    let opening = async {
        let (caller, style) = (caller?, Style::wanted(listener.format, listener.int64, &headers));
        let Listener { r#type, filter, client_id, group, application, sharing, from, .. } = listener;
        let settings = [r#type.clone(), filter.clone(), client_id.clone(), group.clone()];
        let last = last_cursor(&headers).map(Option::unwrap_or_default);
        let mut key = Key { stream: last.map_or(0, |last| last.stream), channel, settings };
        let kept = api.streams.get(&key).filter(|consumer| !consumer.has_ended());
        if let Some((consumer, last)) = kept.zip(last) {
            consumer.check(&caller)?;
            consumer.session.confirm_alive();
            let reader = Reader::new(consumer, caller, cut, style)?;
            let has_gap = resume(&reader, last)?;
            return Ok(Feed::new(reader, Cursor { event: None, ..last }, &headers, has_gap));
        }
        let linger = match (&client_id, is_event_source(&headers)) {
            (Some(_), _) => LINGER_WITH_ID,
            (None, true) => LINGER_WITHOUT_ID,
            (None, false) => Duration::ZERO,
        };
        let resumed = last.and_then(|last| place_in_history(&api, &key.channel, last, from.as_deref()));
        let is_again =
            resumed.is_some() || from.as_ref().is_some_and(|from| from.parse() == Ok(StartFrom::State));
        let from = resumed.map(|position| position.to_string()).or(from);
        let subscriber = Subscriber {
            r#type,
            filter,
            client_id,
            group,
            application,
            sharing,
            from,
            had: last.filter(|_| is_again).map(|last| resumed.unwrap_or(Position::MAX)..last.sent_below),
            ..Subscriber::default()
        };
        let (consumer, created) = subscriber.open(&api, &caller, &key.channel, Kind::Stream).await?;
        key.stream = getrandom::u64().map_err(ApiError::internal)?;
        let mut cursor =
            Cursor { client: consumer.session.proxy().0, stream: key.stream, ..Cursor::default() };
        if created && consumer.session.channel().keeps_history() {
            cursor.complete_below = consumer.session.first_unsent()?;
            cursor.sent_below = last.filter(|_| resumed.is_some()).map_or(0, |last| last.sent_below);
        }
        let consumer = api.streams.get_or_insert(key, consumer, linger, &api.broker)?;
        let has_gap = match last {
            Some(last) if last.is_of(consumer.session.proxy()) => {
                let was_outstanding = skip_received(&consumer, last, &mut cursor).await?;
                // Only for other readers than an EventSource may later events have been taken for received.
                !was_outstanding && !is_event_source(&headers)
            }
            // If the history lacks a part, the consumer gets a notice of that.
            Some(_) if created && resumed.is_some() => false,
            // A bare or foreign id says nothing of this client's events, so all that are unacknowledged come again.
            Some(last) => created || last.client != 0,
            None => false,
        };
        Ok(Feed::new(Reader::new(consumer, caller, cut, style)?, cursor, &headers, has_gap))
    };
    // An operator may end the session while it opens. That is no more final than a moment later.
    respond(opening.await, &[Code::SessionEnded], &connection, &headers)
}

/// Where in the channel's history a reader goes on, if it has lost its client state.
fn place_in_history(api: &Api, channel: &str, last: Cursor, from: Option<&str>) -> Option<Position> {
    let channel = api.broker.find_channel(channel).ok().filter(Channel::keeps_history)?;
    let position = match last.client {
        0 => last.event?.saturating_add(1),
        // A client from before the channel was made has positions of another.
        client => (client > channel.uid().0).then_some(last.complete_below)?,
    };
    let wants_state = from.is_some_and(|from| from.parse() == Ok(StartFrom::State));
    (!wants_state || channel.inspect(|view| view.history_reaches(position))).then_some(position)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Form {
    format: Option<Format>,
    /// With `text`, 64-bit integers are written as strings.
    int64: Option<Integers>,
}

/// Streams a session's events, beginning with those that are not yet acknowledged.
#[utoipa::path(
    get,
    path = "/v1/sessions/{session}/stream",
    operation_id = "stream_session",
    params(
        ("session" = String, Path),
        ("Last-Event-ID" = Option<String>, Header, description = "Acknowledges this event and all before it"),
        Form,
    ),
    responses((status = 200, description = "A message for each event", body = String, content_type = "text/event-stream")),
)]
pub(super) async fn of_session(
    State(api): State<Api>,
    caller: Result<Caller, ApiError>,
    Extension(connection): Extension<Connection>,
    Extension(cut): Extension<Cut>,
    Path(session): Path<String>,
    Query(Form { format, int64 }): Query<Form>,
    headers: HeaderMap,
) -> Response {
    let opened = caller.and_then(|caller| {
        let consumer = find(&api, &caller, &session)?;
        let unreadable = || ApiError::bad_request("Last-Event-ID is not the id of a message");
        let last =
            last_cursor(&headers).map(|last| last.ok_or_else(unreadable)).transpose()?.unwrap_or_default();
        let reader = Reader::new(consumer, caller, cut, Style::wanted(format, int64, &headers))?;
        resume(&reader, last)?;
        Ok(Feed::new(reader, last, &headers, false))
    });
    respond(opened, &[], &connection, &headers)
}

/// `Some(None)` for an id that this service did not write.
fn last_cursor(headers: &HeaderMap) -> Option<Option<Cursor>> {
    let id = headers.get("last-event-id").filter(|id| !id.is_empty())?;
    Some(id.to_str().ok().and_then(Cursor::parse))
}

/// Acknowledges what a reader has of its own session. Returns whether more than that had been taken for received.
fn resume(reader: &Reader, last: Cursor) -> Result<bool, ApiError> {
    let presumed = reader.in_turn(|reading| reading.presumed)?;
    let session = &reader.consumer.session;
    let was_outstanding = last.event.map_or(Ok(false), |event| session.is_outstanding(event))?;
    session.settle(last.event.map(Settlement::AcknowledgeThrough))?;
    session.confirm_losses(last.notices)?;
    reader.in_turn(|reading| reading.presumed = None)?;
    Ok(!was_outstanding && presumed.is_some() && presumed != last.event)
}

/// Acknowledges what a reader had of an earlier session. Returns false if its last event was acknowledged already.
async fn skip_received(
    consumer: &InUse<Consumer>,
    last: Cursor,
    cursor: &mut Cursor,
) -> Result<bool, ApiError> {
    let session = &consumer.session;
    let was_outstanding = last.event.map_or(Ok(true), |event| session.is_outstanding(event))?;
    if session.acknowledge_below(last.complete_below).await? {
        cursor.complete_below = last.complete_below;
    }
    Ok(was_outstanding)
}

/// Any status but 200 makes an EventSource give up for good, so a passing error gets that.
fn respond(
    opened: Result<Feed, ApiError>,
    also_passing: &[Code],
    connection: &Connection,
    headers: &HeaderMap,
) -> Response {
    let last = last_cursor(headers).flatten();
    match opened {
        Ok(feed) => feed.into_response(),
        Err(error)
            if error.may_pass(connection.service)
                || also_passing.contains(&error.body.error)
                || (error.body.error == Code::NoChannel && last.is_some()) =>
        {
            let mut message = Messages::default();
            last.iter().fold(tell_end(&mut message, &error), |out, last| out.field("id", last)).end_message();
            event_stream(message.0.into())
        }
        Err(error) => error.into_response(),
    }
}
