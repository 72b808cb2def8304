//! `cosnotify group`, and what `cosnotify type` has in common with it.

use hyper::Method;
use serde_json::{Value, json};

use super::api::Route;
use super::context::{Consent, Context, Limit};
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{Column, field, fields};
use crate::cli::{Exit, Failure};
use crate::model::written::LifeCycleName;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum GroupVerb {
    /// List the client groups
    List(Limit),
    /// Show one group
    Show {
        /// Its name
        name: String,
    },
    /// Create a group
    Create {
        #[command(flatten)]
        entry: NewEntry,
        /// What becomes of a client when its last session ends
        #[arg(long, value_enum)]
        life_cycle: LifeCycleName,
        /// The types that its clients may publish [default: all]
        #[arg(long, value_name = "PATTERN", value_delimiter = ',', num_args = 0..)]
        publish: Option<Vec<String>>,
        /// The types that its clients may subscribe to [default: all]
        #[arg(long, value_name = "PATTERN", value_delimiter = ',', num_args = 0..)]
        subscribe: Option<Vec<String>>,
        /// The users who may join [default: everybody]
        #[arg(long, value_name = "USER", value_delimiter = ',')]
        members: Option<Vec<String>>,
        /// How long a client may stay away [default: for ever]
        #[arg(long, value_name = "DURATION")]
        max_reconnect_duration: Option<String>,
    },
    /// Remove a group, so that nobody can connect in it; a built-in one goes back to its defaults
    Destroy(OldEntry),
}

#[derive(clap::Args)]
pub(in crate::cli) struct NewEntry {
    /// Its name
    name: String,
    /// Replace one of that name
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Args)]
pub(in crate::cli) struct OldEntry {
    /// Its name
    name: String,
    #[command(flatten)]
    consent: Consent,
}

/// One of the two lists of declarations.
pub(super) struct Catalog {
    pub noun: &'static str,
    pub columns: &'static [Column],
}

const GROUPS: Catalog = Catalog {
    noun: "group",
    columns: &[
        ("NAME", At("/name")),
        ("LIFE CYCLE", At("/life_cycle")),
        ("PUBLISH", At("/publish")),
        ("SUBSCRIBE", At("/subscribe")),
        (
            "MEMBERS",
            By(|one| if one["members"].is_null() { "everybody".into() } else { field(one, "/members") }),
        ),
        ("MAY STAY AWAY", At("/max_reconnect_duration")),
    ],
};

impl Catalog {
    pub fn route(&self) -> Route {
        Route::to(&[&format!("{}s", self.noun)])
    }

    async fn show(&self, context: &Context, name: &str) -> Result<(), Failure> {
        context.show(&context.api.get(&self.route().then(name)).await?, |one| fields(one, self.columns))
    }

    pub async fn create(
        &self,
        context: &Context,
        NewEntry { name, replace }: NewEntry,
        settings: Value,
    ) -> Result<(), Failure> {
        let (route, noun) = (self.route().then(&name), self.noun);
        match context.api.get(&route).await {
            Ok(_) if !replace => {
                return Err(
                    Exit::Failed.because(format!("the {noun} {name:?} exists; --replace replaces it"))
                );
            }
            Err(failure) if failure.exit != Exit::NotFound => return Err(failure),
            _ => {}
        }
        context.done(
            &context.api.call(Method::PUT, &route, settings).await?,
            &format!("declared the {noun} {name:?}"),
        )
    }

    pub async fn destroy(
        &self,
        context: &Context,
        OldEntry { name, consent }: OldEntry,
    ) -> Result<(), Failure> {
        let (route, what) = (self.route().then(&name), format!("the {} {name:?}", self.noun));
        context.api.get(&route).await?;
        consent.obtain(&format!("remove {what}"))?;
        context
            .done(&context.api.call(Method::DELETE, &route, Value::Null).await?, &format!("removed {what}"))
    }
}

impl GroupVerb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::List(limit) => context.list(&GROUPS.route(), limit, GROUPS.columns).await,
            Self::Show { name } => GROUPS.show(context, &name).await,
            Self::Create { entry, life_cycle, publish, subscribe, members, max_reconnect_duration } => {
                let settings = json!({
                    "life_cycle": life_cycle, "publish": publish, "subscribe": subscribe, "members": members,
                    "max_reconnect_duration": max_reconnect_duration,
                });
                GROUPS.create(context, entry, settings).await
            }
            Self::Destroy(entry) => GROUPS.destroy(context, entry).await,
        }
    }
}
