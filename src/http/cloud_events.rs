//! CloudEvents 1.0, in and out. Their attributes travel in an event's variable header, as `ce_id` and so on.

use axum::http::{HeaderMap, HeaderValue};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode;
use serde_json::{Map, Value};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::publication::{Draft, Payload};
use crate::cdr::StructuredEvent;
use crate::model::{self, Any, Event, EventType, Property};

pub(super) const MEDIA_TYPE: &str = "application/cloudevents";
pub(super) const SPEC_VERSION: &str = "1.0";
const HEADER_PREFIX: &str = "ce_";
/// Extension attributes for what a CloudEvent has no place for. Each holds JSON as text.
const BODY: &str = "eventbody";
const HEADER: &str = "eventheader";
/// The specification's own attributes. Each is a string that is not empty.
const STANDARD: [&str; 8] =
    ["specversion", "id", "source", "type", "subject", "time", "datacontenttype", "dataschema"];

pub(super) type Attributes = Map<String, Value>;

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
            let text = header_text(value).ok_or_else(|| format!("{header} is not UTF-8"))?;
            if attributes.insert(name.to_owned(), text.into()).is_some() {
                return Err(format!("{header} is given twice"));
            }
        }
    }
    if !content_type.is_empty()
        && attributes.insert("datacontenttype".to_owned(), content_type.into()).is_some()
    {
        return Err("in the binary mode, Content-Type takes the place of ce-datacontenttype".to_owned());
    }
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let payload = if body.is_empty() {
        Payload::Json(Value::Null)
    } else if media_type.ends_with("/json") || media_type.ends_with("+json") {
        Payload::Json(crate::data::parse_data(&crate::data::decode_text(&body)?)?)
    } else {
        match std::str::from_utf8(&body) {
            Ok(text) if media_type.starts_with("text/") && !text.contains('\0') => Payload::Json(text.into()),
            _ => Payload::Bytes(body),
        }
    };
    draft(attributes, payload)
}

/// A value is first unquoted, if it is one quoted string of HTTP, and then percent-decoded.
fn header_text(value: &HeaderValue) -> Option<String> {
    let unquoted = unquote(value.as_bytes());
    Some(percent_decode(unquoted.as_deref().unwrap_or(value.as_bytes())).decode_utf8().ok()?.into_owned())
}

fn unquote(value: &[u8]) -> Option<Vec<u8>> {
    let (mut bytes, mut text) = (value.strip_prefix(b"\"")?.iter(), Vec::new());
    loop {
        match bytes.next()? {
            b'\\' => text.push(*bytes.next()?),
            b'"' => return bytes.as_slice().is_empty().then_some(text),
            &other => text.push(other),
        }
    }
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
    let stated_type = required("type")?;
    let (event_type, mut header) = (EventType::parse(stated_type), Vec::new());
    for (name, value) in &attributes {
        let value = attribute(name, value).map_err(|cause| format!("the attribute {name:?} {cause}"))?;
        // `/t` and `t` are one type here, so the rarer spelling is kept beside it.
        let has_a_place = matches!(name.as_str(), "specversion" | "subject")
            || (name == "type" && type_text(&event_type) == stated_type);
        if !has_a_place {
            header.push(Property { name: format!("{HEADER_PREFIX}{name}"), value });
        }
    }
    let name = attributes.get("subject").and_then(Value::as_str).unwrap_or_default().to_owned();
    Ok(Draft { event_type, name, header, payload })
}

/// Checks an attribute against the specification, so that nothing is relayed which a strict reader would refuse.
fn attribute(name: &str, value: &Value) -> Result<Any, &'static str> {
    let is_allowed = |letter: u8| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    if name.is_empty() || name == "data" || !name.bytes().all(is_allowed) {
        return Err("needs a name of lower-case letters and digits, other than data");
    }
    match value {
        Value::String(text) if name == "time" && !is_timestamp(text) => {
            Err("is not an RFC 3339 time such as 2026-03-04T02:10:00Z")
        }
        _ if STANDARD.contains(&name) && value.as_str().is_none_or(str::is_empty) => {
            Err("must be a string that is not empty")
        }
        Value::String(text) => Ok(Any::from(text.as_str())),
        Value::Bool(flag) => Ok(Any::from(*flag)),
        other => {
            let integer = other.as_i64().filter(|&integer| i32::try_from(integer).is_ok());
            integer.map(Any::from).ok_or("is not a string, a 32-bit integer or a boolean")
        }
    }
}

/// The library takes any character between the date and the time, where the RFC's grammar has a T.
fn is_timestamp(text: &str) -> bool {
    matches!(text.as_bytes().get(10), Some(b'T' | b't')) && OffsetDateTime::parse(text, &Rfc3339).is_ok()
}

/// An empty domain is left out, unless the type would then be read as having one.
fn type_text(event_type: &EventType) -> String {
    let EventType { domain, name } = event_type;
    if domain.is_empty() && !name.is_empty() && !name.contains('/') {
        name.clone()
    } else {
        event_type.to_string()
    }
}

/// `plain` is the event in the API's own form. `cloud` has the attributes that serve unless it brought its own.
pub(super) fn render(event: &Event, mut plain: Attributes, mut cloud: Attributes) -> Attributes {
    let event_type = EventType::parse(plain.get("type").and_then(Value::as_str).unwrap_or_default());
    cloud.insert("type".to_owned(), type_text(&event_type).into());
    cloud.extend(plain.shift_remove("name").map(|name| ("subject".to_owned(), name)));
    cloud.extend(plain.shift_remove("body").map(|body| (BODY.to_owned(), body.to_string().into())));
    if let Some(Value::Object(header)) = plain.shift_remove("header") {
        add_header(&mut cloud, header, &event_type);
    }
    let data = plain.shift_remove("data").filter(|data| !data.is_null());
    match data.as_ref().filter(|data| data.is_array()).and_then(|_| octets(event)) {
        Some(bytes) => cloud.extend([("data_base64".to_owned(), BASE64_STANDARD.encode(bytes).into())]),
        None => cloud.extend(data.map(|data| ("data".to_owned(), data))),
    }
    cloud
}

/// Any supplier can write `ce_` properties. Those that would spoil the CloudEvent stay with the rest of the header.
fn add_header(cloud: &mut Attributes, header: Attributes, event_type: &EventType) {
    let mut rest = Attributes::new();
    for (property, value) in header {
        let fits = |name: &&str| match *name {
            "specversion" | "subject" | BODY if cloud.contains_key(*name) => false,
            "type" => {
                value.as_str().is_some_and(|text| !text.is_empty() && EventType::parse(text) == *event_type)
            }
            name => attribute(name, &value).is_ok(),
        };
        match property.strip_prefix(HEADER_PREFIX).filter(fits) {
            Some(name) => cloud.insert(name.to_owned(), value),
            None => rest.insert(property, value),
        };
    }
    if !rest.is_empty() {
        rest.extend(cloud.shift_remove(HEADER).map(|relayed| (format!("{HEADER_PREFIX}{HEADER}"), relayed)));
        cloud.insert(HEADER.to_owned(), Value::Object(rest).to_string().into());
    }
}

fn octets(event: &Event) -> Option<impl AsRef<[u8]>> {
    match StructuredEvent::decode(event).ok()?.body.value {
        model::Value::Octets(bytes) => Some(bytes),
        _ => None,
    }
}
