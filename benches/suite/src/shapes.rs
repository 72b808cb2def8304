//! What converting JSON to a shape costs, beside publishing the same JSON without one.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::Round;
use crate::process::{Process, free_addresses};

const EVENTS_PER_REQUEST: usize = 1_000;
const REQUESTS: usize = 100;
const IDL: &str = include_str!("../../../examples/leaving-corba/Telecom.idl");
const CONFIGURATION: &str = r#"
    idl.files = ["Telecom.idl"]
    [types."Telecom/Shaped"]
    fields = { perceivedSeverity = "Telecom::Severity", layerRate = "short" }
    body = "Telecom::Alarm"
"#;
const ALARM: &str = concat!(
    r#"{"perceivedSeverity":"PS_MAJOR","layerRate":47,"body":{"source":[{"name":"element","value":"north-7"},"#,
    r#"{"name":"port","value":"3"}],"probableCause":{"code":8},"raised":140180157781234567,"#,
    r#""additionalInfo":{"retries":2,"operator":"night shift"}}}"#,
    "\n"
);

/// For each door, the CPU time of an event from its JSON to the channel. With the shell, that includes the command's.
pub async fn compare(program: &Path) -> Result<Round> {
    let ([native, http], folder) = (free_addresses()?, TempDir::new()?);
    let (configuration, events) = (folder.path().join("site.toml"), folder.path().join("events.json"));
    fs::write(folder.path().join("Telecom.idl"), IDL)?;
    fs::write(&configuration, CONFIGURATION)?;
    let body = ALARM.repeat(EVENTS_PER_REQUEST);
    fs::write(&events, body.repeat(REQUESTS))?;
    let mut command = Command::new(program);
    command.args(["serve", "--services=native,http", "--config"]).arg(&configuration);
    command.arg("--data-dir").arg(folder.path().join("data"));
    command.args([format!("--native={native}"), format!("--http={http}")]);
    let service = Process::start(command, http, folder, None)?;

    let over_http = |event_type: &str| {
        for _ in 0..REQUESTS {
            let (mut stream, mut answer) = (TcpStream::connect(http)?, String::new());
            let head = format!(
                "POST /v1/channels/a/events?type={event_type}&guaranteed=false HTTP/1.0\r\nHost: {http}"
            );
            stream.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
            stream.read_to_string(&mut answer)?;
            ensure!(answer.contains("\"accepted\":1000"), "{answer}");
        }
        Ok(())
    };
    let from_shell = |event_type: &str| {
        let mut publish = Command::new(program);
        publish
            .args(["publish", "a", "--type", event_type, &format!("--server=tcp://{native}")])
            .arg(&events);
        ensure!(publish.stderr(Stdio::null()).status()?.success(), "{publish:?} failed");
        Ok(())
    };
    let mut round = Round::new();
    for (door, publish) in [("http", &over_http as &dyn Fn(&str) -> Result<()>), ("shell", &from_shell)] {
        let mut costs = [0.0; 2];
        for (cost, event_type) in costs.iter_mut().zip(["Telecom/Untyped", "Telecom/Shaped"]) {
            let before = children_seconds()?;
            let (_, used) = service.time(async { publish(event_type) }).await?;
            *cost = (used + children_seconds()? - before) * 1e6 / (REQUESTS * EVENTS_PER_REQUEST) as f64;
        }
        round.push((
            door.into(),
            vec![("untyped_us", costs[0]), ("shaped_us", costs[1]), ("ratio", costs[1] / costs[0])],
        ));
    }
    Ok(round)
}

/// The CPU time of the commands that have ended, which /proc gives in hundredths of a second.
fn children_seconds() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/stat")?;
    let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}
