//! Whom a replay reaches, and what it leaves alone.

use super::*;
use crate::broker::{Recipient, Replayed};

async fn named(stage: &Stage, name: &str, qos: &[(QosName, i128)]) -> Uid {
    let made = stage.channel.change(|state, now| {
        let request = NewProxy { name: Some(name.into()), qos: settings(qos), ..NewProxy::of(PUSH_CONSUMER) };
        let (uid, _) = state.create_proxy(state.find_admin(Side::Consumer, 0).unwrap(), request, now)?;
        state.connect(uid, Some(peer(name)), now)?;
        state.set_suspended(uid, true, now).map(|()| uid)
    });
    made.await.unwrap()
}

/// Letters 1 to 3 are billing's and 4 to 6 the archive's, and both are gone. The audit has had its events.
async fn two_departed() -> Stage {
    let stage = Stage::new(DURABLE).await;
    let departed = [named(&stage, "billing", &[]).await, named(&stage, "archive", &[]).await];
    stage.attach("audit", PUSH_CONSUMER, &[]).await;
    stage.send(stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 1..=3).await.unwrap();
    for uid in departed {
        stage.channel.change(|state, now| state.destroy_proxy(uid, Reason::Operator, now)).await.unwrap();
    }
    stage
}

fn letters(stage: &Stage) -> Vec<u64> {
    stage.channel.read(|state, _| state.dead_letters(0).map(|letter| letter.id).collect())
}

#[tokio::test(start_paused = true)]
async fn letters_go_to_the_client_that_has_their_id_now_and_those_without_a_taker_stay() {
    let stage = two_departed().await;
    let archive = named(&stage, "archive", &[]).await;
    let outcome = stage.channel.replay(&[1, 2, 3, 4, 5, 6], Recipient::Addressee).await;
    assert_eq!(outcome, Ok(Replayed { replayed: 3, no_consumer: 3, ..Replayed::default() }));
    stage.suspend(archive, false);
    pass(1).await;
    assert_eq!([stage.cast.events("archive"), stage.cast.events("audit"), letters(&stage)], [[1, 2, 3]; 3]);

    assert_eq!(stage.channel.replay(&[2], Recipient::Everybody).await.unwrap().replayed, 1);
    pass(1).await;
    assert_eq!([stage.cast.events("archive"), stage.cast.events("audit")], [[1, 2, 3, 2]; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_pushes_nothing_out_of_a_full_queue() {
    for (own, channel) in [(&[(MaxEventsPerConsumer, 3)][..], 0), (&[], 3)] {
        let stage = two_departed().await;
        let billing = named(&stage, "billing", own).await;
        stage.send(stage.attach("other", PUSH_SUPPLIER, &[]).await, [9]).await.unwrap();
        pass(1).await;
        stage.limit(&[(MaxQueueLength, channel)]);
        let outcome = stage.channel.replay(&[1, 2, 3], Recipient::Addressee).await;
        assert_eq!(outcome, Ok(Replayed { replayed: 2, no_room: 1, ..Replayed::default() }));
        stage.suspend(billing, false);
        pass(1).await;
        assert_eq!((stage.cast.events("billing"), letters(&stage)), (vec![9, 1, 2], vec![3, 4, 5, 6]));
    }
}
