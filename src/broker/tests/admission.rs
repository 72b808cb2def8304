use std::net::SocketAddr;

use futures_util::FutureExt;

use super::*;
use crate::access::{Access, Credential, Origin, Policy, Principal};
use crate::broker::{NotAdmitted, Session};
use crate::net::Service;

const PERSISTENT: [(QosName, i128); 2] =
    [(QosName::ConnectionReliability, 1), (QosName::EventReliability, 1)];

fn anonymous() -> Principal {
    let origin = Origin { service: Service::Native, peer: SocketAddr::from(([127, 0, 0, 1], 1)) };
    let access = Access::default();
    access.replace(Policy::default());
    access.login(origin, None, Credential::None).now_or_never().unwrap().unwrap()
}

fn request(side: Side) -> ClientRequest {
    let info = SessionInfo { service: "test".into(), address: "here".into(), flow: Flow::Push, token: None };
    ClientRequest { name: Some("pager".into()), ..ClientRequest::new(side, info) }
}

async fn join(stage: &Stage, side: Side, group: &str) -> Result<(Session, bool)> {
    stage.channel.join(&anonymous(), request(side), group, None).await.map_err(|refusal| match refusal {
        NotAdmitted::Broker(error) => error,
        NotAdmitted::Denied(denied) => panic!("{denied}"),
    })
}

async fn taken(session: &Session) -> Vec<u64> {
    let mut batch = Batch::default();
    session.try_take(Demand { events: Some(9), bytes: 1 << 20, paced: false }, &mut batch).await.unwrap();
    numbers(&batch.events)
}

#[tokio::test(start_paused = true)]
async fn a_silent_session_hands_over_its_id_and_its_events_within_ten_seconds() {
    for group in [Group::DURABLE, Group::TRANSIENT] {
        let stage = Stage::new(&PERSISTENT).await;
        let (silent, _) = join(&stage, Side::Consumer, group).await.unwrap();
        let (publisher, _) = join(&stage, Side::Supplier, Group::TRANSIENT).await.unwrap();
        publisher.publish(events([1, 2]), None, None).await.unwrap();
        assert_eq!(taken(&silent).await, [1, 2]);

        let start = Instant::now();
        let (successor, created) = join(&stage, Side::Consumer, group).await.unwrap();
        assert!(!created && start.elapsed() < Duration::from_secs(10));
        assert_eq!(silent.ended().await, Reason::ConnectionClosed);
        assert_eq!(taken(&successor).await, [1, 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_that_answers_its_probe_keeps_its_id() {
    let stage = Stage::new(&PERSISTENT).await;
    let (live, _) = join(&stage, Side::Consumer, Group::DURABLE).await.unwrap();
    for _ in 0..2 {
        let answer = async {
            live.probed().await;
            pass(3_000).await;
            live.confirm_alive();
        };
        let (second, ()) = tokio::join!(join(&stage, Side::Consumer, Group::DURABLE), answer);
        assert_eq!(second.err(), Some(Error::ClientIdTaken("pager".into())));
    }
    assert_eq!(live.ended().now_or_never(), None);
}

#[tokio::test(start_paused = true)]
async fn a_session_of_the_service_itself_is_never_replaced() {
    let stage = Stage::new(&PERSISTENT).await;
    let _own = stage.channel.open_client(request(Side::Consumer), Group::DURABLE, None).await.unwrap();
    let refusal = join(&stage, Side::Consumer, Group::DURABLE).await.err();
    assert_eq!(refusal, Some(Error::ClientIdTaken("pager".into())));
}

#[tokio::test(start_paused = true)]
async fn a_channel_that_cannot_store_refuses_a_durable_consumer() {
    let stage = Stage::new(&[]).await;
    let refusal = join(&stage, Side::Consumer, Group::DURABLE).await.err().unwrap();
    assert!(refusal.to_string().contains("ConnectionReliability"), "{refusal}");
    join(&stage, Side::Consumer, Group::TRANSIENT).await.unwrap();
    let (publisher, _) = join(&stage, Side::Supplier, Group::DURABLE).await.unwrap();
    assert_eq!(publisher.publish(events([1]), None, None).await.unwrap().accepted, 1);
}
