use std::collections::HashMap;
use std::io;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::*;
use crate::model::ObjectRef;
use crate::net::Stream;
use crate::orb::message::status;
use crate::orb::outbound::{Address, Dial, IDLE_TIMEOUT, Lost, MAX_TURNS, REAP_EVERY, STANDSTILL};
use crate::orb::{CallError, Client, CodeSetOffer, Component, IiopProfile, Remote, SslPort, serve};

/// Hosts by name. `void` swallows attempts to connect, `slow` takes a second over each, and unknown ones refuse.
/// Every TLS handshake fails.
#[derive(Clone, Default)]
pub(super) struct Network {
    hosts: Arc<Mutex<HashMap<String, mpsc::UnboundedSender<DuplexStream>>>>,
    dialed: Arc<Mutex<Vec<Address>>>,
    has_tls: bool,
}

#[async_trait]
impl Dial for Network {
    async fn dial(&self, address: &Address) -> io::Result<Stream> {
        self.dialed.lock().push(address.clone());
        if address.host == "void" {
            return std::future::pending().await;
        }
        if address.host == "slow" {
            sleep(Duration::from_secs(1)).await;
        }
        if address.tls {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let (near, far) = tokio::io::duplex(4096);
        let accepted = self.hosts.lock().get(&address.host).is_some_and(|host| host.send(far).is_ok());
        if accepted { Ok(Stream::layered(near)) } else { Err(io::ErrorKind::ConnectionRefused.into()) }
    }

    fn has_tls(&self) -> bool {
        self.has_tls
    }
}

impl Network {
    pub fn client(&self) -> Client {
        Client::new(self.clone(), MAX_MESSAGE_BYTES)
    }

    fn remote(&self, url: &str) -> Remote {
        self.client().remote(resolve_url(url).unwrap())
    }

    fn listen(&self, host: &str) -> mpsc::UnboundedReceiver<DuplexStream> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.hosts.lock().insert(host.into(), sender);
        receiver
    }

    /// Aborting the task ends the host and its connections.
    fn run_probe(&self, host: &str) -> tokio::task::JoinHandle<()> {
        let mut listener = self.listen(host);
        tokio::spawn(async move {
            let mut connections = tokio::task::JoinSet::new();
            while let Some(stream) = listener.recv().await {
                connections.spawn(async {
                    serve(stream, &Probe::default(), options(), std::future::pending()).await
                });
            }
        })
    }

    fn dialed_hosts(&self) -> Vec<String> {
        self.dialed.lock().iter().map(|address| address.host.clone()).collect()
    }
}

pub(super) fn reference(minor_version: u8, host: &str, port: u16, components: Vec<Component>) -> ObjectRef {
    let profile = IiopProfile { minor_version, host: host.into(), port, key: b"here".into(), components };
    ObjectRef { type_id: String::new(), profiles: vec![profile.encode()] }
}

async fn echo(remote: &Remote, text: &str) -> Result<String, CallError> {
    let reply = remote.call("echo", |out| out.string(text).map(|()| out.f64(1.5))).await?;
    Ok(reply.reader().string()?.into())
}

async fn answer(wire: &mut Wire, status: u32, body: impl FnOnce(&mut Writer)) -> Message {
    let request = wire.receive().await.unwrap();
    let mut out = MODERN.begin(Kind::Reply);
    [request.request_id().unwrap(), status, 0].into_iter().for_each(|field| out.u32(field));
    body(&mut out);
    wire.send(&message::finish(out)).await;
    request
}

#[tokio::test(start_paused = true)]
async fn text_is_sent_in_the_code_set_that_the_reference_allows() {
    let network = Network::default();
    network.run_probe("a");
    for minor_version in 0..=3 {
        let offer = vec![Component::CodeSets(CodeSetOffer::ours())];
        let remote = network.client().remote(reference(minor_version, "a", 1, offer));
        assert_eq!(echo(&remote, "café").await.unwrap(), "café");
        match echo(&remote, "€").await {
            Ok(text) => assert!(minor_version > 0 && text == "€"),
            Err(error) => assert!(minor_version == 0 && matches!(error, CallError::Unencodable(_))),
        }
    }
    assert_eq!(network.dialed_hosts().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn exceptions_come_back_as_such() {
    let network = Network::default();
    network.run_probe("a");
    let remote = network.remote("corbaloc::a/here");
    assert_eq!(remote.call("other", |_| Ok(())).await.unwrap_err().kind(), ExceptionKind::BadOperation);
    let Err(CallError::User { id, members }) = remote.call("raise", |_| Ok(())).await else { panic!() };
    assert_eq!((id.as_str(), members.reader().string().unwrap()), ("IDL:Oops:1.0", "why".into()));
    assert_eq!(
        echo(&network.remote("corbaloc::b/here"), "").await.unwrap_err().kind(),
        ExceptionKind::Transient
    );
    assert!(matches!(
        echo(&network.client().remote(ObjectRef::default()), "").await,
        Err(CallError::NoAddress)
    ));
}

#[tokio::test(start_paused = true)]
async fn every_address_is_tried_and_the_one_that_works_is_kept() {
    let network = Network::default();
    network.run_probe("c");
    let mut both = reference(2, "void", 1, vec![Component::AlternateAddress("b".into(), 1)]);
    both.profiles.extend([(77, vec![1, 2, 3]), reference(2, "c", 1, vec![]).profiles.remove(0)]);
    let remote = network.client().remote(both);
    assert!(timeout(Duration::from_secs(1), echo(&remote, "")).await.is_err());
    for _ in 0..2 {
        echo(&remote, "").await.unwrap();
    }
    assert_eq!(network.dialed_hosts(), ["void", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_profile_with_port_0_is_called_only_over_tls() {
    let network = Network::default();
    let remote = network.client().remote(reference(2, "a", 0, vec![Component::Ssl(SslPort::new(9))]));
    echo(&remote, "").await.unwrap_err();
    assert_eq!(*network.dialed.lock(), [Address { host: "a".into(), port: 9, tls: true }]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_call_over_tls_is_not_repeated_in_the_clear() {
    let components = vec![Component::Ssl(SslPort::new(9)), Component::AlternateAddress("a".into(), 2)];
    let mut offers_tls = reference(2, "a", 3, Vec::new());
    offers_tls.profiles.extend(reference(2, "a", 1, components).profiles);
    let network = Network { has_tls: true, ..Network::default() };
    network.run_probe("a");
    let remote = network.client().remote(offers_tls.clone());
    for _ in 0..2 {
        echo(&remote, "secret").await.unwrap_err();
    }
    assert_eq!(*network.dialed.lock(), vec![Address { host: "a".into(), port: 9, tls: true }; 2]);
    echo(&network.client().remote(reference(2, "a", 1, Vec::new())), "offers none").await.unwrap();
    echo(&Network { has_tls: false, ..network }.client().remote(offers_tls), "uses none").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_forward_is_followed_until_it_fails() {
    let network = Network::default();
    let (mut locator, first) = (network.listen("locator"), network.run_probe("first"));
    network.run_probe("second");
    tokio::spawn(async move {
        let mut wire = Wire::new(locator.recv().await.unwrap());
        for host in ["first", "second"] {
            answer(&mut wire, status::FORWARD, |out| {
                crate::orb::write_object(out, &reference(0, host, 1, vec![]))
            })
            .await;
        }
    });
    let remote = network.remote("corbaloc::1.2@locator/server");
    for _ in 0..3 {
        echo(&remote, "").await.unwrap();
    }
    first.abort();
    settle().await;
    echo(&remote, "").await.unwrap();
    assert_eq!(network.dialed_hosts(), ["locator", "first", "first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn forwards_have_a_hop_limit() {
    let network = Network::default();
    network.run_probe("a");
    let chain = |hops: usize| network.remote(&format!("{}here", "corbaloc::a/".repeat(hops + 1)));
    echo(&chain(8), "").await.unwrap();
    assert!(matches!(echo(&chain(9), "").await, Err(CallError::ForwardLoop)));
}

#[tokio::test(start_paused = true)]
async fn the_addressing_mode_that_a_server_asks_for_is_used() {
    let network = Network::default();
    let (mut listener, remote) = (network.listen("a"), network.remote("corbaloc::1.2@a/here"));
    let server = async {
        let mut wire = Wire::new(listener.recv().await.unwrap());
        answer(&mut wire, status::NEEDS_ADDRESSING_MODE, |out| out.i16(2)).await;
        answer(&mut wire, status::OK, |_| ()).await
    };
    let (request, reply) = tokio::join!(server, remote.call("push", |_| Ok(())));
    assert!(reply.is_ok());
    assert_eq!(request.reader_at(20, CharSet::Latin1).i16(), Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_closed_connection_is_a_failure_only_if_it_was_new() {
    let network = Network::default();
    let (mut listener, remote) = (network.listen("a"), network.remote("corbaloc::1.2@a/here"));
    tokio::spawn(async move {
        let mut accept = async || Wire::new(listener.recv().await.unwrap());
        let mut wire = accept().await;
        wire.receive().await;
        wire.send(&message::short(Kind::CloseConnection, 2, &[])).await;
        for _ in 0..2 {
            let mut wire = accept().await;
            answer(&mut wire, status::OK, |_| ()).await;
            wire.receive().await;
        }
        accept().await.receive().await;
    });
    for _ in 0..2 {
        remote.call("push", |_| Ok(())).await.unwrap();
    }
    assert!(matches!(remote.call("push", |_| Ok(())).await, Err(CallError::Lost(Lost::Broken))));
}

#[tokio::test(start_paused = true)]
async fn hung_calls_do_not_hold_up_a_healthy_one() {
    let network = Network::default();
    let mut listener = network.listen("a");
    // One thread per connection: after a call that hangs, it reads no more.
    tokio::spawn(async move {
        while let Some(mut wire) = listener.recv().await.map(Wire::new) {
            tokio::spawn(async move {
                while let Some(request) = wire.receive().await {
                    if contains(&request.bytes, "hang") {
                        std::future::pending::<()>().await;
                    }
                    wire.send(&message::short(Kind::Reply, 2, &[request.request_id().unwrap(), 0, 0])).await;
                }
            });
        }
    });
    let remote = Arc::new(network.remote("corbaloc::1.2@a/here"));
    // Only while a crowd is first found to hang is there a short wait.
    for (hung, wait) in [(10, Duration::ZERO), (3 * MAX_TURNS, 3 * STANDSTILL), (0, Duration::ZERO)] {
        for remote in std::iter::repeat_n(remote.clone(), hung) {
            tokio::spawn(async move { remote.call("hang", |_| Ok(())).await });
        }
        settle().await;
        let started = Instant::now();
        timeout(IDLE_TIMEOUT, remote.call("push", |_| Ok(()))).await.unwrap().unwrap();
        assert!(started.elapsed() <= wait, "{:?} behind {hung}", started.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_peer_is_not_flooded_with_connections() {
    let network = Network::default();
    let (mut listener, one_at_a_time) = (network.listen("a"), Arc::new(tokio::sync::Mutex::new(())));
    tokio::spawn(async move {
        while let Some(mut wire) = listener.recv().await.map(Wire::new) {
            let processor = one_at_a_time.clone();
            tokio::spawn(async move {
                while let Some(request) = wire.receive().await {
                    let _busy = processor.lock().await;
                    sleep(Duration::from_millis(1)).await;
                    wire.send(&message::short(Kind::Reply, 2, &[request.request_id().unwrap(), 0, 0])).await;
                }
            });
        }
    });
    let remote = network.remote("corbaloc::1.2@a/here");
    let calls = (0..4 * MAX_TURNS).map(|_| remote.call("push", |_| Ok(())));
    futures_util::future::try_join_all(calls).await.unwrap();
    assert_eq!(network.dialed_hosts().len(), MAX_TURNS);
}

#[tokio::test(start_paused = true)]
async fn connecting_times_out_only_while_no_connection_is_made() {
    let network = Network::default();
    let _listener = network.listen("slow");
    for (host, fails) in [("slow", false), ("void", true)] {
        let remote = network.remote(&format!("corbaloc::{host}/here"));
        let calls = (0..100).map(|_| timeout(Duration::from_secs(20), remote.call("hang", |_| Ok(()))));
        for outcome in futures_util::future::join_all(calls).await {
            assert_eq!(matches!(outcome, Ok(Err(CallError::Unreachable { .. }))), fails);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_is_let_go_of_soon_after_its_peer_has() {
    let network = Network::default();
    let (mut listener, remote) = (network.listen("a"), network.remote("corbaloc::1.2@a/here"));
    let server = async {
        let mut wire = Wire::new(listener.recv().await.unwrap());
        answer(&mut wire, status::OK, |_| ()).await;
        wire.0.shutdown().await.unwrap();
        timeout(REAP_EVERY * 2, wire.is_closed()).await
    };
    assert_eq!(tokio::join!(server, remote.call("push", |_| Ok(()))).0, Ok(true));
}

#[tokio::test(start_paused = true)]
async fn idle_and_abandoned_connections_are_closed() {
    let network = Network::default();
    let (mut listener, remote) = (network.listen("a"), network.remote("corbaloc::1.2@a/here"));
    assert!(timeout(Duration::from_secs(1), remote.call("push", |_| Ok(()))).await.is_err());
    let mut wire = Wire::new(listener.recv().await.unwrap());
    assert!(wire.receive().await.is_some() && wire.is_closed().await);

    let server = async {
        let mut wire = Wire::new(listener.recv().await.unwrap());
        answer(&mut wire, status::OK, |_| ()).await;
        let started = Instant::now();
        assert!(wire.is_closed().await);
        started.elapsed()
    };
    assert_eq!(tokio::join!(server, remote.call("push", |_| Ok(()))).0, IDLE_TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn only_so_many_connections_are_opened_at_once() {
    let network = Network::default();
    let (_listener, remote) = (network.listen("slow"), Arc::new(network.remote("corbaloc::slow/here")));
    for remote in std::iter::repeat_n(remote, 9) {
        tokio::spawn(async move { remote.call("hang", |_| Ok(())).await });
    }
    for dialed in [8, 9] {
        sleep(Duration::from_millis(900)).await;
        assert_eq!(network.dialed_hosts().len(), dialed);
    }
}
