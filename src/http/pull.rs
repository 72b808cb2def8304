//! Pulling a session's events. A long answer is made as the client reads it.

use std::convert::Infallible;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};
use utoipa::{IntoParams, ToSchema};

use super::api::Api;
use super::caller::Caller;
use super::connection::Cut;
use super::cursor::event_id;
use super::error::ApiError;
use super::reader::{Chunk, Reader, Wait};
use super::render::{Delivered, Format, Lost, Style};
use super::request::{Path, Query, duration};
use super::sessions::find;
use crate::broker::{Charge, Settlement};
use crate::data::Integers;

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// How long even a pull that does not wait gives the store to find queued events.
const STORE_PATIENCE: Duration = Duration::from_secs(5);
const DEFAULT_EVENTS: usize = 100;
const MAX_EVENTS: usize = 10_000;
/// An answer ends once its events take this much.
const MAX_BYTES: usize = 4 << 20;
/// A batch of CloudEvents has no place for [`Pulled::lost`], so it is in this header.
const LOST_HEADER: &str = "lost-events";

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
    /// With `text`, 64-bit integers are written as strings.
    int64: Option<Integers>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what `Answer` writes")]
struct Pulled {
    events: Vec<Delivered>,
    losses: Vec<Lost>,
    /// The events in all of this session's loss notices so far, if there were any.
    lost: Option<u64>,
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
    Extension(cut): Extension<Cut>,
    Path(session): Path<String>,
    Query(pull): Query<Pull>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let consumer = find(&api, &caller, &session)?;
    let wait = duration("wait", pull.wait.as_deref())?.unwrap_or(DEFAULT_WAIT).min(LONGEST_WAIT);
    if let Some(id) = pull.ack.as_deref().map(event_id).transpose()?.flatten() {
        consumer.note_acknowledgement();
        consumer.session.settle([Settlement::AcknowledgeThrough(id)])?;
    }
    // A client cannot acknowledge a loss notice that came without events. Its next request does that.
    consumer.session.confirm_lone_losses()?;
    let unacknowledged = consumer.session.unacknowledged()?;
    let limit = pull.limit.unwrap_or(DEFAULT_EVENTS).clamp(1, MAX_EVENTS);
    let room = if unacknowledged == 0 { limit } else { limit.min(unacknowledged) };
    let reader = Reader::new(consumer, caller, cut, Style::wanted(pull.format, pull.int64, &headers))?;
    let first = first_chunk(&reader, room, wait).await?;
    Ok(Answer { reader, room, bytes: 0, items: 0, losses: Vec::new(), is_complete: false }.respond(first))
}

/// `None` if the wait ran out, or was cut short so that the client shows by its next request that it is alive.
async fn first_chunk(reader: &Reader, max: usize, wait: Duration) -> Result<Option<Chunk>, ApiError> {
    let deadline = Instant::now() + wait;
    let waiting = async {
        let mut taken = timeout(wait.max(STORE_PATIENCE), reader.take(max, Wait::No)).await;
        while matches!(&taken, Ok(Ok(chunk)) if chunk.is_empty()) {
            taken = timeout_at(deadline, reader.take(max, Wait::ForEvents)).await;
        }
        taken.ok().transpose()
    };
    tokio::select! {
        biased;
        chunk = waiting => chunk,
        () = reader.consumer.session.probed() => Ok(None),
    }
}

struct Answer {
    reader: Reader,
    /// How many more events it may have.
    room: usize,
    bytes: usize,
    /// How many items its array has so far.
    items: usize,
    /// In the API's own form they follow all the events.
    losses: Vec<Value>,
    is_complete: bool,
}

/// A part of an answer, which counts against the memory ceiling until it is written.
pub(super) struct Part {
    pub text: String,
    pub _charge: Option<Charge>,
}

impl Answer {
    fn respond(mut self, first: Option<Chunk>) -> Response {
        let mut headers = HeaderMap::new();
        let (content_type, opening) = match self.reader.style.format {
            Format::Json => ("application/json", r#"{"events":["#),
            Format::CloudEvents => {
                headers.extend(
                    self.lost().map(|lost| (axum::http::HeaderName::from_static(LOST_HEADER), lost.into())),
                );
                ("application/cloudevents-batch+json", "[")
            }
        };
        let first = self.part(opening.to_owned(), first);
        let body = if self.is_complete {
            Body::from(first)
        } else {
            let rest = stream::unfold(self, async |mut answer| Some((answer.next().await?, answer)));
            Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>))
        };
        (headers, [(CONTENT_TYPE, content_type)], body).into_response()
    }

    /// A failure just ends the answer early. The next request meets it again.
    async fn next(&mut self) -> Option<Bytes> {
        if self.is_complete {
            return None;
        }
        tokio::task::yield_now().await;
        let chunk = timeout(STORE_PATIENCE, self.reader.take(self.room, Wait::No)).await;
        Some(self.part(String::new(), chunk.ok().and_then(Result::ok)))
    }

    fn part(&mut self, mut text: String, chunk: Option<Chunk>) -> Bytes {
        self.is_complete = true;
        let charge = chunk.map(|Chunk { losses, events, bytes, batch, charge }| {
            (self.room, self.bytes) = (self.room - events.len(), self.bytes + bytes);
            self.is_complete = !batch.has_more || self.room == 0 || self.bytes >= MAX_BYTES;
            text.reserve(events.iter().map(|event| event.json.len() + 1).sum::<usize>() + 64);
            match self.reader.style.format {
                Format::Json => self.losses.extend(losses),
                Format::CloudEvents => losses.iter().for_each(|loss| self.add(&mut text, &loss.to_string())),
            }
            events.iter().for_each(|event| self.add(&mut text, &event.json));
            charge
        });
        if self.is_complete {
            text.push(']');
            if self.reader.style.format == Format::Json {
                let lost = self.lost().map(|lost| format!(r#","lost":{lost}"#)).unwrap_or_default();
                text += &format!(r#","losses":{}{lost}}}"#, Value::from(std::mem::take(&mut self.losses)));
            }
        }
        Bytes::from_owner(Part { text, _charge: charge })
    }

    fn add(&mut self, text: &mut String, item: &str) {
        text.extend((self.items > 0).then_some(','));
        text.push_str(item);
        self.items += 1;
    }

    fn lost(&self) -> Option<u64> {
        Some(self.reader.consumer.reading.lock().lost).filter(|&lost| lost > 0)
    }
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}
