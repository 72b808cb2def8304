//! CDR, the Common Data Representation of GIOP: primitives, TypeCodes, values and events.

mod codeset;
mod decode;
mod encode;
mod encoder;
mod error;
mod event;
mod input;
mod instance;
mod leaf;
mod limits;
mod reader;
mod structured;
mod type_cache;
mod type_parser;
mod type_writer;
#[cfg(feature = "server")]
mod view;
mod walk;
mod writer;

pub(crate) use decode::{read_any, read_properties, read_type_code};
pub(crate) use encode::{write_any, write_properties};
pub(crate) use error::{Error, Result};
pub(crate) use event::{Unencodable, any_event, checked_event, read_event, write_event};
pub(crate) use reader::Reader;
pub(crate) use structured::{Names, StructuredEvent, event_names, header_qos};
pub(crate) use type_writer::write_type_code;
#[cfg(feature = "server")]
pub(crate) use view::{Outline, Place, View};
pub(crate) use writer::Writer;

#[cfg(test)]
pub(crate) mod tests;
