//! Requests, pulls and sessions of the HTTP API.

use std::io::Write;
use std::time::Instant;

use serde_json::json;

use super::corba_client::{Corba, event_of};
use super::*;

fn send(site: &Site, request: &str) -> Outcome {
    let mut socket = site.socket("http", None);
    socket.write_all(request.as_bytes()).unwrap();
    let status = Reply::read(socket).unwrap().status;
    if status == 200 { Ok(()) } else { Err(status.to_string()) }
}

#[test]
fn the_head_of_a_request() {
    let (site, line) = (Site::start(""), "GET /v1/ior HTTP/1.0\r\n");
    assert_limit(stated("A request's line and headers"), &["431"], |bytes| {
        send(&site, &format!("{line}a: {}\r\n\r\n", "x".repeat(bytes - line.len() - 7)))
    });
    assert_limit(stated("Headers of a request"), &["431"], |count| {
        send(&site, &format!("{line}{}\r\n", "a: b\r\n".repeat(count)))
    });
}

#[test]
fn a_body_earns_time_by_its_bytes_and_no_more() {
    let (site, began) = (Site::start("request_timeout = '2s'"), Instant::now());
    let start = " ".repeat(stated("Bytes of a body that earn"));
    let request = format!("POST {EVENTS} HTTP/1.0\r\nContent-Length: 1000000\r\n\r\n{start}");
    assert_refused(send(&site, &request), &["408"]);
    assert!(began.elapsed() >= Duration::from_secs(3));
}

#[test]
fn events_in_a_request_a_pull_and_an_acknowledgement() {
    let site = Site::start("");
    let (session, published) = (site.subscribe(json!({})), stated("Events in a request"));
    assert_limit(published, &["413", &format!("{published} events")], |count| {
        site.post(EVENTS, "{}".repeat(count))
    });
    let pulled = stated("Events in a pull");
    site.post(EVENTS, "{}".repeat(pulled + 1 - published)).unwrap();
    assert_eq!([(); 2].map(|()| site.pull(&session).len()), [pulled, 1]);
    assert_limit(stated("Ids in an acknowledgement"), &["413", "ids"], |count| {
        site.post(&format!("{session}/ack"), json!({"ids": vec!["1"; count]}).to_string())
    });
}

#[test]
fn a_pull_is_cut_at_its_size_and_the_rest_follows() {
    let (site, limit) = (Site::start(""), stated("Bytes of events in a pull"));
    let (session, mut corba) = (site.subscribe(json!({})), Corba::new(&site, "plant"));
    let supplier = corba.supplier();
    for (bytes, batches) in [(limit - 1, [2, 0]), (limit, [1, 1])] {
        corba.push(&supplier, &[event_of(bytes), event_of(1000)]).unwrap();
        assert_eq!([(); 2].map(|()| site.pull(&session).len()), batches);
    }
}

#[test]
fn subscriptions() {
    let (site, limit) = (Site::start(""), stated("Subscriptions of an HTTP client"));
    assert_limit(limit, &["409", &format!("subscriptions: the limit is {limit}")], |count| {
        site.post(SESSIONS, format!(r#"{{"subscriptions": [{}]}}"#, vec!["{}"; count].join(",")))
    });
}

#[test]
fn the_longest_lease() {
    let site = Site::start("");
    assert_limit(stated("A session's `lease`"), &["400", "lease"], |seconds| {
        site.post(SESSIONS, format!(r#"{{"lease": "{seconds}s"}}"#))
    });
}

#[test]
fn a_long_name_cannot_multiply_a_small_request() {
    let (site, growth) = (Site::start(""), 16 << 10);
    // Beside its name, an event of the type `a/b` takes 32 bytes and the NUL. Its JSON is padded to 4.
    let path = format!("{EVENTS}?type=a/b&name={}", "n".repeat(growth + 4 - 33));
    assert_limit(stated("Bytes by which a request's events") / growth, &["413", "send fewer"], |count| {
        site.post(&path, "{}  ".repeat(count))
    });
}
