//! `cosnotify serve` as a child process.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::Result;

/// Dropping it is `kill -9`.
pub struct Node {
    process: Child,
    /// Of the native protocol.
    pub address: String,
}

/// Beside the build, since the system's temporary folder may be in memory.
pub fn folder() -> Result<TempDir> {
    Ok(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?)
}

pub fn cosnotify() -> Command {
    Command::new(env!("CARGO_BIN_EXE_cosnotify"))
}

impl Node {
    /// Returns once it listens.
    pub fn start(data_dir: &Path, arguments: &[&str]) -> Result<Self> {
        let mut command = cosnotify();
        command.args(["serve", "--services", "native", "--log-level", "error", "--data-dir"]).arg(data_dir);
        let mut node =
            Self { process: command.args(arguments).stdout(Stdio::piped()).spawn()?, address: String::new() };
        let line = node.process.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        node.address = line.ok_or("the service did not start")??.trim_start_matches("native").trim().into();
        Ok(node)
    }

    pub fn stop(mut self) -> Result {
        kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        Ok(self.process.wait().map(drop)?)
    }

    /// The most memory that it has had resident, in MB.
    pub fn peak_megabytes(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
        Ok(peak.trim_end_matches("kB").trim().parse::<u64>()? * 1024 / 1_000_000)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
