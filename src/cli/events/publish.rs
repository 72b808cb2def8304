//! `cosnotify publish`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;

use serde_json::Value;
use tokio::sync::mpsc;

use super::connection::ConnectionFlags;
use crate::cli::failure::{Exit, Failure};
use crate::cli::runtime::block_on;
use crate::client::{Counts, Error, Publisher, Receipt};
use crate::data::{BadJson, Json, JsonInput, UNSTATED_TYPE, event_from_envelope};

/// How many objects are parsed ahead.
const READ_AHEAD: usize = 256;

type Objects = mpsc::Receiver<Result<(usize, Value), BadJson>>;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The channel's name
    channel: String,
    /// JSON objects: one a line, pretty-printed, or in an array [default: standard input]
    file: Option<PathBuf>,
    /// The events' type; with --envelope, that of those which state none [default: Json/Object]
    #[arg(long = "type", short = 't', value_name = "DOMAIN/TYPE")]
    event_type: Option<String>,
    /// Each object is a whole event as `subscribe` prints it, with its type, name, header, data and body
    #[arg(long)]
    envelope: bool,
    /// Fail unless each event is written to disk; by default events are as reliable as their channel
    #[arg(long)]
    guaranteed: bool,
    /// Do not wait for the disk; a restart of the service loses the events that are still queued
    #[arg(long, conflicts_with = "guaranteed")]
    volatile: bool,
    /// Keep all but volatile events here while the service is away; a later run sends them first
    #[arg(long, value_name = "DIR")]
    queue: Option<PathBuf>,
    /// The client group to join
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[command(flatten)]
    connection: ConnectionFlags,
}

impl Arguments {
    pub fn run(self) -> Result<(), Failure> {
        let input: Box<dyn Read + Send> =
            match self.file.filter(|file| file.as_os_str() != "-") {
                Some(file) => Box::new(File::open(&file).map_err(|error| {
                    Exit::Usage.because(format!("cannot read {}: {error}", file.display()))
                })?),
                None => Box::new(io::stdin()),
            };
        let mut builder = self.connection.factory()?.client().publisher(self.channel);
        if self.guaranteed {
            builder = builder.guaranteed();
        }
        if self.volatile {
            builder = builder.volatile();
        }
        if let Some(directory) = self.queue {
            builder = builder.queue(directory);
        }
        if let Some(group) = self.group {
            builder = builder.group(group);
        }
        block_on(async {
            let publisher = builder.open().await?;
            let event_type = self.event_type.as_deref();
            let send = async |object: Value| {
                if !self.envelope {
                    return publisher.send(event_type.unwrap_or(UNSTATED_TYPE), &Json(&object)).await;
                }
                let event = event_from_envelope(&object, event_type, &[]);
                publisher.send_encoded(&event.map_err(|cause| Error::Data(cause.to_string()))?).await
            };
            let sent = send_all(&publisher, send, parse(input)).await;
            let closed = publisher.clone().close().await;
            let summary = summary(publisher.counts());
            match sent.and(closed.map_err(Failure::from)) {
                Ok(()) => Ok(writeln!(io::stderr(), "{summary}")?),
                Err(Failure { exit, message }) => Err(exit.because(format!("{message}; {summary}"))),
            }
        })
    }
}

fn parse(input: Box<dyn Read + Send>) -> Objects {
    let (sender, objects) = mpsc::channel(READ_AHEAD);
    std::thread::spawn(move || {
        JsonInput::new(BufReader::new(input)).try_for_each(|object| sender.blocking_send(object).ok())
    });
    objects
}

/// Stops at the first fault, in the input or in an outcome.
async fn send_all(
    publisher: &Publisher,
    send: impl AsyncFn(Value) -> Result<Receipt, Error>,
    mut objects: Objects,
) -> Result<(), Failure> {
    let mut awaited: VecDeque<(usize, Receipt)> = VecDeque::new();
    let mut input_end = None;
    while input_end.is_none() || !awaited.is_empty() {
        let oldest = awaited.front_mut().map(|(line, receipt)| async { (*line, receipt.await) });
        tokio::select! {
            biased;
            Some((line, outcome)) = futures_util::future::OptionFuture::from(oldest) => {
                awaited.pop_front();
                outcome.map_err(|error| at_line(line, error))?;
            }
            object = objects.recv(), if input_end.is_none() => match object {
                Some(Ok((line, object))) => match send(object).await {
                    Ok(receipt) => awaited.push_back((line, receipt)),
                    Err(error) => input_end = Some(Err(at_line(line, error))),
                },
                Some(Err(bad)) => input_end = Some(Err(Exit::Usage.because(bad))),
                None => input_end = Some(Ok(())),
            },
            error = publisher.ended() => return Err(error.into()),
        }
    }
    input_end.unwrap_or(Ok(()))
}

fn at_line(line: usize, error: Error) -> Failure {
    let Failure { exit, message } = error.into();
    exit.because(format!("line {line}: {message}"))
}

fn summary(Counts { accepted, queued, discarded, failed }: Counts) -> String {
    let others = [(queued, "in the client-side queue"), (discarded, "discarded"), (failed, "failed")];
    let others =
        others.iter().filter(|(count, _)| *count > 0).map(|(count, fate)| format!(", {count} {fate}"));
    let events = if accepted == 1 { "event" } else { "events" };
    format!("{accepted} {events} sent{}", others.collect::<String>())
}
