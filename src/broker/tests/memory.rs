//! The memory ceiling with a spill file, output buffers under it, and a service that cannot store.

use tokio_util::sync::CancellationToken;

use super::*;
use crate::broker::Session;
use crate::broker::buffers::{SMALL_BATCH_BYTES, STALLED_AFTER};

const CEILING: usize = 1 << 20;
const ANY_SIZE: Demand = Demand { events: Some(1000), bytes: usize::MAX, paced: false };

async fn stage_in(dir: &std::path::Path) -> Stage {
    let options = Options { max_memory: CEILING, spill_dir: Some(dir.into()), ..Options::default() };
    Stage::on(Store::in_memory(), options, &[]).await
}

fn padded(number: u64, bytes: usize) -> Event {
    event_with(number, vec![Property::new("pad", "x".repeat(bytes))])
}

async fn subscribe(channel: &Channel, name: &str) -> Session {
    let request = client(Side::Consumer, name, Flow::Push);
    channel.open_client(request, Group::TRANSIENT, Some(&all_types())).await.unwrap().0
}

#[tokio::test(start_paused = true)]
async fn a_backlog_and_events_in_flight_spill_and_nothing_is_lost() {
    let dir = tempfile::tempdir().unwrap();
    let stage = stage_in(dir.path()).await;
    let (slow, supplier) =
        (stage.attach("slow", PUSH_CONSUMER, &[]).await, stage.attach("s", PUSH_SUPPLIER, &[]).await);
    stage.suspend(slow, true);
    let never_answers = subscribe(&stage.channel, "mute").await;
    for number in 0..1000 {
        stage.channel.publish(Submission::by(supplier), vec![padded(number, 10_000)]).await.unwrap();
        never_answers.take(ANY_SIZE, &mut Batch::default()).await.unwrap();
        assert!(stage.broker.memory_used() <= CEILING);
    }
    stage.suspend(slow, false);
    pass(1).await;
    assert_eq!((stage.cast.events("slow"), stage.broker.totals().0.lost()), (Vec::from_iter(0..1000), 0));
}

#[tokio::test(start_paused = true)]
async fn when_the_disk_fails_the_hoarder_loses_and_another_channel_does_not() {
    let stage = stage_in("/no/such/folder".as_ref()).await;
    let other = stage.broker.create_channel(NewChannel::default()).await.unwrap();
    let other = Stage { channel: other, broker: stage.broker.clone(), cast: stage.cast.clone() };
    let mut lost = Vec::new();
    for (stage, count) in [(&other, 10), (&stage, 300)] {
        let (consumer, supplier) =
            (stage.attach("c", PULL_CONSUMER, &[]).await, stage.attach("s", PUSH_SUPPLIER, &[]).await);
        for number in 0..count {
            stage.channel.publish(Submission::by(supplier), vec![padded(number, 10_000)]).await.unwrap();
        }
        lost.push(move || stage.status(consumer).counters.lost());
    }
    assert_eq!((lost[0](), lost[1]() > 200), (0, true));
}

#[tokio::test(start_paused = true)]
async fn unread_buffers_are_bounded_and_cut_only_when_another_event_needs_the_room() {
    let dir = tempfile::tempdir().unwrap();
    let stage = stage_in(dir.path()).await;
    let (mut sessions, mut batch, mut charges) = (Vec::new(), Batch::default(), Vec::new());
    for name in 0..50 {
        sessions.push(subscribe(&stage.channel, &name.to_string()).await);
    }
    let supplier = stage.attach("s", PUSH_SUPPLIER, &[]).await;
    stage
        .channel
        .publish(Submission::by(supplier), (0..100).map(|n| padded(n, 5000)).collect())
        .await
        .unwrap();
    let (connection, mut sizes) = (CancellationToken::new(), Vec::new());
    for session in &sessions {
        session.take(ANY_SIZE, &mut batch).await.unwrap();
        sizes.push(batch.events.iter().map(|one| one.event.bytes().len()).sum::<usize>());
        charges.push(session.charge(&batch));
        charges.last_mut().unwrap().cuts(&connection);
    }
    assert!(sizes[0] > SMALL_BATCH_BYTES && sizes[49] > 0);
    assert!(sizes.iter().filter(|&&bytes| bytes > SMALL_BATCH_BYTES).sum::<usize>() <= CEILING / 4);

    let healthy = subscribe(&stage.channel, "healthy").await;
    stage.channel.publish(Submission::by(supplier), vec![padded(100, 200_000)]).await.unwrap();
    let began = Instant::now();
    let hung_ones_go = async {
        connection.cancelled().await;
        charges.clear();
    };
    tokio::join!(healthy.take(ANY_SIZE, &mut batch), hung_ones_go).0.unwrap();
    assert_eq!((numbers(&batch.events), began.elapsed()), (vec![100], STALLED_AFTER));
}

#[tokio::test(start_paused = true)]
async fn without_a_data_directory_no_channel_is_persistent() {
    let stage = Stage::on(Store::in_memory(), Options { can_store: false, ..Options::default() }, &[]).await;
    let created = stage.broker.create_channel(NewChannel::persistent("plant")).await.map(drop);
    let changed =
        stage.channel.change(|state, now| state.set_qos(stage.channel.uid(), &settings(DURABLE), now)).await;
    for refusal in [created, changed] {
        assert!(refusal.unwrap_err().to_string().contains("since the service has no data directory"));
    }
    let first_use = stage.broker.channel_for_client::<Error>("plant", None, false, || Ok(())).await.unwrap();
    assert!(!first_use.read(|state, _| state.is_stored()));
}
