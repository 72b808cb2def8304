//! `cosnotify node`: the nodes of a cluster. It asks the database, so it works while nodes are down.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use comfy_table::{Table, presets};
use serde_json::json;

use super::runtime::block_on;
use super::{Exit, Failure};
use crate::store::{Directory, Location, Member, Missing, Store, View};

const CHECK_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The cluster's postgres:// URL
    #[arg(long, global = true, env = "COSNOTIFY_STORE", hide_env_values = true, value_name = "URL")]
    store: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the nodes, and the channels that each one owns
    List {
        /// Print JSON instead of a table
        #[arg(long)]
        json: bool,
    },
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
}

impl Arguments {
    pub fn run(self) -> Result<(), Failure> {
        let url = self.store.ok_or_else(|| Exit::Usage.because("give the cluster's URL with --store"))?;
        let location = Location::database(&url).map_err(|error| Exit::Usage.because(error))?;
        block_on(async {
            let store = Store::at(&location, Missing::Refuse).await?;
            let directory = store.directory().ok_or_else(|| Exit::Usage.because("that is not a cluster"))?;
            let report = match self.command {
                Command::List { json } => list(directory, json).await?,
                Command::Drain { name, timeout } => drain(directory, &name, *timeout).await?,
                Command::Resume { name } => set_draining(directory, &name, false)
                    .await
                    .map(|()| format!("{name} takes channels again"))?,
            };
            Ok(writeln!(io::stdout(), "{report}")?)
        })
    }
}

async fn list(directory: &Directory, as_json: bool) -> Result<String, Failure> {
    let (view, running) = (directory.view().await?, directory.running().await?);
    let state = |member: &Member| match member.draining {
        _ if !running.contains(&member.node.name) => "silent",
        true => "draining",
        false => "serving",
    };
    if as_json {
        let channels =
            |owner| Vec::from_iter(view.owned_by(owner).map(|(id, name)| json!({"id": id, "name": name})));
        let nodes = view.members.iter().map(|member @ Member { run, node, .. }| {
            json!({"name": node.name, "state": state(member), "addresses": node.addresses, "channels": channels(Some(*run))})
        });
        return Ok(json!({"nodes": Vec::from_iter(nodes), "unowned": channels(None)}).to_string());
    }
    let channels = |owner| {
        let label =
            |(id, name): (_, Option<&str>)| name.map_or(format!("{id}"), |name| format!("{id} {name:?}"));
        Vec::from_iter(view.owned_by(owner).map(label)).join("\n")
    };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["NODE", "STATE", "ADDRESSES", "CHANNELS"]);
    for member @ Member { run, node, .. } in &view.members {
        let addresses = Vec::from_iter(node.addresses.iter().map(|(service, at)| format!("{service} {at}")));
        table.add_row([&node.name, state(member), &addresses.join("\n"), &channels(Some(*run))]);
    }
    if view.owned_by(None).next().is_some() {
        table.add_row(["(none)", "", "", &channels(None)]);
    }
    Ok(table.trim_fmt())
}

async fn set_draining(directory: &Directory, name: &str, draining: bool) -> Result<(), Failure> {
    if directory.set_draining(name, draining).await? {
        return Ok(());
    }
    Err(Exit::NotFound.because(format!("there is no node {name:?}; `cosnotify node list` shows them")))
}

async fn drain(directory: &Directory, name: &str, patience: Duration) -> Result<String, Failure> {
    let (view, running) = (directory.view().await?, directory.running().await?);
    let left_on = |view: &View| {
        let members = view.members.iter().filter(|member| member.node.name == name);
        members.flat_map(|member| view.owned_by(Some(member.run))).count()
    };
    let can_take =
        |other: &Member| other.node.name != name && !other.draining && running.contains(&other.node.name);
    if left_on(&view) > 0 && !view.members.iter().any(can_take) {
        return Err(Exit::Failed.because(format!("no other node can take the channels of {name}")));
    }
    set_draining(directory, name, true).await?;
    let began = Instant::now();
    while let left @ 1.. = left_on(&directory.view().await?) {
        if began.elapsed() >= patience {
            return Err(
                Exit::Failed.because(format!("{name} still owns {left} channels, and goes on draining"))
            );
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
    Ok(format!("{name} is drained, and can be stopped"))
}
