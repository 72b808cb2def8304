//! A remote filter that cannot be asked is an outage, and not a verdict.

use super::*;

fn fail(stage: &Stage, calls: usize) {
    let failure = Failure::new(FailureKind::Unreachable, "TRANSIENT");
    stage.cast.with("filter", |script| script.failures = vec![failure; calls].into());
}

async fn behind_filter(stage: &Stage, name: &str, kind: ProxyKind, qos: &[(QosName, i128)]) -> Uid {
    let proxy = stage.attach(name, kind, qos).await;
    stage.channel.change(|state, _| state.add_filter(proxy, Held::Remote(peer("filter")))).await.unwrap();
    proxy
}

#[tokio::test(start_paused = true)]
async fn a_persistent_consumer_waits_for_its_filter() {
    let stage = Stage::new(DURABLE).await;
    let consumer = behind_filter(&stage, "consumer", PUSH_CONSUMER, &[]).await;
    fail(&stage, 5);
    stage.send(stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 1..=4).await.unwrap();
    pass(4500).await;
    let outage = stage.status(consumer).outage.unwrap();
    assert_eq!((outage.attempts, &*outage.last_error), (4, "TRANSIENT from the remote filter at filter"));
    pass(1000).await;
    assert_eq!((stage.cast.events("consumer"), stage.status(consumer).outage.is_none()), (vec![2, 4], true));
}

#[tokio::test(start_paused = true)]
async fn the_outage_ends_a_proxy_as_its_qos_says() {
    for (qos, reason) in [
        ((ConnectionReliability, 0), Reason::DeliveryFailed),
        ((MaxReconnectAttempts, 2), Reason::ReconnectsExhausted),
        ((MaxReconnectDuration, 2500 * MS), Reason::ReconnectsExhausted),
    ] {
        let stage = Stage::new(DURABLE).await;
        behind_filter(&stage, "consumer", PUSH_CONSUMER, &[qos]).await;
        fail(&stage, 100);
        stage.send(stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 1..=4).await.unwrap();
        pass(2600).await;
        assert_eq!((stage.reasons(), stage.broker.teardowns(|all| all[0].discarded)), (vec![reason], 4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_verdict_is_not_asked_for_again_after_a_restart() {
    let store = Store::in_memory();
    let stage = Stage::on(store.clone(), Options::default(), DURABLE).await;
    let (consumer, supplier) = (
        stage.attach("consumer", PUSH_CONSUMER, &[]).await,
        stage.attach("supplier", PUSH_SUPPLIER, &[]).await,
    );
    stage.suspend(consumer, true);
    stage.send(supplier, [1]).await.unwrap();
    stage.channel.change(|state, _| state.add_filter(consumer, Held::Remote(peer("filter")))).await.unwrap();
    stage.send(supplier, 2..=4).await.unwrap();
    pass(1).await;
    fail(&stage, 100);
    stage.send(supplier, 5..=6).await.unwrap();
    pass(1000).await;
    stage.broker.release();

    let stage = Stage::on(store, Options::default(), &[]).await;
    stage.suspend(consumer, false);
    pass(1).await;
    let asked = stage.cast.with("filter", |script| script.calls.len());
    assert_eq!((stage.cast.events("consumer"), asked), (vec![1, 2, 4, 6], 2));
}

#[tokio::test(start_paused = true)]
async fn a_supplier_whose_filter_is_away_is_refused_for_now() {
    let stage = Stage::new(&[]).await;
    stage.attach("consumer", PUSH_CONSUMER, &[]).await;
    let supplier = behind_filter(&stage, "supplier", PUSH_SUPPLIER, &[]).await;
    fail(&stage, 1);
    let refusal = stage.send(supplier, 1..=2).await.unwrap_err();
    assert!(matches!(refusal, Error::FilterUnreachable(..)) && refusal.is_temporary());
    stage.send(supplier, 1..=2).await.unwrap();
    pass(1).await;
    assert_eq!(stage.cast.events("consumer"), [2]);
}
