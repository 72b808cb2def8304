//! Server-Sent Events as text. A batch of messages is one piece, so that it takes one system call.

use std::fmt::{Display, Write};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};

/// No value may hold a line end. Users' text comes only as compact JSON, which has none.
#[derive(Default)]
pub(super) struct Messages(pub String);

impl Messages {
    pub fn field(&mut self, name: &str, value: impl Display) -> &mut Self {
        writeln!(self.0, "{name}: {value}").ok();
        self
    }

    pub fn comment(&mut self, text: &str) -> &mut Self {
        self.field("", text)
    }

    /// How long the reader is to wait before it reconnects.
    pub fn retry(&mut self, after: Duration) -> &mut Self {
        self.field("retry", after.as_millis())
    }

    pub fn end_message(&mut self) {
        self.0.push('\n');
    }
}

pub(super) fn event_stream(body: Body) -> Response {
    let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")];
    (headers, [("x-accel-buffering", "no")], body).into_response()
}
