//! The operator's commands and the admin API, against the real binary.

mod access;
mod api;
mod channels;
mod clients;
mod console;
mod declarations;
mod events;
mod explain;
mod reaching;

use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::{Service, cosnotify, eventually, failure_of};

const USAGE: i32 = 2;
const UNREACHABLE: i32 = 3;
const DENIED: i32 = 4;
const NOT_FOUND: i32 = 5;

/// A service, as its operator and its clients see it.
/// In a command line, ` | ` sets off an argument with spaces.
struct Site(Service);

/// A command that runs in the background until it is dropped.
struct Background(Child);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().unwrap();
    }
}

fn command(line: &str) -> Command {
    let (mut parts, mut command) = (line.split(" | "), cosnotify());
    command.args(parts.next().unwrap().split(' ')).args(parts).stdin(Stdio::null());
    command
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Checks that one line holds all the pieces.
#[track_caller]
fn assert_line(text: &str, pieces: &[&str]) {
    assert!(
        text.lines().any(|line| pieces.iter().all(|piece| line.contains(piece))),
        "no {pieces:?} in:\n{text}"
    );
}

fn column(rows: &Value, pointer: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row.pointer(pointer).unwrap().clone()).collect()
}

impl Site {
    /// With the channel `alarms`.
    fn start() -> Self {
        Self::configured("")
    }

    fn configured(toml: &str) -> Self {
        Self(Service::new("admin,native,portmapper").config(&format!("[channels.alarms]\n{toml}")).started())
    }

    fn command(&self, line: &str) -> Command {
        let mut command = command(line);
        command.env("COSNOTIFY_DATA_DIR", self.0.data_dir()).current_dir(self.0.path(""));
        command.env("COSNOTIFY_SERVER", format!("tcp://{}", self.0.address("native")));
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        output_of(&mut self.command(line))
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&output_of(self.command(line).arg("--json"))).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, exit: i32, cause: &str) {
        let (code, message) = failure_of(&mut self.command(line));
        assert!(code == exit && message.contains(cause), "{line}: exit {code}, {message}");
    }

    /// Publishes `{"n": …}` for each number, as guaranteed events of the type `Plant/Alarm`.
    fn publish(&self, numbers: impl IntoIterator<Item = u32>) {
        let lines: String = numbers.into_iter().map(|n| format!("{{\"n\": {n}}}\n")).collect();
        std::fs::write(self.0.path("events.json"), lines).unwrap();
        self.run("publish alarms --type Plant/Alarm --guaranteed events.json");
    }

    /// Returns once its session is open.
    fn subscriber(&self, flags: &str) -> Background {
        let sessions = || self.json("session list").as_array().unwrap().len();
        let (before, mut command) = (sessions(), self.command(format!("subscribe alarms {flags}").trim()));
        let child = Background(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually(|| (sessions() > before).then_some(())).unwrap();
        child
    }

    fn queue_of(&self, client: &str) -> Vec<Value> {
        column(&self.json(&format!("client browse alarms {client} --all")), "/event/data/n")
    }
}
