//! What a type's declaration does to native events, and whole events in the shell.

use cosnotify::client::{Error, Outcome};
use serde_json::{Value, json};

use super::commands::{command, data_of, run};
use super::*;

const SHAPED: &str = "[types.\"Test/Tick\"]\nfields = { n = 'short' }";

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_does_not_fit_its_shape_fails_alone() {
    let (_service, client) = start_with(SHAPED);
    let mut consumer = client.consumer("plant").open().await.unwrap();
    let is_unfit = |n: &u64| n % 7 == 6 || (2000..4000).contains(n);
    for builder in [client.publisher("plant"), client.publisher("plant").volatile()] {
        let (publisher, mut receipts) = (builder.open().await.unwrap(), Vec::new());
        for n in 0..5000 {
            let tick = Tick { n: if is_unfit(&n) { 70_000 + n } else { n } };
            receipts.push(publisher.send(TICK, &tick).await.unwrap());
        }
        for (n, receipt) in (0..).zip(receipts) {
            let refusal = Error::Data(format!("n: {} is not a short", 70_000 + n));
            assert_eq!(
                patiently(receipt).await,
                if is_unfit(&n) { Err(refusal) } else { Ok(Outcome::Accepted) }
            );
        }
        assert_eq!(publisher.counts().failed, (0..5000).filter(is_unfit).count() as u64);
        assert!(matches!(publisher.close().await, Err(Error::Data(_))));
        expect_ticks(&mut consumer, (0..5000).filter(|n| !is_unfit(n))).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queued_event_that_does_not_fit_is_set_aside() {
    let (mut service, client) = start_with(SHAPED);
    let mut consumer = client.consumer("plant").durable("archive").open().await.unwrap();
    service.kill();
    let publisher = client.publisher("plant").queue(service.path("queue")).open().await.unwrap();
    send_ticks(&publisher, 32_765..32_769).await;
    send_ticks(&publisher, 0..2).await;
    service.restart();
    assert!(matches!(patiently(publisher.drained()).await, Err(Error::Data(_))));
    expect_ticks(&mut consumer, [32_765, 32_766, 32_767, 0, 1]).await;
    let kept = std::fs::read(service.path("queue/refused.jsonl")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&kept).unwrap()["data"], json!({"n": 32_768}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_type_that_is_declared_volatile_overrules_the_channel_but_not_the_event() {
    let (mut service, client) = start_with("[types.\"Test/Tick\"]\nstorage = 'volatile'");
    let mut consumer = client.consumer("plant").durable("archive").open().await.unwrap();
    let publisher = client.publisher("plant").queue(service.path("queue")).open().await.unwrap();
    publisher.publish(TICK, &Tick { n: 0 }).await.unwrap();
    publisher.event(TICK).guaranteed().publish(&Tick { n: 1 }).await.unwrap();
    assert_eq!(
        events(&mut consumer, 2).await.iter().map(Event::is_guaranteed).collect::<Vec<_>>(),
        [false, true]
    );
    service.kill();
    until(|| !publisher.is_connected()).await;
    assert!(matches!(publisher.publish(TICK, &Tick { n: 2 }).await, Err(Error::Discarded(_))));
}

#[test]
fn publish_names_the_line_that_does_not_fit() {
    let (service, _) = start_with(SHAPED);
    let (code, _, message) =
        run(command(&service, "publish plant --type Test/Tick"), "{\"n\":1}\n{\"n\":70000}");
    assert_eq!(
        (code, &*message),
        (2, "cosnotify: line 2: n: 70000 is not a short; 1 event sent, 1 failed\n")
    );
}

#[test]
fn what_subscribe_prints_can_be_published_again_as_an_envelope() {
    let (service, _) =
        start_with("[types.\"Plant/Alarm\"]\nfields = { at = 'unsigned long long' }\nbody = 'string'");
    let alarm = json!({
        "type": "Plant/Alarm", "name": "pump", "header": {"Priority": 3},
        "data": {"at": "140180157781234567"}, "body": "hot",
    });
    let mut line = alarm.clone();
    for channel in ["first", "second"] {
        run(command(&service, &format!("subscribe {channel} --client-id copy --count 0")), "");
        assert_eq!(run(command(&service, &format!("publish {channel} --envelope")), line.to_string()).0, 0);
        line = run(
            command(&service, &format!("subscribe {channel} --client-id copy --count 1 --int64 text")),
            "",
        )
        .1
        .remove(0);
        for (key, value) in alarm.as_object().unwrap() {
            assert_eq!(&line[key], value, "{key}");
        }
    }
    run(command(&service, "publish second --envelope"), line.to_string());
    let (_, lines, _) = run(command(&service, "subscribe second --client-id copy --count 1"), "");
    assert_eq!(data_of(&lines), [json!({"at": 140_180_157_781_234_567_u64})]);

    let (code, _, message) = run(command(&service, "publish second --envelope"), "{\"at\": 1}");
    assert!(code == 2 && message.contains("line 1: an envelope is"), "{message}");
}
