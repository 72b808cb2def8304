//! The log on standard error. Whatever a peer put in a field, an entry stays one line with the same fields.

mod queue;

use std::fmt::{self, Write};
use std::io::{self, IsTerminal};
use std::sync::{Arc, OnceLock};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use self::queue::Queue;
use crate::server::config::{LogFormat, LogLevel};

/// A longer value is cut, so that a peer cannot fill the disk with one name.
const MAX_VALUE_CHARS: usize = 2_000;

static QUEUE: OnceLock<Arc<Queue>> = OnceLock::new();

pub(super) fn install(format: LogFormat, level: LogLevel) {
    let report =
        |entries| tracing::error!(entries, "log entries were dropped, since the log was not read in time");
    let queue =
        QUEUE.get_or_init(|| Queue::start(io::stderr(), report).expect("a new process can start a thread"));
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // Libraries' debug lines can hold queries and headers, and with them secrets.
    let filter =
        Targets::new().with_target(env!("CARGO_CRATE_NAME"), level).with_default(Level::WARN.min(level));
    let layer = tracing_subscriber::fmt::layer().with_writer(queue.clone()).log_internal_errors(false);
    let layer = match format {
        LogFormat::Text => {
            let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            layer.event_format(Text { colour }).boxed()
        }
        LogFormat::Json => layer.json().flatten_event(true).with_target(false).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter).try_init().ok();
    // The usual hook would wait for a stalled reader.
    std::panic::set_hook(Box::new(|panic| {
        let (cause, place) = (panic.payload_as_str(), panic.location().map(ToString::to_string));
        tracing::error!(cause, place, "internal error");
        if std::thread::current().name() == Some("main") {
            finish("");
        }
    }));
}

/// Writes the process's last words to standard error, after all that is still queued.
pub(super) fn finish(last_words: &str) {
    match QUEUE.get() {
        Some(queue) => {
            queue.push(last_words.as_bytes());
            queue.flush();
        }
        None => drop(io::Write::write_all(&mut io::stderr(), last_words.as_bytes())),
    }
}

/// `TIME LEVEL message name=value …`
struct Text {
    colour: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Text
{
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        SystemTime.format_time(&mut out)?;
        let level = *event.metadata().level();
        let mut line = Line::default();
        event.record(&mut line);
        let Line { message, fields } = line;
        let colour = match level {
            _ if !self.colour => return writeln!(out, " {level} {message}{fields}"),
            Level::ERROR => 31,
            Level::WARN => 33,
            Level::INFO => 32,
            _ => 34,
        };
        writeln!(out, " \x1b[{colour}m{level}\x1b[0m {message}{fields}")
    }
}

#[derive(Default)]
struct Line {
    message: String,
    fields: String,
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "message" {
            self.message = escaped(value, false);
        } else {
            write!(self.fields, " {}={}", field.name(), quoted(value)).ok();
        }
    }
}

fn quoted(value: &str) -> String {
    let text = escaped(value, true);
    let is_plain = !text.is_empty() && !text.contains([' ', '=', '\\']);
    if is_plain { text } else { format!("\"{text}\"") }
}

fn escaped(value: &str, within_quotes: bool) -> String {
    let mut text = String::new();
    let mut letters = value.chars();
    for letter in letters.by_ref().take(MAX_VALUE_CHARS) {
        match letter {
            '\'' => text.push(letter),
            '"' | '\\' if !within_quotes => text.push(letter),
            _ => text.extend(letter.escape_debug()),
        }
    }
    text.extend(letters.next().map(|_| '…'));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_forge_a_line_a_field_or_a_colour() {
        for (value, expected) in [
            ("10.0.0.5:4711", "10.0.0.5:4711"),
            ("Größe", "Größe"),
            ("", r#""""#),
            ("a reason=operator", r#""a reason=operator""#),
            ("a\" b", r#""a\" b""#),
            ("a\nINFO proxy destroyed", r#""a\nINFO proxy destroyed""#),
            ("\x1b[2J\u{9b}\u{2028}\u{202e}", r#""\u{1b}[2J\u{9b}\u{2028}\u{202e}""#),
        ] {
            assert_eq!(quoted(value), expected);
        }
        assert_eq!(quoted(&"x".repeat(1 << 20)).chars().count(), MAX_VALUE_CHARS + 1);
    }
}
