//! `cosnotify node`. It uses the admin API, or the database, which works while all nodes are down.

use std::time::{Duration, Instant};

use comfy_table::{Table, presets};
use hyper::Method;
use serde_json::{Value, json};

use super::api::Route;
use super::context::{Context, Flags, Limit};
use crate::cli::output::{self, members, plain, text};
use crate::cli::runtime::block_on;
use crate::cli::{Exit, Failure};
use crate::store::{CommandError, Directory, Location, NodeCommand};

const CHECK_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Go to the cluster's postgres:// URL and not to a node, unless --server names one
    #[arg(long, global = true, env = "COSNOTIFY_STORE", hide_env_values = true, value_name = "URL")]
    store: Option<String>,
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the nodes, and the channels that each one owns
    List,
    /// Move a node's channels to the others, and wait until it has none. Best-effort state on it is lost
    Drain {
        /// The node's name
        name: String,
        /// How long to wait
        #[arg(long, default_value = "60s", value_name = "DURATION")]
        timeout: humantime::Duration,
    },
    /// Let a drained node take channels again, as a restart does
    Resume {
        /// The node's name
        name: String,
    },
    /// Take a dead node off the list
    Forget {
        /// The node's name
        name: String,
    },
}

enum Cluster {
    Api(Context),
    Database(Box<Directory>),
}

impl Arguments {
    pub fn run(self) -> Result<(), Failure> {
        let Self { store, command, flags } = self;
        let as_json = flags.json;
        block_on(async {
            let cluster = match store.filter(|_| flags.connection.server.is_none()) {
                Some(url) => {
                    let location = Location::database(&url).map_err(|error| Exit::Usage.because(error))?;
                    Cluster::Database(location.directory().await?.into())
                }
                None => Cluster::Api(Context::open(flags).await?),
            };
            let sentence = match command {
                Command::List => {
                    let listed = cluster.list().await?;
                    return output::print(&if as_json {
                        output::json(&listed, false)
                    } else {
                        table(&listed)
                    });
                }
                Command::Drain { name, timeout } => {
                    cluster.drain(&name, *timeout).await?;
                    format!("{name} is drained, and can be stopped")
                }
                Command::Resume { name } => {
                    cluster.command(&name, NodeCommand::Resume).await?;
                    format!("{name} takes channels again")
                }
                Command::Forget { name } => {
                    cluster.command(&name, NodeCommand::Forget).await?;
                    format!("{name} is forgotten")
                }
            };
            output::print(&if as_json { "{}".into() } else { plain(&sentence) })
        })
    }
}

impl Cluster {
    /// Each with the number of its channels.
    async fn nodes(&self) -> Result<Vec<Value>, Failure> {
        let directory = match self {
            Self::Api(context) => return Ok(context.collect(&Route::to(&["nodes"]), Limit::NONE).await?.0),
            Self::Database(directory) => directory,
        };
        let (view, running) = (directory.view().await?, directory.running().await?);
        let nodes = view.nodes(|member| !running.contains(&member.node.name)).into_iter();
        let nodes = nodes.map(|(node, state, member)| {
            let channels = member.map_or(0, |member| view.owned_by(Some(member.run)).count());
            let load = member.map_or(0, |member| view.load_of(member.run));
            json!({"name": node.name, "state": state.name(), "addresses": node.addresses, "channels": channels, "load": load})
        });
        Ok(nodes.collect())
    }

    async fn channels(&self) -> Result<Vec<Value>, Failure> {
        let view = match self {
            Self::Api(context) => {
                return Ok(context.collect(&Route::to(&["channels"]), Limit::NONE).await?.0);
            }
            Self::Database(directory) => directory.view().await?,
        };
        let node = |id| view.owner_of(id).map(|owner| &owner.node.name);
        Ok(view
            .channels
            .iter()
            .map(|(&id, one)| json!({"id": id, "name": one.name, "node": node(id)}))
            .collect())
    }

    async fn list(&self) -> Result<Value, Failure> {
        let (mut nodes, channels) = (self.nodes().await?, self.channels().await?);
        if nodes.is_empty() && matches!(self, Self::Api(_)) {
            return Err(Exit::Usage.because("this service is no cluster, so it has no nodes"));
        }
        let owned_by = |node: &Value| {
            let owned = channels.iter().filter(|channel| channel["node"] == *node);
            Value::from_iter(owned.map(|channel| json!({"id": channel["id"], "name": channel["name"]})))
        };
        nodes.iter_mut().for_each(|node| node["channels"] = owned_by(&node["name"]));
        Ok(json!({"nodes": nodes, "unowned": owned_by(&Value::Null)}))
    }

    async fn command(&self, name: &str, command: NodeCommand) -> Result<(), Failure> {
        match self {
            Self::Api(context) => {
                let node = Route::to(&["nodes", name]);
                let (method, route) = match command {
                    NodeCommand::Drain => (Method::POST, node.then("drain")),
                    NodeCommand::Resume => (Method::POST, node.then("resume")),
                    NodeCommand::Forget => (Method::DELETE, node),
                };
                context.api.call(method, &route, Value::Null).await.map(drop)
            }
            Self::Database(directory) => {
                directory.command(name, command).await.map_err(|refusal| match refusal {
                    CommandError::NoSuchNode(_) => Exit::NotFound.because(refusal),
                    CommandError::Conflict(cause) => Exit::Failed.because(cause),
                    CommandError::Store(error) => error.into(),
                })
            }
        }
    }

    async fn drain(&self, name: &str, patience: Duration) -> Result<(), Failure> {
        self.command(name, NodeCommand::Drain).await?;
        let began = Instant::now();
        let left_on =
            |nodes: Vec<Value>| nodes.iter().find(|node| node["name"] == name)?["channels"].as_u64();
        while let Some(left @ 1..) = left_on(self.nodes().await?) {
            if began.elapsed() >= patience {
                return Err(
                    Exit::Failed.because(format!("{name} still owns {left} channels, and goes on draining"))
                );
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
        Ok(())
    }
}

fn table(listed: &Value) -> String {
    let lines = |lines: Vec<String>| Vec::from_iter(lines.iter().map(|line| plain(line))).join("\n");
    let channels = |channels: &Value| {
        let label = |one: &Value| {
            one["name"].as_str().map_or(text(&one["id"]), |name| format!("{} {name:?}", one["id"]))
        };
        lines(members(channels).iter().map(label).collect())
    };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["NODE", "STATE", "LOAD", "ADDRESSES", "CHANNELS"]);
    for node in members(&listed["nodes"]) {
        let addresses = node["addresses"].as_object().into_iter().flatten();
        let addresses = lines(addresses.map(|(service, at)| format!("{service} {}", text(at))).collect());
        let [name, state, load] = ["name", "state", "load"].map(|field| plain(&text(&node[field])));
        table.add_row([name, state, load, addresses, channels(&node["channels"])]);
    }
    if !members(&listed["unowned"]).is_empty() {
        table.add_row(["(none)", "", "", "", &channels(&listed["unowned"])]);
    }
    table.trim_fmt()
}
