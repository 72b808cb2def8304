//! `status`, `channel`, `admin`, `qos` and `service`.

use serde_json::{Value, json};

use super::{NOT_FOUND, Site, USAGE, assert_line, column};

#[test]
fn a_channel_is_created_listed_shown_and_destroyed() {
    let site = Site::start();
    assert_line(&site.run("channel create logs ConnectionReliability=BestEffort MaxConsumers=2"), &["id 1"]);
    assert_eq!(column(&site.json("channel list"), "/stores"), ["events", "nothing"]);
    assert_eq!(column(&site.json("channels list --search LOG"), "/name"), ["logs"]);
    assert_line(&site.run("qos get logs"), &["MaxConsumers", " 2 ", "channel"]);
    site.fails("channel create logs", 1, "is taken");
    site.fails("channel create 12", USAGE, "cannot be a name");

    site.run("client create alarms archive");
    site.publish(1..=3);
    assert_line(&site.run("channel show alarms"), &["Backlog", " 3"]);
    assert_line(&site.run("channel list"), &["alarms", "events", " 3 "]);
    assert_line(&site.run("status"), &["Received", " 3"]);
    site.fails("channel destroy alarms", USAGE, "backlog 3); add --yes");
    site.run("channel destroy 0 --yes");
    site.fails("channel show alarms", NOT_FOUND, "`cosnotify channel list`");
    assert_eq!(site.json("status")["events"]["received"], 3);
    assert_eq!(column(&site.json("teardown list 0 --search archive"), "/reason"), ["channel_destroyed"]);
    site.0.wait_for_log(&[
        "operator action user=local-admin",
        "action=destroy_channel channel=0 channel_name=alarms outcome=done",
    ]);
}

#[test]
fn a_name_stays_text_in_the_terminal_the_path_and_the_log() {
    let (site, name) = (Site::start(), "a/b?\x1b[2J\nINFO\u{202e}%41");
    let outputs = ["channel create", "channel show", "channel list --search", "channel show --json"]
        .map(|verb| site.run(&format!("{verb} | {name}")));
    assert_line(&outputs[2], &[r"a/b?\u{1b}[2J\nINFO\u{202e}%41"]);
    assert_eq!(serde_json::from_str::<Value>(&outputs[3]).unwrap()["name"], name);
    for text in outputs.into_iter().chain([site.0.log()]) {
        assert!(!text.contains(['\x1b', '\u{202e}']) && !text.contains("\nINFO"), "{text}");
    }
}

fn property(site: &Site, object: &str, name: &str) -> Value {
    let all = site.json(&format!("qos get {object}"));
    let one = all.as_array().unwrap().iter().find(|one| one["name"] == name).unwrap();
    json!([one["text"], one["value"], one["set_on"]])
}

#[test]
fn qos_is_set_at_each_level_and_reaches_existing_children_only_when_asked() {
    let mut site = Site::start();
    site.run("client create alarms archive");
    let interval = |site: &Site, object| property(site, object, "ReconnectInterval");
    assert_line(
        &site.run("qos set alarms reconnect-interval=500ms"),
        &["ReconnectInterval", "500ms", "5000000"],
    );
    assert_eq!(interval(&site, "alarms --client archive"), json!(["1s", 10_000_000, "default"]));
    site.run("qos set alarms --admin c0 ReconnectInterval=2s --recursive");
    assert_eq!(interval(&site, "alarms --client archive"), json!(["2s", 20_000_000, "admin"]));
    site.run("qos set alarms --client c0.1 ReconnectInterval=3ms");
    site.0.restart();
    assert_eq!(interval(&site, "alarms --client archive"), json!(["3ms", 30_000, "client"]));
    assert_eq!(interval(&site, "alarms"), json!(["500ms", 5_000_000, "channel"]));
    site.run("qos set alarms -r ReconnectInterval=50000years");
    assert_eq!(interval(&site, "alarms --client archive")[0], "50000years");
    site.0.wait_for_log(&[
        "action=set_qos channel=0 channel_name=alarms object=c0.1",
        "ReconnectInterval=3ms",
        "outcome=done",
    ]);
}

#[test]
fn refused_qos_changes_nothing_and_says_why() {
    let site = Site::start();
    site.fails("qos set alarms Priority=5 MaxConsumers=-1", USAGE, "\"MaxConsumers\" is out of range");
    site.fails("qos set alarms MaxConsumers=5 PingInterval=5us", USAGE, "\"PingInterval\" does not support");
    site.fails("qos set alarms --admin c0 DiskQuota=1GiB", USAGE, "cannot be set at this level");
    site.fails("qos set alarms Timeout=soon", USAGE, "a duration such as 500ms");
    site.fails("qos set alarms Timeout=30", USAGE, "a duration such as 500ms");
    site.fails("qos set alarms Speed=1", USAGE, "not a known property");
    for name in ["Priority", "MaxConsumers"] {
        assert_eq!(property(&site, "alarms", name), json!(["0", 0, "default"]));
    }
    site.0.wait_for_log(&["action=set_qos", "outcome=bad_qos"]);
}

#[test]
fn admins_are_listed_and_the_default_ones_stay() {
    let site = Site::start();
    site.run("client create alarms archive");
    assert_eq!(column(&site.json("admin list alarms"), "/clients"), [0, 1]);
    assert_line(&site.run("admin show alarms c0"), &["OPERATOR", "AND"]);
    site.fails("admin destroy alarms c0 --yes", USAGE, "default admin");
    site.fails("admin show alarms c9", NOT_FOUND, "`cosnotify admin list`");
}

#[test]
fn services_are_listed_shown_and_reloaded() {
    let site = Site::start();
    let address = site.0.address("native").to_string();
    assert_line(&site.run("service list"), &["native", &address, "shared"]);
    assert_eq!(site.json("service show native")["address"], address);
    site.fails("service show https", NOT_FOUND, "`cosnotify service list`");
    site.run("service reload");
    site.0.wait_for_log(&["user=local-admin", "action=reload outcome=done"]);
}
