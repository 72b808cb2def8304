//! `subscribe --exec`: a shell command that is run for each event.

use std::io::{self, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::cli::failure::{Exit, Failure};

/// How often a command may fail on one event before `subscribe` stops.
const TRIES: u32 = 5;
/// The pause after the first failure. Each later one is twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// Runs the command with `line` as its input until it succeeds. Returns `false` if it was told to stop before that.
/// A command that is running is always waited for, so that its work is not done twice.
pub(super) async fn handle(command: &str, line: &str, stop: &CancellationToken) -> Result<bool, Failure> {
    let mut tries = 0;
    loop {
        let (command, line) = (command.to_owned(), line.to_owned());
        let status =
            tokio::task::spawn_blocking(move || run(&command, &line)).await.map_err(io::Error::from)??;
        tries += 1;
        if status.success() || stop.is_cancelled() {
            return Ok(status.success());
        } else if tries == TRIES {
            let cause = format!(
                "the command failed {TRIES} times on one event ({status}), which was not acknowledged"
            );
            return Err(Exit::Failed.because(cause));
        }
        warn!("the command failed ({status}), and is run again");
        if stop.run_until_cancelled(tokio::time::sleep(FIRST_PAUSE * (1 << (tries - 1)))).await.is_none() {
            return Ok(false);
        }
    }
}

fn run(command: &str, line: &str) -> io::Result<ExitStatus> {
    let mut child = Command::new("/bin/sh").args(["-c", command]).stdin(Stdio::piped()).spawn()?;
    let written = child.stdin.take().map_or(Ok(()), |mut input| input.write_all(line.as_bytes()));
    let status = child.wait()?;
    match written {
        // A command need not read its input.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => Ok(status),
    }
}
