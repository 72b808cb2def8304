//! Frames, lists and sessions of the native protocol.

use serde_json::json;

use super::native_client::*;
use super::*;

const PING: u8 = 1;
const CREDIT: u8 = 5;
const SUBSCRIBE: u8 = 12;
const WATCH: u8 = 15;
const PONG: [u8; 1] = [2];
const DONE: [u8; 1] = [4];

/// A later release may append fields to a message, so zeros after it are ignored.
fn padded(message: &[u8], bytes: usize) -> Vec<u8> {
    [message, &vec![0; bytes - message.len()]].concat()
}

#[test]
fn the_size_of_a_message() {
    let site = Site::start("");
    assert_limit(stated("`Hello`"), &["code 1:", "over the limit"], |bytes| {
        Native::connect(&site).ask(0, &padded(&[0, 0, 0], bytes), &[])
    });
    let (mut native, limit) = (Native::greeted(&site), stated("A frame's message"));
    native.ask(0, &padded(&[PING], limit), &[]).unwrap();
    native.announce(0, limit + 1, 0);
    assert_refused(native.receive().map(drop), &["code 1:", &format!("over the limit of {limit}")]);
}

#[test]
fn entries_of_a_list() {
    let (site, limit) = (Site::start(""), stated("Entries of a list"));
    assert_limit(limit, &["code 1:", &format!("at most {limit}")], |count| {
        Native::greeted(&site).ask(1, &open_consumer(1, &vec![subscription("Tick", ""); count]), &[])
    });
}

#[test]
fn a_batch_of_too_many_events_costs_only_itself() {
    let (site, limit) = (Site::start(""), stated("Events of a batch"));
    let (session, mut native) = (site.subscribe(json!({})), Native::greeted(&site));
    native.ask(1, &open_publisher("p", "transient"), &[]).unwrap();
    assert_limit(limit, &["code 1:", &format!("more than {limit} events")], |count| {
        native.ask(1, &publish(1), &payload_of(52).repeat(count))
    });
    assert_eq!(site.pull(&session).len(), limit);
}

#[test]
fn subscriptions_that_are_added_one_by_one() {
    let site = Site::start("");
    let subscribe = |name: &str, filter: &str| [vec![SUBSCRIBE], subscription(name, filter)].concat();
    let (mut native, limit) = (Native::greeted(&site), stated("Subscriptions that `Subscribe`"));
    let all_but_one: Vec<_> = (1..limit).map(|number| subscription(&number.to_string(), "")).collect();
    native.ask(1, &open_consumer(1, &all_but_one), &[]).unwrap();
    native.ask(1, &subscribe("last", ""), &[]).unwrap();
    assert_refused(native.ask(1, &subscribe("beyond", ""), &[]), &["code 14", &format!("limit is {limit}")]);

    let (limit, type_bytes) = (stated("Their types and filters"), "Test/a".len());
    let quarter = |name| subscription(name, &truth(limit / 4 - type_bytes));
    native.ask(2, &open_consumer(2, &["a", "b", "c"].map(quarter)), &[]).unwrap();
    assert_limit(limit / 4, &["code 14", &format!("limit is {limit}")], |bytes| {
        native.ask(2, &subscribe("d", &truth(bytes - type_bytes)), &[])
    });
}

/// Opens as many sessions as the limit allows, and tries one more.
fn assert_sessions(limit: usize, cause: &str, open: impl Fn(usize) -> Vec<u8>) {
    let site = Site::start("log_level = 'warn'");
    let (mut native, numbers) = (Native::greeted(&site), Vec::from_iter(1..=limit));
    for some in numbers.chunks(256) {
        some.iter().for_each(|&number| native.send(number, &open(number), &[]));
        some.iter().for_each(|_| drop(native.receive().unwrap()));
    }
    assert_refused(native.ask(limit + 1, &open(limit + 1), &[]), &["code 14", cause]);
    native.ask(0, &[PING], &[]).unwrap();
    drop(site);
}

#[test]
fn sessions_of_one_client() {
    assert_sessions(stated("Sessions of one client"), "sessions of one client", |token| {
        open_consumer(token, &[])
    });
}

#[test]
#[ignore = "slow: `.ci/run limits` runs it"]
fn sessions_of_a_connection() {
    assert_sessions(stated("Sessions of a connection"), "as many sessions", |number| {
        open_publisher(&number.to_string(), "transient")
    });
}

#[test]
fn a_connection_with_too_much_unanswered_waits_and_loses_nothing() {
    let (site, limit) = (Site::start(""), stated("Unanswered requests of a connection"));
    let mut native = Native::greeted(&site);
    native.ask(1, &open_publisher("p", "transient"), &[]).unwrap();
    let without_payload = 2 * (FRAME_HEADER_BYTES + 256) + publish(1).len() + [PING].len();
    for (first, bytes) in [(1, limit), (2, limit + 1)] {
        let release = site.block_suppliers();
        native.send(1, &publish(first), &payload_of(bytes - without_payload));
        native.send(0, &[PING], &[]);
        if bytes == limit {
            assert_eq!(native.receive().unwrap(), PONG);
        } else {
            assert_silent(&native.0);
            // It cannot be heard while it is not read, so it keeps its id.
            let mut rival = open_publisher("p", "transient");
            let token = rival.len() - 7;
            rival[token] = 2;
            assert_refused(Native::greeted(&site).ask(1, &rival, &[]), &["code 8"]);
        }
        release();
        assert_eq!(native.receive().unwrap(), DONE);
    }
    assert_eq!(native.receive().unwrap(), PONG);
}

#[test]
fn later_watched_sources_are_ignored() {
    let (site, limit) = (Site::start(""), stated("Sources that a session names"));
    let mut native = Native::greeted(&site);
    native.ask(1, &open_consumer(1, &[]), &[]).unwrap();
    for sources in Vec::from_iter((0..=limit).map(integer)).chunks(4096) {
        native.send(1, &[vec![WATCH], integer(sources.len()), sources.concat()].concat(), &[]);
    }
    native.send(1, &[vec![CREDIT], integer(2 * limit), integer(1 << 30)].concat(), &[]);
    // None of them exists, so each that is watched is said to have ended.
    let mut ended = 0;
    while ended < limit {
        ended += read_integer(&mut &native.receive().unwrap()[2..]);
    }
    assert_eq!(ended, limit);
    assert_silent(&native.0);
}

#[test]
fn a_failure_that_quotes_a_long_input_is_cut() {
    let (site, limit) = (Site::start(""), stated("Characters in a failure's"));
    let mut native = Native::greeted(&site);
    let mut refusal = |session, letters| native.ask(session, &open_publisher("p", &"g".repeat(letters)), &[]);
    let letters = limit + "code 7: g".len() - refusal(1, 1).unwrap_err().len();
    let whole = refusal(2, letters).unwrap_err();
    assert_eq!(refusal(3, letters + 1).unwrap_err(), whole.strip_suffix('"').unwrap().to_owned() + "g");
}

#[test]
fn a_publisher_is_told_of_only_so_many_guaranteed_types() {
    let limit = stated("Guaranteed types that a publisher");
    let declare = |number| format!("[types.'T/{number}']\nstorage = 'guaranteed'\n");
    let site = Site::start(&(0..=limit).map(declare).collect::<String>());
    let mut native = Native::greeted(&site);
    native.send(1, &open_publisher("p", "transient"), &[]);
    let opened = native.receive().unwrap();
    let mut fields = &opened[1..];
    let [_state, _resumed, _subscriptions, types] = [(); 4].map(|()| read_integer(&mut fields));
    assert_eq!(types, limit);
}
