//! `cosnotify dead-letter`.

use hyper::Method;
use serde_json::{Value, json};

use super::api::Route;
use super::channel::contents;
use super::context::{Consent, Context, Limit, PAGE, progress};
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{Column, fields, members};
use crate::cli::{Exit, Failure};

/// Why a replay leaves letters where they are.
const OBSTACLES: [(&str, &str); 3] = [
    ("no_consumer", "their consumer is gone (--to names another)"),
    ("no_room", "there is no room for them in a queue or on the disk"),
    ("unreadable", "their events are no longer in the store"),
];

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Verb {
    /// List a channel's dead letters, the oldest first
    List {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show one dead letter
    Show {
        /// A channel's name or id
        channel: String,
        /// Its id
        id: u64,
    },
    /// Send dead letters again, to the consumer that missed them or has its client id now
    Replay {
        #[command(flatten)]
        letters: Letters,
        /// Send them to this consumer instead
        #[arg(long, value_name = "CLIENT")]
        to: Option<String>,
        /// Send them to every consumer whose filters pass them, also to those that have had them
        #[arg(long, conflicts_with = "to")]
        to_everybody: bool,
    },
    /// Forget dead letters for good
    Discard {
        #[command(flatten)]
        letters: Letters,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct Selection {
    /// A channel's name or id
    channel: String,
    /// Only those that this consumer missed, by its name or id
    #[arg(long)]
    client: Option<String>,
    /// Only those with this reason, such as expired, overflow, teardown or rejected
    #[arg(long)]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Letters {
    #[command(flatten)]
    selection: Selection,
    /// Their ids
    #[arg(value_name = "ID", conflicts_with_all = ["all", "client", "reason"])]
    #[arg(required_unless_present_any = ["all", "client", "reason"])]
    ids: Vec<u64>,
    /// Every dead letter of the channel
    #[arg(long)]
    all: bool,
}

const COLUMNS: &[Column] = &[
    ("ID", At("/id")),
    ("TIME", At("/at")),
    ("REASON", At("/reason")),
    ("CLIENT", At("/client")),
    ("NAME", At("/client_name")),
    ("SOURCE", At("/source")),
    ("TYPE", At("/event/type")),
    ("DATA", By(|letter| contents(&letter["event"]))),
];

fn route(channel: &str) -> Route {
    Route::channel(channel).then("dead-letters")
}

impl Selection {
    fn route(&self) -> Route {
        route(&self.channel).with("client", self.client.as_ref()).with("reason", self.reason.as_ref())
    }
}

impl Letters {
    async fn count(&self, context: &Context) -> Result<u64, Failure> {
        if !self.ids.is_empty() {
            return Ok(self.ids.len() as u64);
        }
        let route = self.selection.route().with("contents", Some(false)).with("limit", Some(1));
        Ok(context.api.get(&route).await?["total"].as_u64().unwrap_or(0))
    }

    /// Up to `limit` of them from `start` on, and where the next begin.
    async fn page(
        &self,
        context: &Context,
        start: u64,
        limit: u64,
    ) -> Result<(Vec<u64>, Option<u64>), Failure> {
        if !self.ids.is_empty() {
            return Ok((self.ids[start as usize..][..limit as usize].into(), Some(start + limit)));
        }
        let route = self.selection.route().with("contents", Some(false));
        let page = context.api.get(&route.with("start", Some(start)).with("limit", Some(limit))).await?;
        Ok((
            members(&page["items"]).iter().filter_map(|letter| letter["id"].as_u64()).collect(),
            page["next"].as_u64(),
        ))
    }

    /// Sends the request for the first `count`, so that a letter which dies again does not go round for ever.
    /// Returns the sums of the answers.
    async fn apply(
        &self,
        context: &Context,
        verb: &'static str,
        count: u64,
        mut request: Value,
    ) -> Result<Value, Failure> {
        let (route, bar) = (route(&self.selection.channel).then(verb), progress(verb, count));
        let (done, mut next) = (format!("{verb}ed"), Some(0));
        let mut sums = json!({ &done: 0 });
        while let Some(start) = next.filter(|_| bar.position() < count) {
            let ids;
            (ids, next) = self.page(context, start, PAGE.min(count - bar.position())).await?;
            request["ids"] = json!(ids);
            let answer = context.api.call(Method::POST, &route, request.clone()).await;
            let answer = answer.map_err(|failure| match &sums[&done] {
                none if none == 0 => failure,
                some => failure
                    .exit
                    .because(format!("{}; at least {some} were {done} before that", failure.message)),
            })?;
            let answer = if answer.is_null() { json!({ &done: ids.len() }) } else { answer };
            for (name, more) in answer.as_object().into_iter().flatten() {
                sums[name] = (sums[name].as_u64().unwrap_or(0) + more.as_u64().unwrap_or(0)).into();
            }
            bar.inc(ids.len() as u64);
        }
        drop(bar);
        context.done(&sums, &format!("{done} {} dead letters", sums[&done])).map(|()| sums)
    }
}

impl Verb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::List { selection, limit } => context.list(&selection.route(), limit, COLUMNS).await,
            Self::Show { channel, id } => context
                .show(&context.api.get(&route(&channel).then(id)).await?, |letter| fields(letter, COLUMNS)),
            Self::Replay { letters, to, to_everybody } => {
                let request = json!({ "to": to, "to_everybody": to_everybody });
                let sums = letters.apply(context, "replay", letters.count(context).await?, request).await?;
                let kept = OBSTACLES.iter().filter(|(name, _)| sums[name].as_u64() > Some(0));
                let kept: Vec<_> =
                    kept.map(|(name, why)| format!("{} are kept, since {why}", sums[name])).collect();
                if kept.is_empty() { Ok(()) } else { Err(Exit::Failed.because(kept.join("; "))) }
            }
            Self::Discard { letters, consent } => {
                let count = letters.count(context).await?;
                consent.obtain(&format!("discard {count} dead letters for good"))?;
                letters.apply(context, "discard", count, json!({})).await.map(drop)
            }
        }
    }
}
