//! The service as a whole: its status, its console, its connection services and its teardowns.

use std::io::{self, Write};

use hyper::Method;
use serde_json::{Value, json};

use super::api::Route;
use super::channel::LOAD;
use super::context::{Context, Limit};
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{Column, channel_of, counts, fields, members, text};
use crate::cli::{Exit, Failure};

const STATUS: &[Column] = &[
    ("Version", At("/version")),
    ("Node", At("/node")),
    ("Nodes", By(|status| of_nodes(&status["nodes"], |one| format!("channels {}", one["channels"])))),
    ("No answer from", By(|status| of_nodes(&status["unanswered"], |one| text(&one["cause"])))),
    ("Up for", At("/uptime_seconds")),
    ("Store failure", At("/store_failure")),
    (
        "Disk shortage",
        By(|status| Vec::from_iter(members(&status["disk_shortages"]).iter().map(text)).join(". ")),
    ),
    ("Memory in use", At("/memory_bytes")),
    ("Memory ceiling", At("/max_memory_bytes")),
    ("Teardowns", By(|status| counts(&status["teardowns"]))),
    ("Channels", At("/channels")),
];

fn of_nodes(nodes: &Value, remark: fn(&Value) -> String) -> String {
    Vec::from_iter(members(nodes).iter().map(|one| format!("{} ({})", text(&one["node"]), remark(one))))
        .join(", ")
}

pub(super) async fn status(context: &Context) -> Result<(), Failure> {
    context.show(&context.api.get(&Route::to(&["status"])).await?, |status| {
        fields(status, &[STATUS, LOAD].concat())
    })
}

pub(super) async fn console(context: &Context) -> Result<(), Failure> {
    let ticket = context.api.call(Method::POST, &Route::to(&["console", "ticket"]), Value::Null).await?;
    let (url, life) =
        (format!("{}/#login={}", context.api.url(), text(&ticket["token"])), &ticket["life_seconds"]);
    context.done(&json!({ "url": url, "life_seconds": life }), &url)?;
    let minutes = life.as_u64().unwrap_or(0) / 60;
    Ok(writeln!(io::stderr(), "The link logs one browser in, and is good for {minutes} minutes.")?)
}

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Verb {
    /// List the services that run, with their connections and threads
    List,
    /// Show one service
    Show {
        /// Its name, such as iiop
        name: String,
    },
    /// Read users and access rules from the configuration file again
    Reload,
}

const SERVICE: &[Column] = &[
    ("NODE", At("/node")),
    ("NAME", At("/name")),
    ("ADDRESS", At("/address")),
    ("CONNECTIONS", At("/connections")),
    ("LIMIT", At("/max_connections")),
    ("REFUSED", At("/refused")),
    ("THREADS", At("/threads")),
    ("MODEL", At("/thread_model")),
];

impl Verb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let services = Route::to(&["services"]);
        match self {
            Self::List => context.list(&services, Limit::NONE, SERVICE).await,
            Self::Show { name } => {
                let (mut found, _) = context.collect(&services, Limit::NONE).await?;
                found.retain(|service| service["name"] == *name);
                let missing =
                    format!("no service {name:?} runs; `cosnotify service list` shows those that do");
                let first = found.first().ok_or(Exit::NotFound.because(missing))?;
                // In a cluster each node has one. The JSON stays one object, and `list` gives them all.
                context.show(first, |_| {
                    Vec::from_iter(found.iter().map(|one| fields(one, SERVICE))).join("\n\n")
                })
            }
            Self::Reload => {
                let answer = context.api.call(Method::POST, &Route::to(&["reload"]), Value::Null).await?;
                context.done(&answer, "reloaded the users and rules")
            }
        }
    }
}

#[derive(clap::Subcommand)]
pub(in crate::cli) enum TeardownVerb {
    /// List recent teardowns, the newest first
    List {
        /// A channel's name or id [default: all]
        channel: Option<String>,
        /// Such as inactivity or delivery_failed; unasked stands for all but client_request
        #[arg(long)]
        reason: Option<String>,
        /// Part of the client's id, name or address, or of the last error
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
}

const TEARDOWN: &[Column] = &[
    ("TIME", At("/at")),
    ("NODE", At("/node")),
    ("CHANNEL", By(channel_of)),
    ("CLIENT", At("/client")),
    ("NAME", At("/client_name")),
    ("ROLE", At("/role")),
    ("REASON", At("/reason")),
    ("PEER", At("/peer")),
    ("ATTEMPTS", At("/attempts")),
    ("LAST ERROR", At("/last_error")),
    ("LOST", At("/lost")),
];

impl TeardownVerb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let Self::List { channel, reason, search, limit } = self;
        let narrow = |route: Route| route.with("reason", reason).with("search", search);
        context.list_across("teardowns", channel, narrow, limit, TEARDOWN).await
    }
}
