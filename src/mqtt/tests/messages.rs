//! What becomes of a message between its publisher and its subscribers.

use mqtt_proto::v5::{PublishProperties, UserProperty};

use super::*;

#[tokio::test(start_paused = true)]
async fn any_topic_and_payload_go_out_as_they_came() {
    let site = Site::new(&[]).await;
    let mut all = site.subscriber(greeting("all", 0), "#", 2).await;
    let topics =
        ["a", "a/", "/", "//", "a//", "/a/b/c/d", "a/%2F/%2B", "*/%ALL/x", "%ANY", "ü €/ ", "a/b/c/"];
    let payloads: [&[u8]; 9] = [
        b"",
        b"7.0",
        br#"{ "b": 1.50, "a": [1, "x"] }"#,
        br#"{"a":1,"a":2}"#,
        b"{not json",
        b"\xff\0\xfe",
        b"a\0b",
        b"123456789012345678901234567890",
        b"null",
    ];
    let mut sent = Vec::new();
    for (topic, payload) in topics.iter().flat_map(|topic| payloads.map(|payload| (topic, payload))) {
        sent.push(message(topic, payload, sent.len() as u8 % 3, 1));
        site.publish(sent[sent.len() - 1].clone()).await;
    }
    let essence = |one: &Publish| (one.topic_name.clone(), one.payload.clone(), one.qos_pid.qos());
    assert_eq!(
        Vec::from_iter(all.messages(true).await.iter().map(essence)),
        Vec::from_iter(sent.iter().map(essence))
    );
}

#[tokio::test(start_paused = true)]
async fn properties_are_passed_on_in_their_order_and_the_expiry_runs_down() {
    let site = Site::new(&[]).await;
    site.subscriber(greeting("late", HOUR), "#", 1).await.leave().await;
    let own = [("b", "1"), ("a", "2"), ("b", "3"), ("Priority", "x")];
    let properties = PublishProperties {
        payload_is_utf8: Some(true),
        message_expiry_interval: Some(100),
        response_topic: Some("reply/here".try_into().unwrap()),
        correlation_data: Some(vec![0, 255].into()),
        user_properties: own
            .map(|(name, value)| UserProperty { name: name.into(), value: value.into() })
            .into(),
        content_type: Some("text/plain".into()),
        ..PublishProperties::default()
    };
    let brief = PublishProperties { message_expiry_interval: Some(10), ..PublishProperties::default() };
    site.publish(Publish { properties: brief, ..message("a", "brief", 1, 1) }).await;
    site.publish(Publish { properties: properties.clone(), ..message("a", "lasting", 1, 1) }).await;
    sleep(30 * SECOND).await;
    let got = site.admit(greeting("late", HOUR)).await.messages(true).await;
    assert_eq!(payloads(&got), "lasting");
    assert_eq!(got[0].properties, PublishProperties { message_expiry_interval: Some(70), ..properties });
}

#[tokio::test(start_paused = true)]
async fn a_retained_message_is_replaced_cleared_and_kept_over_a_crash() {
    let mut site = Site::new(&[]).await;
    let mut early = site.subscriber(greeting("early", 0), "#", 1).await;
    for (topic, payload) in [("a/1", "old"), ("a/2", "gone"), ("b", "other"), ("a/1", "new"), ("a/2", "")] {
        site.retain(topic, payload).await;
    }
    site.publish_all("a/1", "passing").await;
    let live = early.messages(true).await;
    assert_eq!((live.len(), live.iter().any(|one| one.retain)), (6, false));
    site.crash().await;
    for filter in ["a/+", "a/1"] {
        let got = site.subscriber(greeting("late", 0), filter, 1).await.messages(true).await;
        assert_eq!((payloads(&got).as_str(), got[0].retain), ("new", true));
    }
}

#[tokio::test(start_paused = true)]
async fn the_channels_state_is_what_a_subscriber_gets_as_retained() {
    let site = Site::new(&[("StateKey", "$pump"), ("StateClear", "$level == 0")]).await;
    let changes = r#"{"pump":1,"level":3} {"pump":2,"level":1} {"pump":1,"level":4} {"pump":2,"level":0}"#;
    site.publish_all("Plant/Alarm", changes).await;
    let mut screen = site.subscriber(greeting("screen", 0), "Plant/Alarm", 1).await;
    assert_eq!(screen.payloads().await, r#"{"pump":1,"level":4}"#);
}

#[tokio::test(start_paused = true)]
async fn an_alias_stands_for_the_topic_that_it_was_last_given() {
    let site = Site::new(&[]).await;
    let (mut all, mut sender) =
        (site.subscriber(greeting("all", 0), "#", 0).await, site.client("sender").await);
    let aliased = |topic, alias| {
        let properties = PublishProperties { topic_alias: Some(alias), ..PublishProperties::default() };
        Publish { properties, ..message(topic, "x", 1, 1) }
    };
    for topic in ["a", "", "b", ""] {
        assert_eq!(sender.publish(aliased(topic, 64)).await, 0);
    }
    let got = all.messages(true).await;
    assert_eq!(Vec::from_iter(got.iter().map(|one| &*one.topic_name)), ["a", "a", "b", "b"]);
    sender.send(aliased("a", 65)).await.unwrap();
    assert_eq!(sender.farewell().await, 0x94);
}

#[tokio::test(start_paused = true)]
async fn a_full_channel_refuses_a_message_with_a_reason_code() {
    let site = Site::new(&[]).await;
    let limits = [("MaxQueueLength", "1"), ("RejectNewEvents", "true")];
    let limits = limits.map(|(name, value)| Setting::parse(name, value).unwrap());
    site.channel().administer().set_admin_properties(&limits).await.unwrap();
    site.subscriber(greeting("away", HOUR), "#", 1).await.leave().await;
    let mut sender = site.client("sender").await;
    assert_eq!(sender.publish(message("a", "first", 1, 1)).await, 0);
    assert_eq!(sender.publish(message("a", "second", 1, 2)).await, 0x97);
    assert_eq!(site.admit(greeting("away", HOUR)).await.payloads().await, "first");
}

#[tokio::test(start_paused = true)]
async fn a_message_too_large_for_one_client_is_reported_to_it_and_the_next_follows() {
    let (site, mut small) = (Site::new(&[]).await, greeting("small", 0));
    small.properties.max_packet_size = Some(200);
    let mut small = site.subscriber(small, "#", 1).await;
    small.subscribe(subscription("$cosnotify/loss", 0, &[])).await;
    site.publish_all("a", &format!("{} next", "x".repeat(300))).await;
    let got = small.payloads().await;
    assert!(got.contains(r#""count":1"#) && got.contains("next") && !got.contains("xxx"), "{got}");
}

#[tokio::test(start_paused = true)]
async fn version_3_clients_share_the_channel() {
    let site = Site::new(&[]).await;
    let (mut new, mut old) = (site.subscriber(greeting("new", 0), "#", 1).await, Peer::new(site.stream()));
    old.send_bytes(b"\x10\x0d\0\x04MQTT\x04\x02\0\0\0\x01c\x82\x06\0\x07\0\x01t\0\x30\x05\0\x01thi")
        .await
        .unwrap();
    for expected in [&b"\x20\x02\0\0"[..], b"\x90\x03\0\x07\0", b"\x30\x05\0\x01thi"] {
        assert_eq!(old.receive_bytes().await.unwrap(), expected);
    }
    assert_eq!(new.payloads().await, "hi");
}
