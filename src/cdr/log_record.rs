//! Takes in a `DsLogAdmin::LogRecord`.

use super::encoder::{Encoder, TOO_LARGE};
use super::input::Input;
use super::sink::Sink;
use super::{Reader, Result, Writer, read_event};
use crate::model::{Encoding, Event, EventType, Shape};

/// The record's `info`. With attributes it is a structured event of the type `%ANY`, which has them as its fields.
pub(crate) fn read_log_record(reader: &mut Reader<'_>) -> Result<Event> {
    let (_id, _time, attributes) = (reader.u64()?, reader.u64()?, reader.count(8)?);
    if attributes == 0 {
        return read_event(reader, Shape::Any);
    }
    let mut writer = Writer::new(Encoding::NATIVE);
    let room = reader.max_expanded_bytes().checked_sub(reader.rewritten_bytes).ok_or(TOO_LARGE)?;
    let (mut encoder, mut input) = (Encoder::new(&mut writer).writing_at_most(room), Input::new(reader));
    ["", EventType::ANY, ""].into_iter().try_for_each(|name| encoder.text(name))?;
    encoder.length(0);
    encoder.length(attributes);
    for _ in 0..attributes {
        encoder.text(&input.reader.string()?)?;
        input.any(&mut encoder)?;
    }
    input.any(&mut encoder)?;
    reader.rewritten_bytes += writer.position();
    read_event(&mut Reader::new(writer.as_bytes(), Encoding::NATIVE), Shape::Structured)
}
