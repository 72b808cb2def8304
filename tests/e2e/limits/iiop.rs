//! GIOP connections, replies, references and batches.

use std::io::Write;
use std::net::TcpListener;

use super::corba_client::{Corba, aligned, event_of, reference, sequence, types};
use super::*;
use crate::iiop::giop::{MESSAGE_ERROR, Peer, REPLY, REQUEST, out};

const FRAGMENT: u8 = 7;
/// What comes before the first item of a list in a reply.
const LIST_START: usize = 28;

/// Begins a `_non_existent` request of this size, header and all, for each id. Then ends the first.
fn fragments(site: &Site, sizes: &[usize]) -> Outcome {
    let mut peer = Peer::connect(site.address("iiop"));
    for (id, size) in (0..).zip(sizes) {
        let head = out().long(id).raw(&[3, 0, 0, 0]).short(0).octets(b"plant").string("_non_existent");
        let mut body = head.long(0).0;
        body.resize(size - 12, 0);
        peer.stream.write_all(&out().raw(b"GIOP\x01\x02\x02").raw(&[REQUEST]).octets(&body).0).unwrap();
    }
    peer.send(FRAGMENT, &out().long(0).0);
    match peer.receive().0 {
        REPLY => Ok(()),
        kind => Err(format!("message type {kind}")),
    }
}

#[test]
fn unfinished_fragmented_messages() {
    let (site, error) = (Site::start("max_message_size = '64KiB'"), format!("message type {MESSAGE_ERROR}"));
    assert_limit(stated("Unfinished fragmented messages"), &[&error], |count| {
        fragments(&site, &vec![64; count])
    });
    site.wait_for_log(&["connection closed", "too many messages are unfinished"]);

    let mut sizes = vec![32 << 10; 2 * stated("Their bytes, in multiples")];
    fragments(&site, &sizes).unwrap();
    sizes[0] += 8;
    assert_refused(fragments(&site, &sizes), &[&error]);
    site.wait_for_log(&["connection closed", "twice the message limit"]);
}

#[test]
fn a_connection_with_too_many_unfinished_requests_waits_and_loses_none() {
    let (site, limit) = (Site::start(""), stated("Unfinished requests on a connection"));
    let (mut corba, release) = (Corba::new(&site, "plant"), site.block_suppliers());
    let (supplier, event) = (corba.supplier(), sequence(&[out().event(1)]));
    let push = |peer: &mut Peer| peer.request(&supplier, "push_structured_events", out().long(0), &event);
    (1..limit).for_each(|_| _ = push(&mut corba.peer));
    corba.call(&supplier, "_non_existent", out()).unwrap();

    push(&mut corba.peer);
    corba.peer.request(&supplier, "_non_existent", out().long(0), &out());
    assert_silent(&corba.peer.stream);
    release();
    for _ in 0..=limit {
        let (kind, mut reply) = corba.peer.receive();
        let (_id, status) = (reply.long(), reply.long());
        assert_eq!((kind, status), (REPLY, 0));
    }
}

#[test]
fn blocked_pulls() {
    let site = Site::start("");
    let mut corba = Corba::new(&site, "plant");
    let (consumer, one) = (corba.consumer("pull", out().nil()), out().long(1));
    for _ in 0..stated("Blocked pulls") {
        corba.peer.request(&consumer, "pull_structured_events", out().long(0), &one);
    }
    assert_refused(corba.call(&consumer, "pull_structured_events", one), &["NO_RESOURCES"]);
    site.wait_for_log(&["request refused", "too many pulls"]);
    site.post(EVENTS, "{}").unwrap();
    assert_eq!(corba.peer.receive().0, REPLY);
}

#[test]
fn a_short_request_cannot_ask_for_an_endless_reply() {
    let (site, item_bytes) = (Site::start(""), 256 << 10);
    let mut corba = Corba::new(&site, "plant");
    let filter = corba.filter();
    corba.call(&filter, "add_constraints", sequence(&[types(0..0).string(&truth(item_bytes - 13))])).unwrap();
    let mut get = |count| corba.call(&filter, "get_constraints", sequence(&vec![out().long(1); count]));
    assert_limit((stated("A list in a reply") - LIST_START) / item_bytes + 1, &["IMP_LIMIT"], &mut get);
    assert_refused(get(100_000), &["IMP_LIMIT"]);
    site.wait_for_log(&["request refused", "a list takes more than"]);
}

#[test]
fn a_batch_is_cut_at_its_size_and_the_rest_follows() {
    let site = Site::start("[default_qos]\nMaximumBatchSize = 2");
    let pair = |bytes| [event_of(1000), event_of(bytes - 1000)];
    let mut corba = Corba::new(&site, "plant");
    let (supplier, listener) = (corba.supplier(), TcpListener::bind("127.0.0.1:0").unwrap());
    let pushed_to = corba.consumer("push", out().object(listener.local_addr().unwrap()));
    let limit = stated("A batch to a push consumer");
    corba.push(&supplier, &pair(limit)).unwrap();
    let mut consumer = Peer::accept(&listener);
    assert_eq!(consumer.serve_one().1.long(), 2);
    corba.push(&supplier, &pair(limit + 1)).unwrap();
    assert_eq!([(); 2].map(|()| consumer.serve_one().1.long()), [1, 1]);
    corba.call(&pushed_to, "suspend_connection", out()).unwrap();

    let puller = corba.consumer("pull", out().nil());
    let limit = stated("A batch to a pull consumer") - LIST_START;
    for (bytes, batches) in [(limit, [2, 0]), (limit + 1, [1, 1])] {
        corba.push(&supplier, &pair(bytes)).unwrap();
        assert_eq!([(); 2].map(|()| corba.pull(&puller)), batches);
    }
}

#[test]
fn the_size_of_a_reference() {
    let site = Site::start("");
    let mut corba = Corba::new(&site, "plant");
    let supplier = corba.supplier();
    // As an encapsulation, it has 24 bytes before those of its one profile.
    assert_limit(stated("A client's reference"), &["IMP_LIMIT"], |bytes| {
        corba.call(&supplier, "add_filter", out().string("").long(1).long(99).octets(&vec![0; bytes - 24]))
    });
    site.wait_for_log(&["request refused", "reference is larger"]);
}

#[test]
fn later_addresses_of_a_reference_are_ignored() {
    let (site, limit) = (Site::start(""), stated("Addresses in a reference"));
    let (refusing, listener) =
        (tokio::net::TcpSocket::new_v4().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    refusing.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let [bad, good] =
        [refusing.local_addr(), listener.local_addr()].map(|at| ("127.0.0.1", at.unwrap().port()));
    let mut corba = Corba::new(&site, "plant");
    for place in [limit, limit + 1] {
        corba.consumer("push", reference(&[vec![bad; place - 1], vec![good]].concat(), b"peer"));
    }
    site.post(EVENTS, "{}").unwrap();
    assert_eq!(Peer::accept(&listener).serve_one().0, "push_structured_events");
    site.wait_for_log(&["proxy destroyed", "proxy=2", "reason=delivery_failed"]);
}

#[test]
fn later_addresses_of_a_bidirectional_offer_are_ignored() {
    let site = Site::start("[corba]\nbidirectional = true");
    let offered =
        (0..=stated("Addresses that a bidirectional")).map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let offered: Vec<_> = offered.collect();
    let [.., last, beyond] = &offered[..] else { unreachable!() };
    let mut corba = Corba::new(&site, "plant");
    for listener in [last, beyond] {
        corba.consumer("push", out().object(listener.local_addr().unwrap()));
    }
    let points =
        offered.iter().fold(aligned(out().raw(&[0]), 4).long(offered.len() as u32), |points, listener| {
            points.string("127.0.0.1").short(listener.local_addr().unwrap().port())
        });
    let mut client = Peer::connect(site.address("iiop"));
    let id = client.request(b"plant", "_non_existent", out().long(1).long(5).octets(&points.0), &out());
    client.reply(id);
    site.post(EVENTS, "{}").unwrap();
    assert_eq!(
        [client, Peer::accept(beyond)].map(|mut peer| peer.serve_one().0),
        ["push_structured_events"; 2]
    );
}

#[test]
fn naming() {
    let site = Site::start("");
    let mut corba = Corba::new(&site, "plant");
    assert_limit(stated("A name's id and kind"), &["InvalidName"], |bytes| {
        corba.call(
            b"NameService",
            "bind_new_context",
            out().long(1).string(&"i".repeat(bytes - 1)).string("k"),
        )
    });
    let iterator = |corba: &mut Corba| {
        let mut listed = corba.peer.call(b"NameService", "list", out().long(0)).unwrap();
        assert_eq!(listed.long(), 0);
        listed.key()
    };
    let iterators: Vec<_> = (0..stated("Binding iterators")).map(|_| iterator(&mut corba)).collect();
    corba.call(&iterators[0], "next_one", out()).unwrap();
    iterator(&mut corba);
    assert_refused(corba.call(&iterators[1], "next_one", out()), &["OBJECT_NOT_EXIST"]);
    corba.call(&iterators[2], "next_one", out()).unwrap();
}

#[test]
fn components_of_a_name() {
    let (site, limit) = (Site::start(""), stated("Components of a name"));
    let mut corba = Corba::new(&site, "plant");
    assert_limit(limit, &["IMP_LIMIT"], |count| corba.call(b"NameService", "to_string", types(0..count)));
    site.wait_for_log(&["request refused", &format!("more than {limit} components")]);
    let mut parse =
        |count: usize| corba.call(b"NameService", "to_name", out().string(&("a/".repeat(count - 1) + "a")));
    assert_limit(limit, &["InvalidName"], &mut parse);
    assert_refused(parse(20 << 20), &["InvalidName"]);
}

#[test]
fn events_in_a_batch() {
    let (site, limit) = (Site::start(""), stated("Events in a supplier's batch"));
    let mut corba = Corba::new(&site, "plant");
    let (supplier, _consumer) = (corba.supplier(), corba.consumer("pull", out().nil()));
    assert_limit(limit, &["IMP_LIMIT"], |count| corba.push(&supplier, &vec![out().event(1); count]));
    site.wait_for_log(&["request refused", "a batch has more than"]);
    assert_eq!(site.admin().get("/v1/channels/plant/clients/c0.1").json(200)["queued"], limit);
}
