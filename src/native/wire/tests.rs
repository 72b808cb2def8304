//! The bytes here were worked out from docs/native-protocol.md. Released clients send and expect them.

use std::fmt::Debug;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::codec::{Header, decode};
use super::*;

/// Reads bytes written as hex pairs and 'quoted text', which gets its length before it.
fn bytes(spelling: &str) -> Vec<u8> {
    let token = |token: &str| match token.strip_prefix('\'') {
        Some(text) => [&[text.len() as u8 - 1], &text.as_bytes()[..text.len() - 1]].concat(),
        None => vec![u8::from_str_radix(token, 16).unwrap()],
    };
    spelling.split_whitespace().flat_map(token).collect()
}

fn check_golden<M: Message + PartialEq + Debug>(cases: Vec<(M, &str)>) {
    let mut kinds: Vec<u8> = cases.iter().map(|(_, spelling)| bytes(spelling)[0]).collect();
    kinds.dedup();
    assert_eq!(kinds, (0..M::KINDS).collect::<Vec<_>>());
    for (message, spelling) in cases {
        let mut frame = Vec::new();
        put_frame(&mut frame, 0, &message, &[]);
        assert_eq!(frame[Header::BYTES..], bytes(spelling), "{message:?}");
        assert_eq!(decode(&bytes(spelling)), Ok(Some(message)));
    }
}

fn alarms() -> TypeName {
    TypeName { domain: "P".into(), name: "A".into() }
}

fn subscription() -> Subscription {
    Subscription { pattern: alarms(), filter: Some("$x".into()) }
}

fn settings() -> Vec<Setting> {
    let values = [SettingValue::Boolean(true), SettingValue::Integer(-2), SettingValue::Interval(10_000)];
    values.map(|value| Setting { name: "q".into(), value }).into()
}

fn open(role: Role) -> Request {
    let (client_id, group) = ("id".into(), Some("g".into()));
    let channel = "c".into();
    let token = 9;
    Request::Open(Box::new(Open {
        channel,
        client_id,
        application: None,
        group,
        token,
        restoring: true,
        qos: vec![],
        role,
        start: Start { from: Some("state".into()), resume: Some((8, 3, 5)) },
    }))
}

#[test]
fn requests_have_their_golden_bytes() {
    let hello = |credential| Request::Hello { software: "s".into(), credential };
    let consumer = |sharing| {
        open(Role::Consumer {
            pull: false,
            sharing,
            replace_subscriptions: true,
            subscriptions: vec![subscription()],
        })
    };
    let opening = |role| format!("03 'c' 'id' 00 01 'g' 09 01 00 {role} 01 'state' 01 08 03 05");
    let sharings = [0, 1, 2].map(|sharing| opening(format!("01 00 {sharing} 01 01 'P' 'A' 01 '$x'")));
    let verdicts = vec![Settlement::Ack(1), Settlement::AckThrough(250), Settlement::Reject(251)];
    check_golden(vec![
        (hello(None), "00 's' 00"),
        (
            hello(Some(Credential::Password { user: "u".into(), password: "p".into() })),
            "00 's' 01 00 'u' 'p'",
        ),
        (hello(Some(Credential::Token("t".into()))), "00 's' 01 01 't'"),
        (Request::Ping, "01"),
        (Request::Pong, "02"),
        (
            open(Role::Publisher { returning_to: Some(8), queued: true, grace: 5 }),
            &opening("00 01 08 01 05".into()),
        ),
        (consumer(Sharing::Exclusive), &sharings[0]),
        (consumer(Sharing::ByPublisher), &sharings[1]),
        (consumer(Sharing::Unordered), &sharings[2]),
        (open(Role::Reader(vec![])), &opening("02 00".into())),
        (Request::Publish { guaranteed: true, first: 1 << 32, requires: 7 }, "04 01 fd 0 0 0 0 1 0 0 0 07"),
        (Request::Credit { items: 1000, bytes: 1 << 24 }, "05 fb e8 03 fc 0 0 0 1"),
        (Request::Settle(verdicts), "06 03 00 01 01 fa 02 fb fb 00"),
        (Request::Drain, "07"),
        (Request::Sync, "08"),
        (Request::GetQos, "09"),
        (Request::SetQos(settings()), "0a 03 'q' 00 01 'q' 01 03 'q' 02 fb 10 27"),
        (Request::GetSubscriptions, "0b"),
        (Request::Subscribe(subscription()), "0c 'P' 'A' 01 '$x'"),
        (Request::Unsubscribe(Subscription { pattern: alarms(), filter: None }), "0d 'P' 'A' 00"),
        (Request::Close { destroy: true }, "0e 01"),
        (Request::Watch(vec![8, 9]), "0f 02 08 09"),
        (
            Request::PublishBatch { guaranteed: None, first: 8, requires: 7, skip_unfit: true },
            "10 00 08 07 01",
        ),
        (Request::SetSubscribed { subscription: subscription(), subscribed: true }, "11 'P' 'A' 01 '$x' 01"),
        (
            Request::ReadPast { from: "f".into(), until: "u".into(), after: Some((3, 9)) },
            "12 'f' 'u' 01 03 09",
        ),
    ]);
}

#[test]
fn replies_have_their_golden_bytes() {
    let failure = |code| Failure { code, detail: "d".into(), subject: "s".into() };
    let (subscriptions, guaranteed_types) = (vec![subscription()], vec![alarms()]);
    let (persistent, volatile_types) = (Some(true), TypeNames(vec![alarms()]));
    let opened = Opened {
        state: 8,
        resumed: true,
        subscriptions,
        guaranteed_types,
        persistent,
        volatile_types,
        continues: true,
    };
    let items = vec![
        Item::Event { source: 0, sequence: 2, position: 3, guaranteed: true, redelivered: false },
        Item::Loss { source: 0, first: 4, last: 9, count: 5, reason: "expired".into() },
        Item::EndOfSource { source_id: 8 },
    ];
    let deliver = Reply::Deliver {
        sources: vec![Source { id: 8, name: "n".into() }],
        items,
        times: Times(vec![(1, 7)]),
        complete_below: Some(4),
    };
    check_golden(vec![
        (Reply::Welcome(Welcome { software: "s".into(), instance: 5, max_payload: 6 }), "00 's' 05 06"),
        (Reply::Ping, "01"),
        (Reply::Pong, "02"),
        (Reply::Opened(opened), "03 08 01 01 'P' 'A' 01 '$x' 01 'P' 'A' 01 01 01 'P' 'A' 01"),
        (Reply::Done, "04"),
        (Reply::Failed(failure(Code::MOVED)), "05 05 'd' 's'"),
        (Reply::Qos(settings()), "06 03 'q' 00 01 'q' 01 03 'q' 02 fb 10 27"),
        (Reply::Subscriptions(vec![subscription()]), "07 01 'P' 'A' 01 '$x'"),
        (deliver, "08 01 08 'n' 03  00 00 02 03 01 00  01 00 04 09 05 'expired'  02 08  01 01 07  01 04"),
        (Reply::Ended(failure(Code::TORN_DOWN)), "09 10 'd' 's'"),
        (Reply::DoneExcept(vec![(3, "d".into())]), "0a 01 03 'd'"),
        (Reply::Past { next: Some((3, 9)), incomplete: true }, "0b 01 03 09 01"),
    ]);
}

#[test]
fn the_preamble_a_frame_and_an_event_have_their_golden_bytes() {
    assert_eq!(Versions::OURS.preamble(), b"CNFY\x01\0\x01\0");
    let (mut payload, mut frame) = (Vec::new(), Vec::new());
    let header = crate::data::Header { domain: "P", type_name: "A", ..Default::default() };
    let data = std::collections::BTreeMap::from([("x", 7_i64)]);
    put_event(&mut payload, |out| crate::data::write_event(out, header, &data)).unwrap();
    put_frame(&mut frame, 9, &Request::Publish { guaranteed: false, first: 1, requires: 0 }, &payload);
    let golden = "04 0 0 0  40 0 0 0  09 0 0 0  04 00 01 00  3c 0 0 0 \
                  02 0 0 0 50 0 0 0  02 0 0 0 41 0 0 0  01 0 0 0 0 0 0 0  0 0 0 0 \
                  01 0 0 0  02 0 0 0 78 0 0 0  17 0 0 0  0 0 0 0  07 0 0 0 0 0 0 0  0 0 0 0";
    assert_eq!(frame, bytes(golden));
}

#[test]
fn later_releases_may_add_kinds_and_fields() {
    assert_eq!(decode::<Reply>(&bytes("63 01 02")), Ok(None));
    assert_eq!(decode(&bytes("0e 01 'more'")), Ok(Some(Request::Close { destroy: true })));
}

#[test]
fn appended_fields_may_be_absent_but_not_cut_short() {
    let opened = |persistent| Ok(Some(Reply::Opened(Opened { state: 8, persistent, ..Opened::default() })));
    assert_eq!(decode(&bytes("03 08 00 00 00")), opened(None));
    assert_eq!(decode(&bytes("03 08 00 00 00  01 00")), opened(Some(false)));
    assert_eq!(decode(&bytes("03 08 00 00 00  01 01 00 00 'more'")), opened(Some(true)));
    for cut_short in ["03 08 00 00", "03 08 00 00 00  01", "03 08 00 00 00  01 01 01 'P'"] {
        assert!(decode::<Reply>(&bytes(cut_short)).is_err(), "{cut_short}");
    }
}

#[test]
fn false_lengths_and_counts_are_refused() {
    for spelling in ["00 fd ff ff ff ff ff ff ff 7f", "06 fc ff ff ff 7f", "0a fb 01 10", "0c 05 61", ""] {
        assert!(decode::<Request>(&bytes(spelling)).is_err(), "{spelling}");
    }
    assert_eq!(
        event_ranges(&bytes("01 0 0 0 07 02 0 0 0 07")).collect::<Vec<_>>(),
        [Ok(4..5), Err(Malformed::Truncated)]
    );
    assert_eq!(event_ranges(&[0; 4 * (MAX_LIST + 9)]).position(|event| event.is_err()), Some(MAX_LIST));
}

#[tokio::test]
async fn an_oversized_frame_is_refused_from_its_header() {
    let mut reader = FrameReader::new();
    reader.trust(100);
    let error = reader.receive::<Request>(&mut &bytes("01 0 0 0 65 0 0 0 01 0 0 0")[..]).await.unwrap_err();
    assert_eq!(error.to_string(), "a frame's payload of 101 bytes is over the limit of 100");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn frames_survive_being_cut_anywhere(sizes in prop::collection::vec(0..3000_usize, 1..6), cut in 1..2000_usize) {
        let mut stream = Vec::new();
        for &size in &sizes {
            put_frame(&mut stream, size as u32, &Request::Sync, &vec![size as u8; size]);
        }
        let (mut reader, mut found) = (FrameReader::new(), Vec::new());
        reader.trust(MAX_PAYLOAD_BYTES);
        for mut piece in stream.chunks(cut) {
            while !piece.is_empty() {
                futures_util::FutureExt::now_or_never(reader.fill(&mut piece)).unwrap().unwrap();
            }
            found.extend(std::iter::from_fn(|| reader.next().unwrap()));
        }
        let frame = |&size: &usize| {
            Frame { size: Header::BYTES + 1 + size, session: size as u32, message: Some(Request::Sync), payload: vec![size as u8; size].into() }
        };
        prop_assert_eq!(found, sizes.iter().map(frame).collect::<Vec<_>>());
    }
}
