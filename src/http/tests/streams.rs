use super::*;
use crate::model::DropReason;

const DURABLE: &str = "/v1/channels/a/stream?client_id=c";
const ANONYMOUS: &str = "/v1/channels/a/stream";

/// Reads a stream. As an EventSource it says that it is one, and reconnects when the stream ends.
struct Listener {
    path: String,
    is_event_source: bool,
    body: Option<BufReader<DuplexStream>>,
    last_id: Option<String>,
    retry: Duration,
    connections: usize,
    events: Vec<Value>,
    /// The messages that have a name.
    others: Vec<(String, Value)>,
}

impl Listener {
    async fn new(site: &Site, path: &str, is_event_source: bool) -> Self {
        let (body, last_id, retry, connections, events, others) = Default::default();
        let mut listener =
            Self { path: path.into(), is_event_source, body, last_id, retry, connections, events, others };
        listener.connect(site).await;
        listener.read_message().await;
        listener
    }

    async fn connect(&mut self, site: &Site) {
        let accept = self.is_event_source.then_some(("Accept", "text/event-stream"));
        let headers =
            Vec::from_iter(accept.into_iter().chain(self.last_id.as_deref().map(|id| ("Last-Event-ID", id))));
        let reply = site.request(&format!("GET {}", self.path), &headers, "").await;
        assert!(reply.status == 200 && reply.head.contains("text/event-stream"), "{}", reply.head);
        (self.body, self.connections) = (Some(reply.body), self.connections + 1);
    }

    /// Reads until it has this many events in all, or the time is up.
    async fn read(&mut self, site: &Site, events: usize, patience: Duration) {
        let reading = async {
            while self.events.len() < events {
                match self.body {
                    Some(_) => self.read_message().await,
                    None if self.is_event_source => {
                        sleep(self.retry).await;
                        self.connect(site).await;
                    }
                    None => return,
                }
            }
        };
        timeout(patience, reading).await.ok();
    }

    async fn read_all(&mut self, site: &Site) {
        self.read(site, usize::MAX, 10 * SECOND).await;
    }

    async fn read_message(&mut self) {
        let (mut id, mut name, mut data) = (None, None, None);
        loop {
            let mut line = String::new();
            self.body.as_mut().unwrap().read_line(&mut line).await.unwrap();
            let Some(line) = line.strip_suffix('\n') else { return self.body = None };
            match line.split_once(": ") {
                Some(("id", text)) => id = Some(text.to_owned()),
                Some(("event", text)) => name = Some(text.to_owned()),
                Some(("data", text)) => data = Some(serde_json::from_str(text).unwrap()),
                Some(("retry", text)) => self.retry = Duration::from_millis(text.parse().unwrap()),
                _ if line.is_empty() => break,
                _ => {}
            }
        }
        self.last_id = id.or(self.last_id.take());
        match name {
            Some(name) => self.others.extend(data.map(|data| (name, data))),
            None => self.events.extend(data),
        }
    }

    /// Drops the connection with all that is unread on it, and comes back after a while.
    async fn cut(&mut self, site: &Site, away: Duration) {
        self.body = None;
        sleep(away).await;
        self.connect(site).await;
    }

    fn losses(&self) -> Vec<&str> {
        let losses = self.others.iter().filter(|(name, _)| name == "loss");
        losses.map(|(_, loss)| loss["reason"].as_str().unwrap()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_durable_stream_resumes_exactly_after_cuts_of_any_length_and_restarts() {
    for is_event_source in [true, false] {
        let mut site = Site::new().await;
        let mut listener = Listener::new(&site, DURABLE, is_event_source).await;
        site.publish("", 0..2000).await;
        for (events, away) in [(100, 0), (100, 1), (300, 60), (300, 60), (500, 1)] {
            listener.read(&site, events, 10 * SECOND).await;
            listener.cut(&site, away * SECOND).await;
        }
        listener.read(&site, 700, 10 * SECOND).await;
        site.restart().await;
        site.publish("", 2000..2100).await;
        listener.cut(&site, SECOND).await;
        listener.read_all(&site).await;
        assert!(numbers(&listener.events).into_iter().eq(0..2100));
        // Another reader that gives the same id to two sessions cannot be told from one that has missed events.
        assert_eq!(listener.losses().len(), usize::from(!is_event_source));
    }
}

#[tokio::test(start_paused = true)]
async fn no_order_of_delivery_loses_an_event_and_only_a_new_session_repeats_one() {
    for (policy, restarts) in
        [("Priority", false), ("Priority", true), ("Deadline", false), ("Deadline", true)]
    {
        let (mut site, mut random) = (Site::new().await, fastrand::Rng::with_seed(7));
        let session = site.open(json!({"client_id": "c", "qos": {"OrderPolicy": policy}})).await;
        site.request(&format!("DELETE {session}"), &[], "").await.json(204).await;
        let mut listener = Listener::new(&site, DURABLE, true).await;
        for first in (0..600).step_by(20) {
            let terms = format!("priority={}&timeout={}h", random.i16(0..5), random.u8(1..9));
            site.publish_padded(&terms, first..first + 20, 1000).await;
            if first % 100 == 80 {
                listener.read(&site, listener.events.len() + 30, SECOND).await;
                if restarts {
                    site.restart().await;
                }
                listener.cut(&site, SECOND).await;
            }
        }
        listener.read_all(&site).await;
        let mut seen = std::collections::BTreeSet::new();
        for event in &listener.events {
            assert!(seen.insert(numbers([event])[0]) || (restarts && event["redelivered"] == true));
        }
        assert_eq!(Vec::from_iter(seen), Vec::from_iter(0..600), "{policy}");
        assert!(!numbers(&listener.events).is_sorted());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_without_an_id_resumes_after_a_short_cut_and_is_told_of_any_other_gap() {
    let mut site = Site::new().await;
    let mut listener = Listener::new(&site, ANONYMOUS, true).await;
    site.publish("", 0..1000).await;
    listener.read(&site, 10, SECOND).await;
    listener.cut(&site, 20 * SECOND).await;
    listener.read_all(&site).await;
    assert_eq!((numbers(&listener.events), listener.losses()), (Vec::from_iter(0..1000), vec![]));
    listener.cut(&site, 40 * SECOND).await;
    listener.read_all(&site).await;
    assert_eq!(site.broker.totals().0.dropped(DropReason::Teardown), 0);
    site.restart().await;
    listener.read_all(&site).await;
    assert_eq!(listener.losses(), ["disconnected"; 2]);

    let mut curl = Listener::new(&site, ANONYMOUS, false).await;
    curl.cut(&site, SECOND).await;
    curl.read_all(&site).await;
    assert_eq!(curl.losses(), ["disconnected"]);
}

#[tokio::test(start_paused = true)]
async fn no_stream_goes_quiet_however_much_it_carries() {
    let site = Site::new().await;
    let session = format!("{}/stream", site.open(json!({})).await);
    let mut listeners =
        [Listener::new(&site, &session, true).await, Listener::new(&site, DURABLE, false).await];
    site.publish("guaranteed=false", 0..66_000).await;
    for listener in &mut listeners {
        listener.read(&site, 66_000, 10 * SECOND).await;
        assert!(numbers(&listener.events).into_iter().eq(0..66_000));
    }
    assert_eq!(listeners.map(|listener| listener.connections), [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn what_a_reader_has_is_acknowledged_in_time() {
    for (is_event_source, seconds) in [(true, 31), (false, 301)] {
        let site = Site::new().await;
        let mut listener = Listener::new(&site, DURABLE, is_event_source).await;
        site.publish("", 0..5).await;
        listener.read(&site, 6, (seconds - 2) * SECOND).await;
        assert_eq!(site.status("c").in_flight, 5);
        listener.read(&site, 6, 2 * SECOND).await;
        assert_eq!((site.status("c").counters.delivered, listener.events.len()), (5, 5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_is_behind_what_was_taken_for_received_is_told() {
    for away in [1, 60] {
        let site = Site::new().await;
        let mut curl = Listener::new(&site, DURABLE, false).await;
        site.publish("", 0..5).await;
        curl.read(&site, 2, SECOND).await;
        sleep(301 * SECOND).await;
        curl.cut(&site, away * SECOND).await;
        curl.read_all(&site).await;
        assert_eq!(curl.losses(), ["disconnected"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_program_that_acknowledges_is_never_acknowledged_for() {
    let site = Site::new().await;
    let session = site.open(json!({"client_id": "c"})).await;
    let mut listener = Listener::new(&site, &format!("{session}/stream"), true).await;
    site.publish("", 0..5).await;
    listener.read(&site, 5, SECOND).await;
    site.post(&format!("{session}/ack"), &json!({"through": listener.events[1]["id"]}).to_string(), 204)
        .await;
    listener.read(&site, 6, 600 * SECOND).await;
    assert_eq!((site.status("c").in_flight, listener.connections), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn a_loss_notice_outlives_a_cut_and_comes_once() {
    let site = Site::new().await;
    let mut listener = Listener::new(&site, DURABLE, true).await;
    listener.body = None;
    sleep(SECOND).await;
    site.publish("timeout=1s", 0..3).await;
    listener.cut(&site, 2 * SECOND).await;
    sleep(SECOND).await;
    listener.cut(&site, 60 * SECOND).await;
    sleep(SECOND).await;
    listener.cut(&site, SECOND).await;
    listener.read(&site, 1, 100 * SECOND).await;
    assert_eq!(listener.losses(), ["expired"]);
}

#[tokio::test(start_paused = true)]
async fn a_live_reader_keeps_its_id_and_another_gets_it_once_the_first_is_silent() {
    for is_event_source in [true, false] {
        let site = Site::new().await;
        let mut first = Listener::new(&site, DURABLE, is_event_source).await;
        let (mut second, ()) = tokio::join!(Listener::new(&site, DURABLE, true), first.read_all(&site));
        assert_eq!(second.others[0].1["error"], "client_id_in_use");
        site.publish("", 0..1).await;
        first.read(&site, 1, SECOND).await;
        assert_eq!(numbers(&first.events), [0]);

        let began = Instant::now();
        second.read(&site, 1, 60 * SECOND).await;
        assert_eq!(numbers(&second.events), [0]);
        assert!(began.elapsed() < second.retry + 10 * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_has_left_keeps_nobody_waiting() {
    let site = Site::new().await;
    drop(Listener::new(&site, DURABLE, true).await);
    let began = Instant::now();
    let mut reloaded = Listener::new(&site, DURABLE, true).await;
    let mut curl = Listener::new(&site, &format!("{DURABLE}2"), false).await;
    site.publish("", 0..3).await;
    tokio::join!(
        reloaded.read(&site, 4, SECOND),
        curl.read(&site, 4, SECOND),
        site.broker.drain(60 * SECOND)
    );
    assert!(began.elapsed() < 2 * SECOND);
    assert_eq!((site.status("c").counters.delivered, site.status("c2").queued), (3, 3));
}

#[tokio::test(start_paused = true)]
async fn only_a_refusal_that_cannot_pass_has_another_status_than_200() {
    let site = Site::new().await;
    let mut listener = Listener::new(&site, DURABLE, true).await;
    site.get(&format!("{ANONYMOUS}?filter=$n%3E"), 400).await;
    let id = listener.last_id.clone();
    site.broker.drain(SECOND).await;
    listener.cut(&site, SECOND).await;
    listener.read_message().await;
    assert_eq!((&listener.others[0].1["error"], listener.last_id), (&json!("stopping"), id));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_nobody_reads_takes_few_events() {
    let site = Site::new().await;
    let _unread = Listener::new(&site, DURABLE, true).await;
    site.publish_padded("", 0..1000, 4000).await;
    sleep(SECOND).await;
    assert!(site.status("c").in_flight < 50);
}
