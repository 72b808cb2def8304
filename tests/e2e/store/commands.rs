//! `cosnotify store`, and data directories that cannot be used.

use std::fs;
use std::process::Command;

use super::{Reading, TYPE, connect, drain, durable, publisher};
use crate::support::{Service, cosnotify, failure_of};

/// A running service with three events queued for the consumer `absent`.
async fn with_backlog() -> Service {
    let service = Service::start("native");
    let client = connect(&service).await;
    durable(&client, "absent").await.close().await.unwrap();
    let publisher = publisher(&client).await;
    for number in 0..3 {
        publisher.publish(TYPE, &Reading::new(0, number)).await.unwrap();
    }
    service
}

fn store(service: &Service, arguments: &str) -> Command {
    let mut command = cosnotify();
    command.current_dir(service.path("")).arg("store").args(arguments.split(' '));
    command
}

fn output_of(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn a_backlog_survives_a_backup_a_restore_and_a_copy() {
    let mut service = with_backlog().await;
    service.kill();
    assert!(output_of(store(&service, "check --data-dir data")).contains("events: 3"));
    output_of(store(&service, "backup --data-dir data site.backup"));
    for (arguments, cause) in [
        ("backup --data-dir data site.backup", "exists"),
        ("restore --data-dir data site.backup", "already holds a store"),
        ("restore --data-dir other cosnotify.toml", "not a cosnotify backup"),
        ("check --data-dir other", "no store here"),
        ("copy data mysql://ann:hunter2@db/events", "postgres://"),
    ] {
        let (_, message) = failure_of(&mut store(&service, arguments));
        assert!(message.contains(cause) && !message.contains("hunter2"), "{arguments}: {message}");
    }
    fs::remove_dir_all(service.data_dir()).unwrap();
    output_of(store(&service, "restore --data-dir other site.backup"));
    output_of(store(&service, "copy other data"));
    service.restart();
    assert_eq!(drain(&service, ["absent"]).await, [[(0, 0), (0, 1), (0, 2)]]);
}

#[tokio::test]
async fn a_directory_in_use_is_refused() {
    let service = with_backlog().await;
    let mut second = cosnotify();
    second.args(["serve", "--services", "native", "--data-dir"]).arg(service.data_dir());
    for mut command in [second, store(&service, "check --data-dir data")] {
        assert!(failure_of(&mut command).1.contains("in use by another process"));
    }
    assert_eq!(drain(&service, ["absent"]).await[0].len(), 3);
}

#[tokio::test]
async fn a_damaged_journal_is_refused_and_left_alone() {
    let mut service = with_backlog().await;
    service.stop();
    let journal = service.data_dir().join("journal-0000000000");
    let mut bytes = fs::read(&journal).unwrap();
    bytes[200] ^= 1;
    fs::write(&journal, &bytes).unwrap();
    for mut command in [service.command(), store(&service, "check --data-dir data")] {
        let (_, message) = failure_of(&mut command);
        assert!(message.contains("damaged") && message.contains("journal-0000000000"), "{message}");
    }
    assert!(fs::read(&journal).unwrap() == bytes);
}
