pub(crate) mod arbitrary;
mod events;
mod jacorb;
mod limits;
mod primitives;
mod round_trips;
mod type_codes;
mod value_types;

use super::{Reader, Result, Writer, read_any, read_event, write_event};
use crate::model::{Any, ByteOrder, Encoding, Event, Shape};

const BIG: Encoding = Encoding { order: ByteOrder::Big, ..Encoding::NATIVE };

/// The bytes that `write` writes, in the native encoding.
fn bytes(write: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let mut writer = Writer::new(Encoding::NATIVE);
    write(&mut writer);
    writer.into_bytes()
}

fn reader(bytes: &[u8]) -> Reader<'_> {
    Reader::new(bytes, Encoding::NATIVE)
}

/// The any event that `write` writes.
fn any_from(write: impl FnOnce(&mut Writer)) -> Result<Event> {
    read_event(&mut reader(&bytes(write)), Shape::Any)
}

/// What an any consumer reads, on a connection with this encoding.
fn delivered(event: &Event, encoding: Encoding) -> Any {
    let mut writer = Writer::new(encoding);
    write_event(&mut writer, event, Shape::Any).unwrap();
    let mut reader = Reader::new(writer.as_bytes(), encoding);
    let any = read_any(&mut reader).unwrap();
    assert_eq!(reader.remaining(), 0);
    any
}

fn words(writer: &mut Writer, words: &[u32]) {
    words.iter().for_each(|&word| writer.u32(word));
}
