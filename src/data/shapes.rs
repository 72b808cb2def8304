//! Gives events without an ORB the IDL types that their document type declares.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as JsonValue;

use super::convert::{Converter, missing};
use super::encode::checked_text;
use super::source::{Given, Source};
use super::{Error, Header, event_from_json};
use crate::cdr::{self, Reader, StructuredEvent, Writer};
use crate::model::{Any, CharSet, Encoding, Event, EventShape, EventType, Kind, Property, Shape};

/// How much the events of one batch may grow. Each gains its TypeCodes.
const MAX_BATCH_GROWTH_BYTES: usize = 128 << 20;
/// Where a type has both fields and a body, the data may have the body under this key.
pub(super) const BODY_KEY: &str = "body";

/// The shapes of all types, by domain and name. A clone is cheap, and does not see later changes.
#[derive(Clone, Default)]
pub(crate) struct Shapes(Option<Arc<ByDomain>>);

type ByDomain = BTreeMap<String, BTreeMap<String, Arc<EventShape>>>;

impl Shapes {
    pub fn set(&mut self, EventType { domain, name }: &EventType, shape: Option<Arc<EventShape>>) {
        if shape.is_none() && self.get(domain, name).is_none() {
            return;
        }
        let all = Arc::make_mut(self.0.get_or_insert_default());
        let names = all.entry(domain.clone()).or_default();
        match shape {
            Some(shape) => names.insert(name.clone(), shape),
            None => names.remove(name),
        };
        if names.is_empty() {
            all.remove(domain);
        }
        self.0.take_if(|all| all.is_empty());
    }

    pub fn get(&self, domain: &str, name: &str) -> Option<&EventShape> {
        self.0.as_ref()?.get(domain)?.get(name).map(|shape| &**shape)
    }

    /// An event whose type has no shape gets the types that JSON suggests.
    pub fn event_from_json(&self, header: Header<'_>, data: &JsonValue) -> Result<Event, Error> {
        match self.get(header.domain, header.type_name) {
            Some(shape) => build(shape, header, Source::Json(data), None),
            None => event_from_json(header, data),
        }
    }

    /// Converts an event that was made without regard to its shape. One whose type has none stays as it is.
    pub fn convert(&self, event: Event) -> Result<Event, Error> {
        Ok(self.converted(&event)?.unwrap_or(event))
    }

    /// Converts a batch. The error has the index of the first event that does not fit.
    pub fn convert_all(&self, events: &mut [Event]) -> Result<(), (usize, Error)> {
        if self.0.is_none() {
            return Ok(());
        }
        let mut growth = 0;
        for (index, event) in events.iter_mut().enumerate() {
            let Some(converted) = self.converted(event).map_err(|error| (index, error))? else { continue };
            growth += converted.bytes().len().saturating_sub(event.bytes().len());
            if growth > MAX_BATCH_GROWTH_BYTES {
                let cause = format!(
                    "their IDL types make the events of a batch over {MAX_BATCH_GROWTH_BYTES} bytes larger"
                );
                return Err((index, Error::new(cause)));
            }
            *event = converted;
        }
        Ok(())
    }

    fn converted(&self, event: &Event) -> Result<Option<Event>, Error> {
        let names = cdr::event_names(event);
        let Some(shape) = self.get(&names.domain, &names.type_name) else { return Ok(None) };
        let StructuredEvent { name, header, data, body, .. } = StructuredEvent::decode(event)?;
        let header =
            Header { domain: &names.domain, type_name: &names.type_name, name: &name, properties: &header };
        let body = (*body.ty.kind() != Kind::Null).then_some(Source::Any(&body));
        match body {
            Some(body) if data.is_empty() => build(shape, header, body, None),
            body => build(shape, header, Source::Fields(&data), body),
        }
        .map(Some)
    }
}

fn build(
    shape: &EventShape,
    header: Header<'_>,
    data: Source<'_>,
    body: Option<Source<'_>>,
) -> Result<Event, Error> {
    if shape.plain_any && !(header.name.is_empty() && header.properties.is_empty()) {
        return Err(Error::mismatch(
            "events of this type are plain anys, which have no name, priority or other header",
        ));
    }
    let mut converter = Converter::new(&shape.named_types);
    let (fields, body) = match (&shape.body, body) {
        (Some(ty), None) if shape.fields.is_empty() => (Vec::new(), converter.property(ty, data)?),
        _ => fields_and_body(&mut converter, shape, header, data, body)?,
    };
    let chars = if converter.needs_latin1 { CharSet::Latin1 } else { CharSet::Utf8 };
    encode(header, &fields, body, Encoding { chars, ..Encoding::NATIVE })
}

fn fields_and_body<'a>(
    converter: &mut Converter<'_>,
    shape: &EventShape,
    header: Header<'_>,
    data: Source<'a>,
    mut body: Option<Source<'a>>,
) -> Result<(Vec<Property>, Any), Error> {
    let owner = || format!("the type {}/{}", header.domain, header.type_name);
    let mut entries = match data.open() {
        Given::Record(entries) => entries,
        other => {
            return Err(Error::mismatch(format!("{other} is not an object with the fields of {}", owner())));
        }
    };
    if shape.body.is_some() && body.is_none() && shape.fields.iter().all(|field| field.name != BODY_KEY) {
        body = entries.iter().position(|(name, _)| *name == BODY_KEY).map(|index| entries.remove(index).1);
    }
    let sources = converter.arrange(&entries, shape.fields.iter().map(|field| &*field.name), &owner)?;
    let mut fields = Vec::with_capacity(sources.len());
    for (field, source) in shape.fields.iter().zip(sources) {
        // Serde writes `None` as null.
        match source.filter(|source| !(field.optional && matches!(source.open(), Given::Null))) {
            Some(source) => {
                let value =
                    converter.property(&field.ty, source).map_err(|error| error.within(&field.name))?;
                fields.push(Property { name: field.name.clone(), value });
            }
            None if field.optional => {}
            None => return Err(missing(&field.name)),
        }
    }
    let body = match (&shape.body, body) {
        (Some(ty), Some(body)) => converter.property(ty, body).map_err(|error| error.within(BODY_KEY))?,
        (Some(_), None) => return Err(missing(BODY_KEY)),
        (None, Some(_)) => return Err(Error::mismatch(format!("{} has no body", owner())).within(BODY_KEY)),
        (None, None) => Any::NULL,
    };
    Ok((fields, body))
}

pub(super) fn encode(
    header: Header<'_>,
    fields: &[Property],
    body: Any,
    encoding: Encoding,
) -> Result<Event, Error> {
    let mut out = Writer::appending(Vec::with_capacity(2048), encoding);
    for text in [header.domain, header.type_name, header.name] {
        out.string(checked_text(text)?)?;
    }
    cdr::write_properties(&mut out, header.properties)?;
    cdr::write_properties(&mut out, fields)?;
    cdr::write_any(&mut out, &body)?;
    Ok(cdr::read_event(&mut Reader::new(out.as_bytes(), encoding), Shape::Structured)?)
}

/// An event that has a body and no fields.
pub(crate) fn event_with_body(header: Header<'_>, body: Any) -> Result<Event, Error> {
    encode(header, &[], body, Encoding::NATIVE)
}

/// The body of a structured event as a plain any, if the event has nothing else besides its names.
pub(crate) fn into_plain_any(event: &Event) -> Option<Event> {
    let form = Some(event.form()).filter(|form| form.shape == Shape::Structured)?;
    let mut reader = Reader::at_offset(event.bytes(), form.phase.into(), form.encoding);
    for _name in 0..3 {
        reader.octets().ok()?;
    }
    ((reader.u32(), reader.u32()) == (Ok(0), Ok(0))).then(|| cdr::read_event(&mut reader, Shape::Any).ok())?
}
