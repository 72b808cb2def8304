//! The binary as CORBA clients see it, over plain sockets.

mod commands;
pub mod giop;
mod rights;

use std::io::Write;
use std::net::TcpListener;

use giop::{CANCEL_REQUEST, CLOSE_CONNECTION, MESSAGE_ERROR, Out, Peer, out};

use crate::support::Service;

const STRUCTURED_EVENT: u32 = 1;
const DURABLE: &[(&str, u32)] = &[("ConnectionReliability", 1), ("EventReliability", 1)];

/// A channel with one push supplier.
struct Route {
    peer: Peer,
    channel: Vec<u8>,
    supplier: Vec<u8>,
}

impl Route {
    fn new(service: &Service, qos: &[(&str, u32)]) -> Self {
        let mut peer = Peer::connect(service.address("iiop"));
        let channel =
            peer.call(b"NotificationService", "create_channel", out().properties(qos).long(0)).unwrap().key();
        let mut route = Self { peer, channel, supplier: Vec::new() };
        route.supplier = route.attach("push", "supplier", out().nil());
        route
    }

    /// Connects a structured client, and returns its proxy's key.
    fn attach(&mut self, flow: &str, role: &str, client: Out) -> Vec<u8> {
        let admin = self.peer.call(&self.channel, &format!("for_{role}s"), out()).unwrap().key();
        let obtain = format!(
            "obtain_notification_{flow}_{}",
            if role == "consumer" { "supplier" } else { "consumer" }
        );
        let proxy = self.peer.call(&admin, &obtain, out().long(STRUCTURED_EVENT)).unwrap().key();
        self.peer.call(&proxy, &format!("connect_structured_{flow}_{role}"), client).unwrap();
        proxy
    }

    fn push_consumer(&mut self) -> TcpListener {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        self.attach("push", "consumer", out().object(listener.local_addr().unwrap()));
        listener
    }

    fn pull_consumer(&mut self) -> Vec<u8> {
        self.attach("pull", "consumer", out().nil())
    }

    fn try_push(&mut self, event: Out) -> Result<(), String> {
        self.peer.call(&self.supplier, "push_structured_event", event).map(drop)
    }

    fn push(&mut self, body: u32) {
        self.try_push(out().event(body)).unwrap();
    }

    fn pull(&mut self, proxy: &[u8]) -> u32 {
        self.peer.call(proxy, "pull_structured_event", out()).unwrap().event()
    }

    /// Starts a pull, makes sure that the service has it, and returns its id.
    fn block_in_pull(&mut self, proxy: &[u8]) -> u32 {
        let id = self.peer.request(proxy, "pull_structured_event", out().long(0), &out());
        assert!(!self.peer.call(proxy, "_non_existent", out()).unwrap().boolean());
        id
    }
}

fn next_event(consumer: &mut Peer) -> u32 {
    let (operation, mut arguments) = consumer.serve_one();
    assert_eq!(operation, "push_structured_event");
    arguments.event()
}

#[test]
fn events_reach_push_and_pull_consumers_past_a_hung_one() {
    let service = Service::start("iiop");
    let mut route = Route::new(&service, &[]);
    let (_never_answers, listener, puller) =
        (route.push_consumer(), route.push_consumer(), route.pull_consumer());
    (1..=3).for_each(|body| route.push(body));
    let mut consumer = Peer::accept(&listener);
    assert_eq!([(); 3].map(|()| next_event(&mut consumer)), [1, 2, 3]);
    assert_eq!([(); 3].map(|()| route.pull(&puller)), [1, 2, 3]);
}

#[test]
fn teardowns_are_logged_with_their_reasons() {
    let service = Service::start("iiop");
    let mut route = Route::new(&service, &[]);
    let address = route.push_consumer().local_addr().unwrap();
    route.push(1);
    let peer = format!("peer={address}");
    service.wait_for_log(&["proxy destroyed", "reason=delivery_failed", &peer, "last_error=TRANSIENT"]);

    let idle = out().properties(&[("MaxInactivityInterval", 100_000)]);
    route.peer.call(&route.supplier, "set_qos", idle).unwrap();
    let caller = format!("peer={}", route.peer.stream.local_addr().unwrap());
    service.wait_for_log(&["proxy destroyed", "kind=structured_push_consumer", "reason=inactivity", &caller]);
    assert!(route.try_push(out().event(2)).unwrap_err().contains("OBJECT_NOT_EXIST"));
}

#[test]
fn a_cancelled_pull_takes_no_event() {
    let service = Service::start("iiop");
    let mut route = Route::new(&service, &[]);
    let puller = route.pull_consumer();
    let id = route.block_in_pull(&puller);
    route.peer.send(CANCEL_REQUEST, &out().long(id).0);
    route.push(1);
    assert_eq!(route.pull(&puller), 1);
}

#[test]
fn a_pull_whose_connection_ends_takes_no_event() {
    let service = Service::start("iiop");
    let mut route = Route::new(&service, &[]);
    let puller = route.pull_consumer();
    route.block_in_pull(&puller);
    route.peer.stream.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(std::io::copy(&mut route.peer.stream, &mut std::io::sink()).unwrap(), 0);
    route.peer = Peer::connect(service.address("iiop"));
    route.push(1);
    assert_eq!(route.pull(&puller), 1);
}

#[test]
fn bad_arguments_cost_only_their_request() {
    let service = Service::start("iiop");
    let mut route = Route::new(&service, &[]);
    let puller = route.pull_consumer();
    let nested = (0..100_000).fold(out().event_head(), |out, _| out.long(11));
    let endless_header = out().string("").string("").string("").long(u32::MAX);
    for event in [out(), out().event_head().long(99), endless_header] {
        assert!(route.try_push(event).unwrap_err().contains("MARSHAL"));
    }
    assert!(route.try_push(nested).unwrap_err().contains("IMP_LIMIT"));
    let mut refusal =
        |key: &[u8], operation, arguments| route.peer.call(key, operation, arguments).err().unwrap();
    assert!(refusal(&route.channel, "new_for_consumers", out().long(2)).contains("MARSHAL"));
    assert!(refusal(&puller, "push_structured_event", out().event(0)).contains("BAD_OPERATION"));
    assert!(refusal(&puller[..puller.len() - 1], "get_qos", out()).contains("OBJECT_NOT_EXIST"));
    route.push(1);
    assert_eq!(route.pull(&puller), 1);
}

#[test]
fn a_bad_header_costs_only_its_connection() {
    let service = Service::start("iiop");
    let mut route = Route::new(&service, &[]);
    let just_too_large = out().raw(b"GIOP\x01\x02\0\0").long((64 << 20) + 1).0;
    for opening in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"GIOP\x02\0\0\0\0\0\0\0", &just_too_large] {
        let mut stranger = Peer::connect(service.address("iiop"));
        stranger.stream.write_all(opening).unwrap();
        assert_eq!(stranger.receive().0, MESSAGE_ERROR);
    }
    service.wait_for_log(&["larger than the limit of 67108864 bytes"]);
    route.push(1);
}

#[test]
fn sigterm_closes_connections_in_order_and_keeps_what_is_persistent() {
    let mut service = Service::start("iiop");
    let mut route = Route::new(&service, DURABLE);
    let (behind, waiting) = (route.pull_consumer(), route.pull_consumer());
    (1..=2).for_each(|body| route.push(body));
    assert_eq!([route.pull(&behind), route.pull(&waiting), route.pull(&waiting)], [1, 1, 2]);
    route.block_in_pull(&waiting);
    assert!(service.stop().success());
    assert_eq!(route.peer.receive().0, CLOSE_CONNECTION);

    service.restart();
    route.peer = Peer::connect(service.address("iiop"));
    route.push(3);
    assert_eq!([route.pull(&behind), route.pull(&behind), route.pull(&waiting)], [2, 3, 3]);
}

#[test]
fn a_consumer_behind_nat_is_called_over_its_own_connection() {
    let service = Service::new("iiop").config("[corba]\nbidirectional = true").started();
    let mut route = Route::new(&service, &[]);
    let listener = route.push_consumer();
    let listen_points =
        out().raw(&[0]).long(1).string("127.0.0.1").short(listener.local_addr().unwrap().port());
    let mut consumer = Peer::connect(service.address("iiop"));
    let id = consumer.request(
        &route.channel,
        "_non_existent",
        out().long(1).long(5).octets(&listen_points.0),
        &out(),
    );
    consumer.reply(id);
    route.push(1);
    assert_eq!(next_event(&mut consumer), 1);
}
