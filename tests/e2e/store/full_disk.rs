//! A limit on the size of the service's files stands in for a full disk: writes fail part of the way.

use cosnotify::client::Error;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::{Reading, TYPE, connect, drain, durable, publisher};
use crate::support::Service;

fn limit_files(service: &Service, bytes: Option<u64>) {
    let limit = Rlimit { current: bytes, maximum: getrlimit(Resource::Fsize).maximum };
    prlimit(Some(service.pid()), Resource::Fsize, limit).unwrap();
}

/// Fills the disk. Returns the events that were accepted before a few were refused.
async fn fill(service: &Service) -> Vec<(u32, u32)> {
    let client = connect(service).await;
    durable(&client, "absent").await.close().await.unwrap();
    limit_files(service, Some(600_000));
    let (publisher, mut accepted, mut refused) = (publisher(&client).await, Vec::new(), 0);
    for number in 0..2000 {
        match publisher.publish(TYPE, &Reading::new(0, number)).await {
            Ok(_) => accepted.push((0, number)),
            Err(Error::StoreFailed(cause)) if cause.contains("disk is full") => refused += 1,
            Err(other) => panic!("{other}"),
        }
        if refused == 5 {
            return accepted;
        }
    }
    panic!("the limit never showed");
}

#[tokio::test]
async fn publishing_fails_clearly_and_resumes_when_there_is_room() {
    let service = Service::start("native");
    let accepted = fill(&service).await;
    service.wait_for_log(&["persistent events are refused", "disk is full"]);
    limit_files(&service, None);
    assert_eq!(drain(&service, ["absent"]).await, [accepted]);
    service.wait_for_log(&["the store has recovered"]);
}

#[tokio::test]
async fn a_crash_on_a_full_disk_keeps_exactly_what_was_accepted() {
    let mut service = Service::start("native");
    let accepted = fill(&service).await;
    service.restart();
    assert_eq!(drain(&service, ["absent"]).await, [accepted]);
}

#[tokio::test]
async fn the_index_recovers_from_failed_checkpoints() {
    let service = Service::new("native").args(&["--max-memory", "1MiB"]).started();
    let accepted = fill(&service).await;
    limit_files(&service, None);
    let publisher = publisher(&connect(&service).await).await;
    publisher.publish(TYPE, &Reading::new(1, 0)).await.unwrap();
    // Above the length of the log, and below that of the index.
    limit_files(&service, Some(8192));
    service.wait_for_log(&["could not take a checkpoint"]);
    limit_files(&service, None);
    assert_eq!(drain(&service, ["absent"]).await, [[accepted, vec![(1, 0)]].concat()]);
}
