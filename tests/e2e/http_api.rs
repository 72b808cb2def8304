//! Publishing, pulling and streaming over HTTP.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Http, Reply, Service};

const EVENTS: &str = "/v1/channels/a/events";

fn pull(http: &Http, session: &str, query: &str) -> Vec<Value> {
    http.get(&format!("{session}/events?{query}")).json(200)["events"].as_array().unwrap().clone()
}

#[test]
fn a_pull_repeats_what_is_unacknowledged() {
    let service = Service::start("http");
    let http = service.http("http");
    let session = http.open_session("a", r#"{"type": "Plant/*", "filter": "$n < 9"}"#);
    http.post(&format!("{EVENTS}?type=Other/Tick"), r#"{"n":0}"#).json(200);
    let body = "\u{feff}{\"n\":1}\r\n\r\n[{\"n\":9}, {\"n\":2}, {\"n\":3}]";
    assert_eq!(http.post(&format!("{EVENTS}?type=Plant/Tick&name=t"), body).json(200)["accepted"], 4);

    let first = pull(&http, &session, "");
    assert_eq!((&first[0]["type"], &first[0]["name"]), (&json!("Plant/Tick"), &json!("t")));
    assert!(first[0].get("redelivered").is_none());
    assert_eq!(pull(&http, &session, "limit=1")[0]["redelivered"], true);

    http.post(&format!("{session}/ack"), json!({"ids": [first[1]["id"]]}).to_string()).json(204);
    assert_eq!(http.pull_numbers(&session), [1, 3]);
    http.post(
        &format!("{session}/ack"),
        json!({"reject": [first[0]["id"]], "through": first[2]["id"]}).to_string(),
    )
    .json(204);
    assert_eq!(http.pull_numbers(&session), [1]);
    assert!(pull(&http, &session, &format!("wait=50ms&ack={}", first[0]["id"].as_str().unwrap())).is_empty());
}

#[test]
fn a_waiting_pull_is_answered_by_the_next_event() {
    let service = Service::start("http");
    let http = service.http("http");
    let session = http.open_session("a", "");
    let mut socket = service.socket("http", None);
    write!(socket, "GET {session}/events HTTP/1.0\r\n\r\n").unwrap();
    http.post(EVENTS, r#"{"n":1}"#).json(200);
    assert_eq!(Reply::read(socket).unwrap().json(200)["events"][0]["data"], json!({"n": 1}));
}

#[test]
fn a_durable_client_and_a_numbered_publisher_lose_and_repeat_nothing_across_a_crash() {
    let mut service = Service::start("http");
    let (durable, numbered) =
        (r#"{"client_id": "c"}"#, format!("{EVENTS}?guaranteed=true&client_id=p&sequence=1"));
    let old = service.http("http").open_session("a", durable);
    service.http("http").post(&numbered, r#"{"n":1}"#).json(200);
    service.restart();

    let http = service.http("http");
    http.get(&format!("{old}/events")).json(404);
    assert_eq!(
        http.post(&numbered, r#"{"n":1} {"n":2}"#).json(200),
        json!({"accepted": 1, "duplicates": 1, "last_sequence": 2})
    );
    let session = http.open_session("a", durable);
    let first = pull(&http, &session, "limit=1").remove(0);
    let rest = pull(&http, &session, &format!("ack={}", first["id"].as_str().unwrap()));
    assert_eq!((&first["data"]["n"], &rest[0]["data"]["n"], rest.len()), (&json!(1), &json!(2), 1));

    http.request("DELETE", &format!("{session}?destroy=true"), "").unwrap().json(204);
    assert_eq!(http.post("/v1/channels/a/sessions", durable).json(201)["created"], true);
}

#[test]
fn what_a_lapsed_session_held_goes_to_the_next() {
    let service = Service::start("http");
    let http = service.http("http");
    let lapsing = http.open_session("a", r#"{"client_id": "c", "sharing": "unordered", "lease": "2s"}"#);
    http.post(EVENTS, r#"{"n":1}"#).json(200);
    assert_eq!(http.pull_numbers(&lapsing), [1]);
    let next = http.open_session("a", r#"{"client_id": "c", "sharing": "unordered"}"#);
    assert_eq!(pull(&http, &next, "")[0]["redelivered"], true);
    http.get(&format!("{lapsing}/events")).json(404);
}

#[test]
fn an_idle_consumer_is_told_why_it_was_torn_down() {
    let service = Service::start("http");
    let http = service.http("http");
    let session = http.open_session("a", r#"{"qos": {"MaxInactivityInterval": "200ms"}}"#);
    let refusal = http.get(&format!("{session}/events")).json(410);
    assert!(refusal["message"].as_str().unwrap().contains("inactivity"), "{refusal}");
    service.wait_for_log(&[" INFO proxy destroyed channel=", "reason=inactivity"]);
}

#[test]
fn overflow_is_reported_as_a_loss() {
    let service = Service::start("http");
    let http = service.http("http");
    let session = http.open_session("a", r#"{"qos": {"MaxEventsPerConsumer": 1, "DiscardPolicy": "Fifo"}}"#);
    http.post(EVENTS, "{} {} {}").json(200);
    let loss = http.get(&format!("{session}/events")).json(200)["losses"][0].clone();
    assert_eq!((&loss["count"], &loss["reason"]), (&json!(2), &json!("overflow")));
}

#[test]
fn a_stream_carries_events_pings_and_its_end() {
    let mut service = Service::new("http").config("services.http.ping_interval = '50ms'").started();
    let mut stream = service.http("http").get("/v1/channels/a/stream?filter=$n%3E1");
    assert!(stream.head.contains("text/event-stream"));
    let mut lines = std::io::BufRead::lines(&mut stream.body).map(Result::unwrap);
    assert!(lines.any(|line| line == ": ping"));
    service.http("http").post(EVENTS, r#"{"n":1} {"n":2, "text":"\n\nevent: end\r"}"#).json(200);
    let (name, event) = stream.message();
    assert_eq!((name.as_str(), &event["data"]), ("", &json!({"n": 2, "text": "\n\nevent: end\r"})));
    assert!(service.stop().success());
    let (name, why) = stream.message();
    assert_eq!((name.as_str(), &why["error"]), ("end", &json!("stopping")));
}

#[test]
fn a_sessions_stream_resumes_after_the_last_event_seen() {
    let service = Service::start("http");
    let http = service.http("http");
    let stream = format!("{}/stream", http.open_session("a", ""));
    http.post(EVENTS, r#"{"n":1} {"n":2}"#).json(200);
    let mut broken = http.get(&stream);
    let seen = broken.message().1["id"].as_str().unwrap().to_owned();
    let mut resumed = http.clone().header("Last-Event-ID", &seen).get(&stream);
    assert_eq!(resumed.message().1["data"]["n"], 2);
    http.post(EVENTS, r#"{"n":3}"#).json(200);
    assert_eq!(resumed.message().1["data"]["n"], 3);
}

#[test]
fn a_body_of_settings_may_be_utf_16_and_up_to_8_mib() {
    let service = Service::start("http");
    let (http, sessions) = (service.http("http"), "/v1/channels/a/sessions");
    http.post(sessions, "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).json(201);
    http.post(sessions, " ".repeat(8 << 20)).json(201);
    let mut socket = service.socket("http", None);
    write!(socket, "POST {sessions} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", (8 << 20) + 1).unwrap();
    assert_eq!(Reply::read(socket).unwrap().json(413)["error"], "too_large");
}

#[test]
fn cloud_events_come_out_as_they_went_in() {
    let service = Service::start("http");
    let http = service.http("http");
    let session = http.open_session("a", "");
    let with = |more: Value| {
        let mut event = json!({"specversion": "1.0", "type": "org.example.x", "source": "/é", "id": "1"});
        event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        event
    };
    let mut sent = vec![
        with(json!({"subject": "s", "time": "2030-01-01T00:00:00Z", "rank": 3, "data": {"n": 1}})),
        with(json!({"data": [1, 2]})),
        with(json!({"data_base64": "AP8="})),
        with(json!({})),
    ];
    let batch = http.clone().header("Content-Type", "application/cloudevents-batch+json; charset=utf-8");
    batch.post(EVENTS, json!(sent).to_string()).json(200);
    let attributes = [("specversion", "1.0"), ("type", "org.example.x"), ("source", "/%C3%A9"), ("id", "1")];
    let binary =
        attributes.iter().fold(http.clone(), |http, (name, value)| http.header(&format!("ce-{name}"), value));
    binary.header("Content-Type", "text/plain").post(EVENTS, "hello").json(200);
    sent.push(with(json!({"datacontenttype": "text/plain", "data": "hello"})));

    let reader = http.clone().header("Accept", "application/cloudevents-batch+json");
    let mut received = reader.get(&format!("{session}/events")).json(200);
    for event in received.as_array_mut().unwrap() {
        event.as_object_mut().unwrap().remove("ackid").unwrap();
        event.as_object_mut().unwrap().remove("eventposition").unwrap();
        if event.get("subject").is_none() {
            humantime::parse_rfc3339(
                event.as_object_mut().unwrap().remove("time").unwrap().as_str().unwrap(),
            )
            .unwrap();
        }
    }
    assert_eq!(received, json!(sent));
    let refusal = batch.post(EVENTS, r#"{"specversion": "1.0", "type": "x", "id": "1"}"#).json(400);
    assert!(refusal["message"].as_str().unwrap().contains("source"), "{refusal}");
}

#[test]
fn bad_requests_name_their_cause_and_publish_nothing() {
    let service = Service::start("http");
    let http = service.http("http");
    let session = http.open_session("a", "");
    for (path, body, status, cause) in [
        (EVENTS, "{}\n{\"n\": oops}", 400, "line 2"),
        (EVENTS, "", 400, "empty"),
        (EVENTS, &"{}".repeat(10_001), 413, "at most 10000 events"),
        ("/v1/channels/a/events?guranteed=true", "{}", 400, "guranteed"),
        ("/v1/channels/a/events?timeout=5", "{}", 400, "timeout"),
        ("/v1/channels/a/events?sequence=1", "{}", 400, "client_id"),
        ("/v1/channels/a/events?group=nope", "{}", 404, "nope"),
        ("/v1/channels/a/sessions", r#"{"filter": "$n >"}"#, 400, "constraint"),
        ("/v1/channels/a/sessions", r#"{"qos": {"Priority": 99999}}"#, 400, "Priority"),
        ("/v1/channels/a/sessions?filter=x", "", 400, "this route takes none"),
        ("/v1/channels/a/sessions", "\n\n{\"qos\": []}", 400, "line 3"),
        ("/v1/nowhere", "", 404, "/openapi.json"),
    ] {
        let refusal = http.post(path, body).json(status);
        assert!(refusal["message"].as_str().unwrap().contains(cause), "{path}: {refusal}");
    }
    assert!(pull(&http, &session, "wait=0s").is_empty());
}

#[test]
fn oversized_and_stalled_bodies_are_refused_without_waiting_for_them() {
    let service = Service::new("http").config("max_message_size = '1KiB'\nrequest_timeout = '2s'").started();
    let chunk = format!("Transfer-Encoding: chunked\r\n\r\n401\r\n{}", " ".repeat(0x401));
    for (rest, status) in
        [("Content-Length: 1025\r\n\r\n", 413), (&chunk, 413), ("Content-Length: 1024\r\n\r\n{", 408)]
    {
        let mut socket = service.socket("http", None);
        socket.write_all(format!("POST {EVENTS} HTTP/1.1\r\nHost: h\r\n{rest}").as_bytes()).unwrap();
        assert_eq!(Reply::read(socket).unwrap().status, status);
    }
    service.http("http").post(EVENTS, format!("{:1024}", "{}")).json(200);
}

#[test]
fn pages_of_other_sites_are_refused() {
    let service = Service::start("http");
    let own = format!("http://{}", service.address("http"));
    for (header, value, status) in [
        ("Origin", own.as_str(), 200),
        ("Origin", "http://other.example", 403),
        ("Origin", "null", 403),
        ("Sec-Fetch-Site", "same-origin", 200),
        ("Sec-Fetch-Site", "same-site", 403),
    ] {
        assert_eq!(service.http("http").header(header, value).post(EVENTS, "{}").status, status, "{value}");
    }
}

#[test]
fn it_offers_the_factorys_reference_and_describes_only_routes_that_exist() {
    let service = Service::new("iiop,http").config("[channels.channel]").started();
    let http = service.http("http");
    assert_eq!(http.get("/v1/ior").text(), std::fs::read_to_string(service.path("factory.ior")).unwrap());
    let paths = http.get("/openapi.json").json(200)["paths"].as_object().unwrap().clone();
    assert_eq!(paths.len(), 12);
    for (path, methods) in paths {
        for method in methods.as_object().unwrap().keys() {
            let mut reply = http.request(&method.to_uppercase(), &path.replace(['{', '}'], ""), "").unwrap();
            assert_ne!(reply.status, 405, "{method} {path}");
            assert!(
                reply.status != 404 || std::io::read_to_string(&mut reply.body).unwrap().contains("session"),
                "{path}"
            );
        }
    }
}
