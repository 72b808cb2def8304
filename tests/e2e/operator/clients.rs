//! `client`, `session` and `teardown`.

use serde_json::json;

use super::{NOT_FOUND, Site, USAGE, assert_line, column};
use crate::support::eventually;

#[test]
fn a_client_made_in_advance_queues_for_its_program() {
    let site = Site::start();
    site.run("client create alarms pager MaxReconnectDuration=1h --type Plant/* --filter | $n > 1");
    site.publish(1..=3);
    let shown = site.run("client show alarms pager");
    for pieces in [
        ["State", "away"],
        ["Outlook", "left (reconnects_exhausted)"],
        ["Dropped", "filtered 1"],
        ["Plant/*", "$n > 1"],
    ] {
        assert_line(&shown, &pieces);
    }
    assert_line(&site.run("client browse alarms pager"), &["Plant/Alarm", r#"{"n":2}"#]);
    assert_line(&site.run("subscribe alarms --client-id pager --count 1"), &[r#""n":2"#]);
    site.fails("client create alarms pager", 1, "is taken");
    site.fails("client create alarms other --group transient", USAGE, "only while connected");
    site.fails("client create alarms other --filter | $n >", USAGE, "invalid constraint");
    site.fails("client show alarms other", NOT_FOUND, "`cosnotify teardown list`");
}

#[test]
fn a_suspended_queue_is_browsed_in_pages_from_disk_and_purged() {
    let mut site = Site::start();
    site.run("client create alarms archive");
    site.run("client suspend alarms archive");
    site.publish(0..2500);
    site.0.restart();
    let _subscriber = site.subscriber("--client-id archive");
    assert_eq!(site.queue_of("archive"), (0..2500).collect::<Vec<_>>());
    let output = site.command("client browse alarms archive -n 2").output().unwrap();
    assert_eq!(output.stdout.iter().filter(|&&byte| byte == b'\n').count(), 3);
    assert_line(&String::from_utf8_lossy(&output.stderr), &["2 of 2500 shown"]);

    site.fails("client purge alarms archive", USAGE, "(queued 2500); add --yes");
    assert_eq!(site.json("client purge alarms archive --yes"), json!({"purged": 2500}));
    site.publish([7]);
    site.run("client resume alarms archive");
    let events = || site.json("client show alarms archive")["events"].take();
    let counted = eventually(|| Some(events()).filter(|events| events["delivered"] == 1)).unwrap();
    assert_eq!(counted["dropped"]["purged"], 2500);
}

#[test]
fn clients_are_found_and_sorted() {
    let site = Site::start();
    site.run("channel create logs");
    for line in [
        "alarms picky --filter | $n == 1",
        "alarms tight MaxEventsPerConsumer=2",
        "alarms Greedy",
        "logs idle",
    ] {
        site.run(&format!("client create {line}"));
    }
    site.publish(1..=3);
    site.run("client suspend logs idle");
    let names = |flags| column(&site.json(&format!("client list --role consumer {flags}")), "/name");
    assert_eq!(names("--all"), ["picky", "tight", "Greedy", "idle"]);
    assert_eq!(names("alarms --admin c0 --sort queued"), ["Greedy", "tight", "picky"]);
    assert_eq!(names("--sort lost -n 1"), ["tight"]);
    assert_eq!(names("--sort attention --all"), ["Greedy", "tight", "picky", "idle"]);
    assert_eq!(names("--state suspended"), ["idle"]);
    assert_eq!(names("--search gREE"), ["Greedy"]);
}

#[test]
fn an_id_cannot_be_hijacked_by_a_name() {
    let site = Site::start();
    site.run("client create alarms first");
    site.run("client create alarms c0.1");
    site.run("client destroy alarms c0.1 --yes");
    assert_eq!(column(&site.json("client list"), "/id"), ["c0.2"]);
}

#[test]
fn a_disconnected_client_goes_or_stays_by_its_life_cycle() {
    let site = Site::start();
    let (mut passing, mut durable) = (site.subscriber(""), site.subscriber("--client-id archive"));
    assert_line(
        &site.run("session list alarms --search archive"),
        &["c0.2", "archive", "native", "127.0.0.1:"],
    );
    assert_eq!(site.json("client disconnect alarms c0.1 --yes"), json!({"sessions": 1, "destroyed": true}));
    assert_line(&site.run("client disconnect alarms archive --yes"), &["its state stays"]);
    for subscriber in [&mut passing, &mut durable] {
        assert!(!eventually(|| subscriber.0.try_wait().unwrap()).unwrap().success());
    }
    site.publish([1, 2]);
    site.run("client destroy alarms archive --yes");
    let history = site.json("teardown list alarms --reason operator");
    assert_eq!(
        (column(&history, "/client"), column(&history, "/lost")),
        (vec![json!("c0.2"), json!("c0.1")], vec![json!(2), json!(0)])
    );
    assert_line(
        &site.run("teardown list --reason unasked"),
        &["alarms", "archive", "operator", "127.0.0.1:"],
    );
    site.fails("teardown list --reason timeout", USAGE, "try client_request, inactivity");
}

#[test]
fn one_session_is_ended_by_force() {
    let site = Site::start();
    let _subscriber = site.subscriber("--client-id archive");
    let id = site.json("session list")[0]["id"].take();
    assert_line(&site.run("client show alarms archive"), &["native", "127.0.0.1:"]);
    site.fails(&format!("session disconnect alarms archive {id}"), USAGE, "add --yes");
    site.run(&format!("session disconnect alarms archive {id} --yes"));
    assert_eq!(site.json("session list"), json!([]));
    site.fails(
        &format!("session disconnect alarms archive {id} --yes"),
        NOT_FOUND,
        "`cosnotify session list`",
    );
}
