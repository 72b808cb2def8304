//! The largest messages, false claims of size, and more events than there is memory for.

use std::io::Write;

use serde_json::json;

use super::corba_client::{Corba, event_of};
use super::native_client::{Native, open_publisher, payload_of, publish};
use super::*;
use crate::iiop::giop::{MESSAGE_ERROR, Peer, out};
use crate::support::eventually;

const FLOOD_MIB: usize = 1024;

fn message_bytes() -> usize {
    stated("A GIOP message")
}

fn announce_giop(site: &Site, bytes: usize) -> Peer {
    let mut peer = Peer::connect(site.address("iiop"));
    peer.stream.write_all(&out().raw(b"GIOP\x01\x02\0\0").long(bytes as u32).0).unwrap();
    peer
}

fn announce_http(site: &Site, bytes: usize) -> TcpStream {
    let mut socket = site.connect("http");
    write!(socket, "POST {EVENTS} HTTP/1.0\r\nContent-Length: {bytes}\r\n\r\n").unwrap();
    socket
}

#[test]
fn the_largest_message_is_taken_in_each_protocol_and_a_larger_one_is_refused_unread() {
    let (site, limit) = (Site::start(""), message_bytes());
    let mut corba = Corba::new(&site, "plant");
    let (supplier, consumer) = (corba.supplier(), corba.consumer("pull", out().nil()));

    assert_eq!(announce_giop(&site, limit + 1).receive().0, MESSAGE_ERROR);
    site.wait_for_log(&["connection closed", &format!("limit of {limit} bytes")]);
    let head = out().raw(&[0; 24]).octets(&supplier).string("push_structured_events").long(0);
    let before_the_event = head.0.len().next_multiple_of(8) - 12 + 4;
    corba.push(&supplier, &[event_of(limit - before_the_event)]).unwrap();
    assert_eq!(corba.pull(&consumer), 1);

    let mut native = Native::greeted(&site);
    native.ask(1, &open_publisher("p", "transient"), &[]).unwrap();
    native.ask(1, &publish(1), &payload_of(limit)).unwrap();
    assert_eq!(corba.pull(&consumer), 1);
    native.announce(1, 4, limit + 1);
    assert_refused(native.receive().map(drop), &["code 1:", &limit.to_string()]);

    let refusal = Reply::read(Box::new(announce_http(&site, limit + 1))).unwrap();
    assert_refused(outcome(refusal), &["413", &limit.to_string()]);
    site.cloud_event()
        .header("Content-Type", "application/octet-stream")
        .post(EVENTS, vec![0; limit])
        .json(200);
    assert_eq!(corba.pull(&consumer), 1);
}

#[test]
fn a_claimed_size_takes_no_memory() {
    let (site, limit, count) = (Site::start(""), message_bytes(), 30);
    let mut sockets = Vec::new();
    for _ in 0..count {
        let mut native = Native::greeted(&site);
        native.announce(1, stated("A frame's message"), limit);
        sockets.extend([announce_giop(&site, limit).stream, native.0, announce_http(&site, limit)]);
    }
    sockets.iter_mut().for_each(|socket| socket.write_all(b"{").unwrap());
    for name in ["iiop", "native", "http"] {
        eventually(|| (site.status_of(name)["connections"] == count).then_some(())).unwrap();
    }
    sockets.iter().rev().take(3).for_each(assert_silent);

    let mut corba = Corba::new(&site, "plant");
    let (supplier, filter) = (corba.supplier(), corba.filter());
    for (key, operation) in [
        (&supplier[..], "push_structured_events"),
        (&supplier, "set_qos"),
        (&supplier, "offer_change"),
        (&supplier, "add_filter"),
        (&filter, "add_constraints"),
        (&filter, "get_constraints"),
        (b"NameService", "resolve"),
        (b"NameService", "resolve_str"),
    ] {
        assert_refused(corba.call(key, operation, out().long(u32::MAX >> 1).long(0)), &["MARSHAL"]);
    }
}

#[test]
fn a_backlog_larger_than_the_cap_spills_at_the_ceiling_and_is_whole() {
    let (site, ceiling) = (Site::start(""), stated("Memory of all queued events") as u64);
    let (session, mut corba) = (site.subscribe(json!({"lease": "1h"})), Corba::new(&site, "plant"));
    let (supplier, event) = (corba.supplier(), [event_of(1 << 20)]);
    (0..FLOOD_MIB).for_each(|_| corba.push(&supplier, &event).unwrap());
    let status = site.admin().get("/v1/status").json(200);
    assert!((ceiling / 2..=ceiling).contains(&status["memory_bytes"].as_u64().unwrap()), "{status}");
    let plant = site.admin().get("/v1/channels/plant").json(200);
    assert_eq!((&plant["backlog"], &plant["events"]["lost"]), (&json!(FLOOD_MIB), &json!(0)));
    let pulled = site.http("http").get(&format!("{session}/events?limit=1")).json(200);
    assert_eq!(pulled["events"][0]["sequence"], 1);
}

/// Without this, the other tests could pass under a cap that the allocator gets around.
#[test]
fn the_same_backlog_without_a_ceiling_runs_into_the_cap() {
    let mut service = Service::new("iiop,http").config("max_memory = '64GiB'").after(CAPS).started();
    service.http("http").open_session("plant", r#"{"lease": "1h"}"#);
    let mut corba = Corba::new(&service, "plant");
    let (supplier, event) = (corba.supplier(), [event_of(1 << 20)]);
    let flood = std::thread::spawn(move || (0..FLOOD_MIB).try_for_each(|_| corba.push(&supplier, &event)));
    assert!(flood.join().is_err(), "the connection did not break");
    assert!(!service.exit_status().success());
    service.wait_for_log(&["memory allocation of", "failed"]);
}
