//! JSON values as events' data.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Error, Header, native_event, write_event};
use crate::cdr::Writer;
use crate::model::{Encoding, Event};

/// Serializes integers as `long long` where they fit, so that a field's IDL type does not change with its sign.
pub(crate) struct Json<'a>(pub &'a Value);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Number(number) if let Some(integer) = number.as_i64() => out.serialize_i64(integer),
            Value::Array(elements) => out.collect_seq(elements.iter().map(Json)),
            Value::Object(fields) => out.collect_map(fields.iter().map(|(name, value)| (name, Json(value)))),
            other => other.serialize(out),
        }
    }
}

pub(crate) fn event_from_json(header: Header<'_>, data: &Value) -> Result<Event, Error> {
    let mut out = Writer::new(Encoding::NATIVE);
    write_event(&mut out, header, &Json(data))?;
    native_event(out.as_bytes())
}
