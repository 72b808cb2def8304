//! What only the API shows: its description, its pages, the test client and the metrics.

use serde_json::{Value, json};

use super::{Site, assert_line, column};

#[test]
fn the_description_defines_all_that_it_refers_to() {
    let description = Site::start().0.admin().get("/openapi.json").json(200);
    let text = description.to_string();
    let references: Vec<_> =
        text.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(references.len() > 50);
    for reference in references {
        assert!(description.pointer(reference).is_some(), "{reference}");
    }
}

#[test]
fn lists_come_in_pages_and_bad_requests_name_their_fault() {
    let site = Site::start();
    let admin = site.0.admin();
    for name in ["b", "c"] {
        admin.post("/v1/channels", json!({ "name": name }).to_string()).json(201);
    }
    let page = |query: &str| {
        let page = admin.get(&format!("/v1/channels?{query}")).json(200);
        json!([column(&page["items"], "/name"), page["total"], page["next"]])
    };
    assert_eq!(page("limit=2"), json!([["alarms", "b"], 3, 2]));
    assert_eq!(page("limit=2&start=2"), json!([["c"], 3, null]));
    assert_eq!(page(&format!("limit={0}&start={0}", u64::MAX)), json!([[], 3, null]));
    let message = |reply: crate::support::Reply| reply.json(400)["message"].to_string();
    assert_line(&message(admin.get("/v1/clients?state=tired")), &["retrying"]);
    assert_line(&message(admin.get("/v1/clients?stat=retrying")), &["unknown parameter", "role, state"]);
    assert_line(&message(admin.post("/v1/channels", r#"{"nmae": "x"}"#)), &["nmae"]);
}

#[test]
fn the_test_client_subscribes_publishes_and_fetches() {
    let site = Site::start();
    let (admin, own) = (site.0.admin(), "/v1/channels/alarms/test-clients/mine");
    let fetch = || admin.post(&format!("{own}/fetch"), "");
    fetch().json(404);
    let subscribed =
        admin.request("PUT", own, r#"{"subscriptions": [{"filter": "$n > 1"}]}"#).unwrap().json(200);
    assert_eq!(subscribed["name"], "test-mine");
    for n in 1..=3 {
        let event = json!({"event": {"type": "Test/Event", "data": {"n": n}}, "guaranteed": n == 3});
        admin.post(&format!("{own}/publish"), event.to_string()).json(204);
    }
    assert_eq!(column(&fetch().json(200), "/event/data/n"), [2, 3]);
    assert_eq!(fetch().json(200), json!([]));
    site.fails("client show alarms test-mine", super::USAGE, "say s0.1 or c0.1");
    site.fails("client browse alarms s0.1", super::USAGE, "only consumers have queues");
    admin.request("DELETE", own, "").unwrap().json(204);
    assert_eq!(site.json("client list"), Value::Array(Vec::new()));
}

#[test]
fn metrics_count_what_happened_with_bounded_labels() {
    let site = Site::start();
    site.run("client create alarms tight MaxEventsPerConsumer=2");
    site.run("client create alarms gone --type Nothing/Else");
    site.publish(1..=5);
    site.run("subscribe alarms --client-id tight --count 1");
    site.run("client destroy alarms gone --yes");
    for number in 0..110 {
        let channel =
            json!({"name": format!("\"}}\n{number}"), "qos": {"ConnectionReliability": "BestEffort"}});
        site.0.admin().post("/v1/channels", channel.to_string()).json(201);
    }
    let text = site.0.admin().get("/metrics").text();
    let value = |series: &str| {
        let found = text.lines().find_map(|line| line.strip_prefix(&format!("cosnotify_{series} ")));
        found.unwrap_or_else(|| panic!("no {series} in:\n{text}")).parse::<f64>().unwrap()
    };
    for (series, expected) in [
        ("events_received_total", 5),
        ("events_delivered_total", 1),
        (r#"events_dropped_total{reason="overflow"}"#, 3),
        (r#"teardowns_total{reason="operator"}"#, 1),
        (r#"teardowns_total{reason="inactivity"}"#, 0),
        (r#"channel_backlog_events{channel="0",channel_name="alarms"}"#, 1),
        (r#"channel_backlog_events{channel="1",channel_name="\"}\n0"}"#, 0),
        (r#"delivery_latency_seconds_bucket{le="+Inf"}"#, 1),
        ("dead_letters", 3),
        ("channels", 111),
    ] {
        assert_eq!(value(series), f64::from(expected), "{series}");
    }
    for series in
        ["tasks", "oldest_event_age_seconds", "sync_latency_seconds_count", r#"connections{service="admin"}"#]
    {
        assert!(value(series) > 0.0, "{series}");
    }
    assert_eq!(text.matches("\ncosnotify_channel_consumers{").count(), 100);
    assert!(text.ends_with("# EOF\n"));
}
