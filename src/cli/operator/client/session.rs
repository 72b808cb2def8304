//! `cosnotify session`.

use hyper::Method;
use serde_json::Value;

use super::Which;
use crate::cli::Failure;
use crate::cli::operator::context::{Consent, Context, Limit};
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{Column, channel_of};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum SessionVerb {
    /// List the open sessions, with their addresses
    List {
        /// A channel's name or id [default: all]
        channel: Option<String>,
        /// Part of the client's id, name, application, group, owner or address
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// End one session by force; what it had not acknowledged is delivered again
    Disconnect {
        #[command(flatten)]
        which: Which,
        /// Its number
        session: u64,
        #[command(flatten)]
        consent: Consent,
    },
}

/// The first three say whose session it is.
pub(super) const COLUMNS: &[Column] = &[
    ("NODE", At("/node")),
    ("CHANNEL", By(channel_of)),
    ("CLIENT", At("/client")),
    ("NAME", At("/client_name")),
    ("SESSION", At("/id")),
    ("SERVICE", At("/service")),
    ("ADDRESS", At("/address")),
    ("FLOW", At("/flow")),
    ("AGE", At("/age_seconds")),
    ("IN FLIGHT", At("/in_flight")),
    ("TIME LEFT", At("/left_seconds")),
];

impl SessionVerb {
    pub(in crate::cli::operator) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::List { channel, search, limit } => {
                context
                    .list_across("sessions", channel, |route| route.with("search", search), limit, COLUMNS)
                    .await
            }
            Self::Disconnect { which, session, consent } => {
                let name = format!("session {session} of the client {:?}", which.client);
                consent.obtain(&format!(
                    "end {name}, and destroy the client too unless it is durable or has another"
                ))?;
                let route = which.route().then("sessions").then(session);
                context.done(
                    &context.api.call(Method::DELETE, &route, Value::Null).await?,
                    &format!("ended {name}"),
                )
            }
        }
    }
}
