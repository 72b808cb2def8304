//! The largest and deepest events and constraints, on the stacks of the service's own threads.

use serde_json::json;

use super::corba_client::{Corba, aligned, types};
use super::*;
use crate::iiop::giop::{Out, out};

const TK_NULL: u32 = 0;
const TK_ANY: u32 = 11;
const TK_SEQUENCE: u32 = 19;
const TK_ALIAS: u32 = 21;
const TK_FIXED: u32 = 28;

fn alias(name: &str, of: &Out) -> Out {
    out().long(TK_ALIAS).octets(&aligned(out().long(0).string("").string(name), 4).raw(&of.0).0)
}

fn sequence_of(element: &Out) -> Out {
    out().long(TK_SEQUENCE).octets(&out().long(0).raw(&element.0).long(0).0)
}

#[test]
fn a_value_at_a_limit_reaches_consumers_and_one_beyond_it_is_refused_with_its_cause() {
    let site = Site::start("");
    let session = site.subscribe(json!({"filter": "not exist $.missing.field"}));
    let null = out().long(TK_NULL);
    let nest = |count, wrap: &dyn Fn(&Out) -> Out| (0..count).fold(null.clone(), |inner, _| wrap(&inner));
    let check = |limit, step, exception, cause, body: &dyn Fn(usize) -> Out| {
        let mut corba = Corba::new(&site, "plant");
        let (supplier, consumer) = (corba.supplier(), corba.consumer("pull", out().nil()));
        let mut push = |size| corba.push(&supplier, &[out().event_head().raw(&body(size).0)]);
        assert_refused(push(limit + step), &[exception]);
        site.wait_for_log(&["request refused", cause]);
        push(limit).unwrap();
        assert_eq!((corba.pull(&consumer), site.pull(&session).len()), (1, 1), "{cause}");
    };
    let depth = stated("Nesting of values");
    check(depth, 1, "IMP_LIMIT", "nested too deeply", &|depth| {
        nest(depth, &|inner| out().long(TK_ANY).raw(&inner.0))
    });
    check(depth, 1, "IMP_LIMIT", "TypeCode is nested", &|depth| nest(depth, &sequence_of).long(0));
    check(stated("Aliases of aliases"), 1, "IMP_LIMIT", "alias", &|count| {
        nest(count, &|inner| alias("A", inner))
    });
    check(stated("One TypeCode"), 4, "IMP_LIMIT", "too large", &|bytes| {
        alias(&"n".repeat(bytes - 21), &null)
    });
    check(stated("Digits of a `fixed`"), 1, "MARSHAL", "digits", &|digits| {
        out().long(TK_FIXED).short(digits as u16).short(0).raw(&vec![0; digits / 2]).raw(&[0x1c])
    });
}

#[test]
fn values_that_take_no_bytes_are_bounded_and_cannot_swell_a_pull() {
    let site = Site::start("");
    let (session, mut corba) = (site.subscribe(json!({})), Corba::new(&site, "plant"));
    let (supplier, consumer) = (corba.supplier(), corba.consumer("pull", out().nil()));
    let nulls =
        |count: usize| out().event_head().raw(&sequence_of(&out().long(TK_NULL)).0).long(count as u32);
    let (in_an_event, for_its_bytes) = (stated("Values in an event"), 8 * nulls(0).0.len());
    assert_refused(corba.push(&supplier, &[nulls(in_an_event + for_its_bytes + 1)]), &["IMP_LIMIT"]);
    site.wait_for_log(&["request refused", "more parts than bytes"]);
    let events = stated("Values in a message") / in_an_event;
    assert_refused(corba.push(&supplier, &vec![nulls(in_an_event); events * 17 / 16]), &["IMP_LIMIT"]);
    corba.push(&supplier, &vec![nulls(in_an_event); events]).unwrap();

    assert_eq!((corba.pull(&consumer) as usize, site.pull(&session).len()), (events, 0));
    site.wait_for_log(&["event dropped", "unencodable", "too large to decode"]);
}

#[test]
fn nesting_of_json() {
    let (site, limit) = (Site::start(""), stated("Nesting of JSON"));
    let session = site.subscribe(json!({}));
    let nested = |depth| r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth);
    assert_limit(limit, &["400", "nested more than"], |depth| site.post(EVENTS, nested(depth)));
    assert_refused(site.post(EVENTS, nested(100_000)), &["400", "recursion limit"]);
    let delivered: Vec<_> = site.pull(&session).iter().map(|event| event["data"].to_string()).collect();
    assert_eq!(delivered, [nested(limit)]);
}

#[test]
fn a_constraint_at_a_limit_is_evaluated_and_one_beyond_it_is_refused_with_the_limit() {
    let site = Site::start("");
    let around = |open: &str, count| open.repeat(count) + "TRUE" + &")".repeat(count);
    let expressions: [(usize, &dyn Fn(usize) -> String); 4] = [
        (stated("Length of an expression"), &truth),
        (stated("Parentheses and operators"), &|count| around("(", count)),
        (stated("Nesting of different operators"), &|depth| around("TRUE == (", depth)),
        (stated("Steps in a path"), &|steps| format!("not exist ${}", ".a".repeat(steps))),
    ];
    for (limit, expression) in expressions {
        let beyond = site.post(SESSIONS, json!({"filter": expression(limit + 1)}).to_string());
        assert_refused(beyond, &["400", "bad_filter", &format!("at most {limit}")]);
        let session = site.subscribe(json!({"filter": expression(limit)}));
        site.post(EVENTS, "{}").unwrap();
        assert_eq!(site.pull(&session).len(), 1, "{limit}");
    }

    let mut corba = Corba::new(&site, "plant");
    let filter = corba.filter();
    assert_limit(stated("Event types of a constraint"), &["InvalidConstraint"], |count| {
        corba.call(&filter, "add_constraints", out().long(1).raw(&types(0..count).0).string(""))
    });
    site.wait_for_log(&["invalid constraint", "event types"]);
}

fn zeros(values: usize) -> String {
    format!(r#"{{"a":[{}0]}}"#, "0,".repeat(values - 2))
}

#[test]
fn json_of_too_many_values_is_refused_before_it_fills_memory() {
    let (site, limit) = (Site::start(""), stated("Fields and elements in one JSON"));
    let cause = ["400", &format!("more than {limit} values")];
    assert_refused(site.post(EVENTS, zeros(20 * limit)), &cause);
    assert_refused(site.post(SESSIONS, format!(r#"{{"qos": {}}}"#, zeros(limit))), &cause);
    let cloud = site.cloud_event().header("Content-Type", "application/json");
    assert_refused(outcome(cloud.post(EVENTS, zeros(limit + 1))), &cause);
}

#[test]
#[ignore = "slow: `.ci/run limits` runs it"]
fn values_in_json() {
    let site = Site::start("");
    let session = site.subscribe(json!({"lease": "1h"}));
    let limit = stated("Fields and elements in one JSON");
    assert_limit(limit, &["400", "values"], |count| site.post(EVENTS, zeros(count)));
    assert_eq!(length(&site.pull(&session)[0]["data"]["a"]), limit - 1);
}
