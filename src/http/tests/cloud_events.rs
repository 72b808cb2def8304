use super::*;

const REQUIRED: [(&str, &str); 3] = [("ce-specversion", "1.0"), ("ce-source", "/s"), ("ce-id", "1")];

async fn relay(headers: &[(&str, &str)], status: u16) -> Value {
    let site = Site::new().await;
    let session = site.open(json!({})).await;
    let answer = site.request(&format!("POST {EVENTS}"), headers, "").await.json(status).await;
    if status == 200 { site.pull(&session, "format=cloudevents").await[0].take() } else { answer }
}

#[tokio::test(start_paused = true)]
async fn attributes_come_out_as_they_went_in() {
    for (name, sent, expected) in [
        ("type", "/t/u", "/t/u"),
        ("type", "/t", "/t"),
        ("type", "t", "t"),
        ("type", "t/u/", "t/u/"),
        ("type", "/", "/"),
        ("subject", r#""a \"b\" \\ %C3%A9""#, r#"a "b" \ é"#),
        ("subject", "%22a%22", r#""a""#),
        ("subject", r#""a" and "b""#, r#""a" and "b""#),
        ("time", "1969-02-28T23:00:00.5+05:30", "1969-02-28T23:00:00.5+05:30"),
    ] {
        let (header, mut headers) = (format!("ce-{name}"), REQUIRED.to_vec());
        headers.push((&header, sent));
        headers.extend((name != "type").then_some(("ce-type", "t")));
        let event = relay(&headers, 200).await;
        assert_eq!((&event[name], event.get("eventheader")), (&json!(expected), None));
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_no_cloud_event_is_refused_with_its_cause() {
    for (header, value, cause) in [
        ("ce-time", "yesterday", "RFC 3339"),
        ("ce-time", "2026-02-30T00:00:00Z", "RFC 3339"),
        ("ce-time", "2026-02-03T00:00:00", "RFC 3339"),
        ("ce-subject", "", "not empty"),
        ("ce-data", "x", "name"),
        ("ce-data_base64", "x", "name"),
        ("ce-id", "2", "twice"),
    ] {
        let refusal = relay(&[&REQUIRED[..], &[("ce-type", "t"), (header, value)]].concat(), 400).await;
        assert!(refusal["message"].as_str().unwrap().contains(cause), "{header}: {refusal}");
    }
    assert!(relay(&REQUIRED[1..], 400).await["message"].as_str().unwrap().contains("ce-specversion"));
}

#[tokio::test(start_paused = true)]
async fn another_event_keeps_its_body_and_header_and_gets_its_arrival_time() {
    let site = Site::new().await;
    let session = site.open(json!({})).await;
    let header = json!({"Priority": 3, "ce_data": 1, "ce_type": "other", "ce_time": "never", "ce_rank": 2});
    let sent = json!({"type": "P/A", "header": header, "data": {"n": 1}, "body": ["text"]});
    let before = std::time::SystemTime::from(site.broker.now().utc);
    site.post(&format!("{EVENTS}?envelope=true"), &sent.to_string(), 200).await;
    sleep(30 * SECOND).await;

    let event = site.pull(&session, "format=cloudevents").await[0].take();
    let inner = |name: &str| serde_json::from_str::<Value>(event[name].as_str().unwrap()).unwrap();
    assert_eq!((&event["type"], &event["data"], &event["rank"]), (&sent["type"], &sent["data"], &json!(2)));
    assert_eq!(inner("eventbody"), sent["body"]);
    assert_eq!(
        inner("eventheader"),
        json!({"Priority": 3, "ce_data": 1, "ce_type": "other", "ce_time": "never"})
    );
    let time = humantime::parse_rfc3339(event["time"].as_str().unwrap()).unwrap();
    assert!(time + SECOND > before && time < before + SECOND);
    assert_eq!(site.pull(&session, "format=cloudevents").await[0]["redelivered"], true);
}
