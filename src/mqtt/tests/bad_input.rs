//! Packets that break the rules.

use fastrand::Rng;

use super::*;
use crate::stated_limits::stated;

#[tokio::test(start_paused = true)]
async fn a_violation_ends_the_connection_with_its_reason_code() {
    let site = Site::new(&[]).await;
    for (bytes, code) in [
        (&b"\x10\x00"[..], 0x82),
        (b"\x30\x04\0\x01#\0", 0x81),
        (b"\x30\x04\0\x01\xff\0", 0x81),
        (b"\x30\x03\0\0\0", 0x82),
        (b"\x36\x06\0\x01a\0\x01\0", 0x81),
        (b"\x32\x06\0\x01a\0\0\0", 0x81),
        (b"\x38\x04\0\x01a\0", 0x82),
        (b"\x80\x07\0\x01\0\0\x01a\0", 0x81),
        (b"\x82\x03\0\x01\0", 0x81),
        (b"\xd0\x00", 0x82),
        (b"\x30\xff\xff\xff\xff", 0x81),
        (b"\x30\xff\xff\xff\x7f", 0x95),
    ] {
        let mut peer = site.client("").await;
        peer.send_bytes(bytes).await.unwrap();
        assert_eq!(peer.farewell().await, code, "{bytes:x?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_stops_halfway_is_closed() {
    let site = Site::new(&[]).await;
    let (mut mute, mut halfway) = (Peer::new(site.stream()), site.client("").await);
    halfway.send_bytes(b"\x30\x7f\0").await.unwrap();
    assert!(timeout(60 * SECOND, mute.receive()).await.unwrap().is_err());
    assert_eq!(timeout(60 * SECOND, halfway.farewell()).await, Ok(0x8d));
}

#[tokio::test(start_paused = true)]
async fn no_damage_to_a_conversation_makes_the_service_panic_or_hang() {
    let site = Site::new(&[("HistoryDuration", "1day")]).await;
    let mut opening = greeting("id", HOUR);
    opening.last_will = Some(v5::LastWill::new(mqtt_proto::QoS::Level1, "w".try_into().unwrap(), "x".into()));
    let mut subscribing = subscription("$share/g/+/b", 2, &[("filter", "$n > 1")]);
    subscribing.properties.subscription_id = Some(300.try_into().unwrap());
    let mut described = Publish { retain: true, ..message("a/b", r#"{"n":2}"#, 2, 1) };
    (described.properties.topic_alias, described.properties.content_type) = (Some(1), Some("a/b".into()));
    let packets: [Packet; 7] = [
        opening.into(),
        subscribing.into(),
        subscription("#", 1, &[("from", "oldest")]).into(),
        described.into(),
        v5::Pubrel::new_success(Default::default()).into(),
        v5::Unsubscribe::new(Default::default(), vec!["#".try_into().unwrap()]).into(),
        v5::Disconnect::new_normal().into(),
    ];
    let new: Vec<u8> = packets.iter().flat_map(|packet| packet.encode().unwrap().as_ref().to_vec()).collect();
    let old = b"\x10\x13\0\x04MQTT\x04\x04\0\x09\0\x01c\0\x01w\0\x01x\x82\x06\0\x07\0\x01t\x02\x34\x07\0\x01t\0\x01hi\x62\x02\0\x01\xa2\x05\0\x08\0\x01t";
    let mut random = Rng::with_seed(1);
    for round in 0..400 {
        let mut bytes = if round % 4 == 0 { old.to_vec() } else { new.clone() };
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = [random.u8(..), random.u8(..12), bytes[at].wrapping_sub(1)][random.usize(..3)];
        }
        let ((near, far), mqtt) = (duplex(1 << 20), site.mqtt.clone());
        let served = mqtt.serve(Stream::layered(far), Connection::for_test(Service::Mqtt));
        let client = async {
            let mut peer = Peer::new(Stream::layered(near));
            peer.send_bytes(&bytes).await.unwrap();
            sleep(SECOND).await;
        };
        let both = futures_util::future::join(served, client);
        assert!(timeout(600 * SECOND, both).await.is_ok(), "{bytes:x?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_limit_admits_its_value_and_no_more() {
    let site = Site::new(&[]).await;
    for (most, prefix) in
        [(stated("Subscriptions of an MQTT"), ""), (stated("Shared subscriptions among"), "$share/g/")]
    {
        let mut peer = site.client("").await;
        for number in 0..=most {
            let code = peer.subscribe(subscription(&format!("{prefix}a/b/{number}"), 0, &[])).await;
            assert_eq!(code, if number < most { 0 } else { 0x97 }, "{prefix}");
        }
    }
    let (mut mute, most) =
        (site.subscriber(greeting("mute", 0), "c", 1).await, stated("Unanswered messages"));
    site.publish_all("c", &vec!["x"; most + 1].join(" ")).await;
    assert_eq!(mute.messages(false).await.len(), most);
    assert_eq!(
        site.greet(greeting("", 0)).await.1.properties.topic_alias_max,
        Some(stated("Topic aliases") as u16)
    );

    let mut large = greeting("large", 0);
    let property = v5::UserProperty { name: "".into(), value: "x".repeat(1019).into() };
    large.properties.user_properties = vec![property.clone(); stated("A CONNECT packet") / 1024 - 1];
    site.admit(large.clone()).await;
    large.properties.user_properties.push(property);
    let mut peer = Peer::new(site.stream());
    peer.send(large).await.unwrap();
    assert_eq!(peer.receive_bytes().await.unwrap(), b"\x20\x02\0\x03");
}
