//! `group` and `type`.

use serde_json::json;

use super::{DENIED, NOT_FOUND, Site, USAGE, assert_line, column};

#[test]
fn a_group_is_declared_enforced_kept_and_removed() {
    let mut site = Site::start();
    let create = "group create pagers --life-cycle explicit_destroy --subscribe Plant/*,Site/Fire";
    site.run(&format!("{create} --max-reconnect-duration 7d"));
    site.fails(create, 1, "--replace");
    site.fails(&format!("{create} --replace --max-reconnect-duration long"), USAGE, "max_reconnect_duration");
    site.fails(&format!("{create} --replace --publish="), USAGE, "a pattern is empty");
    site.0.restart();
    assert_eq!(column(&site.json("group list"), "/name"), ["durable", "pagers", "transient"]);
    assert_line(
        &site.run("group list"),
        &["pagers", "explicit_destroy", "*/*", "Plant/*, Site/Fire", "7days"],
    );
    site.fails("client create alarms one --group pagers --type Other/Thing", DENIED, "may subscribe to");
    site.run(&format!("{create} --replace --members ann"));
    assert_line(&site.run("group show pagers"), &["MEMBERS", "ann"]);
    site.run("group destroy pagers --yes");
    site.fails("group destroy pagers --yes", NOT_FOUND, "`cosnotify group list`");
}

#[test]
fn a_type_is_declared_enforced_and_removed() {
    let site = Site::start();
    site.fails("type create Plant/*", USAGE, "not by a pattern");
    site.run("type create Plant/Alarm --storage guaranteed --not-publishable");
    let declared = json!({"name": "Plant/Alarm", "publishable": false, "storage": "guaranteed"});
    assert_eq!((site.json("type list"), site.json("type show Plant/Alarm")), (json!([declared]), declared));
    std::fs::write(site.0.path("one.json"), "{}").unwrap();
    site.fails("publish alarms --type Plant/Alarm --guaranteed one.json", DENIED, "not publishable");
    site.fails("type destroy Plant/Alarm", USAGE, "add --yes");
    site.run("type destroy Plant/Alarm --yes");
    site.publish([1]);
    site.fails("type show Plant/Alarm", NOT_FOUND, "`cosnotify type list`");
}
