//! What converting JSON to a shape costs, beside publishing the same JSON without one.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::Round;
use crate::process::Process;
use crate::requests::Requests;

const EVENTS_PER_REQUEST: usize = 1_000;
const REQUESTS: usize = 100;
const IDL: &str = include_str!("../../../examples/leaving-corba/Telecom.idl");
const CONFIGURATION: &str = r#"
    idl.files = ["Telecom.idl"]
    [types."Telecom/Shaped"]
    fields = { perceivedSeverity = "Telecom::Severity", layerRate = "short" }
    body = "Telecom::Alarm"
"#;
pub const ALARM: &str = concat!(
    r#"{"perceivedSeverity":"PS_MAJOR","layerRate":47,"body":{"source":[{"name":"element","value":"north-7"},"#,
    r#"{"name":"port","value":"3"}],"probableCause":{"code":8},"raised":140180157781234567,"#,
    r#""additionalInfo":{"retries":2,"operator":"night shift"}}}"#,
    "\n"
);

/// For each door, the CPU time of an event from its JSON to the channel. With the shell, that includes the command's.
pub async fn compare(program: &Path) -> Result<Round> {
    let folder = TempDir::new()?;
    let events = folder.path().join("events.json");
    fs::write(folder.path().join("Telecom.idl"), IDL)?;
    fs::write(&events, ALARM.repeat(EVENTS_PER_REQUEST * REQUESTS))?;
    let (service, http) = Process::with_http(program, folder, CONFIGURATION)?;
    let native = service.address;

    let over_http = async |event_type: &str| {
        let target = format!("a/events?type={event_type}&guaranteed=false");
        Requests::to(http).await?.publish(&target, ALARM, EVENTS_PER_REQUEST, REQUESTS).await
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
    for door in ["http", "shell"] {
        let mut costs = [0.0; 2];
        for (cost, event_type) in costs.iter_mut().zip(["Telecom/Untyped", "Telecom/Shaped"]) {
            let publishing =
                async { if door == "http" { over_http(event_type).await } else { from_shell(event_type) } };
            let before = children_seconds()?;
            let (_, used) = service.time(publishing).await?;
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
