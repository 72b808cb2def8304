//! StructuredEvents as trees.

use super::decode::Tree;
use super::event::{reader_of, reader_of_wrapped};
use super::{Reader, Result, read_any};
use crate::model::{Any, Contents, Event, EventType, Property, Shape};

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
    #[cfg(feature = "server")]
    pub fn encode(&self) -> Result<Event> {
        use super::encoder::Encoder;
        use super::{Writer, read_event};
        use crate::model::Encoding;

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

/// A reader at the StructuredEvent that the event is or holds.
#[inline]
pub(super) fn structured_reader(event: &Event) -> Result<Option<Reader<'_>>> {
    match event.form().shape {
        Shape::Structured => Ok(Some(reader_of(event))),
        Shape::Any if event.contents().has(Contents::OTHER_SHAPE) => reader_of_wrapped(event).map(Some),
        Shape::Any => Ok(None),
    }
}
