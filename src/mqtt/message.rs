//! Messages as events, and events as messages.

use std::sync::Arc;

use bytes::Bytes;
use mqtt_proto::TopicName;
use mqtt_proto::v5::{Publish, PublishProperties, UserProperty};
use serde_json::{Map, Value as Json};

use super::refusal::{Code, Refusal};
use super::wire::encode_properties;
use crate::cdr::{self, StructuredEvent};
use crate::data::{self, Contents, Header, Shapes};
use crate::filter::{topic_of, usual_levels};
use crate::model::{Any, Event, Property, QosName, TimeT, TypeCode, Value, VariantKey, mqtt};

const MAX_STRING_BYTES: usize = u16::MAX as usize;

fn octets(bytes: &[u8]) -> Any {
    Any { ty: TypeCode::sequence(&TypeCode::OCTET), value: Value::Octets(bytes.into()) }
}

fn header_of(message: &Publish, levels: Option<usize>) -> Vec<Property> {
    let PublishProperties { payload_is_utf8, content_type, response_topic, correlation_data, .. } =
        &message.properties;
    let expiry = message.properties.message_expiry_interval.filter(|&seconds| seconds > 0);
    let stated: [(&str, Option<Any>); 8] = [
        (mqtt::QOS, Some((message.qos_pid.qos() as i64).into())),
        (mqtt::RETAIN, message.retain.then(|| (!message.payload.is_empty()).into())),
        (mqtt::LEVELS, levels.map(|count| (count as i64).into())),
        (QosName::Timeout.name(), expiry.map(|seconds| TimeT::from_secs(seconds.into()).into())),
        (mqtt::IS_UTF8, payload_is_utf8.map(Any::from)),
        (mqtt::CONTENT_TYPE, content_type.as_deref().map(Any::from)),
        (mqtt::RESPONSE_TOPIC, response_topic.as_deref().map(Any::from)),
        (mqtt::CORRELATION_DATA, correlation_data.as_deref().map(octets)),
    ];
    let own = message.properties.user_properties.iter();
    let own = own.map(|one| Property::new([mqtt::USER_PREFIX, &one.name].concat(), &*one.value));
    stated.into_iter().filter_map(|(name, value)| Some(Property::new(name, value?))).chain(own).collect()
}

/// A payload that is JSON becomes the event's data. Any other is its body, as text or as octets.
pub(super) fn event_of(message: &Publish, shapes: &Shapes) -> Result<Event, Refusal> {
    let mut parts = message.topic_name.splitn(3, '/');
    let count = parts.clone().count();
    let [domain, type_name, name] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let mut properties =
        header_of(message, (count != usual_levels(domain, type_name, name)).then_some(count));
    let names = Header { domain, type_name, name, properties: &[] };
    let text = str::from_utf8(&message.payload).ok().filter(|text| !text.contains('\0'));
    let is_clearing = message.retain && message.payload.is_empty();
    let shape = shapes.get(domain, type_name).filter(|_| !is_clearing);
    let may_be_json =
        |text: &&str| text.trim_start().starts_with(|first| "{[\"-0123456789tfn".contains(first));
    let converted = text.filter(may_be_json).ok_or_else(|| "it is not JSON".to_owned()).and_then(|text| {
        let json = data::parse_data(text)?;
        properties.push(Property::new(mqtt::PAYLOAD, text));
        let header = if shape.is_some_and(|shape| shape.plain_any) { &[] } else { &properties[..] };
        let event = shapes.event_from_json(Header { properties: header, ..names }, &json);
        properties.pop();
        event.map_err(|cause| cause.to_string())
    });
    let unfit = |cause: String| Code::BadPayload.because(format_args!("{domain}/{type_name}: {cause}"));
    if converted.is_ok() || shape.is_some() {
        return converted.map_err(unfit);
    }
    let body = text.map_or_else(|| octets(&message.payload), Any::from);
    data::event_with_body(Header { properties: &properties, ..names }, body)
        .map_err(|cause| unfit(cause.to_string()))
}

/// What all copies of an event's message have in common.
pub(super) struct Message<'a> {
    /// The highest at which it is sent.
    pub qos: u8,
    /// Its publisher asked for it to be retained.
    pub retain: bool,
    /// In seconds from its arrival.
    pub expiry: Option<u32>,
    pub topic: &'a [u8],
    pub properties: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Message<'a> {
    /// The event keeps this form for its other subscribers, if there is room. If not, `spare` holds it.
    pub fn of(event: &'a Event, spare: &'a mut Vec<u8>) -> Result<Self, String> {
        let kept = match event.variant(VariantKey::Mqtt) {
            Some(kept) => kept,
            None => {
                *spare = render(event)?;
                event.keep_variant(VariantKey::Mqtt, spare);
                spare
            }
        };
        Self::unpack(kept).ok_or_else(|| "its message is damaged".into())
    }

    fn pack(&self) -> Vec<u8> {
        let numbers = [self.expiry.unwrap_or(0), self.topic.len() as u32, self.properties.len() as u32];
        let numbers = numbers.map(u32::to_le_bytes);
        [&[self.qos, self.retain.into()], numbers.as_flattened(), self.topic, self.properties, self.payload]
            .concat()
    }

    fn unpack(bytes: &'a [u8]) -> Option<Self> {
        let (&[qos, retain], rest) = bytes.split_first_chunk()?;
        let (numbers, rest) = rest.split_first_chunk::<12>()?;
        let [expiry, topic, properties] =
            [0, 1, 2].map(|index| u32::from_le_bytes(numbers.as_chunks().0[index]));
        let (topic, rest) = rest.split_at_checked(topic as usize)?;
        let (properties, payload) = rest.split_at_checked(properties as usize)?;
        Some(Self {
            qos,
            retain: retain != 0,
            expiry: (expiry > 0).then_some(expiry),
            topic,
            properties,
            payload,
        })
    }
}

fn bytes_of(value: &Any) -> Option<&[u8]> {
    match value.value.content() {
        Value::Octets(bytes) => Some(bytes),
        _ => value.as_str().map(str::as_bytes),
    }
}

fn string_of(text: &str) -> Option<Arc<str>> {
    (text.len() <= MAX_STRING_BYTES && !text.contains('\0')).then(|| text.into())
}

fn render(event: &Event) -> Result<Vec<u8>, String> {
    let (topic, decoded) =
        (topic_of(event), StructuredEvent::decode(event).map_err(|cause| cause.to_string())?);
    if topic.len() > MAX_STRING_BYTES {
        return Err(format!("its topic is longer than {MAX_STRING_BYTES} bytes"));
    }
    let find = |name: &str| decoded.header.iter().find(|one| one.name == name).map(|one| &one.value);
    let text = |name| find(name)?.as_str().and_then(string_of);
    let own = decoded.header.iter().filter_map(|one| {
        let name = string_of(one.name.strip_prefix(mqtt::USER_PREFIX)?)?;
        Some(UserProperty { name, value: string_of(one.value.as_str()?)? })
    });
    let correlation =
        find(mqtt::CORRELATION_DATA).and_then(bytes_of).filter(|bytes| bytes.len() <= MAX_STRING_BYTES);
    let mut properties = PublishProperties {
        payload_is_utf8: find(mqtt::IS_UTF8).and_then(Any::as_bool),
        content_type: text(mqtt::CONTENT_TYPE),
        response_topic: text(mqtt::RESPONSE_TOPIC).and_then(|topic| TopicName::try_from(topic).ok()),
        correlation_data: correlation.map(Bytes::copy_from_slice),
        user_properties: own.collect(),
        ..PublishProperties::default()
    };
    let qos = find(mqtt::QOS).and_then(Any::as_integer);
    let body = Some(&decoded.body).filter(|_| decoded.data.is_empty());
    let json;
    let payload = match qos.and(find(mqtt::PAYLOAD).or(body)).and_then(bytes_of) {
        Some(as_it_came) => as_it_came,
        None => {
            json = as_json(event, &mut properties).map_err(|cause| cause.to_string())?;
            json.as_bytes()
        }
    };
    let timeout = cdr::header_qos(event).timeout.and_then(TimeT::nonzero);
    let seconds = timeout.map(|ticks| ticks.0.div_ceil(TimeT::from_secs(1).0));
    let message = Message {
        qos: qos.map_or(2, |qos| qos.clamp(0, 2) as u8),
        retain: find(mqtt::RETAIN).is_some(),
        expiry: seconds.and_then(|seconds| seconds.try_into().ok()),
        topic: topic.as_bytes(),
        properties: &encode_properties(&properties)?,
        payload,
    };
    Ok(message.pack())
}

/// The event's data, with its body as one more field. Its header becomes user properties.
fn as_json(event: &Event, properties: &mut PublishProperties) -> Result<String, data::Error> {
    let mut parts = Contents::of(event)?.to_json()?;
    let mut data = parts.remove("data").unwrap_or_default();
    if let (Some(body), Json::Object(fields)) = (parts.remove("body"), &mut data) {
        let names = ["body".to_owned()].into_iter().chain((2..).map(|number| format!("body#{number}")));
        let free = names.take(fields.len() + 1).find(|name| !fields.contains_key(name));
        fields.extend(free.map(|name| (name, body)));
    }
    let header = parts.get("header").and_then(Json::as_object).into_iter().flat_map(Map::iter);
    properties.user_properties.extend(header.filter(|(name, _)| !name.starts_with("mqtt_")).filter_map(
        |(name, value)| {
            let value = value.as_str().map_or_else(|| string_of(&value.to_string()), string_of)?;
            Some(UserProperty { name: string_of(name)?, value })
        },
    ));
    properties.content_type.get_or_insert_with(|| "application/json".into());
    Ok(data.to_string())
}
