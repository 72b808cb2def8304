//! The limits of docs/limits.md, against the real binary under caps on its memory and its time.

mod admin;
mod corba_client;
mod descriptors;
mod events;
mod http;
mod iiop;
mod memory;
mod native;
mod native_client;
mod objects;
mod page;
#[path = "../../../src/stated_limits.rs"]
mod stated_limits;

use std::io::ErrorKind;
use std::net::TcpStream;
use std::ops::Deref;
use std::time::Duration;

use serde_json::Value;
use stated_limits::stated;

use crate::support::{Http, PATIENCE, Reply, Service};

/// No core file, 768 MiB of heap and stacks, and five minutes of CPU time.
const CAPS: &str = "ulimit -c 0; ulimit -d 786432; ulimit -t 300";
const EVENTS: &str = "/v1/channels/plant/events";
const SESSIONS: &str = "/v1/channels/plant/sessions";

/// A refusal is its text.
type Outcome = Result<(), String>;

/// A capped service with the best-effort channel `plant`. When it is dropped, a consumer on another
/// channel must still get an event from before the test and one from after it.
struct Site {
    service: Service,
    bystander: String,
}

impl Site {
    fn start(config: &str) -> Self {
        Self::of(Service::new("iiop,native,http,admin").config(config).after(CAPS))
    }

    fn of(service: Service) -> Self {
        let service = service.started();
        let plant = r#"{"name": "plant",
            "qos": {"ConnectionReliability": "BestEffort", "EventReliability": "BestEffort"}}"#;
        service.admin().post("/v1/channels", plant).json(201);
        let bystander = service.http("http").open_session("other", r#"{"lease": "1h"}"#);
        service.http("http").post("/v1/channels/other/events", r#"{"n": 1}"#).json(200);
        Self { service, bystander }
    }

    fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Outcome {
        outcome(self.http("http").post(path, body))
    }

    /// A client that publishes in CloudEvents' binary mode.
    fn cloud_event(&self) -> Http<'_> {
        let attributes = [("ce-specversion", "1.0"), ("ce-type", "t"), ("ce-source", "s"), ("ce-id", "1")];
        attributes.iter().fold(self.http("http"), |http, (name, value)| http.header(name, value))
    }

    /// Opens an HTTP session on `plant`.
    fn subscribe(&self, settings: Value) -> String {
        self.http("http").open_session("plant", &settings.to_string())
    }

    /// Takes and acknowledges what one pull gives.
    fn pull(&self, session: &str) -> Vec<Value> {
        let mut pulled = self.http("http").get(&format!("{session}/events?wait=0s&limit=99999")).json(200);
        let events: Vec<Value> = serde_json::from_value(pulled["events"].take()).unwrap();
        if let Some(last) = events.last() {
            self.post(&format!("{session}/ack"), format!(r#"{{"through": {}}}"#, last["id"])).unwrap();
        }
        events
    }

    /// Fills the queue of a new consumer, so that the suppliers of `plant` wait until it is destroyed.
    fn block_suppliers(&self) -> impl FnOnce() {
        let session =
            self.subscribe(serde_json::json!({"qos": {"MaxEventsPerConsumer": 1, "BlockingPolicy": "1h"}}));
        self.post(EVENTS, "{}").unwrap();
        move || drop(self.http("http").request("DELETE", &session, "").unwrap().json(204))
    }
}

impl Deref for Site {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return self.log().lines().rev().take(10).for_each(|line| eprintln!("{line:.300}"));
        }
        self.post("/v1/channels/other/events", r#"{"n": 2}"#).unwrap();
        assert_eq!(self.http("http").pull_numbers(&self.bystander), [1, 2]);
    }
}

fn outcome(reply: Reply) -> Outcome {
    let status = reply.status;
    if status < 300 { Ok(()) } else { Err(format!("{status} {}", reply.text())) }
}

#[track_caller]
fn assert_refused(outcome: Outcome, pieces: &[&str]) {
    let refusal = outcome.expect_err("it was allowed");
    assert!(pieces.iter().all(|piece| refusal.contains(piece)), "{pieces:?} are not all in {refusal:.500}");
}

/// `attempt` succeeds at the limit, and one beyond it is refused with a text that has all the `pieces`.
#[track_caller]
fn assert_limit(limit: usize, pieces: &[&str], mut attempt: impl FnMut(usize) -> Outcome) {
    assert_refused(attempt(limit + 1), pieces);
    assert_eq!(attempt(limit), Ok(()));
}

#[track_caller]
fn assert_silent(socket: &TcpStream) {
    socket.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert_eq!(socket.peek(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
}

fn length(list: &Value) -> usize {
    list.as_array().unwrap().len()
}

/// A constraint of this many bytes that always holds.
fn truth(bytes: usize) -> String {
    " ".repeat(bytes - 4) + "TRUE"
}
