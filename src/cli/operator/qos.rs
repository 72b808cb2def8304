//! `cosnotify qos`.

use std::str::FromStr;

use hyper::Method;
use serde_json::{Map, Value, json};

use super::api::Route;
use super::context::Context;
use crate::cli::Failure;
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{Column, members, table};
use crate::model::written::Scalar;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Verb {
    /// Show the values in force, and where each was set
    Get(Object),
    /// Set values, all or none; they take effect at once
    Set {
        #[command(flatten)]
        object: Object,
        /// Such as ReconnectInterval=500ms, OrderPolicy=Fifo or DiskQuota=2GiB
        #[arg(value_name = "PROPERTY=VALUE", required = true)]
        qos: Vec<Assignment>,
        /// Also set them on the admins and clients that exist below it
        #[arg(long, short)]
        recursive: bool,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct Object {
    /// A channel's name or id
    channel: String,
    /// One of its admins, such as c0, in place of the channel
    #[arg(long, conflicts_with = "client")]
    admin: Option<String>,
    /// One of its clients, by id or name, in place of the channel
    #[arg(long, alias = "proxy")]
    client: Option<String>,
}

impl Object {
    fn route(self) -> Route {
        let channel = Route::channel(&self.channel);
        match (self.admin, self.client) {
            (Some(admin), _) => channel.then("admins").then(admin),
            (_, Some(client)) => channel.then("clients").then(client),
            _ => channel,
        }
        .then("qos")
    }
}

/// A property by its proper name, and its value as it was written.
#[derive(Clone)]
pub(in crate::cli) struct Assignment(String, String);

impl FromStr for Assignment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) =
            text.split_once('=').ok_or("expected PROPERTY=VALUE; `cosnotify qos get` lists them")?;
        let known = Scalar(value.to_owned())
            .setting(name.trim())
            .map_err(|cause| format!("{cause}; see `cosnotify qos get`"))?;
        Ok(Self(known.name, value.to_owned()))
    }
}

pub(super) fn properties(assignments: Vec<Assignment>) -> Map<String, Value> {
    assignments.into_iter().map(|Assignment(name, value)| (name, value.into())).collect()
}

const COLUMNS: &[Column] = &[
    ("PROPERTY", At("/name")),
    ("VALUE", At("/text")),
    ("IN 100 NS", By(|one| if one["kind"] == "duration" { one["value"].to_string() } else { String::new() })),
    ("SET ON", At("/set_on")),
];

impl Verb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::Get(object) => {
                context.show(&context.api.get(&object.route()).await?, |all| table(all, COLUMNS))
            }
            Self::Set { object, qos, recursive } => {
                let qos = properties(qos);
                let change = json!({ "qos": qos, "recursive": recursive });
                let all = context.api.call(Method::PATCH, &object.route(), change).await?;
                let was_set = |one: &&Value| one["name"].as_str().is_some_and(|name| qos.contains_key(name));
                context
                    .show(&members(&all).iter().filter(was_set).cloned().collect(), |set| table(set, COLUMNS))
            }
        }
    }
}
