use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::orb::message::status;
use crate::orb::{IiopProfile, serve};

fn connect_with(options: ServeOptions) -> (Wire, Probe, CancellationToken) {
    let (near, far) = tokio::io::duplex(4096);
    let (probe, shutdown) = (Probe::default(), CancellationToken::new());
    let (servant, stop) = (probe.clone(), shutdown.clone());
    tokio::spawn(async move { serve(far, &servant, options, stop.cancelled()).await });
    (Wire::new(near), probe, shutdown)
}

fn connect() -> (Wire, Probe) {
    let (wire, probe, _) = connect_with(options());
    (wire, probe)
}

fn with_more(mut message: Vec<u8>) -> Vec<u8> {
    message[6] |= 2;
    message
}

/// A GIOP 1.2 request in two pieces.
fn split(whole: &[u8], id: u32) -> (Vec<u8>, Vec<u8>) {
    let (mut first, mut second) = (MODERN.begin(Kind::Request), MODERN.begin(Kind::Fragment));
    first.raw(&whole[12..32]);
    second.u32(id);
    second.raw(&whole[32..]);
    (with_more(message::finish(first)), message::finish(second))
}

#[tokio::test(start_paused = true)]
async fn each_request_is_answered_in_its_own_version_and_order() {
    let (mut wire, _) = connect();
    for minor_version in 0..=2 {
        for order in [ByteOrder::Big, ByteOrder::Little] {
            wire.send(&Dialect(minor_version, order).echo(7, b"caf\xe9", &[(99, b"unknown")])).await;
            let reply = wire.receive().await.unwrap();
            assert_eq!((reply.header.minor_version, reply.header.order), (minor_version, order));
            let mut result = reply.reader_at(24, CharSet::Latin1);
            assert_eq!(
                (result.string().unwrap(), result.f64(), result.remaining()),
                ("café".into(), Ok(1.5), 0)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_code_set_is_remembered_for_the_connection() {
    let (mut wire, _) = connect();
    let utf8 = [0, 0, 0, 0, 5, 1, 0, 1, 0, 1, 1, 9];
    wire.send(&MODERN.echo(1, "é".as_bytes(), &[(1, &utf8)])).await;
    assert_eq!(wire.reply().await.1, status::OK);
    wire.send(&MODERN.echo(2, b"\xe9", &[])).await;
    assert!(contains(&wire.reply().await.2, "DATA_CONVERSION"));
    wire.send(&MODERN.echo(3, b"", &[(1, &[0, 0, 0, 0, 0, 1, 0, 5, 0, 1, 1, 9])])).await;
    assert!(contains(&wire.reply().await.2, "CODESET_INCOMPATIBLE"));
}

#[tokio::test(start_paused = true)]
async fn a_target_may_be_a_profile_or_a_reference() {
    let (mut wire, _) = connect();
    let reference = resolve_url("corbaloc::a/gone,:b/here").unwrap();
    let here =
        IiopProfile { minor_version: 2, host: "a".into(), port: 1, key: b"here".into(), components: vec![] };
    let (mut by_profile, mut by_reference) =
        (MODERN.begin(Kind::LocateRequest), MODERN.begin(Kind::LocateRequest));
    [5, 1, 0].into_iter().for_each(|field| by_profile.u32(field));
    by_profile.octets(&here.encode().1);
    [6, 2, 1].into_iter().for_each(|field| by_reference.u32(field));
    let profiles = vec![reference.profiles[0].clone(), here.encode()];
    crate::orb::write_object(&mut by_reference, &crate::model::ObjectRef { profiles, ..reference });
    for (id, request) in [(5, by_profile), (6, by_reference)] {
        wire.send(&message::finish(request)).await;
        assert_eq!(wire.receive().await.unwrap().bytes, message::short(Kind::LocateReply, 2, &[id, 1]));
    }
}

#[tokio::test(start_paused = true)]
async fn giop_1_1_fragments_realign() {
    let (mut wire, _) = connect();
    let dialect = Dialect(1, ByteOrder::Big);
    let (mut first, mut second) = (dialect.request(1, 1, "echo", &[]), dialect.begin(Kind::Fragment));
    first.string_bytes(b"ab");
    second.f64(2.5);
    wire.send(&[with_more(message::finish(first)), message::finish(second)].concat()).await;
    assert!(wire.reply().await.2.ends_with(&2.5f64.to_be_bytes()));
}

#[tokio::test(start_paused = true)]
async fn giop_1_2_fragments_interleave_and_can_be_cancelled() {
    let (mut wire, _) = connect();
    let [(a1, a2), (b1, b2), (c1, c2)] = [1, 2, 3].map(|id| split(&MODERN.echo(id, b"text", &[]), id));
    wire.send(&[a1, b1, c1, message::short(Kind::CancelRequest, 2, &[2]), c2, b2, a2].concat()).await;
    assert_eq!([wire.reply().await.0, wire.reply().await.0], [3, 1]);
}

#[tokio::test(start_paused = true)]
async fn response_flags_are_obeyed() {
    let (mut wire, probe) = connect();
    let started = Instant::now();
    for (id, flags) in [(1, 0), (2, 1), (3, 3)] {
        wire.send(&message::finish(MODERN.request(id, flags, "slow", &[]))).await;
    }
    assert_eq!((wire.reply().await.0, started.elapsed()), (2, Duration::ZERO));
    assert_eq!(wire.reply().await.0, 3);
    assert_eq!(probe.entries(), ["slow"; 3]);
}

#[tokio::test(start_paused = true)]
async fn waiting_requests_are_bounded_and_hold_up_nothing() {
    let (mut wire, _) = connect();
    for id in 0..=1024 {
        wire.send(&MODERN.bare(id, "pull")).await;
    }
    let (id, _, body) = wire.reply().await;
    assert!(id == 1024 && contains(&body, "NO_RESOURCES"));
    let cancel = message::short(Kind::CancelRequest, 2, &[7]);
    wire.send(&[cancel, MODERN.bare(2000, "pull"), MODERN.echo(2001, b"", &[])].concat()).await;
    assert_eq!(wire.reply().await.0, 2001);
}

#[tokio::test(start_paused = true)]
async fn large_waiting_requests_do_not_hide_the_end_of_their_connection() {
    let padding = vec![0; MAX_MESSAGE_BYTES / 2];
    let pulls = [1, 2].map(|id| message::finish(MODERN.request(id, 3, "pull", &[(99, &padding)]))).concat();
    let (probe, mut answers) = (Probe::default(), Vec::new());
    let served = serve(tokio::io::join(&pulls[..], &mut answers), &probe, options(), std::future::pending());
    assert!(matches!(tokio::time::timeout(STALL_TIMEOUT * 2, served).await, Ok(Ok(()))));
    assert!(contains(&answers, "NO_RESOURCES"));
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_slow_requests_is_worked_off() {
    let (mut wire, probe) = connect();
    for id in 0..5000 {
        wire.send(&message::finish(MODERN.request(id, 0, "slow", &[]))).await;
    }
    drop(wire);
    sleep(Duration::from_secs(10)).await;
    assert_eq!(probe.entries().len(), 5000);
}

#[tokio::test(start_paused = true)]
async fn only_a_reply_that_was_written_is_confirmed() {
    let (mut wire, probe) = connect();
    wire.send(&MODERN.echo(1, b"", &[])).await;
    wire.reply().await;
    wire.send(&MODERN.echo(2, &[b'x'; 10_000], &[])).await;
    settle().await;
    drop(wire);
    settle().await;
    assert_eq!(probe.entries(), ["echo", "written", "echo"]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_answers_what_has_run_and_then_closes() {
    let (mut wire, _, shutdown) = connect_with(options());
    wire.send(&[MODERN.bare(1, "pull"), MODERN.bare(2, "slow")].concat()).await;
    settle().await;
    shutdown.cancel();
    assert_eq!(wire.reply().await.0, 2);
    assert_eq!(wire.receive().await.unwrap().header.kind, Kind::CloseConnection);
    assert!(wire.is_closed().await);
}

#[tokio::test(start_paused = true)]
async fn what_is_not_giop_gets_message_error() {
    let (start, _) = split(&MODERN.echo(1, b"", &[]), 1);
    let mut piece = MODERN.begin(Kind::Fragment);
    piece.u32(1);
    piece.raw(&[0; MAX_MESSAGE_BYTES / 2]);
    let piece = with_more(message::finish(piece));
    for opening in [
        b"GE".to_vec(),
        b"GIOP\x01\x03\x01\x00\0\0\0\0".into(),
        b"GIOP\x01\x02\x01\x08\0\0\0\0".into(),
        b"GIOP\x01\x02\x01\x00\0\0\0\0".into(),
        b"GIOP\x01\x02\x01\x00\x01\0\x01\0".into(),
        [&start[..], &start].concat(),
        [&start[..], &piece, &piece].concat(),
    ] {
        let (mut wire, _) = connect();
        wire.send(&opening).await;
        assert_eq!(wire.receive().await.unwrap().header.kind, Kind::MessageError);
        assert!(wire.is_closed().await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_with_an_id_costs_only_itself() {
    let (mut wire, _) = connect();
    wire.send(&[message::short(Kind::Request, 2, &[4, 3, 0, 999]), MODERN.bare(5, "echo")].concat()).await;
    for id in [4, 5] {
        let reply = wire.reply().await;
        assert!(reply.0 == id && contains(&reply.2, "MARSHAL"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_or_stalled_peer_is_dropped_and_an_idle_one_is_not() {
    let echo = MODERN.echo(1, b"", &[]);
    for opening in [&[][..], &echo[..20]] {
        let ((mut wire, _), started) = (connect(), Instant::now());
        wire.send(opening).await;
        assert!(wire.is_closed().await);
        assert_eq!(started.elapsed(), STALL_TIMEOUT);
    }
    let (mut wire, _) = connect();
    for _ in 0..2 {
        wire.send(&echo).await;
        assert_eq!(wire.reply().await.1, status::OK);
        sleep(STALL_TIMEOUT * 10).await;
    }
}

fn listen_point(host: &str, port: u16) -> Writer {
    let mut points = Writer::encapsulated(Encoding::NATIVE);
    points.count(1);
    points.string_bytes(host.as_bytes());
    points.u16(port);
    points
}

#[tokio::test(start_paused = true)]
async fn callbacks_use_an_offered_connection_only_if_that_is_allowed() {
    let points = listen_point("behind-nat", 7);
    for allowed in [false, true] {
        let client = calling::Network::default().client();
        let remote = client.remote(resolve_url("corbaloc::1.2@behind-nat:7/consumer").unwrap());
        let (mut wire, ..) =
            connect_with(ServeOptions { bidirectional: allowed.then_some(client), ..options() });
        wire.send(&MODERN.echo(2, b"", &[(5, points.as_bytes())])).await;
        wire.reply().await;
        let call = tokio::spawn(async move { remote.call("push", |_| Ok(())).await.is_ok() });
        if allowed {
            let id = wire.receive().await.unwrap().request_id().unwrap();
            assert_eq!(id % 2, 1);
            wire.send(&message::short(Kind::Reply, 2, &[id, status::OK, 0])).await;
        }
        assert_eq!(call.await.unwrap(), allowed);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_connection_with_tls_can_stand_for_a_tls_port() {
    let points = listen_point("secure", 9);
    for has_tls in [false, true] {
        let client = calling::Network::default().client();
        let tls_port = crate::orb::Component::Ssl(crate::orb::SslPort::new(9));
        let remote = client.remote(calling::reference(2, "secure", 0, vec![tls_port]));
        let (mut wire, ..) =
            connect_with(ServeOptions { bidirectional: Some(client.adopting(has_tls)), ..options() });
        wire.send(&MODERN.echo(2, b"", &[(5, points.as_bytes())])).await;
        wire.reply().await;
        let call = tokio::spawn(async move { remote.call("push", |_| Ok(())).await.is_ok() });
        if has_tls {
            let id = wire.receive().await.unwrap().request_id().unwrap();
            wire.send(&message::short(Kind::Reply, 2, &[id, status::OK, 0])).await;
        }
        assert_eq!(tokio::time::timeout(Duration::from_secs(1), call).await.unwrap().unwrap(), has_tls);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_traffic_ends_without_a_panic(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6)) {
        let (first, second) = split(&MODERN.echo(1, b"text", &[(1, &[0; 12])]), 1);
        let mut bytes = [first, Dialect(1, ByteOrder::Big).echo(2, b"", &[]), second].concat();
        for (index, byte) in damage {
            *index.get_mut(&mut bytes) = byte;
        }
        let (stream, probe) = (tokio::io::join(&bytes[..], tokio::io::sink()), Probe::default());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let _either_way = runtime.block_on(serve(stream, &probe, options(), std::future::pending()));
        prop_assert!(probe.entries().len() <= 4);
    }
}
