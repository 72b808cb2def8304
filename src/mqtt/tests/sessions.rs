//! Sessions, wills, and what outlasts a connection or a crash.

use mqtt_proto::v5::LastWill;
use mqtt_proto::{Pid, QoS};

use super::*;

fn with_will(mut greeting: Connect, delay: u32) -> Connect {
    let mut will =
        LastWill::new(QoS::Level1, "gone".try_into().unwrap(), greeting.client_id.to_string().into());
    will.properties.delay_interval = Some(delay);
    greeting.last_will = Some(will);
    greeting
}

#[tokio::test(start_paused = true)]
async fn a_session_keeps_its_subscriptions_and_messages_over_a_crash() {
    let mut site = Site::new(&[]).await;
    let mut screen = site.subscriber(greeting("screen", HOUR), "a/#", 1).await;
    site.publish_all("a", "1 2").await;
    let unanswered = screen.messages(false).await;
    site.crash().await;
    site.publish_all("a", "3").await;
    site.publish_all("b", "unwanted").await;
    let (mut screen, answer) = site.greet(greeting("screen", HOUR)).await;
    let got = screen.messages(true).await;
    assert_eq!((answer.session_present, payloads(&got).as_str()), (true, "1 2 3"));
    assert_eq!((got[0].dup, got[1].qos_pid), (true, unanswered[1].qos_pid));
}

#[tokio::test(start_paused = true)]
async fn a_client_that_subscribes_again_gets_its_backlog_before_the_retained_message() {
    let site = Site::new(&[]).await;
    site.subscriber(greeting("screen", HOUR), "a", 1).await.leave().await;
    for payload in ["1", "2", "3"] {
        site.retain("a", payload).await;
    }
    let mut narrow = greeting("screen", HOUR);
    narrow.properties.receive_max = Some(1);
    let mut screen = site.admit(narrow).await;
    let Packet::Publish(first) = screen.receive().await.unwrap() else { panic!("no message came") };
    assert_eq!(screen.subscribe(subscription("a", 1, &[])).await, 1);
    screen.send(v5::Puback::new_success(first.qos_pid.pid().unwrap())).await.unwrap();
    let rest = screen.messages(true).await;
    assert_eq!((payloads(&rest).as_str(), rest[2].retain), ("2 3 3", true));
}

#[tokio::test(start_paused = true)]
async fn a_session_ends_at_its_expiry_or_at_a_clean_start() {
    let site = Site::new(&[]).await;
    for (absence, clean_start, is_kept) in [(50, false, true), (70, false, false), (1, true, false)] {
        site.subscriber(greeting("screen", 60), "#", 1).await.leave().await;
        site.publish_all("a", "1").await;
        sleep(absence * SECOND).await;
        let (mut screen, answer) = site.greet(Connect { clean_start, ..greeting("screen", 60) }).await;
        assert_eq!((answer.session_present, screen.payloads().await == "1"), (is_kept, is_kept), "{absence}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_of_qos_2_that_is_sent_again_after_a_crash_is_published_once() {
    let mut site = Site::new(&[]).await;
    site.subscriber(greeting("screen", HOUR), "#", 2).await.leave().await;
    let first = site.admit(greeting("sender", HOUR)).await.ask(message("a", "once", 2, 7)).await.unwrap();
    assert!(matches!(first, Packet::Pubrec(_)), "{first:?}");
    site.crash().await;
    let mut sender = site.admit(greeting("sender", HOUR)).await;
    assert_eq!(sender.publish(Publish { dup: true, ..message("a", "once", 2, 7) }).await, 0);
    site.crash().await;
    assert_eq!(site.admit(greeting("sender", HOUR)).await.publish(message("a", "other", 2, 7)).await, 0);
    assert_eq!(site.admit(greeting("screen", HOUR)).await.payloads().await, "once other");
}

#[tokio::test(start_paused = true)]
async fn after_pubrel_a_crash_repeats_the_releases_in_order_and_no_message() {
    let mut site = Site::new(&[]).await;
    let mut screen = site.subscriber(greeting("screen", HOUR), "#", 2).await;
    for _ in 0..9 {
        site.publish(message("a", "x", 2, 1)).await;
    }
    let ids: Vec<Pid> = screen.messages(false).await.iter().flat_map(|one| one.qos_pid.pid()).collect();
    for &id in &ids {
        assert_eq!(
            screen.ask(v5::Pubrec::new_success(id)).await.unwrap(),
            v5::Pubrel::new_success(id).into()
        );
    }
    site.crash().await;
    let mut screen = site.admit(greeting("screen", HOUR)).await;
    assert_eq!(ids.len(), 9);
    for id in ids {
        assert_eq!(screen.receive().await.unwrap(), v5::Pubrel::new_success(id).into());
        screen.send(v5::Pubcomp::new_success(id)).await.unwrap();
    }
    assert_eq!(screen.payloads().await, "");
}

#[tokio::test(start_paused = true)]
async fn no_more_messages_are_unanswered_than_the_client_allows() {
    let (site, mut slow) = (Site::new(&[]).await, greeting("slow", 0));
    slow.properties.receive_max = Some(2);
    let mut slow = site.subscriber(slow, "#", 1).await;
    site.publish_all("a", "1 2 3 4").await;
    let first = slow.messages(false).await;
    slow.send(v5::Puback::new_success(first[1].qos_pid.pid().unwrap())).await.unwrap();
    assert_eq!([payloads(&first), payloads(&slow.messages(false).await)], ["1 2", "3"]);
}

#[tokio::test(start_paused = true)]
async fn a_will_follows_a_cut_a_silence_or_a_takeover_but_no_orderly_end() {
    let site = Site::new(&[]).await;
    let mut watcher = site.subscriber(greeting("watcher", 0), "gone", 1).await;
    site.admit(with_will(greeting("orderly", 0), 0)).await.leave().await;
    drop(site.admit(with_will(greeting("cut", 0), 0)).await);
    let mut silent = site.admit(Connect { keep_alive: 10, ..with_will(greeting("silent", 0), 0) }).await;
    let mut ousted = site.admit(with_will(greeting("ousted", 0), 0)).await;
    let _successor = site.client("ousted").await;
    assert_eq!(ousted.farewell().await, 0x8e);
    sleep(12 * SECOND).await;
    assert_eq!(watcher.payloads().await, "cut ousted");
    assert_eq!((silent.farewell().await, watcher.payloads().await.as_str()), (0x8d, "silent"));
}

#[tokio::test(start_paused = true)]
async fn a_delayed_will_is_called_off_by_a_return() {
    let site = Site::new(&[]).await;
    let mut watcher = site.subscriber(greeting("watcher", 0), "gone", 1).await;
    for id in ["returning", "absent"] {
        drop(site.admit(with_will(greeting(id, HOUR), 30)).await);
    }
    sleep(20 * SECOND).await;
    let _back = site.admit(greeting("returning", HOUR)).await;
    assert_eq!(watcher.payloads().await, "");
    sleep(20 * SECOND).await;
    assert_eq!(watcher.payloads().await, "absent");
}

#[tokio::test(start_paused = true)]
async fn the_user_name_chooses_the_channel_and_reading_a_mistyped_one_leaves_nothing() {
    let site = Site::new(&[]).await;
    let elsewhere = Connect { username: Some("mqqt:".into()), ..greeting("screen", 0) };
    let mut screen = site.subscriber(elsewhere, "#", 1).await;
    site.publish_all("a", "1").await;
    assert_eq!((screen.payloads().await.as_str(), site.broker.channels().len()), ("", 2));
    screen.leave().await;
    sleep(600 * SECOND).await;
    assert_eq!(site.broker.channels().len(), 1);
}
