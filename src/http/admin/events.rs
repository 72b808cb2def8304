//! Events as an operator reads and writes them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::figures::timestamp;
use super::operator::Result;
use crate::broker::{Channel, Loaded};
use crate::cdr::{self, StructuredEvent};
use crate::data::{Contents, Header, event_from_json};
use crate::http::error::ApiError;
use crate::http::render::EventContents;
use crate::model::{Event, EventType, Offered, Position, Property, Setting, TimeT};

/// A page of a queue or of dead letters ends with the event that takes it over this size.
pub(super) const MAX_PAGE_BYTES: usize = 1 << 20;

type Encoded<T> = std::result::Result<T, Box<dyn std::error::Error>>;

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
        let (logged, now) = channel.read(|state, now| (state.logged(position), now));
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
}

impl EventRequest {
    pub fn encode(&self) -> Result<Event> {
        self.try_encode().map_err(|cause| ApiError::bad_request(format!("the event is unusable: {cause}")))
    }

    fn try_encode(&self) -> Encoded<Event> {
        let event_type = EventType::parse(self.event_type.trim());
        if event_type == EventType::new("", EventType::ANY) {
            return Ok(cdr::any_event(&property("", &self.data)?.value)?);
        }
        let properties = self.header.iter().map(|(name, value)| header_property(name, value));
        let properties = properties.collect::<Encoded<Vec<_>>>()?;
        let (domain, type_name) = (&event_type.domain, &event_type.name);
        let event = event_from_json(
            Header { domain, type_name, name: &self.name, properties: &properties },
            &self.data,
        )?;
        let Some(body) = &self.body else { return Ok(event) };
        Ok(StructuredEvent { body: property("", body)?.value, ..StructuredEvent::decode(&event)? }
            .encode()?)
    }
}

/// A JSON value with the IDL type that it would have as an event's field.
fn property(name: &str, value: &Value) -> Encoded<Property> {
    let carrier = StructuredEvent::decode(&event_from_json(Header::default(), &json!({ name: value }))?)?;
    Ok(carrier.data.into_iter().next().ok_or("it has no value")?)
}

/// CORBA consumers expect the two standard properties in their own types.
fn header_property(name: &str, value: &Value) -> Encoded<Property> {
    if !matches!(name, "Priority" | "Timeout") {
        return property(name, value);
    }
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let Offered::Integer(number) = Setting::parse(name, &text)?.value else { return property(name, value) };
    let out_of_range = |_| format!("{name} is out of range");
    let value = match name {
        "Priority" => i16::try_from(number).map_err(out_of_range)?.into(),
        _ => TimeT(number.try_into().map_err(out_of_range)?).into(),
    };
    Ok(Property { name: name.to_owned(), value })
}
