//! Subscriptions and their options.

use mqtt_proto::Pid;
use mqtt_proto::v5::RetainHandling;

use super::*;

#[tokio::test(start_paused = true)]
async fn overlapping_subscriptions_give_one_copy_with_the_highest_qos_and_every_identifier() {
    let site = Site::new(&[]).await;
    let mut screen = site.client("screen").await;
    for (filter, qos, id) in [("a/#", 0, 300), ("a/+", 1, 5), ("b", 2, 6)] {
        let mut request = subscription(filter, qos, &[]);
        request.properties.subscription_id = Some(id.try_into().unwrap());
        assert_eq!(screen.subscribe(request).await, qos);
    }
    site.publish(message("a/b", "x", 2, 1)).await;
    let packet = screen.receive_bytes().await.unwrap();
    assert_eq!((packet[0], &packet[9..]), (0x32, &b"\x05\x0b\xac\x02\x0b\x05x"[..]));
    assert_eq!(screen.payloads().await, "");
}

#[tokio::test(start_paused = true)]
async fn of_many_subscriptions_one_can_be_taken_back() {
    let site = Site::new(&[]).await;
    let mut screen = site.client("screen").await;
    for number in 0..20 {
        screen.subscribe(subscription(&format!("+/{number}/#"), 1, &[])).await;
    }
    let filters = ["+/7/#", "never"].map(|filter| filter.try_into().unwrap());
    let Packet::Unsuback(answer) =
        screen.ask(v5::Unsubscribe::new(Pid::default(), filters.into())).await.unwrap()
    else {
        panic!("no UNSUBACK")
    };
    assert_eq!(Vec::from_iter(answer.topics.iter().map(|&code| code as u8)), [0, 0x11]);
    for topic in ["a/7", "a/8/c", "a/20", "$a/8"] {
        site.publish_all(topic, topic).await;
    }
    assert_eq!(screen.payloads().await, "a/8/c");
}

#[tokio::test(start_paused = true)]
async fn options_decide_on_retained_messages_and_on_a_clients_own() {
    let site = Site::new(&[]).await;
    site.retain("a", "kept").await;
    let (mut screen, mut request) = (site.client("screen").await, subscription("a", 1, &[]));
    (request.topics[0].1.no_local, request.topics[0].1.retain_as_published) = (true, true);
    for (handling, expected) in [
        (RetainHandling::SendAtSubscribeIfNotExist, "kept"),
        (RetainHandling::SendAtSubscribeIfNotExist, ""),
        (RetainHandling::DoNotSend, ""),
        (RetainHandling::SendAtSubscribe, "kept"),
    ] {
        request.topics[0].1.retain_handling = handling;
        screen.subscribe(request.clone()).await;
        assert_eq!(screen.payloads().await, expected, "{handling:?}");
    }
    screen.publish(message("a", "own", 1, 1)).await;
    site.retain("a", "another's").await;
    let got = screen.messages(true).await;
    assert_eq!((payloads(&got).as_str(), got[0].retain), ("another's", true));
}

#[tokio::test(start_paused = true)]
async fn members_of_a_shared_subscription_divide_its_messages_and_take_over_from_one_that_goes() {
    let site = Site::new(&[]).await;
    let mut one = site.subscriber(greeting("one", 0), "$share/workers/jobs/#", 1).await;
    let mut other = site.subscriber(greeting("other", 0), "$share/workers/jobs/#", 1).await;
    let mut apart = site.subscriber(greeting("apart", 0), "$share/audit/jobs/#", 1).await;
    site.publish_all("jobs/a", "1 2 3 4 5 6").await;
    let (dropped, done) = (one.messages(false).await, other.messages(true).await);
    assert!(dropped.len() == 3 && done.len() == 3, "{dropped:?} {done:?}");
    drop(one);
    assert_eq!(other.payloads().await, payloads(&dropped));
    assert_eq!(apart.payloads().await, "1 2 3 4 5 6");
}

#[tokio::test(start_paused = true)]
async fn a_shared_subscription_waits_for_a_member_that_has_a_session() {
    let mut site = Site::new(&[]).await;
    site.subscriber(greeting("worker", HOUR), "$share/workers/#", 1).await.leave().await;
    site.publish_all("a", "1 2").await;
    site.crash().await;
    assert_eq!(site.admit(greeting("worker", HOUR)).await.payloads().await, "1 2");
}

#[tokio::test(start_paused = true)]
async fn user_properties_give_a_constraint_and_a_start_in_history() {
    let site = Site::new(&[("HistoryDuration", "1day")]).await;
    site.publish_all("a", r#"{"n":9}"#).await;
    sleep(3600 * SECOND).await;
    site.publish_all("a", r#"{"n":1} {"n":5}"#).await;
    let (mut screen, request) =
        (site.client("screen").await, subscription("#", 1, &[("filter", "$n > 2"), ("from", "15m")]));
    screen.subscribe(request.clone()).await;
    site.publish_all("a", r#"{"n":2} {"n":6}"#).await;
    assert_eq!(screen.payloads().await, r#"{"n":5} {"n":6}"#);
    screen.subscribe(request).await;
    assert_eq!(screen.payloads().await, "");
    for (bad, code) in [(("filter", "1) or (TRUE"), 0x8f), (("from", "soon"), 0x83)] {
        assert_eq!(screen.subscribe(subscription("b", 1, &[bad])).await, code);
    }
}
