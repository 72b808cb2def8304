//! `cosnotify subscribe`.

use std::io;

use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::connection::ConnectionFlags;
use super::exec;
use super::lines::{CHUNK_BYTES, Wanted, append, note};
use crate::cli::failure::Failure;
use crate::cli::runtime::block_on;
use crate::client::{Consumer, ConsumerBuilder, Delivery, Event, Order, StartFrom};
use crate::data::Integers;
use crate::model::written::SharingName;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The channel's name
    channel: String,
    #[command(flatten)]
    wanted: Wanted,
    /// Begin with the past: state, oldest, a time, a duration ago such as 15m, or a position; it counts when the
    /// subscription is new [default: as the channel's StartFrom says]
    #[arg(long, value_name = "WHEN")]
    from: Option<StartFrom>,
    /// Keep the subscription and its queue under this id, also while nothing is connected
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// How the id's sessions divide its events
    #[arg(long, requires = "client_id", value_enum, default_value_t)]
    sharing: SharingName,
    /// The client group to join [default: durable with an id, otherwise transient]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Exit after this many events; 0 only sets up the subscription
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// Run this shell command for each event, with its line as input, and acknowledge the event once it succeeds
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,
    /// How to print 64-bit integers; JavaScript misreads large ones unless they are text
    #[arg(long, value_enum, default_value_t, value_name = "FORM")]
    int64: Integers,
    #[command(flatten)]
    connection: ConnectionFlags,
}

impl Arguments {
    pub fn run(mut self) -> Result<(), Failure> {
        let (count, command, integers) = (self.count.unwrap_or(u64::MAX), self.exec.take(), self.int64);
        let mut builder = self.builder()?.limit(count);
        if command.is_some() {
            // Commands are slow, and what is sent ahead is kept from the other sessions of a shared id.
            builder = builder.prefetch(1);
        }
        tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(false).with_target(false).try_init().ok();
        block_on(async {
            let (mut interrupt, mut terminate) =
                (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
            let mut told_to_stop =
                async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
            let mut consumer = tokio::select! {
                opened = builder.open() => opened?,
                () = told_to_stop() => return Ok(()),
            };
            note(format!("subscribed as {}", consumer.client_id()));
            let stop = CancellationToken::new();
            let receiving = async {
                match &command {
                    Some(command) => execute(&mut consumer, count, integers, command, &stop).await,
                    None => stop
                        .run_until_cancelled(print(&mut consumer, count, integers))
                        .await
                        .unwrap_or(Ok(())),
                }
            };
            let told_twice = async {
                told_to_stop().await;
                stop.cancel();
                told_to_stop().await;
            };
            let received = tokio::select! {
                received = receiving => received,
                () = told_twice => Ok(()),
            };
            let closed = tokio::select! {
                closed = consumer.end_session(false) => closed,
                () = told_to_stop() => Ok(()),
            };
            consumer.unread_losses().iter().for_each(note);
            received.and(closed.map_err(Failure::from))
        })
    }

    fn builder(self) -> Result<ConsumerBuilder, Failure> {
        let mut builder = self.connection.factory()?.client().consumer(self.channel).manual_ack();
        if let Some(id) = self.client_id {
            builder = builder.durable(id);
        }
        if let Some(group) = self.group {
            builder = builder.group(group);
        }
        builder = match self.sharing {
            SharingName::Exclusive => builder,
            SharingName::Unordered => builder.shared(Order::Unordered),
            SharingName::ByPublisher => builder.shared(Order::ByPublisher),
        };
        let builder = self.from.into_iter().fold(builder, ConsumerBuilder::start_from);
        Ok(self.wanted.subscriptions().into_iter().fold(builder, ConsumerBuilder::subscribe))
    }
}

/// An event is acknowledged only once it has been written.
async fn print(consumer: &mut Consumer, mut wanted: u64, integers: Integers) -> Result<(), Failure> {
    let mut out = tokio::io::stdout();
    while wanted > 0 {
        let (mut text, mut last) = (String::new(), None);
        let mut next = Some(consumer.pull().await?);
        while let Some(delivery) = next {
            match delivery {
                Delivery::Event(event) => {
                    append(&mut text, &event, integers);
                    (wanted, last) = (wanted - 1, Some(event));
                }
                Delivery::Loss(loss) => note(loss),
            }
            // An error comes again at the next pull, after this text is out.
            let more = wanted > 0 && text.len() < CHUNK_BYTES;
            next = if more { consumer.try_pull().await.unwrap_or(None) } else { None };
        }
        match out.write_all(text.as_bytes()).await.and(out.flush().await) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            written => written?,
        }
        last.iter().for_each(Event::ack_through);
    }
    Ok(())
}

/// An event is acknowledged only once the command has succeeded with it.
async fn execute(
    consumer: &mut Consumer,
    mut wanted: u64,
    integers: Integers,
    command: &str,
    stop: &CancellationToken,
) -> Result<(), Failure> {
    while wanted > 0
        && !stop.is_cancelled()
        && let Some(delivery) = stop.run_until_cancelled(consumer.pull()).await
    {
        match delivery? {
            Delivery::Event(event) => {
                let mut line = String::new();
                append(&mut line, &event, integers);
                if exec::handle(command, &line, stop).await.inspect_err(|_| event.reject())? {
                    event.ack();
                    wanted -= 1;
                }
            }
            Delivery::Loss(loss) => note(loss),
        }
    }
    Ok(())
}
