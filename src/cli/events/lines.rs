//! Which events a command wants, and the lines that it prints for them.

use std::io::{self, Write};

use crate::cli::output;
use crate::client::{Event, Subscription};
use crate::data::Integers;
use crate::model::Utc;

/// Output is written when nothing more is ready, or there is this much.
pub(super) const CHUNK_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub(super) struct Wanted {
    /// Only events for which this constraint holds, such as '$severity > 2'
    #[arg(long, short, value_name = "EXPR")]
    filter: Option<String>,
    /// Only events of this type, where * stands for any text; may be repeated
    #[arg(long = "type", short = 't', value_name = "DOMAIN/TYPE")]
    types: Vec<String>,
}

impl Wanted {
    pub fn subscriptions(mut self) -> Vec<Subscription> {
        if self.types.is_empty() && self.filter.is_some() {
            self.types.push("*/*".into());
        }
        self.types
            .iter()
            .map(|pattern| self.filter.iter().fold(Subscription::to(pattern), Subscription::filter))
            .collect()
    }
}

pub(super) fn append(text: &mut String, event: &Event, integers: Integers) {
    // One event that cannot be shown must not block a durable queue for good.
    let mut object = event.read(|contents| contents.to_json_with(integers)).unwrap_or_else(|error| {
        [("data".into(), serde_json::Value::Null), ("undecodable".into(), error.to_string().into())]
            .into_iter()
            .collect()
    });
    object.insert("source".into(), event.source().name().into());
    object.insert("sequence".into(), event.sequence().into());
    object.insert("time".into(), Utc::from(event.time()).to_rfc3339().into());
    object.insert("position".into(), event.position().into());
    if event.is_redelivered() {
        object.insert("redelivered".into(), true.into());
    }
    text.push_str(&output::json(&object.into(), false));
    text.push('\n');
}

pub(super) fn note(text: impl ToString) {
    writeln!(io::stderr(), "{}", output::plain(&text.to_string())).ok();
}
