//! `cosnotify client explain`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal};
use std::path::PathBuf;

use hyper::Method;
use serde_json::{Value, json};

use super::api::Route;
use super::channel::contents;
use super::context::{Context, spinner};
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{field, fields, members, plain, text};
use crate::cli::{Exit, Failure};
use crate::data::JsonInput;

/// With none of these, the event is read from standard input.
#[derive(clap::Args)]
#[command(next_help_heading = "The event")]
#[command(group = clap::ArgGroup::new("source").args(["event", "file", "next", "position", "dead_letter"]))]
pub(in crate::cli) struct Sample {
    /// With --type the event's data, and otherwise a whole event as `channel tap --json` prints it
    #[arg(value_name = "JSON")]
    event: Option<String>,
    /// Read that object from a file [default: standard input]
    #[arg(long)]
    file: Option<PathBuf>,
    /// The event's type; with --next, a pattern for it
    #[arg(long = "type", short = 't', value_name = "DOMAIN/TYPE", conflicts_with_all = ["position", "dead_letter"])]
    event_type: Option<String>,
    /// Use the next real event that reaches the channel, with its IDL types
    #[arg(long)]
    next: bool,
    /// Use an event in any queue of the channel, by the position that `client browse` shows
    #[arg(long, value_name = "N")]
    position: Option<u64>,
    /// Use a dead letter
    #[arg(long, value_name = "ID")]
    dead_letter: Option<u64>,
}

impl Sample {
    pub(super) async fn explain(self, context: &Context, route: &Route) -> Result<(), Failure> {
        let waiting = self.next.then(|| spinner("waiting for an event"));
        let request = match self {
            Self { next: true, .. } => json!({ "next": self.event_type.unwrap_or_default() }),
            Self { position: Some(position), .. } => json!({ "position": position }),
            Self { dead_letter: Some(id), .. } => json!({ "dead_letter": id }),
            _ => json!({ "event": self.written()? }),
        };
        let explained = context.api.call(Method::POST, route, request).await?;
        drop(waiting);
        context.show(&explained, report)
    }

    fn written(self) -> Result<Value, Failure> {
        let input: Box<dyn BufRead> = match (self.event, self.file.filter(|file| file.as_os_str() != "-")) {
            (Some(text), _) => Box::new(Cursor::new(text)),
            (_, Some(file)) => {
                let unreadable =
                    |error| Exit::Usage.because(format!("cannot read {}: {error}", file.display()));
                Box::new(BufReader::new(File::open(&file).map_err(unreadable)?))
            }
            _ if io::stdin().is_terminal() => Box::new(io::empty()),
            _ => Box::new(io::stdin().lock()),
        };
        let mut objects = JsonInput::new(input);
        let none = || Exit::Usage.because("give the event as a JSON object, or use --next for a real one");
        let (_, object) = objects.next().ok_or_else(none)?.map_err(|error| Exit::Usage.because(error))?;
        if objects.next().is_some() {
            return Err(Exit::Usage.because("there is more after the first event; explain takes one"));
        }
        Ok(match self.event_type {
            None if object["type"].is_string() && object.get("data").is_some() => object,
            stated => json!({ "type": stated.unwrap_or_default(), "data": object }),
        })
    }
}

fn report(explained: &Value) -> String {
    let both_filter = ["admin", "proxy"]
        .iter()
        .all(|holder| members(&explained["rules"]).iter().any(|filter| filter["holder"] == *holder));
    let head = [
        ("Event type", At("/event/type")),
        ("Event data", By(|explained| contents(&explained["event"]))),
        ("Mapped priority", At("/priority")),
        ("Mapped lifetime", At("/lifetime_seconds")),
        ("Admin operator", if both_filter { At("/operator") } else { By(|_| String::new()) }),
    ];
    let parts =
        [field(explained, "/summary"), fields(explained, &head), rules(explained), warnings(explained)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// The subscriptions and filters of a client or an explanation, with any verdicts.
pub(super) fn rules(holder: &Value) -> String {
    let mut lines = Vec::new();
    for filter in members(&holder["rules"]) {
        let verdict =
            filter["matched"].as_bool().map_or("", |matched| if matched { ": match" } else { ": no match" });
        lines.push(format!("{}{verdict}", text(&filter["title"])));
        for constraint in members(&filter["constraints"]) {
            let condition = match constraint["expression"].as_str().map(str::trim) {
                Some("") | None => String::new(),
                Some(expression) => format!(" where {expression}"),
            };
            lines.push(format!("  {}{condition}", text(&constraint["types"])));
            lines.extend(constraint["reason"].as_str().map(|reason| format!("    -> {reason}")));
        }
        lines.extend(
            filter["omitted"].as_u64().filter(|&more| more > 0).map(|more| format!("  and {more} more")),
        );
    }
    lines.iter().map(|line| plain(line)).collect::<Vec<_>>().join("\n")
}

pub(super) fn warnings(holder: &Value) -> String {
    let lines =
        members(&holder["warnings"]).iter().map(|warning| format!("Warning: {}", plain(&text(warning))));
    lines.collect::<Vec<_>>().join("\n")
}
