//! `client explain`, for native clients. CORBA's filters and admins are tested with omniORB.

use std::process::Stdio;

use super::{NOT_FOUND, Site, USAGE, assert_line};
use crate::support::eventually;

fn site() -> Site {
    let site = Site::start();
    site.run("client create alarms pager --type Plant/Alarm --filter | $n > 2 or $urgent");
    site
}

#[test]
fn each_verdict_comes_with_its_cause() {
    let site = site();
    for (event_type, data, verdict, cause) in [
        ("Plant/Alarm", r#"{"n": 3}"#, "would get", "-> matched"),
        ("Plant/Alarm", r#"{"n": 1, "urgent": false}"#, "would not get", "the expression is false"),
        ("Plant/Alarm", r#"{"urgent": true}"#, "would not get", "aborted: `$n`"),
        ("Plant/Alarm", r#"{"urgent": true}"#, "would not get", "with `exist`"),
        ("Plant/Alarm", r#"{"n": "high"}"#, "would not get", "aborted: `$n > 2`"),
        ("Plant/Trip", r#"{"n": 3}"#, "would not get", "the type Plant/Trip is not listed"),
        ("plant/alarm", r#"{"n": 3}"#, "would not get", "only in letter case"),
        ("%ANY", r#"{"n": 3}"#, "would not get", "is a plain any"),
    ] {
        let report = site.run(&format!("client explain alarms pager --type {event_type} | {data}"));
        assert_line(&report, &[verdict]);
        assert_line(&report, &[cause]);
    }
    assert_eq!(site.json("channel show alarms")["events"]["received"], 0);
}

#[test]
fn the_event_comes_from_a_file_a_queue_or_the_channel() {
    let site = site();
    let whole = r#"{"at": "then", "type": "Plant/Alarm", "header": {"Timeout": "1s"}, "data": {"n": 5}, "body": [1]}"#;
    std::fs::write(site.0.path("event.json"), format!("\u{feff}{whole}\r\n")).unwrap();
    let explained = site.json("client explain alarms pager --file event.json");
    assert_eq!(
        (&explained["passes"], &explained["event"]["header"]["Timeout"]),
        (&true.into(), &10_000_000.into())
    );

    site.publish([3]);
    let position = site.json("client browse alarms pager")[0]["position"].take();
    assert_eq!(
        site.json(&format!("client explain alarms pager --position {position}"))["event"]["data"]["n"],
        3
    );
    site.fails("client explain alarms pager --position 999999", NOT_FOUND, "`cosnotify client browse`");

    let mut waiting = site
        .command("client explain alarms pager --next --type Plant/*")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually(|| (site.publish([0]), waiting.try_wait().unwrap()).1);
    assert_line(
        &String::from_utf8(waiting.wait_with_output().unwrap().stdout).unwrap(),
        &["Event data", r#"{"n":0}"#],
    );
}

#[test]
fn an_unusable_event_is_refused_with_its_cause() {
    let site = site();
    site.fails("client explain alarms pager", USAGE, "--next");
    site.fails("client explain alarms pager {", USAGE, "line 1");
    site.fails("client explain alarms pager {}{}", USAGE, "takes one");
    site.fails(
        r#"client explain alarms pager {"type":"a/b","data":{},"header":{"Priority":99999}}"#,
        USAGE,
        "Priority",
    );
}
