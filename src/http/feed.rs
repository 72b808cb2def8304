//! Writing a stream of Server-Sent Events, and learning what its reader has received.
//!
//! The only word that a reader can send is `Last-Event-ID`, when it connects. So the service now and then ends an
//! EventSource's stream, and it reconnects. Other readers may not come back. For them, an event counts as received
//! once so much has been written after it, or so much time has passed, that it can hardly still be on its way.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, USER_AGENT};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};

use super::consumer::Kind;
use super::cursor::Cursor;
use super::error::ApiError;
use super::reader::{Chunk, Reader, Wait};
use super::sse::{Messages, event_stream};
use crate::broker::{Charge, Error, Settlement};
use crate::model::Position;

const CHUNK_EVENTS: usize = 256;
/// About what a message takes beside its JSON.
const FRAMING_BYTES: usize = 80;
/// The most that stays unconfirmed. It is more than sockets hold, and less than a session may have in flight.
const WINDOW_EVENTS: usize = 60_000;
const WINDOW_BYTES: usize = 16 << 20;
/// How long a message stays unconfirmed: for an EventSource, for another reader, and while the service stops.
const RECONNECT_AFTER: Duration = Duration::from_secs(30);
const PRESUME_AFTER: Duration = Duration::from_secs(300);
const QUIET_AT_A_STOP: Duration = Duration::from_millis(200);
/// How long a reader is told to wait before it reconnects: when asked to, after a cut, and after a refusal.
const RETRY_AT_ONCE: Duration = Duration::from_millis(100);
const RETRY_AFTER_A_CUT: Duration = Duration::from_secs(1);
const RETRY_AFTER_AN_END: Duration = Duration::from_secs(3);
/// A reader that cannot be made to reconnect shows that it is alive by reading this much, if need be of comments.
const PROBE_BYTES: usize = 1 << 20;
const PADDING_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, Default)]
struct Amount {
    events: usize,
    bytes: usize,
}

/// How the service learns what the reader has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Confirmation {
    Reconnection,
    Presumption,
    /// The client sends acknowledgements, or may yet begin to.
    Request,
}

/// The end of a chunk that is written but not confirmed.
struct Mark {
    cursor: Cursor,
    /// All that the connection had written by then.
    written: Amount,
    at: Instant,
}

pub(super) struct Feed {
    reader: Reader,
    is_event_source: bool,
    cursor: Cursor,
    /// No stored event that the reader has lies at or beyond this position.
    stored_below: Position,
    written: Amount,
    unconfirmed: VecDeque<Mark>,
    outbox: Messages,
    charge: Option<Charge>,
    /// During a probe, the count of written bytes at which the reader has proved to be alive.
    proven_at: Option<usize>,
    is_over: bool,
}

impl Feed {
    pub fn new(reader: Reader, cursor: Cursor, headers: &HeaderMap, has_gap: bool) -> Self {
        // Some clients and proxies pass nothing on, not even the head, before the body has begun.
        let mut opening = Messages::default();
        opening.comment("subscribed").retry(RETRY_AFTER_A_CUT);
        if reader.consumer.kind == Kind::Stream || cursor != Cursor::default() {
            opening.field("id", cursor);
        }
        // In one message with the new id, so that a reader cannot get the id and miss the notice.
        if has_gap {
            opening.field("event", "loss").field("data", reader.style.gap(reader.consumer.session.channel()));
        } else if headers
            .get(USER_AGENT)
            .is_some_and(|it| it.to_str().is_ok_and(|it| it.contains("Firefox/")))
        {
            // Firefox passes over the id of a message that has no data.
            opening.field("event", "subscribed").field("data", "{}");
        }
        opening.end_message();
        Self {
            reader,
            is_event_source: is_event_source(headers),
            cursor,
            stored_below: cursor.complete_below,
            written: Amount::default(),
            unconfirmed: VecDeque::new(),
            outbox: opening,
            charge: None,
            proven_at: None,
            is_over: false,
        }
    }

    /// It is asked only when the connection has room, so a slow reader's events stay in its queue.
    /// It is safe to cancel.
    async fn next(&mut self) -> Option<String> {
        while self.outbox.0.is_empty() && !self.is_over {
            if self.charge.take().is_some() {
                tokio::task::yield_now().await;
            }
            if let Err(error) = self.step().await {
                tell_end(&mut self.outbox, &error).end_message();
                self.is_over = true;
            }
        }
        Some(std::mem::take(&mut self.outbox.0)).filter(|text| !text.is_empty())
    }

    fn confirmation(&self) -> Confirmation {
        let consumer = &self.reader.consumer;
        match consumer.kind {
            _ if self.is_event_source && !consumer.acknowledges() => Confirmation::Reconnection,
            Kind::Stream => Confirmation::Presumption,
            Kind::Session => Confirmation::Request,
        }
    }

    async fn step(&mut self) -> Result<(), ApiError> {
        match self.confirmation() {
            Confirmation::Presumption => self.presume()?,
            // Such a reader would otherwise wait for ever, once the session has all that it may have in flight.
            _ if self.written.events >= WINDOW_EVENTS && !self.reader.consumer.acknowledges() => {
                return self.reconnect();
            }
            Confirmation::Reconnection if self.written.bytes >= WINDOW_BYTES || self.is_overdue() => {
                return self.reconnect();
            }
            _ => {}
        }
        let session = &self.reader.consumer.session;
        if self.proven_at.take_if(|bytes| self.written.bytes >= *bytes).is_some() {
            session.confirm_alive();
        }
        let waits_for_word = self.confirmation() != Confirmation::Request && !self.unconfirmed.is_empty();
        let quiet_at_a_stop = async {
            session.channel().broker().draining().await;
            tokio::time::sleep(QUIET_AT_A_STOP).await;
        };
        let due = self.due().unwrap_or_else(Instant::now);
        let turn = tokio::select! {
            biased;
            () = session.probed(), if self.proven_at.is_none() => Turn::Probed,
            chunk = self.reader.take(CHUNK_EVENTS, Wait::ForEvents) => Turn::Taken(Box::new(chunk?)),
            () = std::future::ready(()), if self.proven_at.is_some() => Turn::Pad,
            () = quiet_at_a_stop, if waits_for_word => Turn::Stopping,
            () = sleep_until(due), if waits_for_word => return Ok(()),
        };
        match (turn, self.confirmation()) {
            (Turn::Taken(chunk), _) => self.write(*chunk),
            (Turn::Probed | Turn::Stopping, Confirmation::Reconnection) => return self.reconnect(),
            (Turn::Stopping, _) => return Err(Error::ShuttingDown.into()),
            (Turn::Probed, _) => self.proven_at = Some(self.written.bytes + PROBE_BYTES),
            (Turn::Pad, _) => {
                self.proven_at = self.proven_at.map(|bytes| bytes.saturating_sub(PADDING_BYTES));
                self.outbox.comment(&" ".repeat(PADDING_BYTES)).end_message();
            }
        }
        Ok(())
    }

    /// When the oldest unconfirmed message has waited long enough.
    fn due(&self) -> Option<Instant> {
        let patience = match self.confirmation() {
            Confirmation::Reconnection => RECONNECT_AFTER,
            // Without an id the events go with the connection, so nothing is gained by holding them.
            _ if self.reader.consumer.client_id.is_none() => Duration::ZERO,
            _ => PRESUME_AFTER,
        };
        Some(self.unconfirmed.front()?.at + patience)
    }

    fn is_overdue(&self) -> bool {
        self.due().is_some_and(|due| due <= Instant::now())
    }

    /// Acknowledges what has left the window.
    fn presume(&mut self) -> Result<(), ApiError> {
        while let Some(&Mark { cursor, written, .. }) = self.unconfirmed.front()
            && (self.written.events - written.events >= WINDOW_EVENTS
                || self.written.bytes - written.bytes >= WINDOW_BYTES
                || self.is_overdue())
        {
            self.unconfirmed.pop_front();
            self.reader.in_turn(|reading| {
                reading.presumed = cursor.event;
                let session = &self.reader.consumer.session;
                session.settle(cursor.event.map(Settlement::AcknowledgeThrough))?;
                session.confirm_losses(cursor.notices)
            })??;
        }
        Ok(())
    }

    fn reconnect(&mut self) -> Result<(), ApiError> {
        self.reader.in_turn(|reading| reading.awaits_reconnection = true)?;
        self.outbox.retry(RETRY_AT_ONCE).end_message();
        self.is_over = true;
        Ok(())
    }

    fn write(&mut self, Chunk { losses, events, batch, charge, .. }: Chunk) {
        if losses.is_empty() && events.is_empty() {
            return;
        }
        for (later, loss) in (0..losses.len() as u64).rev().zip(losses) {
            self.cursor.notices = batch.losses_sent - later;
            self.outbox.field("event", "loss").field("id", self.cursor).field("data", loss).end_message();
        }
        // For each event, from the last to the first: the lowest position that is still to come after it.
        let mut still_to_come = vec![batch.first_unsent];
        for event in events.iter().skip(1).rev() {
            still_to_come.push(event.position.min(still_to_come[still_to_come.len() - 1]));
        }
        self.outbox.0.reserve(events.iter().map(|event| event.json.len() + FRAMING_BYTES).sum());
        // A channel with a history uses no position twice.
        let all_last = self.reader.consumer.session.channel().keeps_history();
        for (event, first_unsent) in events.into_iter().zip(still_to_come.into_iter().rev()) {
            self.stored_below =
                self.stored_below.max(if event.stored || all_last { event.position + 1 } else { 0 });
            self.cursor.complete_below = self.cursor.complete_below.max(first_unsent.min(self.stored_below));
            self.cursor.event = Some(event.position);
            if all_last {
                self.cursor.sent_below = self.cursor.sent_below.max(event.position + 1);
            }
            match self.reader.consumer.kind {
                Kind::Stream => self.outbox.field("id", self.cursor),
                Kind::Session => self.outbox.field("id", event.position),
            };
            self.outbox.field("data", event.json).end_message();
            self.written.events += 1;
        }
        self.written.bytes += self.outbox.0.len();
        self.charge = Some(charge);
        if self.unconfirmed.is_empty() || self.confirmation() == Confirmation::Presumption {
            self.mark();
        }
    }

    /// A mark that lies close behind the one before it is moved on, so that a trickle of events needs few.
    fn mark(&mut self) {
        let mark = Mark { cursor: self.cursor, written: self.written, at: Instant::now() };
        if let Some(before) = self.unconfirmed.iter().nth_back(1)
            && mark.written.events - before.written.events < WINDOW_EVENTS / 100
            && mark.written.bytes - before.written.bytes < WINDOW_BYTES / 100
            && mark.at - before.at < PRESUME_AFTER / 100
        {
            self.unconfirmed.pop_back();
        }
        self.unconfirmed.push_back(mark);
    }
}

enum Turn {
    Taken(Box<Chunk>),
    Probed,
    Pad,
    Stopping,
}

impl IntoResponse for Feed {
    fn into_response(self) -> Response {
        let ping_interval = self.reader.caller.connection.ping_interval.unwrap_or(Duration::MAX);
        let pieces = stream::unfold(Box::new(self), move |mut feed| async move {
            let piece =
                timeout(ping_interval, feed.next()).await.unwrap_or_else(|_| Some(": ping\n\n".into()));
            Some((Ok::<_, Infallible>(piece?), feed))
        });
        event_stream(Body::from_stream(pieces))
    }
}

/// Begins the message that ends a stream.
pub(super) fn tell_end<'a>(out: &'a mut Messages, error: &ApiError) -> &'a mut Messages {
    out.field("event", "end").retry(RETRY_AFTER_AN_END).field("data", json!(error.body))
}

/// An EventSource asks for this type, and reconnects whenever its stream ends. `curl` does neither.
pub(super) fn is_event_source(headers: &HeaderMap) -> bool {
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    accepted.any(|types| types.contains("text/event-stream"))
}
