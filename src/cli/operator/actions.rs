//! `cosnotify action`.

use super::api::Route;
use super::context::{Context, Limit};
use crate::cli::Failure;
use crate::cli::output::Cell::At;
use crate::cli::output::Column;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Verb {
    /// List what operators have done, the newest first
    List {
        /// A channel's name or id [default: all]
        channel: Option<String>,
        /// Part of the user, the action, the object, the detail or the outcome
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
}

const ACTION: &[Column] = &[
    ("TIME", At("/at")),
    ("NODE", At("/node")),
    ("USER", At("/user")),
    ("ACTION", At("/action")),
    ("CHANNEL", At("/channel_name")),
    ("OBJECT", At("/object")),
    ("DETAIL", At("/detail")),
    ("OUTCOME", At("/outcome")),
];

impl Verb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let Self::List { channel, search, limit } = self;
        context
            .list(&Route::to(&["actions"]).with("channel", channel).with("search", search), limit, ACTION)
            .await
    }
}
