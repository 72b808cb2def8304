//! What clients create, and what they may keep in it. `src/broker/tests/limits.rs` has the large counts.

use serde_json::json;

use super::corba_client::{Corba, sequence, types};
use super::*;
use crate::iiop::giop::out;

#[test]
fn connections_have_their_defaults() {
    let site = Site::of(Service::new("iiop,native,http,admin,portmapper").after(CAPS));
    let most = |name| site.status_of(name)["max_connections"].as_u64().unwrap() as usize;
    assert_eq!(["iiop", "native", "http"].map(most), [stated("Connections of one service"); 3]);
    assert_eq!(["admin", "portmapper"].map(most), [stated("Connections of an ADMIN service"); 2]);
}

#[test]
fn a_user_at_its_cap_of_filters_must_destroy_one_first() {
    let user = "addresses = ['127.0.0.1']\nallow = [{ rights = ['administer'] }]\ncaps = { filters = 2 }";
    let site = Site::start(&format!("[users.alice]\n{user}"));
    let mut corba = Corba::new(&site, "plant");
    let (factory, first, _second) =
        (corba.part("_get_default_filter_factory"), corba.filter(), corba.filter());
    assert_refused(corba.call(&factory, "create_filter", out().string("TCL")), &["IMP_LIMIT"]);
    site.wait_for_log(&["alice may have at most 2 filters"]);
    corba.call(&first, "destroy", out()).unwrap();
    corba.filter();
}

#[test]
fn names() {
    let (site, limit) = (Site::start(""), stated("A name of a channel"));
    let (name, cause) = (|bytes| "n".repeat(bytes), ["400", &format!("{limit} bytes")]);
    assert_limit(limit, &cause, |bytes| site.post(&format!("/v1/channels/{}/events", name(bytes)), "{}"));
    for field in ["client_id", "application"] {
        let settings = |bytes| json!({field: name(bytes), "group": "transient"}).to_string();
        assert_limit(limit, &cause, |bytes| site.post(SESSIONS, settings(bytes)));
    }
    let declare = |path: String, body| outcome(site.admin().request("PUT", &path, body).unwrap());
    assert_limit(limit, &cause, |bytes| {
        declare(format!("/v1/groups/{}", name(bytes)), r#"{"life_cycle": "explicit_destroy"}"#)
    });
    assert_limit(limit, &cause, |bytes| declare(format!("/v1/types/d/{}", name(bytes - 2)), "{}"));
    let mut corba = Corba::new(&site, "plant");
    assert_limit(limit, &["NameMapError"], |bytes| {
        corba.call(b"plant", "named_new_for_consumers", out().long(0).string(&name(bytes)))
    });
}

#[test]
fn constraints_in_a_filter() {
    let (site, limit) = (Site::start(""), stated("Constraints in a filter"));
    let mut corba = Corba::new(&site, "plant");
    let filter = corba.filter();
    let mut add =
        |count| corba.call(&filter, "add_constraints", sequence(&vec![types(0..0).string(""); count]));
    add(limit - 1).unwrap();
    assert_limit(1, &["IMP_LIMIT"], &mut add);
    site.wait_for_log(&["constraints in a filter", &format!("the limit is {limit}")]);
}

#[test]
fn event_types_of_one_object() {
    let (site, limit) = (Site::start(""), stated("Event types that one admin"));
    let mut corba = Corba::new(&site, "plant");
    let supplier = corba.supplier();
    assert_limit(limit, &["IMP_LIMIT"], |count| {
        corba.call(&supplier, "offer_change", types(0..count).long(0))
    });
    site.wait_for_log(&["event types of one object", &format!("the limit is {limit}")]);
}

#[test]
fn qos_that_is_only_kept() {
    let site = Site::start("[compatibility]\nkeep_unknown_qos = true");
    let mut corba = Corba::new(&site, "plant");
    // A long takes 12 bytes as an encapsulated any.
    assert_limit(stated("QoS that an object keeps"), &["UnsupportedQoS"], |bytes| {
        corba.call(b"plant", "set_qos", out().properties(&[(&"n".repeat(bytes - 64 - 12), 1)]))
    });
}

#[test]
fn the_text_of_a_filter() {
    let (site, limit) = (Site::start(""), stated("Text of a filter"));
    let mut corba = Corba::new(&site, "plant");
    let filter = corba.filter();
    let dense = types(0..0).string(&("1+".repeat(500_000) + "1 > 0"));
    assert_refused(corba.call(&filter, "add_constraints", sequence(&vec![dense; 40])), &["IMP_LIMIT"]);
    site.wait_for_log(&["bytes of constraints in a filter", &format!("the limit is {limit}")]);

    let of = |bytes: usize| types(0..1).string(&truth(bytes - 16 - "Test0".len()));
    corba.call(&filter, "add_constraints", sequence(&vec![of(limit / 16); 15])).unwrap();
    assert_limit(limit / 16, &["IMP_LIMIT"], |bytes| {
        corba.call(&filter, "add_constraints", sequence(&[of(bytes)]))
    });
    assert_limit(limit / 16, &["IMP_LIMIT"], |bytes| {
        corba.call(&filter, "modify_constraints", out().long(0).raw(&sequence(&[of(bytes).long(1)]).0))
    });
}
