//! The `cosnotify` command.

mod bench;
mod certificate;
mod config;
mod credential;
mod demo;
mod drop_in;
mod events;
mod failure;
mod ior;
mod logging;
mod login;
mod man;
mod operator;
mod output;
mod period;
mod runtime;
mod serve;
mod store;
#[cfg(test)]
mod tests;

#[cfg(any(test, feature = "unstable-fuzzing"))]
pub(crate) use drop_in::fuzzing;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use failure::{Exit, Failure, usage_failure};

use crate::model::StartFrom;

/// An OMG CORBA Notification Service with durable queues, proxy clean-up and a native protocol.
#[derive(Parser)]
#[command(name = "cosnotify", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve(Box<serve::Arguments>),
    /// Publish JSON objects as events
    Publish(events::publish::Arguments),
    /// Print a channel's events as JSON, one a line
    Subscribe(events::subscribe::Arguments),
    /// Print the events that a channel has kept from a period
    History(events::past::History),
    /// Print a channel's current state: the newest event of each key
    State(events::past::Reading),
    #[command(flatten)]
    Operator(operator::Command),
    /// Check a configuration file, or print an example
    #[command(subcommand)]
    Config(config::Command),
    /// Make TLS certificates for development
    Certificate(certificate::Arguments),
    /// Start a service with a few CORBA clients, and watch it deliver and clean up
    Demo(demo::Command),
    /// Measure rates and latencies, on a service of its own or a running one
    Bench(bench::Arguments),
    /// Decode a CORBA object reference
    Ior(ior::Command),
    /// Hash a password, or make a token, for the configuration file
    #[command(subcommand)]
    Credential(credential::Command),
    /// Check, back up, restore or copy a store
    #[command(subcommand)]
    Store(store::Command),
    /// List, drain or forget the nodes of a cluster
    Node(operator::node::Arguments),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
    /// Print the manual page; `cosnotify man | man -l -` shows it
    Man,
}

impl Command {
    fn run(self) -> Result<(), Failure> {
        match self {
            Self::Serve(arguments) => arguments.run(),
            Self::Publish(arguments) => arguments.run(),
            Self::Subscribe(arguments) => arguments.run(),
            Self::History(arguments) => arguments.run(),
            Self::State(reading) => reading.run(StartFrom::State, StartFrom::Now),
            Self::Operator(command) => command.run(),
            Self::Config(command) => command.run(),
            Self::Certificate(arguments) => arguments.run(),
            Self::Demo(command) => command.run(),
            Self::Bench(arguments) => arguments.run(),
            Self::Ior(command) => command.run(),
            Self::Credential(command) => command.run(),
            Self::Store(command) => command.run(),
            Self::Node(arguments) => arguments.run(),
            Self::Man => output::print(man::page(Cli::command())?.trim_end()),
            Self::Completions { shell } => {
                // Buffered, since the generator panics if it cannot write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "cosnotify", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let own = || Cli::try_parse().map_err(usage_failure).and_then(|cli| cli.command.run());
    match drop_in::Program::invoked().map_or_else(own, drop_in::Program::run) {
        Ok(()) => {
            logging::finish("");
            ExitCode::SUCCESS
        }
        Err(Failure { exit, message }) => {
            // The message may quote a peer or a file.
            let line = message.replace(char::is_control, " ");
            logging::finish(&format!("cosnotify: {line}\n"));
            ExitCode::from(exit as u8)
        }
    }
}
