//! Where in a structured event its data goes, and where it is looked for.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as JsonValue};

use super::Error;
use super::encode::{Node, ToNode, checked_text};
use super::json_output::{self, Integers};
use super::sharing::Expansion;
use super::view::{View, first_of_each_name};
use crate::cdr::{self, Reader, StructuredEvent, Writer};
use crate::model::{Any, Encoding, Event, Form, Kind, Property, Shape, TypeCode, Value};

/// All of an event besides its data.
#[derive(Clone, Copy, Default)]
pub(crate) struct Header<'a> {
    pub domain: &'a str,
    pub type_name: &'a str,
    pub name: &'a str,
    pub properties: &'a [Property],
}

/// Writes a StructuredEvent. After an error the writer holds part of one.
pub(crate) fn write_event(
    out: &mut Writer,
    header: Header<'_>,
    data: &(impl Serialize + ?Sized),
) -> Result<(), Error> {
    for text in [header.domain, header.type_name, header.name] {
        out.string(checked_text(text)?)?;
    }
    cdr::write_properties(out, header.properties)?;
    let (fields, body) = match data.serialize(ToNode::ROOT)? {
        Node::Record(fields) => (fields, Any::NULL),
        // An event with no fields and a null body is `{}`, so null itself needs another form.
        Node::Leaf(Any { value: Value::Null, .. }) => {
            (Vec::new(), Any { ty: TypeCode::VOID, value: Value::Null })
        }
        Node::Leaf(body) => (Vec::new(), body),
    };
    out.count(fields.len());
    for (name, value) in &fields {
        out.string(name)?;
        cdr::write_any(out, value)?;
    }
    Ok(cdr::write_any(out, &body)?)
}

/// Checks a StructuredEvent in the native encoding, which must fill `bytes`.
pub(crate) fn native_event(bytes: &[u8]) -> Result<Event, Error> {
    let form = Form { shape: Shape::Structured, encoding: Encoding::NATIVE, phase: 0 };
    if let Some(event) = cdr::flat_event(bytes, form) {
        return Ok(event);
    }
    let mut reader = Reader::new(bytes, Encoding::NATIVE);
    let event = cdr::read_event(&mut reader, Shape::Structured)?;
    if reader.remaining() == 0 { Ok(event) } else { Err(Error::new("bytes follow the event")) }
}

/// A decoded event, to be read as serde types or JSON. A plain any has the type `/%ANY` and only a body.
pub(crate) struct Contents {
    event: StructuredEvent,
    encoded_bytes: usize,
}

impl Contents {
    pub fn of(event: &Event) -> Result<Self, Error> {
        let mut decoded = StructuredEvent::decode(event)?;
        if event.contents().has(crate::model::Contents::VALUE_TYPES) {
            let properties = decoded.header.iter_mut().chain(&mut decoded.data);
            let anys = properties.map(|property| &mut property.value).chain([&mut decoded.body]);
            Expansion::run(anys.map(|any| &mut any.value).collect(), event.bytes().len());
        }
        Ok(Self { event: decoded, encoded_bytes: event.bytes().len() })
    }

    /// Checks and decodes what [`write_event`] writes in the native encoding.
    pub fn from_native(bytes: &[u8]) -> Result<Self, Error> {
        Self::of(&native_event(bytes)?)
    }

    /// The fields if there are any, and otherwise the body.
    pub fn data<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        if self.event.data.is_empty() && self.has_body() {
            self.body()
        } else {
            from_properties(&self.event.data)
        }
    }

    pub fn body<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        T::deserialize(View::of_any(&self.event.body))
    }

    /// The variable header, as a map or a struct.
    pub fn header<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        from_properties(&self.event.header)
    }

    /// The event as one JSON object, with integers as numbers.
    pub fn to_json(&self) -> Result<Map<String, JsonValue>, Error> {
        self.to_json_with(Integers::Numbers)
    }

    /// `type` and `data`; and `name`, `header`, `body` and `types` where the event has them besides.
    pub fn to_json_with(&self, integers: Integers) -> Result<Map<String, JsonValue>, Error> {
        json_output::envelope(&self.event, integers, self.encoded_bytes)
    }

    fn has_body(&self) -> bool {
        *self.event.body.ty.kind() != Kind::Null
    }
}

fn from_properties<'a, T: Deserialize<'a>>(properties: &'a [Property]) -> Result<T, Error> {
    let entries = properties.iter().map(|property| (property.name.as_str(), View::of_any(&property.value)));
    T::deserialize(View::Record(first_of_each_name(entries.collect())))
}
