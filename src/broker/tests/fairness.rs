//! How much one channel does between two turns of another task.

use futures_util::FutureExt;

use super::*;
use crate::broker::Session;
use crate::broker::crowd::TURNS_PER_ROUND;

/// The most that `progress` grew between two turns of the caller, on its way to `total`.
async fn longest_step(total: u64, progress: impl Fn() -> u64) -> u64 {
    let (mut seen, mut longest) = (progress(), 0);
    for _ in 0..10_000 {
        tokio::task::yield_now().await;
        longest = longest.max(progress() - std::mem::replace(&mut seen, progress()));
    }
    assert_eq!(seen, total);
    longest
}

#[tokio::test(start_paused = true)]
async fn a_deep_backlog_is_released_in_steps() {
    let stage = Stage::new(&[]).await;
    let (absent, supplier) =
        (stage.attach("absent", PUSH_CONSUMER, &[]).await, stage.attach("s", PUSH_SUPPLIER, &[]).await);
    stage.suspend(absent, true);
    stage.send(supplier, 0..50_000).await.unwrap();
    stage.channel.update(|state, now| state.destroy_proxy(absent, Reason::Operator, now)).unwrap();
    assert!(longest_step(50_000, || stage.broker.totals().0.lost()).await < 20_000);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_of_consumers_takes_an_event_a_few_at_a_time() {
    let stage = Stage::new(&[]).await;
    for _ in 0..300 {
        stage.attach("crowd", PUSH_CONSUMER, &[]).await;
    }
    let supplier = stage.attach("s", PUSH_SUPPLIER, &[]).await;
    for round in 1..=2 {
        pass(1).await;
        stage.send(supplier, [round]).await.unwrap();
        let longest = longest_step(300 * round, || stage.cast.events("crowd").len() as u64).await;
        assert!(longest <= 2 * TURNS_PER_ROUND as u64, "{longest}");
    }
}

#[tokio::test(start_paused = true)]
async fn sessions_that_leave_their_turns_unused_hold_up_nobody_and_keep_them() {
    let stage = Stage::new(&[]).await;
    let (supplier, mut sessions) = (stage.attach("s", PUSH_SUPPLIER, &[]).await, Vec::new());
    for number in 0..100 {
        let request = client(Side::Consumer, &number.to_string(), Flow::Push);
        sessions
            .push(stage.channel.open_client(request, Group::TRANSIENT, Some(&all_types())).await.unwrap().0);
    }
    stage.send(supplier, [7]).await.unwrap();
    let (last, mut batch) = (sessions.pop().unwrap(), Batch::default());
    let mut takes_at_once = |session: &Session| session.take(EVERYTHING, &mut batch).now_or_never().is_some();
    sessions.retain(|session| !takes_at_once(session));
    assert_eq!(sessions.len(), 99 - TURNS_PER_ROUND);

    let mut last_batch = Batch::default();
    tokio::time::timeout(FOREVER, last.take(EVERYTHING, &mut last_batch)).await.unwrap().unwrap();
    assert_eq!(numbers(&last_batch.events), [7]);
    assert!(sessions.iter().all(takes_at_once));
}
