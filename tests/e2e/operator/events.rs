//! Taps, dead letters and backups.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Background, NOT_FOUND, Site, USAGE, assert_line, column};

fn tap(site: &Site, flags: &str) -> Background {
    let mut command = site.command(&format!("channel tap alarms {flags}"));
    let mut tap = Background(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut greeting = String::new();
    BufReader::new(tap.0.stderr.as_mut().unwrap()).read_line(&mut greeting).unwrap();
    assert_line(&greeting, &["tapping"]);
    tap
}

fn printed_by(mut tap: Background) -> (String, bool) {
    let mut text = String::new();
    tap.0.stdout.take().unwrap().read_to_string(&mut text).unwrap();
    (text, tap.0.wait().unwrap().success())
}

#[test]
fn a_tap_sees_events_and_is_no_client() {
    let site = Site::start();
    let (picky, endless) = (tap(&site, "--json --count 2 --filter | $n > 1"), tap(&site, "--type Plant/*"));
    assert_eq!(site.json("client list"), json!([]));
    site.publish(1..=4);
    let (text, succeeded) = printed_by(picky);
    let events: Value = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    assert_eq!((column(&events, "/data/n"), succeeded), (vec![json!(2), json!(3)], true));
    assert_eq!(site.json("channel show alarms")["backlog"], 0);
    site.fails("channel tap alarms --filter | $n >", USAGE, "invalid constraint");
    site.run("channel destroy alarms --yes");
    let (text, succeeded) = printed_by(endless);
    assert_line(&text, &["Plant/Alarm", r#"{"n":4}"#]);
    assert!(!succeeded);
}

#[test]
fn dead_letters_are_read_replayed_and_discarded() {
    let mut site = Site::start();
    site.run("client create alarms tight MaxEventsPerConsumer=1 DiscardPolicy=Fifo");
    site.publish(0..=250);
    let ids = column(&site.json("dead-letter list alarms --all --client tight --reason overflow"), "/id");
    assert_eq!(ids.len(), 250);
    assert_line(&site.run("dead-letter list alarms"), &["overflow", "tight", r#"{"n":0}"#]);
    assert_line(&site.run(&format!("dead-letter show alarms {}", ids[1])), &["DATA", r#"{"n":1}"#]);
    assert_line(
        &site.run(&format!("client explain alarms tight --dead-letter {}", ids[1])),
        &["at its MaxEventsPerConsumer"],
    );

    site.fails("dead-letter replay alarms", USAGE, "required");
    site.fails(
        &format!("dead-letter discard alarms {} 9999 --yes", ids[0]),
        NOT_FOUND,
        "`cosnotify dead-letter list`",
    );
    site.fails("dead-letter discard alarms --all", USAGE, "discard 250 dead letters");
    site.run("client create alarms inspector --type Nothing/Else");
    site.run(&format!("dead-letter replay alarms {} --to inspector", ids[1]));
    assert_eq!(site.queue_of("inspector"), [1]);
    site.run(&format!("dead-letter discard alarms {} --yes", ids[0]));
    site.0.restart();

    site.fails("dead-letter replay alarms --all", 1, "248 are kept, since there is no room");
    site.run("qos set alarms --client tight MaxEventsPerConsumer=0");
    assert_eq!(
        site.json("dead-letter replay alarms --all"),
        json!({"replayed": 248, "no_consumer": 0, "no_room": 0, "unreadable": 0})
    );
    assert_eq!(site.queue_of("tight"), [250].into_iter().chain(2..250).collect::<Vec<_>>());
    assert_eq!(site.json("dead-letter list alarms"), json!([]));
}

#[test]
fn an_event_is_skipped_and_a_departed_clients_letters_wait_for_its_return() {
    let site = Site::start();
    site.run("client create alarms billing");
    site.run("client create alarms audit");
    site.publish(1..=3);
    assert_line(&site.run("client skip alarms billing"), &["it is dead letter 1"]);
    assert_eq!(site.queue_of("billing"), [2, 3]);
    site.run("client destroy alarms billing --yes");
    site.fails("dead-letter replay alarms --all", 1, "3 are kept, since their consumer is gone");
    site.run("client create alarms billing");
    site.run("dead-letter replay alarms 1 --to-everybody");
    site.run("dead-letter replay alarms --client billing");
    assert_eq!([site.queue_of("billing"), site.queue_of("audit")], [vec![1, 2, 3], vec![1, 2, 3, 1]]);
}

#[test]
fn a_backup_is_made_whether_or_not_the_service_runs() {
    let mut site = Site::start();
    site.run("client create alarms archive");
    site.publish([1, 2]);
    assert_line(&site.run("store backup running.backup"), &["wrote"]);
    site.0.wait_for_log(&["action=begin_backup"]);
    site.fails("store backup running.backup", 1, "exists");
    site.publish([3]);
    site.0.kill();
    site.run("store backup stopped.backup");
    for (backup, expected) in [("running.backup", vec![1, 2]), ("stopped.backup", vec![1, 2, 3])] {
        site.0.kill();
        std::fs::remove_dir_all(site.0.data_dir()).unwrap();
        site.run(&format!("store restore --data-dir data {backup}"));
        site.0.restart();
        assert_eq!(site.queue_of("archive"), expected);
    }
}
