//! `cosnotify client`.

mod describe;
mod session;

use hyper::Method;
use serde_json::{Value, json};

pub(super) use self::describe::{LIST, holdings};
pub(in crate::cli) use self::session::SessionVerb;
use super::api::Route;
use super::context::{Consent, Context, Limit, spinner};
use super::explain::Sample;
use super::qos::{Assignment, properties};
use crate::cli::Failure;
use crate::cli::output::field;
use crate::cli::period::Period;
use crate::model::written::SharingName;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Verb {
    /// List clients, with the retries and countdowns that are under way
    List(Selection),
    /// Show one client, with its sessions, subscriptions and filters
    Show(Which),
    /// Create a durable consumer, which queues events until its program first connects
    Create(NewClient),
    /// Destroy a client with its queue, whatever its life cycle
    Destroy(Consented),
    /// Destroy a CORBA client's proxy, or end a native client's sessions; a durable state stays
    Disconnect(Consented),
    /// Hold a consumer's events in its queue, or stop polling a pull supplier
    Suspend(Which),
    /// End a suspension
    Resume(Which),
    /// Show the events in a consumer's queue, without taking them
    Browse {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        limit: Limit,
    },
    /// Drop the events in a consumer's queue
    Purge(Consented),
    /// Move the event that holds a consumer up to the dead letters
    Skip(Which),
    /// Send a consumer a period of its channel's history, or with --since state the current state
    Replay {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        period: Period,
    },
    /// Show why a client would or would not get an event
    Explain {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        sample: Sample,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct Which {
    /// A channel's name or id
    channel: String,
    /// A client's name, or its id: c0.7 is proxy 7 of consumer admin 0, and s0.7 that of supplier admin 0
    client: String,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Consented {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Selection {
    /// A channel's name or id [default: all]
    channel: Option<String>,
    /// Only those of this admin, such as c0
    #[arg(long, requires = "channel")]
    admin: Option<String>,
    /// Only one side
    #[arg(long, value_parser = ["consumer", "supplier"])]
    role: Option<String>,
    /// Only those in this state
    #[arg(long, value_parser = ["active", "retrying", "suspended", "away", "unconnected"])]
    state: Option<String>,
    /// Part of an id, name, application, group, owner, kind or address
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// What comes first: the oldest, the longest queue, the most lost events, or those in trouble
    #[arg(long, value_parser = ["age", "queued", "lost", "attention"])]
    sort: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

#[derive(clap::Args)]
pub(in crate::cli) struct NewClient {
    /// A channel's name or id
    channel: String,
    /// The client id under which the program will connect
    name: String,
    /// QoS
    #[arg(value_name = "PROPERTY=VALUE")]
    qos: Vec<Assignment>,
    /// Subscribe to this type; may be repeated [default: all]
    #[arg(long = "type", short = 't', value_name = "DOMAIN/TYPE")]
    types: Vec<String>,
    /// A constraint that events must also meet
    #[arg(long, short, value_name = "EXPR")]
    filter: Option<String>,
    /// A group whose life cycle is explicit destroy [default: durable]
    #[arg(long)]
    group: Option<String>,
    /// The only user who may connect
    #[arg(long, value_name = "USER")]
    owner: Option<String>,
    /// How its sessions share the queue
    #[arg(long, value_enum, default_value_t)]
    sharing: SharingName,
}

fn clients(channel: &str) -> Route {
    Route::channel(channel).then("clients")
}

impl Which {
    fn route(&self) -> Route {
        clients(&self.channel).then(&self.client)
    }

    async fn post(&self, context: &Context, action: &str, report: &str) -> Result<(), Failure> {
        let answer = context.api.call(Method::POST, &self.route().then(action), Value::Null).await?;
        context.done(&answer, &format!("{report} the client {:?}", self.client))
    }
}

impl Consented {
    /// Returns the route of the very client that was asked about, even if another takes its name meanwhile.
    async fn confirm(&self, context: &Context, deed: fn(&Value) -> &'static str) -> Result<Route, Failure> {
        let found = context.api.get(&self.which.route()).await?;
        let (name, role, held) = (&self.which.client, field(&found, "/role"), holdings(&found));
        self.consent.obtain(&format!("{} the {role} {name:?} ({held})", deed(&found)))?;
        Ok(clients(&self.which.channel).then(field(&found, "/id")))
    }
}

impl Verb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let api = &context.api;
        match self {
            Self::List(Selection { channel, admin, role, state, search, sort, limit }) => {
                let narrow = |route: Route| {
                    let route = route.with("admin", admin).with("role", role).with("state", state);
                    route.with("search", search).with("sort", sort)
                };
                context.list_across("clients", channel, narrow, limit, describe::LIST).await
            }
            Self::Show(which) => context.show(&api.get(&which.route()).await?, describe::detail),
            Self::Create(new) => new.create(context).await,
            Self::Destroy(target) => {
                let answer = api
                    .call(Method::DELETE, &target.confirm(context, |_| "destroy").await?, Value::Null)
                    .await?;
                context.done(&answer, &format!("destroyed the client {:?}", target.which.client))
            }
            Self::Disconnect(target) => {
                let deed = |found: &Value| match found["life_cycle"].as_str() {
                    Some("explicit_destroy") => "end the sessions of",
                    _ => "disconnect and destroy",
                };
                let route = target.confirm(context, deed).await?.then("disconnect");
                let answer = api.call(Method::POST, &route, Value::Null).await?;
                let fate = if answer["destroyed"] == true {
                    "it is gone"
                } else {
                    "its state stays, and goes on queueing"
                };
                context.done(&answer, &format!("disconnected the client {:?}; {fate}", target.which.client))
            }
            Self::Suspend(which) => which.post(context, "suspend", "suspended").await,
            Self::Resume(which) => which.post(context, "resume", "resumed").await,
            Self::Browse { which, limit } => {
                context.list(&which.route().then("queue"), limit, describe::QUEUE).await
            }
            Self::Purge(target) => {
                purge(context, &target.confirm(context, |_| "empty the queue of").await?).await
            }
            Self::Skip(which) => {
                let answer = api.call(Method::POST, &which.route().then("skip"), Value::Null).await?;
                let fate = match answer["dead_letter"].as_u64() {
                    Some(id) => format!("it is dead letter {id}"),
                    None => "it was volatile, and is not kept".to_owned(),
                };
                context.done(&answer, &format!("skipped an event of {} bytes; {fate}", answer["bytes"]))
            }
            Self::Replay { which, period } => {
                let (since, until) = period.resolve()?;
                let route =
                    which.route().then("replay").with("since", Some(since)).with("until", Some(until));
                let answer = api.call(Method::POST, &route, Value::Null).await?;
                context.done(&answer, &format!("the client {:?} gets those events next", which.client))
            }
            Self::Explain { which, sample } => sample.explain(context, &which.route().then("explain")).await,
        }
    }
}

async fn purge(context: &Context, client: &Route) -> Result<(), Failure> {
    let (queue, waiting) = (client.then("queue"), spinner("purging"));
    let answer = context.api.call(Method::DELETE, &queue, Value::Null).await?;
    drop(waiting);
    context.done(&answer, &format!("purged {} events", answer["purged"]))
}

impl NewClient {
    async fn create(self, context: &Context) -> Result<(), Failure> {
        let Self { channel, name, qos, mut types, filter, group, owner, sharing } = self;
        types.resize(types.len().max(1), String::new());
        let filter = filter.unwrap_or_default();
        let subscriptions: Vec<_> =
            types.iter().map(|one| json!({ "type": one, "filter": filter })).collect();
        let request = json!({
            "name": name, "group": group, "owner": owner, "sharing": sharing,
            "subscriptions": subscriptions, "qos": properties(qos),
        });
        let made = context.api.call(Method::POST, &clients(&channel), request).await?;
        context.done(&made, &format!("created the client {name:?}, with the id {}", field(&made, "/id")))
    }
}
