//! `cosnotify channel` and `cosnotify admin`.

use std::io::{self, Write};

use hyper::Method;
use serde_json::{Value, json};

use super::api::Route;
use super::context::{Consent, Context, Limit, spinner};
use super::qos::{Assignment, properties};
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{self, Column, counts, field, fields, plain};
use crate::cli::period::Period;
use crate::cli::{Exit, Failure};
use crate::model::StartFrom;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Verb {
    /// List the channels
    List {
        /// Part of a name
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show one channel
    Show {
        /// A channel's name or id
        channel: String,
    },
    /// Create a channel, which is persistent unless ConnectionReliability=BestEffort
    Create {
        /// Its name, which may not be a number
        name: String,
        /// QoS and admin properties
        #[arg(value_name = "PROPERTY=VALUE")]
        qos: Vec<Assignment>,
    },
    /// Name a channel that has no name, such as one that a CORBA client created
    Name {
        /// The channel's id
        channel: String,
        /// Its name from now on, which may not be a number
        name: String,
    },
    /// Move a channel to a node of the cluster, and pin it there
    Move {
        /// A channel's name or id
        channel: String,
        /// The node's name
        node: String,
        /// Move it even if that ends best-effort clients, events or the channel itself
        #[arg(long)]
        force: bool,
    },
    /// Let the cluster move a channel again to even out the load
    Unpin {
        /// A channel's name or id
        channel: String,
    },
    /// Destroy a channel with its clients, events and dead letters
    Destroy {
        /// A channel's name or id
        channel: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete events from a channel's history; they stay in queues and in the state
    DeleteHistory {
        #[command(flatten)]
        period: Period,
        #[command(flatten)]
        deletion: Deletion,
    },
    /// Delete keys from a channel's current state
    DeleteState(Deletion),
    /// Print events as they arrive, without being a consumer or holding anyone up
    Tap {
        /// A channel's name or id
        channel: String,
        /// Only events of this type; * stands for anything
        #[arg(long = "type", short = 't', value_name = "DOMAIN/TYPE")]
        event_type: Option<String>,
        /// Only events that meet this constraint
        #[arg(long, short, value_name = "EXPR")]
        filter: Option<String>,
        /// Stop after this many
        #[arg(long, short = 'n', value_name = "N")]
        count: Option<u64>,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct Deletion {
    /// A channel's name or id
    channel: String,
    /// Only events of this type; * stands for anything
    #[arg(long = "type", short = 't', value_name = "DOMAIN/TYPE")]
    event_type: Option<String>,
    /// Only events that meet this constraint, such as '$source == 7'
    #[arg(long, short, value_name = "EXPR")]
    filter: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

impl Deletion {
    async fn run(
        self,
        context: &Context,
        what: &str,
        period: Option<(StartFrom, StartFrom)>,
    ) -> Result<(), Failure> {
        let Self { channel, event_type, filter, consent } = self;
        let which =
            if event_type.is_some() || filter.is_some() { "the matching events" } else { "every event" };
        let when = period.map(|(since, until)| format!(" from {since} until {until}")).unwrap_or_default();
        consent.obtain(&format!("delete {which}{when} from the {what} of the channel {channel:?}"))?;
        let (since, until) = period.unzip();
        let route = Route::channel(&channel).then(what).with("since", since).with("until", until);
        let (route, waiting) = (route.with("type", event_type).with("filter", filter), spinner("deleting"));
        let answer = context.api.call(Method::DELETE, &route, Value::Null).await?;
        drop(waiting);
        context.done(&answer, &format!("deleted {} from the {what}", answer["deleted"]))
    }
}

const LIST: &[Column] = &[
    ("ID", At("/id")),
    ("NAME", At("/name")),
    ("NODE", At("/node")),
    ("STORES", At("/stores")),
    ("SUPPLIERS", At("/suppliers")),
    ("CONSUMERS", At("/consumers")),
    ("RECEIVED", At("/events/received")),
    ("DELIVERED", At("/events/delivered")),
    ("LOST", At("/events/lost")),
    ("BACKLOG", At("/backlog")),
    ("OLDEST", At("/oldest_event_age_seconds")),
    ("DEAD LETTERS", At("/dead_letters")),
];

const DETAIL: &[Column] = &[
    ("Id", At("/id")),
    ("Name", At("/name")),
    ("Node", At("/node")),
    ("Pinned", By(|row| if row["pinned"] == true { "yes".into() } else { String::new() })),
    ("Owner", At("/owner")),
    ("Created", At("/created")),
    ("Stores", At("/stores")),
];

const PAST: &[Column] = &[
    ("History events", At("/history_events")),
    ("History size", At("/history_bytes")),
    ("History since", At("/history_since")),
    ("State keys", At("/state_keys")),
    ("Without a key", At("/keyless_events")),
    ("Not logged", At("/unlogged_events")),
];

/// What a channel and the whole service have alike.
pub(super) const LOAD: &[Column] = &[
    ("Suppliers", At("/suppliers")),
    ("Consumers", At("/consumers")),
    ("Received", At("/events/received")),
    ("Refused", At("/events/refused")),
    ("Stopped", At("/events/stopped")),
    ("Delivered", At("/events/delivered")),
    ("Dropped", By(|row| counts(&row["events"]["dropped"]))),
    ("Backlog", At("/backlog")),
    ("Oldest event", At("/oldest_event_age_seconds")),
    ("In flight", At("/in_flight")),
    ("In memory", At("/backlog_memory_bytes")),
    ("On disk", At("/backlog_disk_bytes")),
    ("Dead letters", At("/dead_letters")),
];

impl Verb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let (api, all) = (&context.api, Route::to(&["channels"]));
        match self {
            Self::List { search, limit } => context.list(&all.with("search", search), limit, LIST).await,
            Self::Show { channel } => context.show(&api.get(&Route::channel(&channel)).await?, |one| {
                fields(one, &[DETAIL, LOAD, PAST].concat())
            }),
            Self::Create { name, qos } => {
                let made =
                    api.call(Method::POST, &all, json!({ "name": name, "qos": properties(qos) })).await?;
                context.done(&made, &format!("created the channel {name:?}, with the id {}", made["id"]))
            }
            Self::Name { channel, name } => {
                let named = api
                    .call(Method::PUT, &Route::channel(&channel).then("name"), json!({ "name": name }))
                    .await?;
                context.done(&named, &format!("the channel {} is now {name:?}", named["id"]))
            }
            Self::Move { channel, node, force } => {
                let (route, to) =
                    (Route::channel(&channel).then("node"), json!({ "node": node, "force": force }));
                let answer = api.call(Method::PUT, &route, to).await?;
                context.done(&answer, &format!("the channel {channel:?} is pinned to the node {node:?}"))
            }
            Self::Unpin { channel } => {
                let answer =
                    api.call(Method::DELETE, &Route::channel(&channel).then("node"), Value::Null).await?;
                context.done(&answer, &format!("the channel {channel:?} is placed by load"))
            }
            Self::Destroy { channel, consent } => {
                let found = api.get(&Route::channel(&channel)).await?;
                let [suppliers, consumers, backlog] =
                    ["suppliers", "consumers", "backlog"].map(|name| &found[name]);
                consent.obtain(&format!(
                    "destroy the channel {channel:?} \
                     (suppliers {suppliers}, consumers {consumers}, backlog {backlog})"
                ))?;
                let answer = api.call(Method::DELETE, &all.then(&found["id"]), Value::Null).await?;
                context.done(&answer, &format!("destroyed the channel {channel:?}"))
            }
            Self::DeleteHistory { period, deletion } => {
                deletion.run(context, "history", Some(period.resolve()?)).await
            }
            Self::DeleteState(deletion) => deletion.run(context, "state", None).await,
            Self::Tap { channel, event_type, filter, count } => {
                let route =
                    Route::channel(&channel).then("tap").with("type", event_type).with("filter", filter);
                tap(context, &route, count.unwrap_or(u64::MAX)).await
            }
        }
    }
}

async fn tap(context: &Context, route: &Route, mut wanted: u64) -> Result<(), Failure> {
    let (mut stream, mut unread) = (context.api.download(route).await?, Vec::new());
    writeln!(io::stderr(), "tapping; Ctrl-C ends it")?;
    while wanted > 0 {
        let ended = "the tap has ended with the channel, the service or the right to subscribe";
        let piece = stream.next().await?.ok_or_else(|| Exit::Failed.because(ended))?;
        let whole = piece.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| unread.len() + end + 1);
        unread.extend_from_slice(&piece);
        for line in serde_json::Deserializer::from_slice(&unread[..whole]).into_iter::<Value>() {
            let line = line.map_err(|error| Exit::Failed.because(error))?;
            if let Some(missed) = line.get("missed") {
                writeln!(io::stderr(), "the tap fell behind, and missed {missed} events")?;
            } else if wanted > 0 {
                wanted -= 1;
                output::print(&if context.json { output::json(&line, false) } else { tapped(&line) })?;
            }
        }
        unread.drain(..whole);
    }
    Ok(())
}

fn tapped(event: &Value) -> String {
    let supplier = if event["supplier_name"].is_null() { "/supplier" } else { "/supplier_name" };
    let head = ["/at", supplier, "/type"].map(|pointer| field(event, pointer));
    plain(&format!("{}  {}", head.join("  "), contents(event)))
}

/// All of an event but its type, on one line.
pub(super) fn contents(event: &Value) -> String {
    let labelled = |part| event.get(part).map(|value| format!("{part}={value}"));
    let parts = ["name", "header", "body", "undecodable"].into_iter().filter_map(labelled);
    event.get("data").map(Value::to_string).into_iter().chain(parts).collect::<Vec<_>>().join(" ")
}

#[derive(clap::Subcommand)]
pub(in crate::cli) enum AdminVerb {
    /// List a channel's admins: c0 is consumer admin 0, and s0 supplier admin 0
    List {
        /// A channel's name or id
        channel: String,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show one admin
    Show {
        /// A channel's name or id
        channel: String,
        /// An admin's id or name
        admin: String,
    },
    /// Destroy an admin with its clients
    Destroy {
        /// A channel's name or id
        channel: String,
        /// An admin's id or name
        admin: String,
        #[command(flatten)]
        consent: Consent,
    },
}

const ADMIN: &[Column] = &[
    ("ID", At("/id")),
    ("NAME", At("/name")),
    ("ROLE", At("/role")),
    ("OWNER", At("/owner")),
    ("OPERATOR", At("/operator")),
    ("FILTERS", At("/filters")),
    ("CLIENTS", At("/clients")),
];

impl AdminVerb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let (api, admins) = (&context.api, |channel: &str| Route::channel(channel).then("admins"));
        match self {
            Self::List { channel, limit } => context.list(&admins(&channel), limit, ADMIN).await,
            Self::Show { channel, admin } => {
                context.show(&api.get(&admins(&channel).then(admin)).await?, |one| fields(one, ADMIN))
            }
            Self::Destroy { channel, admin, consent } => {
                let found = api.get(&admins(&channel).then(admin)).await?;
                let id = field(&found, "/id");
                consent.obtain(&format!("destroy the admin {id} (clients {})", found["clients"]))?;
                let answer = api.call(Method::DELETE, &admins(&channel).then(&id), Value::Null).await?;
                context.done(&answer, &format!("destroyed the admin {id}"))
            }
        }
    }
}
