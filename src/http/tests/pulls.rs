use super::*;

fn counts(answer: &Value) -> Vec<u64> {
    answer["losses"].as_array().unwrap().iter().map(|loss| loss["count"].as_u64().unwrap()).collect()
}

fn keeping_one() -> Value {
    json!({"client_id": "c", "qos": {"MaxEventsPerConsumer": 1, "DiscardPolicy": "Fifo"}})
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_comes_again_in_its_first_order_also_from_the_store() {
    let site = Site::on(Store::in_memory(), Options { max_memory: 256 << 10, ..Options::default() }).await;
    let session = site.open(json!({"client_id": "c"})).await;
    site.publish_padded("", 0..300, 2000).await;
    site.publish_padded("priority=5", 300..400, 2000).await;
    let expected = Vec::from_iter((300..400).chain(0..300));
    assert_eq!(pulled(&site.pull(&session, "limit=1000").await), expected);
    site.publish_padded("priority=9", 400..600, 2000).await;
    let again = site.pull(&session, "limit=1000").await;
    assert_eq!(pulled(&again), expected);
    assert!(again["events"].as_array().unwrap().iter().all(|event| event["redelivered"] == true));
    assert_eq!(
        pulled(&site.pull(&session, &format!("limit=1000&{}", ack_of(&again))).await),
        Vec::from_iter(400..600)
    );
}

#[tokio::test(start_paused = true)]
async fn a_loss_notice_comes_again_until_a_later_event_is_acknowledged() {
    let site = Site::new().await;
    let session = site.open(keeping_one()).await;
    site.publish("", 0..3).await;
    for format in ["json", "cloudevents", "json"] {
        let answer = site.pull(&session, &format!("format={format}")).await;
        let loss = if format == "json" { &answer["losses"][0] } else { &answer[0]["data"] };
        assert_eq!(loss["count"], 2, "{answer}");
    }
    sleep(61 * SECOND).await;
    let session = site.open(keeping_one()).await;
    let answer = site.pull(&session, "").await;
    assert_eq!((counts(&answer), pulled(&answer)), (vec![2], vec![2]));
    assert_eq!(site.pull(&session, &ack_of(&answer)).await, json!({"events": [], "losses": [], "lost": 2}));
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_came_alone_stays_in_the_total_of_later_answers() {
    let site = Site::new().await;
    let session = site.open(json!({})).await;
    site.publish("timeout=1s", 0..3).await;
    sleep(2 * SECOND).await;
    assert_eq!(counts(&site.pull(&session, "").await), [3]);
    assert_eq!(site.pull(&session, "").await, json!({"events": [], "losses": [], "lost": 3}));
    let batch = site.request(&format!("GET {session}/events?wait=0s&format=cloudevents"), &[], "").await;
    assert!(batch.head.contains("lost-events: 3\r\n"), "{}", batch.head);
}

#[tokio::test(start_paused = true)]
async fn a_pull_that_nobody_reads_takes_few_events() {
    let site = Site::new().await;
    let session = site.open(json!({"client_id": "c"})).await;
    site.publish_padded("", 0..1000, 4000).await;
    let unread = site.request(&format!("GET {session}/events?limit=1000"), &[], "").await;
    sleep(SECOND).await;
    assert!(site.status("c").in_flight < 50);
    assert_eq!(pulled(&unread.json(200).await), Vec::from_iter(0..1000));
}

#[tokio::test(start_paused = true)]
async fn a_client_that_polls_keeps_its_id_and_a_silent_one_loses_it_within_ten_seconds() {
    let site = Site::new().await;
    let (session, settings) = (site.open(json!({"client_id": "c"})).await, r#"{"client_id": "c"}"#);
    let poll = format!("{session}/events?wait=5m");
    let polling = async {
        loop {
            site.get(&poll, 200).await;
        }
    };
    let asking = async {
        sleep(SECOND).await;
        site.post(SESSIONS, settings, 409).await
    };
    let refusal = tokio::select! { refusal = asking => refusal, () = polling => unreachable!() };
    assert_eq!(refusal["error"], "client_id_in_use");

    // A poll that is still open is no sign of life.
    let began = Instant::now();
    tokio::join!(site.get(&poll, 200), async {
        sleep(SECOND).await;
        site.post(SESSIONS, settings, 201).await
    });
    assert!(began.elapsed() < 10 * SECOND);
    site.get(&poll, 410).await;
}
