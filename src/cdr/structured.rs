//! Events seen as StructuredEvents: their names, their header's QoS, and the whole as a tree.

use std::borrow::Cow;

use super::decode::Tree;
use super::encoder::Encoder;
use super::event::{reader_of, reader_of_wrapped};
use super::input::Input;
use super::walk::Skip;
use super::{Reader, Result, Writer, read_any, read_event};
use crate::model::{Any, Contents, Encoding, Event, EventType, HeaderQos, Property, Shape, TimeT};

const BEST_EFFORT: i128 = 0;

/// A `CosNotification::StructuredEvent` as a tree.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StructuredEvent {
    pub event_type: EventType,
    pub name: String,
    pub header: Vec<Property>,
    pub data: Vec<Property>,
    pub body: Any,
}

impl Default for StructuredEvent {
    fn default() -> Self {
        let (name, header, data) = Default::default();
        Self { event_type: EventType::new("", ""), name, header, data, body: Any::NULL }
    }
}

impl StructuredEvent {
    pub fn encode(&self) -> Result<Event> {
        let mut writer = Writer::appending(Vec::with_capacity(512), Encoding::NATIVE);
        let mut encoder = Encoder::new(&mut writer);
        for text in [&self.event_type.domain, &self.event_type.name, &self.name] {
            encoder.text(text)?;
        }
        encoder.properties(&self.header)?;
        encoder.properties(&self.data)?;
        encoder.any(&self.body)?;
        read_event(&mut Reader::new(writer.as_bytes(), Encoding::NATIVE), Shape::Structured)
    }

    /// The event as a structured consumer gets it, so a plain any is the body of one of type `%ANY`.
    pub fn decode(event: &Event) -> Result<Self> {
        let Some(mut reader) = structured_reader(event)? else {
            let body = read_any(&mut reader_of(event))?;
            return Ok(Self { event_type: EventType::new("", EventType::ANY), body, ..Self::default() });
        };
        let mut tree = Tree::default();
        Ok(Self {
            event_type: EventType::new(reader.string()?, reader.string()?),
            name: reader.string()?.into_owned(),
            header: tree.properties(&mut reader)?,
            data: tree.properties(&mut reader)?,
            body: tree.any(&mut reader)?,
        })
    }
}

/// An event's fixed header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Names<'a> {
    pub domain: Cow<'a, str>,
    pub type_name: Cow<'a, str>,
    pub event_name: Cow<'a, str>,
}

/// A plain any has the type `%ANY` and no other name. So has an event whose bytes are damaged.
pub(crate) fn event_names(event: &Event) -> Names<'_> {
    let read = || {
        let mut reader = structured_reader(event).ok()??;
        let mut next = || reader.string().ok();
        Some(Names { domain: next()?, type_name: next()?, event_name: next()? })
    };
    read().unwrap_or(Names { domain: "".into(), type_name: EventType::ANY.into(), event_name: "".into() })
}

/// Of values with the same name, the first that is well-formed counts.
pub(crate) fn header_qos(event: &Event) -> HeaderQos {
    read_header_qos(event).unwrap_or_default()
}

fn read_header_qos(event: &Event) -> Result<HeaderQos> {
    let mut qos = HeaderQos::default();
    let Some(mut reader) = structured_reader(event)? else { return Ok(qos) };
    for _name in 0..3 {
        reader.octets()?;
    }
    let mut reliability = None;
    for _ in 0..reader.u32()? {
        match reader.string_bytes()? {
            b"Priority" if qos.priority.is_none() => {
                qos.priority = integer(&mut reader)?.filter(|&priority| priority != i16::MIN);
            }
            b"Timeout" if qos.timeout.is_none() => qos.timeout = integer(&mut reader)?.map(TimeT),
            b"StartTime" if qos.start.is_none() => qos.start = read_any(&mut reader)?.as_utc(),
            b"StopTime" if qos.stop.is_none() => qos.stop = read_any(&mut reader)?.as_utc(),
            b"EventReliability" if reliability.is_none() => reliability = integer(&mut reader)?,
            _ => drop(Input::new(&mut reader).any(&mut Skip)?),
        }
    }
    qos.best_effort = reliability == Some(BEST_EFFORT);
    Ok(qos)
}

fn integer<T: TryFrom<i128>>(reader: &mut Reader<'_>) -> Result<Option<T>> {
    Ok(read_any(reader)?.as_integer().and_then(|integer| integer.try_into().ok()))
}

/// A reader at the StructuredEvent that the event is or holds.
#[inline]
pub(super) fn structured_reader(event: &Event) -> Result<Option<Reader<'_>>> {
    match event.form().shape {
        Shape::Structured => Ok(Some(reader_of(event))),
        Shape::Any if event.contents().has(Contents::OTHER_SHAPE) => reader_of_wrapped(event).map(Some),
        Shape::Any => Ok(None),
    }
}
