//! Serde types and JSON as events' data, in both directions (docs/rust-client.md has the mapping).
//!
//! A struct's or map's fields become `filterable_data`, and anything else `remainder_of_body`.

mod contents;
mod decode;
mod encode;
#[cfg(feature = "server")]
mod json;
#[cfg(feature = "server")]
mod json_input;
#[cfg(feature = "server")]
mod json_values;
mod sharing;
#[cfg(test)]
mod tests;
mod text;
mod view;

use std::fmt::Display;

#[cfg(feature = "server")]
pub(crate) use contents::native_event;
pub(crate) use contents::{Contents, Header, write_event};
#[cfg(feature = "server")]
pub(crate) use json::{Json, event_from_json};
#[cfg(feature = "server")]
pub(crate) use json_input::{BadJson, JsonInput};
#[cfg(feature = "server")]
pub(crate) use json_values::parse_json;
pub(crate) use text::decode_text;

/// The type of JSON events whose publisher states none.
pub(crate) const UNSTATED_TYPE: &str = "Json/Object";

/// A value that has no IDL form, or data that does not fit the type asked for.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}{cause}", if path.is_empty() { String::new() } else { format!("field {path}: ") })]
pub(crate) struct Error {
    path: String,
    cause: String,
}

impl Error {
    fn new(cause: impl Display) -> Self {
        Self { path: String::new(), cause: cause.to_string() }
    }

    fn within(self, field: &str) -> Self {
        let path = if self.path.is_empty() { field.into() } else { format!("{field}.{}", self.path) };
        Self { path, ..self }
    }
}

impl From<crate::cdr::Error> for Error {
    fn from(error: crate::cdr::Error) -> Self {
        Self::new(error)
    }
}

impl serde::ser::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }
}
