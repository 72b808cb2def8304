//! CDR, the Common Data Representation of GIOP: primitives, TypeCodes, values and events.

#[cfg(feature = "server")]
mod call;
mod codeset;
mod decode;
#[cfg(feature = "server")]
mod delivery;
mod dialect;
mod encode;
mod encoder;
mod error;
mod event;
mod flat;
#[cfg(any(all(test, feature = "server"), feature = "unstable-fuzzing"))]
pub(crate) mod fuzzing;
#[cfg(feature = "server")]
mod header;
mod input;
mod instance;
mod leaf;
mod limits;
#[cfg(feature = "server")]
mod log_record;
mod object;
mod reader;
mod sink;
mod structured;
mod type_cache;
mod type_parser;
mod type_writer;
mod value_header;
#[cfg(feature = "server")]
mod view;
mod walk;
mod writer;

pub(crate) use decode::read_any;
pub(crate) use encode::{write_any, write_properties};
pub(crate) use error::{Error, Result};
pub(crate) use event::{flat_event, read_event};
pub(crate) use limits::max_expanded_bytes;
pub(crate) use object::{ior_text, write_object};
pub(crate) use reader::Reader;
pub(crate) use structured::StructuredEvent;
pub(crate) use type_writer::write_type_code;
pub(crate) use writer::Writer;
#[cfg(feature = "server")]
pub(crate) use {
    call::{OPERATION_FIELD, Parameter, copy_arguments, read_call},
    decode::read_properties,
    delivery::{Wrapping, write_event, write_wrapped_event},
    dialect::Dialect,
    encode::write_value,
    event::any_event,
    header::{Names, event_and_type_names, event_names, header_property, header_qos},
    log_record::read_log_record,
    view::{Outline, Place, View},
};

#[cfg(all(test, feature = "server"))]
pub(crate) mod tests;
