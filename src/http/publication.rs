//! From the body of a publishing request to events. One bad event refuses them all.

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use serde_json::Value;

use super::cloud_events;
use super::error::ApiError;
use super::request::parse_aside;
use crate::cdr::StructuredEvent;
use crate::data::{Header, JsonInput, Shapes, UNSTATED_TYPE, event_from_envelope};
use crate::model::{self, Any, Event, EventType, Property, TypeCode};

/// How much larger than the body its events may be. Each repeats the query's names, and has TypeCodes.
const MAX_GROWTH_BYTES: usize = 128 << 20;
/// So that one request holds a channel, and memory, only so long.
const MAX_EVENTS_PER_REQUEST: usize = 10_000;

/// An event that is not yet encoded.
pub(super) struct Draft {
    pub event_type: EventType,
    pub name: String,
    pub header: Vec<Property>,
    pub payload: Payload,
}

pub(super) enum Payload {
    Json(Value),
    Bytes(Vec<u8>),
}

/// What the query says of every event. CloudEvents have their own type and name.
pub(super) struct Common {
    pub shapes: Shapes,
    pub is_envelope: bool,
    pub event_type: Option<String>,
    pub name: String,
    pub header: Vec<Property>,
}

impl Common {
    pub async fn events(self, headers: HeaderMap, body: Vec<u8>) -> Result<Vec<Event>, ApiError> {
        parse_aside(body.len(), move || self.parse(&headers, body)).await
    }

    fn parse(&self, headers: &HeaderMap, body: Vec<u8>) -> Result<Vec<Event>, ApiError> {
        let content_type =
            headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let structured = content_type.to_ascii_lowercase().starts_with(cloud_events::MEDIA_TYPE);
        let binary = !structured && headers.contains_key("ce-specversion");
        if self.is_envelope && (structured || binary) {
            return Err(ApiError::bad_request("envelope does not go with CloudEvents"));
        }
        if binary {
            let event =
                cloud_events::from_headers(headers, content_type, body).and_then(|draft| self.encode(draft));
            return Ok(vec![event.map_err(ApiError::bad_request)?]);
        }
        // Taken for plain JSON, it would lose its attributes.
        if let Some(header) =
            ["ce-id", "ce-source", "ce-type"].iter().find(|name| headers.contains_key(**name))
            && !structured
        {
            return Err(ApiError::bad_request(format!("a request with {header} needs ce-specversion too")));
        }
        if body.trim_ascii().is_empty() {
            return Err(ApiError::bad_request("the body is empty; send one JSON object for each event"));
        }
        let (mut events, mut bytes) = (Vec::new(), 0);
        for object in JsonInput::of_bytes(&body) {
            let (line, object) = object.map_err(ApiError::bad_request)?;
            if events.len() == MAX_EVENTS_PER_REQUEST {
                return Err(ApiError::too_large(format!(
                    "a request may have at most {MAX_EVENTS_PER_REQUEST} events"
                )));
            }
            let event = match (structured, self.is_envelope) {
                (true, _) => cloud_events::from_object(object).and_then(|draft| self.encode(draft)),
                (false, true) => self.open_envelope(&object),
                (false, false) => self.encode(self.plain(object)),
            };
            let event = event.map_err(|cause| ApiError::bad_request(format!("line {line}: {cause}")))?;
            bytes += event.bytes().len();
            if bytes > body.len() + MAX_GROWTH_BYTES {
                return Err(ApiError::too_large(format!(
                    "the events would take over {MAX_GROWTH_BYTES} bytes more than the request; send fewer at a time"
                )));
            }
            events.push(event);
        }
        Ok(events)
    }

    fn open_envelope(&self, envelope: &Value) -> Result<Event, String> {
        let event = event_from_envelope(envelope, self.event_type.as_deref(), &self.header);
        event.and_then(|event| self.shapes.convert(event)).map_err(|error| error.to_string())
    }

    fn plain(&self, data: Value) -> Draft {
        let event_type = EventType::parse(self.event_type.as_deref().unwrap_or(UNSTATED_TYPE));
        let name = self.name.clone();
        Draft { event_type, name, header: Vec::new(), payload: Payload::Json(data) }
    }

    fn encode(&self, Draft { event_type, name, mut header, payload }: Draft) -> Result<Event, String> {
        header.extend_from_slice(&self.header);
        match payload {
            Payload::Json(data) => {
                let header = Header {
                    domain: &event_type.domain,
                    type_name: &event_type.name,
                    name: &name,
                    properties: &header,
                };
                self.shapes.event_from_json(header, &data).map_err(|error| error.to_string())
            }
            Payload::Bytes(bytes) => {
                let body =
                    Any { ty: TypeCode::sequence(&TypeCode::OCTET), value: model::Value::Octets(bytes) };
                let event = StructuredEvent { event_type, name, header, data: Vec::new(), body };
                let event = event.encode().map_err(|error| error.to_string())?;
                self.shapes.convert(event).map_err(|error| error.to_string())
            }
        }
    }
}
