//! Deliveries as JSON: in the API's own form, or as CloudEvents.

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::cloud_events;
use crate::broker::{Channel, Delivery, Loss};
use crate::data::{self, Contents};
use crate::model::Source;

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    Json,
    CloudEvents,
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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    redelivered: bool,
}

/// Events of one source that this consumer will not get.
#[derive(Serialize, ToSchema)]
pub(super) struct Lost {
    source: String,
    first: u64,
    last: u64,
    count: u64,
    reason: &'static str,
}

impl Format {
    pub fn wanted(stated: Option<Self>, headers: &HeaderMap) -> Self {
        let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let by_header = accepted.any(|types| types.contains(cloud_events::MEDIA_TYPE));
        stated.unwrap_or(if by_header { Self::CloudEvents } else { Self::Json })
    }

    pub fn event(self, delivery: &Delivery, channel: &Channel) -> Result<Value, data::Error> {
        let &Delivery { position, ref event, ref source, sequence, redelivered, .. } = delivery;
        let (id, contents) = (position.to_string(), Contents::of(event)?.to_json()?);
        if self == Self::Json {
            return Ok(json!(Delivered { id, contents, source: source.name.clone(), sequence, redelivered }));
        }
        let unique = format!("{}-{sequence}", source.uid);
        let mut cloud = cloud_events::render(event, contents, source_uri(channel, source), unique);
        cloud.insert("ackid".to_owned(), id.into());
        Ok(cloud.into())
    }

    pub fn loss(self, loss: &Loss, channel: &Channel) -> Value {
        let &Loss { ref source, first, last, count, reason } = loss;
        let lost = json!(Lost { source: source.name.clone(), first, last, count, reason: reason.name() });
        if self == Self::Json {
            return lost;
        }
        let id = format!("{}-lost-{first}-{last}", source.uid);
        json!({"specversion": "1.0", "type": "cosnotify.loss", "source": source_uri(channel, source), "id": id, "data": lost})
    }
}

fn source_uri(channel: &Channel, source: &Source) -> String {
    let (channel, source) = (channel.label(), utf8_percent_encode(&source.name, NOT_IN_A_PATH));
    format!("/channels/{}/sources/{source}", utf8_percent_encode(&channel, NOT_IN_A_PATH))
}
