//! What the console needs of the service. tests/console drives the pages themselves.

use serde_json::{Value, json};

use super::{Site, USAGE, assert_line, column};
use crate::support::eventually;

fn log_in(site: &Site) -> String {
    site.0.admin().post("/v1/console/session", "").json(200)["token"].as_str().unwrap().to_owned()
}

#[test]
fn a_login_and_the_address_outlive_a_restart_but_not_their_credential() {
    let mut site = Site::start();
    let (address, kept, ended) = (site.0.address("admin"), log_in(&site), log_in(&site));
    site.0.http("admin").token(&ended).request("DELETE", "/v1/console/session", "").unwrap().json(204);
    assert!(!std::fs::read_to_string(site.0.data_dir().join("console-logins.json")).unwrap().contains(&kept));
    site.0.restart_on_any_port("admin");
    assert_eq!(site.0.address("admin"), address);
    assert_eq!(site.0.http("admin").token(&kept).get("/v1/status").json(200)["user"], "local-admin");
    site.0.http("admin").token(&ended).get("/v1/status").json(401);

    site.0.kill();
    std::fs::remove_file(site.0.data_dir().join("admin.token")).unwrap();
    let _taken = std::net::TcpListener::bind(address);
    site.0.restart_on_any_port("admin");
    assert_ne!(site.0.address("admin"), address);
    site.0.http("admin").token(&kept).get("/v1/status").json(401);
}

#[test]
fn events_in_flight_are_backlog() {
    let site = Site(crate::support::Service::start("admin,native,http"));
    let session = site.0.http("http").open_session("alarms", r#"{"client_id": "blocked"}"#);
    site.publish(1..=6);
    assert_eq!(site.0.http("http").pull_numbers(&session).len(), 6);
    let client = site.json("client show alarms blocked");
    assert_eq!([&client["queued"], &client["in_flight"], &client["backlog"]], [0, 6, 6]);
    assert!(client["oldest_event_age_seconds"].is_number());
    assert_line(&site.run("client list"), &["blocked", " 6 "]);
    site.fails("client destroy alarms blocked", USAGE, "(queued 0, in flight 6)");
    assert_line(&site.0.admin().get("/metrics").text(), &["cosnotify_backlog_events 6"]);
}

#[test]
fn dead_letters_are_counted_and_a_test_client_leaves_none() {
    let site = Site::start();
    let (admin, own) = (site.0.admin(), "/v1/channels/alarms/test-clients/mine");
    site.run("client create alarms tight MaxEventsPerConsumer=1000");
    site.run("client create alarms gone");
    admin.request("PUT", own, "").unwrap().json(200);
    site.publish(1..=1003);
    admin.request("DELETE", own, "").unwrap().json(204);
    site.run("client destroy alarms gone --yes");
    let counts = admin.get("/v1/channels/alarms/dead-letters/counts").json(200);
    let shown = ["/client_name", "/reason", "/letters"].map(|pointer| column(&counts["items"], pointer));
    assert_eq!(json!(shown), json!([["gone", "tight"], ["teardown", "overflow"], [1003, 3]]));
    let worst = eventually(|| {
        Some(admin.get("/v1/teardowns?sort=lost&search=ALARMS").json(200))
            .filter(|page| page["items"][1].is_object())
    });
    assert_eq!(column(&worst.unwrap()["items"], "/lost")[..2], [1003, 1000]);
}

#[test]
fn the_history_is_counted_in_steps() {
    let site = Site::start();
    site.run("qos set alarms HistoryDuration=1h");
    site.publish(1..=2500);
    let count = |query: &str| site.0.admin().get(&format!("/v1/channels/alarms/history/counts?{query}"));
    let total = |query: &str| {
        let (mut sum, mut start) = (0, String::new());
        loop {
            let answer = count(&format!("{query}{start}")).json(200);
            sum += column(&answer["steps"], "/events").iter().filter_map(Value::as_u64).sum::<u64>();
            let Some(next) = answer["next"].as_str() else { return sum };
            start = format!("&start={next}");
        }
    };
    assert_eq!([total("step=1ms"), total("filter=$n%3E2400"), total("type=Other/*")], [2500, 100, 0]);
    assert!(count("step=1day").json(200)["steps"][0]["since"].as_str().unwrap().ends_with("T00:00:00.000Z"));
    assert_line(&count("step=0s").json(400).to_string(), &["at least 1ms"]);
}

#[test]
fn new_names_have_no_spaces_at_their_ends() {
    let site = Site::start();
    for line in [
        "channel create |  ",
        "channel create | alarms ",
        "client create alarms |  pager",
        "group create --life-cycle explicit_destroy | x ",
    ] {
        site.fails(line, USAGE, "begins or ends with a space");
    }
    site.run("channel create | north wing");
}
