//! The API over in-memory connections, with a store in memory, on tokio's paused clock.

mod cloud_events;
mod publishing;
mod pulls;
mod streams;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};

use super::{Http, router};
use crate::broker::{Broker, Named, Options, ProxyStatus};
use crate::model::Side;
use crate::net::{Connection, FrontEnd, Service, Stream};
use crate::store::Store;

const EVENTS: &str = "/v1/channels/a/events";
const SESSIONS: &str = "/v1/channels/a/sessions";
const SECOND: Duration = Duration::from_secs(1);
/// What a connection holds that its client has not read.
const SOCKET_BYTES: usize = 64 << 10;

struct Site {
    store: Store,
    broker: Broker,
    http: Arc<Http>,
    connection: Connection,
}

struct Reply {
    status: u16,
    head: String,
    body: BufReader<DuplexStream>,
}

impl Site {
    async fn new() -> Self {
        Self::on(Store::in_memory(), Options::default()).await
    }

    async fn on(store: Store, options: Options) -> Self {
        let broker = Broker::open(store.clone(), options, Handle::current()).await.unwrap();
        let http = Arc::new(Http::new(router(broker.clone(), None), None));
        Self { store, broker, http, connection: Connection::for_test(Service::Http) }
    }

    async fn stop(&self) {
        self.broker.drain(10 * SECOND).await;
        self.connection.shutdown.cancel();
        self.broker.close().await;
    }

    async fn restart(&mut self) {
        self.stop().await;
        *self = Self::on(self.store.clone(), Options::default()).await;
    }

    /// HTTP/1.0, so that the body ends with the connection.
    async fn request(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let ((mut near, far), http, connection) =
            (duplex(SOCKET_BYTES), self.http.clone(), self.connection.clone());
        tokio::spawn(async move { http.serve(Stream::layered(far), connection).await });
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let request = format!("{line} HTTP/1.0\r\nContent-Length: {}\r\n{headers}\r\n{body}", body.len());
        near.write_all(request.as_bytes()).await.unwrap();
        let (mut body, mut head) = (BufReader::new(near), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert!(body.read_line(&mut head).await.unwrap() > 0, "no answer to {line}");
        }
        Reply { status: head[9..12].parse().unwrap(), head, body }
    }

    async fn post(&self, path: &str, body: &str, status: u16) -> Value {
        self.request(&format!("POST {path}"), &[], body).await.json(status).await
    }

    async fn get(&self, path: &str, status: u16) -> Value {
        self.request(&format!("GET {path}"), &[], "").await.json(status).await
    }

    async fn publish(&self, query: &str, numbers: Range<u64>) {
        self.publish_padded(query, numbers, 0).await;
    }

    async fn publish_padded(&self, query: &str, numbers: Range<u64>, bytes: usize) {
        let pad = if bytes == 0 { String::new() } else { format!(r#","pad":"{}""#, "x".repeat(bytes)) };
        let lines: Vec<_> = numbers.map(|n| format!(r#"{{"n":{n}{pad}}}"#)).collect();
        for batch in lines.chunks(10_000) {
            self.post(&format!("{EVENTS}?{query}"), &batch.concat(), 200).await;
        }
    }

    /// Returns the session's path.
    async fn open(&self, settings: Value) -> String {
        let opened = self.post(SESSIONS, &settings.to_string(), 201).await;
        format!("/v1/sessions/{}", opened["session"].as_str().unwrap())
    }

    async fn pull(&self, session: &str, query: &str) -> Value {
        self.get(&format!("{session}/events?wait=0s&{query}"), 200).await
    }

    fn status(&self, client: &str) -> ProxyStatus {
        self.broker.channels()[0].inspect(|view| {
            view.proxy_status(view.find_named(Named::Proxy, Side::Consumer, client).unwrap()).unwrap()
        })
    }
}

impl Reply {
    async fn json(mut self, status: u16) -> Value {
        let mut text = String::new();
        self.body.read_to_string(&mut text).await.unwrap();
        assert_eq!(self.status, status, "{text}");
        if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() }
    }
}

fn numbers<'a>(events: impl IntoIterator<Item = &'a Value>) -> Vec<u64> {
    events.into_iter().map(|event| event["data"]["n"].as_u64().unwrap()).collect()
}

fn pulled(answer: &Value) -> Vec<u64> {
    numbers(answer["events"].as_array().unwrap())
}

fn ack_of(answer: &Value) -> String {
    format!("ack={}", answer["events"].as_array().unwrap().last().unwrap()["id"].as_str().unwrap())
}
