//! What the end-to-end tests share.

mod credentials;
mod http;
mod ports;
mod service;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use credentials::{Token, password_hash};
pub use http::{Http, Reply, Socket};
pub use ports::free_address;
pub use service::Service;

/// Far longer than anything should take, so that a busy machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The binary under test, deaf to the settings of whoever runs the tests.
pub fn cosnotify() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cosnotify"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("COSNOTIFY_")) {
        command.env_remove(name);
    }
    command.env("XDG_STATE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Runs a command that must fail with a single line, and returns its exit code and that line.
pub fn failure_of(command: &mut Command) -> (i32, String) {
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    if eventually(|| child.try_wait().unwrap()).is_none() {
        child.kill().unwrap();
    }
    let output = child.wait_with_output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success(), "it succeeded: {message}");
    assert_eq!(message.lines().count(), 1, "{message}");
    (output.status.code().unwrap(), message)
}

/// Asks until there is an answer, or patience runs out.
pub fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match probe() {
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
            answer => return answer,
        }
    }
}
