//! CloudEvents 1.0, in and out. Their attributes travel in an event's variable header, as `ce_id` and so on.

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode;
use serde_json::{Map, Value};

use super::publication::{Draft, Payload};
use crate::cdr::StructuredEvent;
use crate::model::{self, Any, Event, EventType, Property};

pub(super) const MEDIA_TYPE: &str = "application/cloudevents";
const SPEC_VERSION: &str = "1.0";
const HEADER_PREFIX: &str = "ce_";

type Attributes = Map<String, Value>;

/// The structured mode: attributes and data in one JSON object.
pub(super) fn from_object(object: Value) -> Result<Draft, String> {
    let Value::Object(mut attributes) = object else {
        return Err("a CloudEvent is a JSON object".to_owned());
    };
    let encoded = attributes.shift_remove("data_base64").filter(|encoded| !encoded.is_null());
    let payload = match (attributes.shift_remove("data"), encoded) {
        (data, None) => Payload::Json(data.unwrap_or_default()),
        (None | Some(Value::Null), Some(encoded)) => {
            let bytes = encoded.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
            Payload::Bytes(bytes.ok_or("data_base64 is not Base64")?)
        }
        _ => return Err("a CloudEvent has data or data_base64, not both".to_owned()),
    };
    draft(attributes, payload)
}

/// The binary mode: attributes in `ce-` headers, and the data as the body.
pub(super) fn from_headers(headers: &HeaderMap, content_type: &str, body: Vec<u8>) -> Result<Draft, String> {
    let mut attributes = Attributes::new();
    for (header, value) in headers {
        if let Some(name) = header.as_str().strip_prefix("ce-") {
            let text = percent_decode(value.as_bytes())
                .decode_utf8()
                .map_err(|_| format!("{header} is not UTF-8"))?;
            attributes.insert(name.to_owned(), text.into());
        }
    }
    if !content_type.is_empty() {
        attributes.insert("datacontenttype".to_owned(), content_type.into());
    }
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let payload = if body.is_empty() {
        Payload::Json(Value::Null)
    } else if media_type.ends_with("/json") || media_type.ends_with("+json") {
        Payload::Json(crate::data::parse_json(&crate::data::decode_text(&body)?)?)
    } else {
        match std::str::from_utf8(&body) {
            Ok(text) if media_type.starts_with("text/") && !text.contains('\0') => Payload::Json(text.into()),
            _ => Payload::Bytes(body),
        }
    };
    draft(attributes, payload)
}

fn draft(mut attributes: Attributes, payload: Payload) -> Result<Draft, String> {
    attributes.retain(|_, value| !value.is_null());
    let required = |name: &str| {
        let text = attributes.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
        text.ok_or_else(|| format!("a CloudEvent needs the attribute {name}, as a string"))
    };
    if required("specversion")? != SPEC_VERSION {
        return Err(format!("only CloudEvents {SPEC_VERSION} are understood"));
    }
    required("id").and(required("source"))?;
    let event_type = EventType::parse(required("type")?);
    let name = attributes.get("subject").and_then(Value::as_str).unwrap_or_default().to_owned();
    let others =
        attributes.iter().filter(|(name, _)| !["specversion", "type", "subject"].contains(&name.as_str()));
    let header = others.map(|(name, value)| {
        let value = match value {
            Value::String(text) => Some(Any::from(text.as_str())),
            Value::Bool(flag) => Some(Any::from(*flag)),
            other => other.as_i64().map(Any::from),
        };
        let value = value
            .ok_or_else(|| format!("the attribute {name:?} is not a string, an integer or a boolean"))?;
        Ok(Property { name: format!("{HEADER_PREFIX}{name}"), value })
    });
    Ok(Draft { event_type, name, header: header.collect::<Result<_, String>>()?, payload })
}

/// `plain` is the event in the API's own form. `source` and `id` serve if it did not come as a CloudEvent.
pub(super) fn render(event: &Event, mut plain: Attributes, source: String, id: String) -> Attributes {
    let text =
        |plain: &Attributes, key: &str| plain.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
    let event_type = text(&plain, "type");
    let event_type = event_type.strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or(&event_type);
    let attributes = [("specversion", SPEC_VERSION), ("type", event_type), ("source", &source), ("id", &id)];
    let mut cloud: Attributes =
        attributes.into_iter().map(|(name, text)| (name.to_owned(), text.into())).collect();
    cloud.extend(plain.shift_remove("name").map(|name| ("subject".to_owned(), name)));
    if let Some(Value::Object(header)) = plain.shift_remove("header") {
        let own =
            |(name, value): (String, Value)| Some((name.strip_prefix(HEADER_PREFIX)?.to_owned(), value));
        cloud.extend(header.into_iter().filter_map(own));
    }
    let data = plain.shift_remove("data").filter(|data| !data.is_null());
    match data.as_ref().filter(|data| data.is_array()).and_then(|_| octets(event)) {
        Some(bytes) => cloud.extend([("data_base64".to_owned(), BASE64_STANDARD.encode(bytes).into())]),
        None => cloud.extend(data.map(|data| ("data".to_owned(), data))),
    }
    cloud
}

fn octets(event: &Event) -> Option<impl AsRef<[u8]>> {
    match StructuredEvent::decode(event).ok()?.body.value {
        model::Value::Octets(bytes) => Some(bytes),
        _ => None,
    }
}
