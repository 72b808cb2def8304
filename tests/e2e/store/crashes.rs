//! Kills the service at random moments under load. `KILL_ROUNDS` and `KILL_SEED` vary the run.

use std::collections::{BTreeMap, VecDeque};
use std::process::Stdio;
use std::time::Duration;

use cosnotify::client::{Consumer, Outcome, Publisher};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::{CHANNEL, Reading, TYPE, connect, drain, durable, publisher};
use crate::support::{Service, cosnotify};

/// How many events each publisher has in flight.
const WINDOWS: [usize; 4] = [1, 1, 8, 200];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn random_pause(state: &mut u64, most_micros: u64) -> Duration {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    Duration::from_micros((*state >> 33) % most_micros)
}

/// Returns how many events were accepted before the service died.
async fn publish_until_killed(publisher: Publisher, stream: u32, window: usize) -> u32 {
    let (mut receipts, mut accepted) = (VecDeque::new(), 0);
    for number in 0.. {
        let Ok(receipt) = publisher.send(TYPE, &Reading::new(stream, number)).await else { break };
        receipts.push_back(receipt);
        if receipts.len() == window {
            let Ok(Outcome::Accepted) = receipts.pop_front().unwrap().await else { return accepted };
            accepted += 1;
        }
    }
    accepted
        + join_all(receipts).await.iter().take_while(|one| matches!(one, Ok(Outcome::Accepted))).count()
            as u32
}

async fn receive_until_killed(mut consumer: Consumer, received: &mut Vec<(u32, u32)>) {
    while let Ok(event) = consumer.receive().await {
        let Reading { stream, number, .. } = event.data().unwrap();
        received.push((stream, number));
    }
}

/// Each stream must come without a gap, in steps of `step`, up to what was accepted. Returns the repeats.
fn check(received: &[(u32, u32)], step: u32, accepted: &BTreeMap<u32, u32>) -> usize {
    let (mut next, mut repeats) = (BTreeMap::new(), 0);
    for &(stream, number) in received {
        let next = next.entry(stream).or_insert(0);
        assert!(number <= *next, "stream {stream} jumped from {next} to {number}");
        if number == *next { *next += step } else { repeats += 1 }
    }
    for (stream, accepted) in accepted {
        let next = next.get(stream).unwrap_or(&0);
        assert!(next >= accepted, "stream {stream} ends before {next}, but {accepted} were accepted");
    }
    repeats
}

#[tokio::test(flavor = "multi_thread")]
async fn no_accepted_event_is_lost_or_reordered() {
    let (rounds, mut random) = (setting("KILL_ROUNDS", 6), setting("KILL_SEED", 1));
    let mut service = Service::new("native").args(&["--max-memory", "4MiB"]).started();
    // It keeps a few events of every page, so that pages are rewritten and segments moved all the time.
    let absent = connect(&service).await.consumer(CHANNEL).durable("absent").filter("$rare").open().await;
    absent.unwrap().close().await.unwrap();
    let (mut accepted, mut live) = (BTreeMap::new(), Vec::new());
    for round in 0..rounds as u32 {
        let client = connect(&service).await;
        let consumer = durable(&client, "live").await;
        let streams = (round * WINDOWS.len() as u32..).zip(WINDOWS);
        let mut publishing = Vec::new();
        for (stream, window) in streams.clone() {
            publishing.push(publish_until_killed(publisher(&client).await, stream, window));
        }
        let kill = async {
            sleep(random_pause(&mut random, 1_500_000)).await;
            service.kill();
        };
        let (counts, (), ()) =
            tokio::join!(join_all(publishing), receive_until_killed(consumer, &mut live), kill);
        accepted.extend(streams.map(|(stream, _)| stream).zip(counts));
        if round % 3 == 0 {
            let mut recovering =
                service.command().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            sleep(random_pause(&mut random, 100_000)).await;
            recovering.kill().unwrap();
            recovering.wait().unwrap();
        }
        service.restart();
    }

    let [rest, absent] = drain(&service, ["live", "absent"]).await;
    live.extend(rest);
    let (total, repeats) = (accepted.values().sum::<u32>(), check(&live, 1, &accepted));
    assert_eq!(check(&absent, 16, &accepted), 0, "the absent consumer got repeats");
    assert!(total > 0 && service.stop().success());
    let checked =
        cosnotify().args(["store", "check", "--data-dir"]).arg(service.data_dir()).output().unwrap();
    assert!(checked.status.success(), "{checked:?}");
    println!("{rounds} rounds, {total} events accepted, none lost or reordered, {repeats} delivered again");
}
