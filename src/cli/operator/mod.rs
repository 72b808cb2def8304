//! The operator's commands, noun then verb. Only `node` may use anything but the admin API.

mod actions;
mod api;
mod catalog;
mod channel;
mod client;
mod context;
mod dead_letter;
mod explain;
mod locate;
pub(super) mod node;
mod qos;
mod service;
mod types;
mod webhook;

pub(super) use self::api::Download;
use self::context::{Context, Flags};
pub(super) use self::locate::Connection;
use super::Failure;
use super::runtime::block_on;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the running service at a glance
    Status(Flags),
    /// Print a link that opens the web console, logged in
    Console(Flags),
    /// List, create, name, move, destroy or tap channels, and delete what they remember
    #[command(alias = "channels")]
    Channel(Noun<channel::Verb>),
    /// List or destroy a channel's admins
    #[command(alias = "admins")]
    Admin(Noun<channel::AdminVerb>),
    /// Examine, suspend or disconnect CORBA and native clients, and explain what they get
    #[command(aliases = ["clients", "proxy"])]
    Client(Noun<client::Verb>),
    /// List or disconnect the sessions of native and HTTP clients
    #[command(alias = "sessions")]
    Session(Noun<client::SessionVerb>),
    /// List, create or destroy consumers that the service posts events to
    #[command(alias = "webhooks")]
    Webhook(Noun<webhook::Verb>),
    /// Get or set QoS on a live channel, admin or client
    Qos(Noun<qos::Verb>),
    /// Show which clients have gone, and why
    #[command(alias = "teardowns")]
    Teardown(Noun<service::TeardownVerb>),
    /// Show what operators have done
    #[command(alias = "actions")]
    Action(Noun<actions::Verb>),
    /// Read, replay or discard persistent events that a consumer did not get
    #[command(alias = "dead-letters")]
    DeadLetter(Noun<dead_letter::Verb>),
    /// List, create or destroy client groups
    #[command(alias = "groups")]
    Group(Noun<catalog::GroupVerb>),
    /// Declare document types, and give them the shapes of IDL types
    #[command(alias = "types")]
    Type(Noun<types::Verb>),
    /// List the connection services, or reload their users and rules
    #[command(alias = "services")]
    Service(Noun<service::Verb>),
}

#[derive(clap::Args)]
pub(super) struct Noun<V: clap::Subcommand> {
    #[command(subcommand)]
    verb: V,
    #[command(flatten)]
    flags: Flags,
}

impl Command {
    pub fn run(self) -> Result<(), Failure> {
        block_on(async {
            match self {
                Self::Status(flags) => service::status(&Context::open(flags).await?).await,
                Self::Console(flags) => service::console(&Context::open(flags).await?).await,
                Self::Channel(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::Admin(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::Client(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::Session(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::Webhook(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::Qos(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::Teardown(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::Action(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::DeadLetter(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::Group(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
                Self::Type(Noun { verb, flags }) => verb.run(flags).await,
                Self::Service(Noun { verb, flags }) => verb.run(&Context::open(flags).await?).await,
            }
        })
    }
}
