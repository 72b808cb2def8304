//! CDR, the Common Data Representation of GIOP.

mod codeset;
mod error;
mod reader;
mod writer;

pub(crate) use error::{Error, Result};
pub(crate) use reader::Reader;
pub(crate) use writer::Writer;

#[cfg(test)]
mod primitive_tests;
