//! `cosnotify history` and `cosnotify state`.

use std::io;

use tokio::io::AsyncWriteExt;

use super::connection::ConnectionFlags;
use super::lines::{CHUNK_BYTES, Wanted, append, note};
use crate::cli::failure::Failure;
use crate::cli::period::Period;
use crate::cli::runtime::block_on;
use crate::client::{Delivery, PastBuilder, StartFrom};
use crate::data::Integers;

#[derive(clap::Args)]
pub(in crate::cli) struct History {
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Reading {
    /// The channel's name
    channel: String,
    #[command(flatten)]
    wanted: Wanted,
    /// The client group whose rights apply [default: transient]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Print at most this many events
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// How to print 64-bit integers; JavaScript misreads large ones unless they are text
    #[arg(long, value_enum, default_value_t, value_name = "FORM")]
    int64: Integers,
    #[command(flatten)]
    connection: ConnectionFlags,
}

impl History {
    pub fn run(self) -> Result<(), Failure> {
        let (since, until) = self.period.resolve()?;
        self.reading.run(since, until)
    }
}

impl Reading {
    pub fn run(self, since: StartFrom, until: StartFrom) -> Result<(), Failure> {
        let all = self.connection.factory()?.client().history(self.channel).since(since).until(until);
        let builder = self.wanted.subscriptions().into_iter().fold(all, PastBuilder::subscribe);
        let builder = self.group.into_iter().fold(builder, PastBuilder::group);
        block_on(print(builder, self.count.unwrap_or(u64::MAX), self.int64))
    }
}

async fn print(builder: PastBuilder, mut wanted: u64, integers: Integers) -> Result<(), Failure> {
    let (mut past, mut out, mut text) = (builder.open().await?, tokio::io::stdout(), String::new());
    loop {
        let next = if wanted > 0 { past.next().await } else { Ok(None) };
        match &next {
            Ok(Some(Delivery::Event(event))) => {
                append(&mut text, event, integers);
                wanted -= 1;
            }
            Ok(Some(Delivery::Loss(_))) => note("a part of this period is no longer kept"),
            _ => {}
        }
        let is_over = !matches!(next, Ok(Some(_)));
        if is_over || text.len() >= CHUNK_BYTES {
            match out.write_all(std::mem::take(&mut text).as_bytes()).await.and(out.flush().await) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                written => written?,
            }
        }
        if is_over {
            return Ok(next.map(drop)?);
        }
    }
}
