//! Events as an operator reads and writes them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::figures::timestamp;
use super::operator::Result;
use crate::broker::{Broker, Channel, Loaded};
use crate::cdr;
use crate::data::{self, Contents};
use crate::http::error::ApiError;
use crate::http::render::EventContents;
use crate::model::{Event, EventType, Position};

/// A page of a queue or of dead letters ends with the event that takes it over this size.
pub(super) const MAX_PAGE_BYTES: usize = 1 << 20;

/// An event's decoded contents.
#[derive(Serialize, ToSchema)]
pub(super) struct EventView {
    #[serde(flatten)]
    #[schema(value_type = EventContents)]
    contents: Map<String, Value>,
    /// Why it has no form in JSON. Its `data` is then null.
    #[serde(skip_serializing_if = "Option::is_none")]
    undecodable: Option<String>,
    pub bytes: usize,
}

impl EventView {
    pub fn of(event: &Event) -> Self {
        let decoded = Contents::of(event).and_then(|contents| contents.to_json());
        let undecodable = decoded.as_ref().err().map(ToString::to_string);
        let contents = decoded.unwrap_or_else(|_| {
            let names = cdr::event_names(event);
            let event_type = EventType::new(names.domain, names.type_name).to_string();
            Map::from_iter([("type".to_owned(), event_type.into()), ("data".to_owned(), Value::Null)])
        });
        Self { contents, undecodable, bytes: event.size() }
    }
}

/// An event that a channel holds, and where it came from.
#[derive(Serialize, ToSchema)]
pub(super) struct HeldEvent {
    /// Its place in the channel.
    position: u64,
    arrived: String,
    source: String,
    /// Counts the events of its source.
    sequence: u64,
    /// Whether it is on disk.
    stored: bool,
    pub event: EventView,
}

impl HeldEvent {
    /// `None` if it has gone meanwhile. `read` is kept from one call to the next.
    pub async fn at(channel: &Channel, position: Position, read: &mut Loaded) -> Result<Option<Self>> {
        let event = channel.fetch_along(position, read).await?;
        let (logged, now) = channel.inspect(|view| (view.logged(position), view.now));
        Ok(event.zip(logged).map(|(event, logged)| Self {
            position,
            arrived: timestamp(now.utc_of(logged.arrival)),
            source: logged.source.name.clone(),
            sequence: logged.sequence,
            stored: logged.stored,
            event: EventView::of(&event),
        }))
    }
}

/// An event in the form in which the API shows one. The type `%ANY` makes a plain any of `data`.
#[derive(Deserialize, ToSchema)]
pub(super) struct EventRequest {
    /// `DOMAIN/TYPE`.
    #[serde(rename = "type", default)]
    pub event_type: String,
    #[serde(default)]
    name: String,
    /// The variable header, such as `{"Priority": 5, "Timeout": "10s"}`.
    #[serde(default)]
    #[schema(value_type = Object)]
    header: Map<String, Value>,
    /// An object's fields become the filterable data, and anything else the body.
    data: Value,
    body: Option<Value>,
    /// The IDL types of values inside anys, as they were shown.
    types: Option<Value>,
}

impl EventRequest {
    pub fn encode(&self, broker: &Broker) -> Result<Event> {
        let mut envelope =
            json!({ "type": self.event_type, "name": self.name, "header": self.header, "data": self.data });
        for (key, value) in [("body", &self.body), ("types", &self.types)] {
            value.iter().for_each(|value| envelope[key] = value.clone());
        }
        let event =
            data::event_from_envelope(&envelope, None, &[]).and_then(|event| broker.shapes().convert(event));
        let event =
            event.map_err(|cause| ApiError::bad_request(format!("the event is unusable: {cause}")))?;
        let is_plain = EventType::parse(self.event_type.trim()) == EventType::new("", EventType::ANY);
        Ok(is_plain.then(|| data::into_plain_any(&event)).flatten().unwrap_or(event))
    }
}
