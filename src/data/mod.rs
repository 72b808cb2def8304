//! Serde types and JSON as events' data, in both directions (docs/json.md has the mapping).
//!
//! A struct's or map's fields become `filterable_data`, and anything else `remainder_of_body`.

#[cfg(feature = "server")]
mod argument;
mod contents;
#[cfg(feature = "server")]
mod convert;
mod decode;
#[cfg(feature = "server")]
mod describe;
mod encode;
#[cfg(feature = "server")]
mod envelope;
#[cfg(feature = "server")]
mod json;
#[cfg(feature = "server")]
mod json_input;
mod json_output;
#[cfg(feature = "server")]
mod json_schema;
#[cfg(feature = "server")]
mod json_values;
#[cfg(feature = "server")]
mod learn;
#[cfg(feature = "server")]
mod scalars;
#[cfg(feature = "server")]
mod shapes;
mod sharing;
#[cfg(feature = "server")]
mod source;
#[cfg(test)]
mod tests;
mod text;
mod type_text;
mod view;

use std::fmt::Display;

#[cfg(feature = "server")]
pub(crate) use contents::native_event;
pub(crate) use contents::{Contents, Header, write_event};
#[cfg(feature = "server")]
pub(crate) use json::{Json, event_from_json};
#[cfg(feature = "server")]
pub(crate) use json_input::{BadJson, JsonInput};
pub(crate) use json_output::Integers;
#[cfg(feature = "server")]
pub(crate) use json_values::{parse_data, parse_json};
pub(crate) use text::decode_text;
#[cfg(feature = "server")]
pub(crate) use {
    argument::{blank, convert_to},
    describe::{definitions, example},
    envelope::event_from_envelope,
    json_schema::json_schema,
    learn::{learn_shape, portable},
    scalars::integer_range,
    shapes::{Shapes, event_with_body, into_plain_any},
    text::read_text,
    type_text::{parse_type, type_name, type_text},
};

/// The type of JSON events whose publisher states none.
pub(crate) const UNSTATED_TYPE: &str = "Json/Object";

/// A value that has no IDL form, or data that does not fit the type asked for.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}{cause}", if path.is_empty() { String::new() } else { format!("{noun}{path}: ") })]
pub(crate) struct Error {
    noun: &'static str,
    path: String,
    cause: String,
}

impl Error {
    fn new(cause: impl Display) -> Self {
        Self { noun: "field ", path: String::new(), cause: cause.to_string() }
    }

    /// Data that does not fit an IDL type.
    fn mismatch(cause: impl Display) -> Self {
        Self { noun: "", ..Self::new(cause) }
    }

    fn within(self, field: &str) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        Self { path: format!("{field}{dot}{}", self.path), ..self }
    }

    fn at_index(self, index: usize) -> Self {
        self.within(&format!("[{index}]"))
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

/// A user's text within a message, cut short.
fn quoted(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
