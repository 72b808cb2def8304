//! How much the admin API and the commands take and show.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::corba_client::{Corba, event_of, reference, sequence, types};
use super::*;
use crate::iiop::giop::out;
use crate::support::cosnotify;

const FIRST_CONSUMER: &str = "/v1/channels/plant/clients/c0.1";

#[test]
fn dead_letters_and_their_pages() {
    let (site, letters) = (Site::start(""), "/v1/channels/stored/dead-letters");
    site.http("http").open_session("stored", r#"{"client_id": "c", "qos": {"MaxEventsPerConsumer": 1}}"#);
    let publish =
        |count| site.post("/v1/channels/stored/events?guaranteed=true", "{}".repeat(count)).unwrap();
    let page = |limit| site.admin().get(&format!("{letters}?contents=false&limit={limit}")).json(200);
    let kept = stated("Dead letters of a channel");
    publish(1);
    for (count, oldest) in [(kept, 1), (1, 2)] {
        publish(count);
        assert_eq!((&page(1)["total"], &page(1)["items"][0]["id"]), (&json!(kept), &json!(oldest)));
    }
    let items = stated("Items in a page");
    for page in [page(items), page(items + 1)] {
        assert_eq!((length(&page["items"]), &page["next"]), (items, &json!(2 + items)));
    }
    let ids = stated("Dead letters that one request");
    assert_limit(ids, &["400", &format!("at most {ids}")], |count| {
        let body = json!({"ids": Vec::from_iter(2..2 + count)});
        outcome(site.admin().post(&format!("{letters}/discard"), body.to_string()))
    });
    assert_eq!(page(1)["total"], kept - ids);
}

#[test]
fn a_page_ends_with_the_event_that_fills_it() {
    let (site, limit) = (Site::start(""), stated("Bytes of events in a page"));
    let mut corba = Corba::new(&site, "plant");
    let (supplier, consumer) = (corba.supplier(), corba.consumer("pull", out().nil()));
    for (bytes, items) in [(limit, 2), (limit + 1, 1)] {
        // The `bytes` of an event include 32 for keeping it.
        corba.push(&supplier, &[event_of(bytes - 32), event_of(100)]).unwrap();
        let page = site.admin().get(&format!("{FIRST_CONSUMER}/queue")).json(200);
        assert_eq!((length(&page["items"]), page["next"].is_null()), (items, items == 2));
        assert_eq!(corba.pull(&consumer), 2);
    }
}

#[test]
fn what_is_shown_of_a_client() {
    let (constraints, named, bytes, offers) = (
        stated("Constraints shown"),
        stated("Types shown of a constraint"),
        stated("Bytes shown of an expression"),
        stated("Offered types shown"),
    );
    for excess in [0, 1] {
        let site = Site::start("");
        let mut corba = Corba::new(&site, "plant");
        let (supplier, filter) = (corba.supplier(), corba.filter());
        corba.call(&supplier, "offer_change", types(0..offers + excess).long(0)).unwrap();
        let mut all = vec![types(0..0).string(""); constraints + excess];
        all[0] = types(0..named + excess).string(&truth(bytes + excess));
        corba.call(&filter, "add_constraints", sequence(&all)).unwrap();
        corba
            .call(&supplier, "add_filter", reference(&[("127.0.0.1", site.address("iiop").port())], &filter))
            .unwrap();

        let shown = site.admin().get("/v1/channels/plant/clients/s0.1").json(200);
        let (rules, first) = (&shown["rules"][0], &shown["rules"][0]["constraints"][0]);
        assert_eq!((length(&shown["offers"]), length(&rules["constraints"])), (offers, constraints));
        assert_eq!(rules["omitted"], excess);
        assert_eq!(first["types"][named], [Value::Null, json!("and 1 more")][excess]);
        assert_eq!(first["expression"].as_str().unwrap()[bytes..], ["", "…"][excess][..]);
    }
}

#[test]
fn an_explanation_calls_only_so_many_filters() {
    let (site, limit) = (Site::start(""), stated("Filters in clients' processes"));
    let mut corba = Corba::new(&site, "plant");
    let (consumer, itself) =
        (corba.consumer("pull", out().nil()), ("127.0.0.1", site.address("iiop").port()));
    for count in 1..=limit + 1 {
        corba
            .call(&consumer, "add_filter", reference(&[itself], format!("absent{count}").as_bytes()))
            .unwrap();
        let event = r#"{"event": {"type": "Test/Tick", "data": {}}}"#;
        let warnings =
            site.admin().post(&format!("{FIRST_CONSUMER}/explain"), event).json(200)["warnings"].to_string();
        let counts = ["OBJECT_NOT_EXIST", "too many to ask"].map(|cause| warnings.matches(cause).count());
        assert_eq!(counts, [count.min(limit), count.saturating_sub(limit)], "{warnings}");
    }
}

#[test]
fn the_test_client() {
    let (site, own) = (Site::start(""), "/v1/channels/plant/test-clients/mine");
    site.admin().request("PUT", own, "").unwrap().json(200);
    let limit = stated("Events queued for a test client");
    for count in [limit, 1] {
        site.post(EVENTS, "{}".repeat(count)).unwrap();
        assert_eq!(site.admin().get(FIRST_CONSUMER).json(200)["queued"], limit);
    }
    let fetched = site.admin().post(&format!("{own}/fetch"), "").json(200);
    assert_eq!(length(&fetched), stated("Events in a test client's fetch"));
}

#[test]
fn a_long_cell_is_cut() {
    let (site, limit) = (Site::start(""), stated("Characters in a cell"));
    let (whole, long) = ("w".repeat(limit), "l".repeat(limit + 1));
    for name in [&whole, &long] {
        site.admin().post("/v1/channels", json!({ "name": name }).to_string()).json(201);
    }
    let listed = cosnotify().args(["channel", "list", "--data-dir"]).arg(site.data_dir()).output().unwrap();
    let table = String::from_utf8(listed.stdout).unwrap();
    assert!(table.contains(&format!("{whole} ")) && table.contains(&format!("{}…", &long[1..])), "{table}");
}

#[test]
fn a_nodes_name_and_lease() {
    let folder = tempfile::tempdir().unwrap();
    let check = |bytes, seconds| {
        let (file, node) = (folder.path().join("node.toml"), "n".repeat(bytes));
        let config = format!("store = 'postgres://u@127.0.0.1/d'\nnode = '{node}'\nlease = '{seconds}s'");
        std::fs::write(&file, config).unwrap();
        let output = cosnotify().args(["config", "check"]).arg(file).output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    };
    assert_limit(stated("A node's name"), &["a node's name"], |bytes| check(bytes, 3));
    assert_limit(stated("A node's `lease`"), &["a lease lasts"], |seconds| check(1, seconds));
}

#[test]
#[ignore = "slow: `.ci/run limits` runs it"]
fn one_object_for_publish() {
    let (site, limit) = (Site::start(""), stated("One JSON object for `publish`"));
    let session = site.subscribe(json!({"lease": "1h"}));
    let mut command = cosnotify();
    command.args(["publish", "plant", "--server", &format!("tcp://{}", site.address("native"))]);
    let child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    for bytes in [limit, limit + 1] {
        writeln!(child.stdin.as_ref().unwrap(), "{{{}}}", " ".repeat(bytes - 2)).ok();
    }
    let message = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(message.contains(&format!("line 2: the object is longer than {limit} bytes")), "{message}");
    assert_eq!(site.pull(&session).len(), 1);
}
