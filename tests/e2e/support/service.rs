//! `cosnotify serve` as a child process, on free loopback ports and in a folder of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{cosnotify, eventually, free_address};

pub struct Service {
    folder: TempDir,
    addresses: BTreeMap<String, SocketAddr>,
    arguments: Vec<String>,
    prelude: Option<String>,
    process: Option<Child>,
}

impl Service {
    /// Starts the services of a comma-separated list.
    pub fn start(services: &str) -> Self {
        Self::new(services).started()
    }

    /// Prepares without starting, so that a configuration, flags or files can be added.
    pub fn new(services: &str) -> Self {
        let addresses = services.split(',').map(|name| (name.to_owned(), free_address())).collect();
        Self {
            folder: TempDir::new().unwrap(),
            addresses,
            arguments: Vec::new(),
            prelude: None,
            process: None,
        }
        .config("")
    }

    /// Sets the configuration file's text. Its relative paths are those of `path`.
    pub fn config(self, toml: &str) -> Self {
        fs::write(self.path("cosnotify.toml"), toml).unwrap();
        self
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    /// Has a shell run these commands, such as `ulimit`, and then become the service.
    pub fn after(mut self, commands: &str) -> Self {
        self.prelude = Some(format!("set -e; {commands}; exec \"$@\""));
        self
    }

    pub fn started(mut self) -> Self {
        self.restart();
        self
    }

    /// The command that `restart` runs.
    pub fn command(&self) -> Command {
        let mut command = self.prelude.as_deref().map_or_else(cosnotify, through_shell);
        command.current_dir(self.folder.path());
        command.args(["serve", "--config", "cosnotify.toml", "--data-dir", "data"]);
        if self.addresses.keys().any(|name| name.ends_with("iop")) {
            command.args(["--ior-file", "factory.ior"]);
        }
        command.arg("--services").arg(self.addresses.keys().cloned().collect::<Vec<_>>().join(","));
        for (name, address) in &self.addresses {
            command.arg(format!("--{}={address}", name.replace("portmapper", "port-mapper")));
        }
        command.args(&self.arguments);
        command
    }

    /// Kills the process if it runs, and starts it again on the same ports and data.
    pub fn restart(&mut self) {
        self.kill();
        let address_file = self.data_dir().join("addresses.json");
        fs::remove_file(&address_file).ok();
        let log = File::options().create(true).append(true).open(self.path("service.log")).unwrap();
        let mut command = self.command();
        let process =
            self.process.insert(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        eventually(|| (address_file.exists() || process.try_wait().unwrap().is_some()).then_some(()));
        let listed = fs::read(address_file).unwrap_or_else(|_| panic!("it did not start:\n{}", self.log()));
        let listed: serde_json::Value = serde_json::from_slice(&listed).unwrap();
        self.addresses = serde_json::from_value(listed["services"].clone()).unwrap();
    }

    /// The same, but the named service is left to choose its port.
    pub fn restart_on_any_port(&mut self, service: &str) {
        self.addresses.get_mut(service).unwrap().set_port(0);
        self.restart();
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exit_status()
    }

    pub fn exit_status(&mut self) -> ExitStatus {
        let process = self.process.as_mut().unwrap();
        let status = eventually(|| process.try_wait().unwrap());
        let status = status.unwrap_or_else(|| panic!("it did not stop:\n{}", self.log()));
        self.process = None;
        status
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.process.as_ref().unwrap())
    }

    pub fn address(&self, service: &str) -> SocketAddr {
        self.addresses[service]
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.path("data")
    }

    /// Standard output and standard error, of every run so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("service.log")).unwrap_or_default()).into_owned()
    }

    /// Waits for a line that holds all the given pieces, and returns it.
    pub fn wait_for_log(&self, pieces: &[&str]) -> String {
        let wanted = |line: &&str| pieces.iter().all(|piece| line.contains(piece));
        eventually(|| self.log().lines().find(wanted).map(str::to_owned))
            .unwrap_or_else(|| panic!("no line with {pieces:?} in:\n{}", self.log()))
    }
}

fn through_shell(script: &str) -> Command {
    let (mut shell, program) = (Command::new("sh"), cosnotify());
    for (name, value) in program.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.args(["-c", script, "sh"]).arg(program.get_program());
    shell
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
    }
}
