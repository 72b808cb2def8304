//! Deliveries as JSON: in the API's own form, or as CloudEvents.

use std::time::SystemTime;

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::cloud_events::{self, Attributes, SPEC_VERSION};
use crate::broker::{Channel, Delivery};
use crate::data::{self, Contents, Integers};
use crate::model::{Loss, Source, Utc};

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Json,
    CloudEvents,
}

/// How a consumer wants its events written.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub format: Format,
    integers: Integers,
}

/// An event's contents.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what `Contents::to_json` makes")]
pub(super) struct EventContents {
    /// `DOMAIN/TYPE`.
    r#type: String,
    name: Option<String>,
    /// The variable header.
    #[schema(value_type = Option<Object>)]
    header: Option<Value>,
    /// Its filterable fields or, if it has none, its body.
    data: Value,
    /// The body of an event that has fields too.
    body: Option<Value>,
    /// The IDL types of values inside anys, by which an envelope reproduces them.
    types: Option<Value>,
}

/// An event, as a consumer gets it.
#[derive(Serialize, ToSchema)]
pub(super) struct Delivered {
    /// What acknowledges it.
    id: String,
    #[serde(flatten)]
    #[schema(value_type = EventContents)]
    contents: Map<String, Value>,
    source: String,
    /// Counts the events of its source.
    sequence: u64,
    /// When the channel accepted it.
    time: String,
    /// Its place in the channel.
    position: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    redelivered: bool,
}

/// Events of one source that this consumer will not get.
#[derive(Serialize, ToSchema)]
pub(super) struct Lost {
    /// Empty if it is not known.
    source: String,
    /// The events' numbers at their source. Both are 0 if they are not known.
    first: u64,
    last: u64,
    /// 0 if it is not known.
    count: u64,
    reason: &'static str,
}

impl Style {
    pub fn wanted(format: Option<Format>, integers: Option<Integers>, headers: &HeaderMap) -> Self {
        let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let by_header = accepted.any(|types| types.contains(cloud_events::MEDIA_TYPE));
        let format = format.unwrap_or(if by_header { Format::CloudEvents } else { Format::Json });
        Self { format, integers: integers.unwrap_or(Integers::Numbers) }
    }

    /// Compact JSON, which has no line ends.
    pub fn event(self, delivery: &Delivery, channel: &Channel) -> Result<String, data::Error> {
        let &Delivery { position, ref event, ref source, sequence, arrival, redelivered, .. } = delivery;
        let (id, contents) = (position.to_string(), Contents::of(event)?.to_json_with(self.integers)?);
        let text = match self.format {
            Format::Json => to_text(
                event.bytes().len(),
                &Delivered {
                    id,
                    contents,
                    source: source.name.clone(),
                    sequence,
                    time: arrival.to_rfc3339(),
                    position,
                    redelivered,
                },
            ),
            Format::CloudEvents => {
                let own = attributes(
                    "",
                    source_uri(channel, Some(source)),
                    format!("{}-{sequence}", source.uid),
                    arrival,
                );
                let mut cloud = cloud_events::render(event, contents, own);
                cloud.insert("eventposition".to_owned(), id.clone().into());
                cloud.insert("ackid".to_owned(), id.into());
                cloud.extend(redelivered.then(|| ("redelivered".to_owned(), true.into())));
                to_text(event.bytes().len(), &cloud)
            }
        };
        text.map_err(serde::ser::Error::custom)
    }

    /// What stands in a page of the past for an event that JSON cannot carry.
    pub fn undecodable(
        self,
        Delivery { position, source, sequence, arrival, .. }: &Delivery,
        cause: &data::Error,
    ) -> String {
        let (time, cause) = (arrival.to_rfc3339(), cause.to_string());
        json!({"data": null, "undecodable": cause, "source": source.name, "sequence": sequence, "time": time, "position": position}).to_string()
    }

    pub fn loss(self, loss: &Loss, channel: &Channel) -> Value {
        let &Loss { ref source, first, last, count, reason } = loss;
        let lost = Lost { source: source.name.clone(), first, last, count, reason: reason.name() };
        self.notice(lost, Some(source), channel)
    }

    /// Tells a reader that has reconnected that it may have missed events. Nobody knows which.
    pub fn gap(self, channel: &Channel) -> Value {
        self.notice(
            Lost { source: String::new(), first: 0, last: 0, count: 0, reason: "disconnected" },
            None,
            channel,
        )
    }

    fn notice(self, lost: Lost, source: Option<&Source>, channel: &Channel) -> Value {
        if self.format == Format::Json {
            return json!(lost);
        }
        let now = channel.broker().now().utc;
        // Readers drop a CloudEvent whose source and id they have seen, so only a repeated notice may share its id.
        let id = match source.filter(|_| lost.first > 0) {
            Some(source) => format!("{}-{}-{}-{}", source.uid, lost.reason, lost.first, lost.last),
            None => format!("{}-{}", lost.reason, now.0),
        };
        let mut cloud = attributes("cosnotify.loss", source_uri(channel, source), id, now);
        cloud.insert("data".to_owned(), json!(lost));
        cloud.into()
    }
}

/// Begins with room for about what an event of this size takes.
fn to_text(event_bytes: usize, json: &impl Serialize) -> serde_json::Result<String> {
    let mut text = Vec::with_capacity(event_bytes + 256);
    serde_json::to_writer(&mut text, json)?;
    String::from_utf8(text).map_err(serde::ser::Error::custom)
}

fn attributes(event_type: &str, source: String, id: String, time: Utc) -> Attributes {
    let time = humantime::format_rfc3339_micros(SystemTime::from(time.max(Utc::UNIX_EPOCH))).to_string();
    let texts = [
        ("specversion", SPEC_VERSION.into()),
        ("type", event_type.into()),
        ("source", source),
        ("id", id),
        ("time", time),
    ];
    texts.into_iter().map(|(name, text)| (name.to_owned(), text.into())).collect()
}

fn source_uri(channel: &Channel, source: Option<&Source>) -> String {
    let channel = format!("/channels/{}", utf8_percent_encode(&channel.label(), NOT_IN_A_PATH));
    match source.filter(|source| !source.name.is_empty()) {
        Some(source) => format!("{channel}/sources/{}", utf8_percent_encode(&source.name, NOT_IN_A_PATH)),
        None => channel,
    }
}
