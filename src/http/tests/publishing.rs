use super::*;
use crate::model::Reason;

async fn numbered(site: &Site, first: u64, more: &str, body: &str, status: u16) -> Value {
    site.post(&format!("{EVENTS}?client_id=p&sequence={first}&{more}"), body, status).await
}

#[tokio::test(start_paused = true)]
async fn a_request_that_leaves_a_gap_is_refused_whatever_its_storage() {
    let site = Site::new().await;
    let session = site.open(json!({"client_id": "c"})).await;
    let refusal = numbered(&site, 2, "", r#"{"n":2}"#, 409).await;
    assert_eq!((&refusal["error"], &refusal["last_sequence"]), (&json!("sequence_gap"), &json!(0)));
    numbered(&site, 1, "guaranteed=true", r#"{"n":1}"#, 200).await;
    assert_eq!(numbered(&site, 3, "guaranteed=false", r#"{"n":3}"#, 409).await["last_sequence"], 1);
    numbered(&site, 2, "guaranteed=false", r#"{"n":2}"#, 200).await;
    assert_eq!(
        numbered(&site, 1, "", r#"{"n":1} {"n":2} {"n":3}"#, 200).await,
        json!({"accepted": 1, "duplicates": 2, "last_sequence": 3})
    );
    assert_eq!(pulled(&site.pull(&session, "").await), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn the_numbers_go_on_after_a_restart_also_of_volatile_events() {
    let mut site = Site::new().await;
    for first in [1, 3] {
        numbered(&site, first, "guaranteed=false", "{} {}", 200).await;
        sleep(SECOND).await;
    }
    site.restart().await;
    assert_eq!(numbered(&site, 1, "", "[]", 200).await["last_sequence"], 4);
    assert_eq!(numbered(&site, 5, "guaranteed=false", "{}", 200).await["accepted"], 1);
}

#[tokio::test(start_paused = true)]
async fn an_unmarked_event_is_as_reliable_as_its_channel() {
    let mut site = Site::new().await;
    site.open(json!({"client_id": "c"})).await;
    site.publish("", 0..2).await;
    site.publish("guaranteed=false", 2..3).await;
    site.restart().await;
    let session = site.open(json!({"client_id": "c"})).await;
    assert_eq!(pulled(&site.pull(&session, "").await), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_publishers_lease_is_no_unasked_teardown() {
    let site = Site::new().await;
    site.publish("", 0..1).await;
    sleep(61 * SECOND).await;
    assert_eq!(Vec::from_iter(site.broker.teardown_counts()), [(Reason::ClientRequest, 1)]);
}

#[tokio::test(start_paused = true)]
async fn an_envelope_takes_events_as_consumers_get_them() {
    let site = Site::new().await;
    let session = site.open(json!({})).await;
    let sent =
        json!({"type": "P/A", "name": "x", "header": {"Priority": 3}, "data": {"n": 1}, "body": "text"});
    site.post(&format!("{EVENTS}?envelope=true"), &sent.to_string(), 200).await;
    let first = site.pull(&session, "").await;
    site.post(&format!("{EVENTS}?envelope=true"), &first["events"].to_string(), 200).await;
    let second = site.pull(&session, &ack_of(&first)).await;
    for (key, value) in sent.as_object().unwrap() {
        assert_eq!([&first["events"][0][key], &second["events"][0][key]], [value; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_consumer_can_ask_for_64_bit_integers_as_text() {
    let site = Site::new().await;
    let session = site.open(json!({})).await;
    site.post(EVENTS, r#"{"n": 140180157781234567}"#, 200).await;
    assert_eq!(site.pull(&session, "int64=text").await["events"][0]["data"]["n"], "140180157781234567");
    assert_eq!(pulled(&site.pull(&session, "").await), [140180157781234567]);
}
