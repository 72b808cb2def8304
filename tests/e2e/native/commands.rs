//! `cosnotify publish` and `cosnotify subscribe`, and processes that are killed.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use cosnotify::client::Order;
use serde_json::{Value, json};

use super::*;
use crate::support::{cosnotify, eventually, failure_of};

pub(super) fn command(service: &Service, arguments: &str) -> Command {
    let mut command = cosnotify();
    command.current_dir(service.path(".")).args(arguments.split(' ')).env("COSNOTIFY_SERVER", url(service));
    command
}

/// The exit code, standard output as JSON, and standard error.
pub(super) fn run(command: Command, input: impl Into<Vec<u8>>) -> (i32, Vec<Value>, String) {
    let output =
        assert_cmd::Command::from_std(command).timeout(PATIENCE).write_stdin(input).output().unwrap();
    let lines = output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    (output.status.code().unwrap(), lines, String::from_utf8(output.stderr).unwrap())
}

pub(super) fn data_of(lines: &[Value]) -> Vec<Value> {
    lines.iter().map(|line| line["data"].clone()).collect()
}

/// A process that does not outlive its test.
struct Running(Child);

impl Running {
    fn start(mut command: Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn subscribed(command: Command) -> Self {
        let mut running = Self::start(command);
        let mut line = String::new();
        BufReader::new(running.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(line.starts_with("subscribed as"), "{line}");
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn a_durable_subscriber_gets_each_matching_object_once_across_runs_and_a_crash() {
    let (mut service, _) = start();
    assert_eq!(run(command(&service, "subscribe plant --client-id night --filter $n>0 --count 0"), "").0, 0);
    let objects = [
        json!({"n": 0}),
        json!({"n": 1, "at": {"x": [1.5, null]}, "text": "ü\u{9b}"}),
        json!({"n": 2}),
        json!({"n": 3}),
    ];
    std::fs::write(service.path("in.json"), format!("\u{feff}{:#}", json!(objects)).replace('\n', "\r\n"))
        .unwrap();
    let published = run(command(&service, "publish plant --type Plant/Alarm in.json"), "");
    assert_eq!(published, (0, vec![], "4 events sent\n".into()));

    let output = command(&service, "subscribe plant --client-id night --count 1").output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&output).contains("ü\\u009b"));
    let first: Value = serde_json::from_slice(&output).unwrap();
    assert_eq!(
        (&first["type"], &first["data"], &first["sequence"]),
        (&json!("Plant/Alarm"), &objects[1], &json!(2))
    );
    service.restart();
    assert_eq!(
        data_of(&run(command(&service, "subscribe plant --client-id night --count 2"), "").1),
        objects[2..]
    );
}

#[test]
fn a_bad_value_is_reported_with_its_line_and_what_was_sent() {
    let (service, _) = start_with("[types.\"Test/Secret\"]\npublishable = false");
    run(command(&service, "subscribe plant --client-id all --count 0"), "");
    for (arguments, input, code, expected) in [
        (
            "plant",
            "{\"n\":1}\n\n{\"n\":2}\n{\"n\":oops}\n{\"n\":9}",
            2,
            "line 4: expected value; 2 events sent",
        ),
        (
            "plant",
            "{\"n\":3}\n{\"n\":\"x\\u0000\"}",
            2,
            "line 2: the data cannot be published: field n: CORBA text cannot hold a NUL character; 1 event sent",
        ),
        (
            "plant --type Test/Secret",
            "\n{}",
            4,
            "line 2: the type \"Test/Secret\" is not publishable; 0 events sent, 1 failed",
        ),
    ] {
        let outcome = run(command(&service, &format!("publish {arguments}")), input);
        assert_eq!(outcome, (code, vec![], format!("cosnotify: {expected}\n")));
    }
    let (_, lines, _) = run(command(&service, "subscribe plant --client-id all --count 3"), "");
    assert_eq!(data_of(&lines), [1, 2, 3].map(|n| json!({"n": n})));
}

#[test]
fn each_failure_has_one_line_and_its_own_exit_code() {
    let (mut service, _) = start();
    let _holder = Running::subscribed(command(&service, "subscribe plant --client-id taken"));
    for (arguments, code, expected) in [
        ("subscribe plant --client-id taken", 1, "\"taken\" is in use"),
        ("subscribe plant --filter $n=1", 2, "invalid constraint"),
        ("subscribe plant --server ftp://hub:1", 2, "not one of tcp"),
        ("publish plant missing.json", 2, "missing.json"),
        ("subscribe plant --group nobody", 5, "no client group"),
    ] {
        let (exit, line) = failure_of(&mut command(&service, arguments));
        assert!(exit == code && line.contains(expected), "{arguments}: {exit} {line}");
    }
    service.kill();
    let (exit, line) = failure_of(&mut command(&service, "publish plant"));
    assert!(exit == 3 && line.contains(&url(&service)), "{line}");
}

#[test]
fn exec_acknowledges_only_the_events_that_its_command_handled() {
    let (service, _) = start();
    run(command(&service, "subscribe plant --client-id script --count 0"), "");
    run(command(&service, "publish plant"), r#"{"n":0} {"n":1,"text":"$(touch hit)"} {"n":2} {"n":3}"#);
    let mut subscribe = command(&service, "subscribe plant --client-id script --exec");
    // It fails once on its first event, and always on the third.
    subscribe.arg(r#"test -e warm || { touch warm; exit 9; }; grep -v '"n":2'"#);
    let (code, handled, messages) = run(subscribe, "");
    assert_eq!(data_of(&handled), [json!({"n": 0}), json!({"n": 1, "text": "$(touch hit)"})]);
    assert!(code == 1 && messages.contains("failed 5 times on one event (exit status: 1)"), "{messages}");
    assert!(!service.path("hit").exists());

    let (code, rest, _) =
        run(command(&service, "subscribe plant --client-id script --count 2 --exec cat"), "");
    assert_eq!((code, data_of(&rest)), (0, vec![json!({"n": 2}), json!({"n": 3})]));
    assert_eq!(rest[0]["redelivered"], true);
}

#[test]
fn a_signal_lets_the_running_command_finish_and_acknowledges_its_event() {
    let (service, _) = start();
    run(command(&service, "subscribe plant --client-id script --count 0"), "");
    run(command(&service, "publish plant"), r#"{"n":0} {"n":1}"#);
    let mut subscribe = command(&service, "subscribe plant --client-id script --exec");
    subscribe.arg("kill -TERM $PPID; sleep 1; cat");
    let (code, handled, _) = run(subscribe, "");
    let (_, rest, _) = run(command(&service, "subscribe plant --client-id script --count 1"), "");
    assert_eq!((code, data_of(&handled), data_of(&rest)), (0, vec![json!({"n": 0})], vec![json!({"n": 1})]));
}

#[test]
fn a_subscriber_prints_a_gap_and_a_publisher_fails_on_a_discard() {
    let (mut service, _) = start();
    let mut subscriber = Running::subscribed(command(&service, "subscribe plant"));
    service.kill();
    let (code, _, message) = run(command(&service, "publish plant --volatile --queue queue"), "{}");
    assert!(code == 3 && message.ends_with("0 events sent, 1 discarded\n"), "{code} {message}");

    service.restart();
    let (sender, lines) = std::sync::mpsc::channel();
    let messages = BufReader::new(subscriber.0.stderr.take().unwrap());
    std::thread::spawn(move || messages.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    while lines.recv_timeout(PATIENCE).unwrap() != "lost an unknown number of events: disconnected" {}
}

#[test]
fn a_factory_from_the_administrators_file_finds_the_service() {
    let (service, _) = start();
    let table = format!("[factories.site]\naddresses = ['{}']\napplication = 'till'", url(&service));
    let service = service.config(&table).started();
    let mut subscribe = command(&service, "subscribe plant --config cosnotify.toml --factory site --count 0");
    subscribe.env_remove("COSNOTIFY_SERVER");
    assert!(run(subscribe, "").2.starts_with("subscribed as till#"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_side_queue_survives_a_killed_publisher() {
    let (mut service, client) = start();
    let mut archive = client.consumer("plant").durable("archive").open().await.unwrap();
    service.kill();
    let publish = |service: &Service| command(service, "publish plant --queue queue");
    let mut killed = Running::start(publish(&service));
    write!(killed.0.stdin.as_mut().unwrap(), "{{\"n\":0}} {{\"n\":1,\"mark\":\"last words\"}}").unwrap();
    let holds_both = |entry: std::fs::DirEntry| {
        String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap_or_default())
            .contains("last words")
            .then_some(())
    };
    eventually(|| std::fs::read_dir(service.path("queue")).ok()?.flatten().find_map(holds_both)).unwrap();
    drop(killed);
    assert_eq!(run(publish(&service), "{\"n\":2}").2, "0 events sent, 3 in the client-side queue\n");

    service.restart();
    assert_eq!(run(publish(&service), "{\"n\":3}").2, "4 events sent\n");
    expect_ticks(&mut archive, 0..4).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_of_three_shared_sessions_is_killed_mid_stream_and_nothing_is_lost() {
    const PER_SOURCE: u64 = 2000;
    let (service, client) = start();
    let mut victim =
        Running::subscribed(command(&service, "subscribe jobs --client-id team --sharing by_publisher"));
    let mut sources = Vec::new();
    for _ in 0..3 {
        sources.push(client.publisher("jobs").guaranteed().open().await.unwrap());
    }
    // Nobody reads the victim's output, so it soon stalls with events in hand.
    send_ticks(&sources[0], 0..PER_SOURCE).await;
    let mut output = BufReader::new(victim.0.stdout.take().unwrap());
    output.fill_buf().unwrap();

    let (sender, mut done) = tokio::sync::mpsc::unbounded_channel();
    for _ in 0..2 {
        let session = client.consumer("jobs").durable("team").shared(Order::ByPublisher);
        let (mut survivor, sender) = (session.open().await.unwrap(), sender.clone());
        tokio::spawn(async move {
            while let Ok(event) = survivor.receive().await {
                sender.send((number(&event), event.is_redelivered())).ok();
            }
        });
    }
    for (index, source) in (1..).zip(&sources[1..]) {
        send_ticks(source, index * PER_SOURCE..(index + 1) * PER_SOURCE).await;
    }
    drop(victim);

    let printed = output.lines().filter_map(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
    let mut seen: BTreeSet<u64> = printed.map(|line| line["data"]["n"].as_u64().unwrap()).collect();
    let (mut last, mut redelivered) = ([None; 3], 0);
    while seen.len() < 3 * PER_SOURCE as usize {
        let (n, again) = patiently(done.recv()).await.unwrap();
        assert!(last[(n / PER_SOURCE) as usize].replace(n) < Some(n), "{n} came out of order");
        assert!(seen.insert(n) || again, "{n} came twice, unmarked");
        redelivered += u32::from(again);
    }
    assert!(redelivered > 0);
}
