//! `cosnotify dead-letter`.

use hyper::Method;
use serde_json::json;

use super::api::Route;
use super::channel::contents;
use super::context::{Consent, Context, Limit, progress};
use crate::cli::Failure;
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{Column, fields};

/// A step of the progress bar.
const BATCH: usize = 100;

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
    /// Send dead letters again, to the consumer that missed them or, if that is gone, to all that want them
    Replay {
        #[command(flatten)]
        letters: Letters,
        /// Send them to this consumer instead
        #[arg(long, value_name = "CLIENT")]
        to: Option<String>,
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
    super::channel::route(channel).then("dead-letters")
}

impl Selection {
    fn route(&self) -> Route {
        route(&self.channel).with("client", self.client.as_ref()).with("reason", self.reason.as_ref())
    }
}

impl Letters {
    /// They are listed first, so that a letter which dies again during the replay does not go round for ever.
    async fn ids(&self, context: &Context) -> Result<Vec<u64>, Failure> {
        if !self.ids.is_empty() {
            return Ok(self.ids.clone());
        }
        let (letters, _) =
            context.collect(&self.selection.route().with("contents", Some(false)), Limit::NONE).await?;
        Ok(letters.iter().filter_map(|letter| letter["id"].as_u64()).collect())
    }

    async fn apply(
        &self,
        context: &Context,
        verb: &'static str,
        ids: &[u64],
        to: Option<String>,
    ) -> Result<(), Failure> {
        let (route, bar) = (route(&self.selection.channel).then(verb), progress(verb, ids.len() as u64));
        for batch in ids.chunks(BATCH) {
            let answer = context.api.call(Method::POST, &route, json!({ "ids": batch, "to": to })).await;
            answer.map_err(|failure| match bar.position() {
                0 => failure,
                done => failure
                    .exit
                    .because(format!("{}; at least {done} were {verb}ed before that", failure.message)),
            })?;
            bar.inc(batch.len() as u64);
        }
        drop(bar);
        context
            .done(&json!({ format!("{verb}ed"): ids.len() }), &format!("{verb}ed {} dead letters", ids.len()))
    }
}

impl Verb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::List { selection, limit } => context.list(&selection.route(), limit, COLUMNS).await,
            Self::Show { channel, id } => context
                .show(&context.api.get(&route(&channel).then(id)).await?, |letter| fields(letter, COLUMNS)),
            Self::Replay { letters, to } => {
                letters.apply(context, "replay", &letters.ids(context).await?, to).await
            }
            Self::Discard { letters, consent } => {
                let ids = letters.ids(context).await?;
                consent.obtain(&format!("discard {} dead letters for good", ids.len()))?;
                letters.apply(context, "discard", &ids, None).await
            }
        }
    }
}
