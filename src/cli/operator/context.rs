//! What every operator's command works with: the API, the choice of output, paging and confirmation.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::api::{Api, Route};
use super::locate::Connection;
use crate::cli::output::{self, Column, members, plain};
use crate::cli::{Exit, Failure};

/// The most that the API gives or takes at a time.
pub(super) const PAGE: u64 = 1_000;

#[derive(clap::Args)]
pub(in crate::cli) struct Flags {
    /// Print JSON, with every field that the API gives
    #[arg(long, global = true)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) connection: Connection,
}

#[derive(Clone, Copy, clap::Args)]
pub(in crate::cli) struct Limit {
    /// Show at most this many
    #[arg(long, short = 'n', value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// Show them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl Limit {
    pub const NONE: Self = Self { limit: 0, all: true };
}

#[derive(Clone, Copy, clap::Args)]
pub(in crate::cli) struct Consent {
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// `deed` completes "This would …".
    pub fn obtain(self, deed: &str) -> Result<(), Failure> {
        if self.yes {
            return Ok(());
        } else if !io::stdin().is_terminal() {
            return Err(Exit::Usage.because(format!("this would {deed}; add --yes to go ahead")));
        }
        write!(io::stderr(), "This would {}. Go ahead? [y/N] ", plain(deed))?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        match answer.trim().to_ascii_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Exit::Failed.because("nothing was changed")),
        }
    }
}

pub(super) struct Context {
    pub api: Api,
    pub json: bool,
}

impl Context {
    pub async fn open(Flags { json, connection }: Flags) -> Result<Self, Failure> {
        Ok(Self { api: connection.open().await?, json })
    }

    /// Prints the value itself, or what `text` makes of it.
    pub fn show(&self, value: &Value, text: impl FnOnce(&Value) -> String) -> Result<(), Failure> {
        output::print(&if self.json { output::json(value, true) } else { text(value) })
    }

    /// Reports a change in a sentence, or with `--json` by the API's answer.
    pub fn done(&self, answer: &Value, sentence: &str) -> Result<(), Failure> {
        let answer = if answer.is_null() { &Value::Object(Default::default()) } else { answer };
        self.show(answer, |_| plain(sentence))
    }

    /// Reads a list page by page. Returns its members, and how many there are in all.
    pub async fn collect(&self, route: &Route, limit: Limit) -> Result<(Vec<Value>, u64), Failure> {
        let wanted = if limit.all { u64::MAX } else { limit.limit };
        let (mut items, mut start, bar) = (Vec::new(), None, progress("reading", 0));
        let mut told = HashSet::new();
        loop {
            let room = (wanted - items.len() as u64).min(PAGE);
            let mut page =
                self.api.get(&route.clone().with("start", start).with("limit", Some(room))).await?;
            items.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            for node in
                members(&page["unanswered"]).iter().filter(|node| told.insert(node["node"].to_string()))
            {
                let (name, cause) = (&node["node"], output::text(&node["cause"]));
                writeln!(
                    io::stderr(),
                    "{}",
                    plain(&format!("the part of the node {name} is missing: {cause}"))
                )?;
            }
            let total = page["total"].as_u64().unwrap_or(0);
            start = page["next"].as_u64();
            if start.is_none() || items.len() as u64 >= wanted {
                return Ok((items, total));
            }
            bar.set_length(total.min(wanted));
            bar.set_position(items.len() as u64);
        }
    }

    /// A list over all channels, or over one.
    pub async fn list_across(
        &self,
        list: &str,
        channel: Option<String>,
        narrow: impl FnOnce(Route) -> Route,
        limit: Limit,
        columns: &[Column],
    ) -> Result<(), Failure> {
        self.list(&narrow(Route::to(&[list]).with("channel", channel)), limit, columns).await
    }

    pub async fn list(&self, route: &Route, limit: Limit, columns: &[Column]) -> Result<(), Failure> {
        let (items, total) = self.collect(route, limit).await?;
        let shown = items.len() as u64;
        self.show(&items.into(), |items| output::table(items, columns))?;
        if shown < total && !limit.all {
            writeln!(io::stderr(), "{shown} of {total} shown; --all shows the rest")?;
        }
        Ok(())
    }
}

/// Drawn on standard error if that is a terminal, from its first step until it is dropped.
pub(super) fn progress(work: &'static str, steps: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {eta}").expect("the template is valid");
    ProgressBar::new(steps).with_style(style).with_message(work)
}

/// For a wait of unknown length.
pub(super) fn spinner(work: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(work);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}
