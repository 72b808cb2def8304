//! History and current state through the Rust client, HTTP and the commands.

use std::time::{Duration, SystemTime};

use cosnotify::client::{Client, ConnectionFactory, Past, StartFrom};
use serde_json::{Value, json};

use crate::support::{PATIENCE, Service, cosnotify, eventually, failure_of};

const CONFIG: &str = "
[channels.plant]
qos = { HistoryDuration = '1h', StateKey = '$pump', StateClear = '$level == 0' }
[channels.forgetful]";

fn start() -> (Service, Client) {
    let service = Service::new("native,http,admin").config(CONFIG).started();
    let factory = ConnectionFactory::from_url(&format!("tcp://{}", service.address("native"))).unwrap();
    (service, factory.retry_interval(Duration::from_millis(50)).client())
}

fn post(service: &Service, numbers: std::ops::Range<u64>) {
    let events = Vec::from_iter(numbers.map(|n| json!({"n": n, "pump": n % 10, "level": n % 7})));
    service.http("http").post("/v1/channels/plant/events", json!(events).to_string()).json(200);
}

fn number(event: &cosnotify::client::Event) -> u64 {
    event.data::<Value>().unwrap()["n"].as_u64().unwrap()
}

async fn all(mut past: Past) -> Vec<(u64, u64, SystemTime)> {
    let mut events = Vec::new();
    while let Some(event) = past.next().await.unwrap().map(|one| one.into_event().unwrap()) {
        events.push((number(&event), event.position(), event.time()));
    }
    events
}

#[tokio::test]
async fn history_and_state_keep_their_times_and_positions_across_a_crash_and_a_backup() {
    let (mut service, client) = start();
    [0..5000, 5000..5001, 5001..9000].into_iter().for_each(|numbers| post(&service, numbers));
    let before = all(client.history("plant").open().await.unwrap()).await;
    assert!(before.iter().map(|event| event.0).eq(0..9000));

    service.kill();
    let (data, backup) = (service.data_dir(), service.path("backup"));
    let store =
        |verb: &str| cosnotify().args(["store", verb, "--data-dir"]).args([&data, &backup]).output().unwrap();
    assert!(store("backup").status.success());
    std::fs::remove_dir_all(&data).unwrap();
    assert!(store("restore").status.success());
    service.restart();

    let client =
        ConnectionFactory::from_url(&format!("tcp://{}", service.address("native"))).unwrap().client();
    assert_eq!(all(client.history("plant").open().await.unwrap()).await, before);
    let instant = StartFrom::Time(before[5000].2);
    assert_eq!(
        all(client.history("plant").since(instant).until(instant).open().await.unwrap()).await,
        [before[5000]]
    );
    let state = all(client.state("plant").filter("$pump > 3").open().await.unwrap()).await;
    assert_eq!(Vec::from_iter(state.iter().map(|event| event.0)), [8994, 8996, 8997, 8998, 8999]);
}

#[tokio::test]
async fn a_transient_consumer_that_began_in_the_history_misses_nothing_in_a_crash() {
    let (mut service, client) = start();
    post(&service, 0..100);
    let mut consumer = client.consumer("plant").start_from(StartFrom::Oldest).open().await.unwrap();
    for expected in 0..200 {
        if expected == 100 {
            service.restart();
            post(&service, 100..200);
        }
        let event = tokio::time::timeout(PATIENCE, consumer.receive()).await.unwrap().unwrap();
        assert_eq!(number(&event), expected);
    }
}

#[tokio::test]
async fn resuming_neither_skips_events_of_a_lower_priority_nor_repeats_any() {
    let (mut service, client) = start();
    let mut consumer =
        client.consumer("plant").start_from(StartFrom::State).prefetch(2).open().await.unwrap();
    let events = Vec::from_iter((0..60).map(|n| json!({"header": {"Priority": n % 3}, "data": {"n": n}})));
    service.http("http").post("/v1/channels/plant/events?envelope=true", json!(events).to_string()).json(200);
    let mut seen = Vec::new();
    while seen.len() < 60 {
        if seen.len() == 25 {
            service.restart();
        }
        seen.push(number(&consumer.pull_timeout(PATIENCE).await.unwrap().unwrap().into_event().unwrap()));
    }
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..60));
}

#[test]
fn a_channel_that_was_only_read_goes_with_its_reader() {
    let (mut service, _) = start();
    let names = |service: &Service| service.admin().get("/v1/channels").json(200)["total"].clone();
    let mut streams = ["plnt", "used", "crashed"]
        .map(|name| Some(service.http("http").get(&format!("/v1/channels/{name}/stream"))));
    service.http("http").post("/v1/channels/used/events", "{}").json(200);
    assert_eq!(names(&service), 5);
    streams[..2].fill_with(|| None);
    assert!(eventually(|| (names(&service) == 4).then_some(())).is_some());
    service.restart();
    assert!(eventually(|| (names(&service) == 3).then_some(())).is_some());
}

#[test]
fn http_pages_the_past_and_a_stream_resumes_without_a_client_id() {
    let (mut service, _) = start();
    post(&service, 0..250);
    let (mut numbers, mut start) = (Vec::new(), String::new());
    loop {
        let page = service
            .http("http")
            .get(&format!("/v1/channels/plant/history?filter=$n>=20{start}").replace('>', "%3E"))
            .json(200);
        numbers.extend(page["events"].as_array().unwrap().iter().map(|event| event["data"]["n"].clone()));
        let Some(next) = page["next"].as_str() else { break };
        start = format!("&start={next}");
    }
    assert_eq!(numbers, Vec::from_iter(20..250));

    [250..6000, 6000..10_100].into_iter().for_each(|numbers| post(&service, numbers));
    let largest = service.http("http").get("/v1/channels/plant/history?limit=20000").json(200);
    assert!(largest["events"].as_array().unwrap().len() <= 10_000 && largest["next"].is_string());

    let mut stream = service.http("http").get("/v1/channels/plant/stream?from=oldest");
    let (_, last) = (0..100).map(|_| stream.message()).last().unwrap();
    service.restart();
    let resuming = service.http("http").header("Last-Event-ID", last["id"].as_str().unwrap());
    assert_eq!(resuming.get("/v1/channels/plant/stream?from=oldest").message().1["data"]["n"], 100);
}

#[test]
fn a_channel_that_keeps_nothing_says_which_property_to_set() {
    let (service, _) = start();
    for (arguments, property) in
        [("history", "HistoryDuration"), ("state", "StateKey"), ("subscribe --from=15m", "HistorySize")]
    {
        let mut command = cosnotify();
        command
            .args(arguments.split(' '))
            .arg("forgetful")
            .arg(format!("--server=tcp://{}", service.address("native")));
        assert!(failure_of(&mut command).1.contains(property), "{arguments}");
    }
    assert!(service.http("http").get("/v1/channels/forgetful/state").text().contains("StateKey"));
}

#[test]
fn teardowns_and_actions_are_listed_after_a_restart_under_the_name_of_their_time() {
    let (mut service, _) = start();
    service.admin().post("/v1/channels", r#"{"name": "brief"}"#).json(201);
    service.http("http").open_session("brief", r#"{"client_id": "pager"}"#);
    assert_eq!(service.admin().request("DELETE", "/v1/channels/brief", "").unwrap().status, 204);
    assert!(service.stop().success());
    service.restart();
    let teardown = &service.admin().get("/v1/teardowns").json(200)["items"][0];
    assert_eq!(
        (&teardown["channel_name"], &teardown["reason"]),
        (&json!("brief"), &json!("channel_destroyed"))
    );
    let action = &service.admin().get("/v1/actions?channel=brief").json(200)["items"][0];
    assert_eq!((&action["action"], &action["outcome"]), (&json!("destroy_channel"), &json!("done")));
}
