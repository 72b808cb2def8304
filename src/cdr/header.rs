//! Reads an event's type and its QoS, and nothing else of it.

use std::borrow::Cow;

use super::input::Input;
use super::sink::Skip;
use super::structured::structured_reader;
use super::{Reader, Result, flat, read_any};
use crate::model::{Any, Event, EventType, HeaderQos, TimeT, mqtt};

const BEST_EFFORT: i128 = 0;

/// The names of an event's type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Names<'a> {
    pub domain: Cow<'a, str>,
    pub type_name: Cow<'a, str>,
}

/// A plain any has the type `%ANY` and no domain. So has an event whose bytes are damaged.
pub(crate) fn event_names(event: &Event) -> Names<'_> {
    let read = || {
        let mut reader = structured_reader(event).ok()??;
        let mut next = || reader.string().ok();
        Some(Names { domain: next()?, type_name: next()? })
    };
    read().unwrap_or(Names { domain: "".into(), type_name: EventType::ANY.into() })
}

/// The same, and the event's name.
pub(crate) fn event_and_type_names(event: &Event) -> (Names<'_>, Cow<'_, str>) {
    let read = || {
        let mut reader = structured_reader(event).ok()??;
        let mut next = || reader.string().ok();
        Some((Names { domain: next()?, type_name: next()? }, next()?))
    };
    read().unwrap_or_else(|| (event_names(event), "".into()))
}

/// The first value of this name in the variable header.
pub(crate) fn header_property(event: &Event, name: &str) -> Option<Any> {
    let mut reader = structured_reader(event).ok()??;
    for _name in 0..3 {
        reader.octets().ok()?;
    }
    for _ in 0..reader.u32().ok()? {
        if reader.string_bytes().ok()? == name.as_bytes() {
            return read_any(&mut reader).ok();
        }
        Input::new(&mut reader).any(&mut Skip).ok()?;
    }
    None
}

/// Of values with the same name, the first that is well-formed counts.
#[inline(always)]
pub(crate) fn header_qos(event: &Event) -> HeaderQos {
    if flat::has_empty_header(event.bytes(), event.form()) {
        return HeaderQos::default();
    }
    read_header_qos(event).unwrap_or_default()
}

#[inline(never)]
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
            name if name == mqtt::RETAIN.as_bytes() => {
                qos.retain = qos.retain.or(read_any(&mut reader)?.as_bool())
            }
            _ => drop(Input::new(&mut reader).any(&mut Skip)?),
        }
    }
    qos.best_effort = reliability == Some(BEST_EFFORT);
    Ok(qos)
}

fn integer<T: TryFrom<i128>>(reader: &mut Reader<'_>) -> Result<Option<T>> {
    Ok(read_any(reader)?.as_integer().and_then(|integer| integer.try_into().ok()))
}
