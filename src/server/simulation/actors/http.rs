//! HTTP clients: a publisher, a consumer that pulls, a browser's EventSource, and an operator.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::actor::{Actor, Subscription};
use crate::net::Service;
use crate::server::simulation::journal::{Contents, Seen};
use crate::server::simulation::network::Network;
use crate::server::simulation::service::{ADMIN_TOKEN, CHANNEL, port_of};

/// A publisher gives up on a request early, so that its next one can overtake it.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(5);

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Keeps its connection open between requests.
struct Http {
    network: Network,
    from: String,
    to: (&'static str, Service),
    connection: Option<SendRequest<Full<Bytes>>>,
}

impl Http {
    fn of(actor: &Actor) -> Self {
        let (network, from) = (actor.network.clone(), actor.client().name.clone());
        Self { network, from, to: (actor.service_host(), Service::Http), connection: None }
    }

    async fn send(
        &mut self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Response<Incoming>, Failure> {
        let mut connection = match self.connection.take().filter(|open| !open.is_closed()) {
            Some(open) => open,
            None => {
                let stream = self.network.connect(&self.from, self.to.0, port_of(self.to.1))?;
                let (connection, task) = handshake(TokioIo::new(stream)).await?;
                tokio::spawn(task);
                connection
            }
        };
        let mut request = Request::builder().method(method).uri(format!("/v1/{path}"));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let body = body.map(Value::to_string).unwrap_or_default();
        connection.ready().await?;
        let response =
            connection.send_request(request.header("host", "localhost").body(body.into())?).await?;
        self.connection = Some(connection);
        Ok(response)
    }

    async fn call(
        &mut self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<(StatusCode, Value), Failure> {
        let (head, body) = self.send(method, path, headers, body).await?.into_parts();
        Ok((head.status, serde_json::from_slice(&body.collect().await?.to_bytes())?))
    }
}

/// Acts on a client through the admin API.
pub(in crate::server::simulation) async fn operate(
    network: &Network,
    host: &'static str,
    method: &str,
    client: &str,
    action: &str,
) {
    let mut http = Http {
        network: network.clone(),
        from: "operator".into(),
        to: (host, Service::Admin),
        connection: None,
    };
    let (path, token) =
        (format!("channels/{CHANNEL}/clients/{client}/{action}"), format!("Bearer {ADMIN_TOKEN}"));
    let answer = http.call(method, &path, &[("authorization", &token)], None).await;
    tracing::info!(?answer, "the operator is answered");
    assert!(!matches!(answer, Ok((StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _))), "{answer:?}");
}

/// With a client id it numbers its events, and repeats a request until it is answered.
pub(super) async fn publish(mut actor: Actor) {
    let (mut http, is_numbered) = (Http::of(&actor), actor.client().is_durable);
    // Volatile events are numbered apart from the others.
    let mut sequences = [1, 1];
    while let Some(offer) = actor.next_offer().await {
        let sequence = &mut sequences[usize::from(offer.is_volatile)];
        loop {
            let mut path = format!("channels/{CHANNEL}/events?type={}", offer.contents.event_type);
            if is_numbered {
                path +=
                    &format!("&client_id={}-{}&sequence={sequence}", actor.client().name, offer.is_volatile);
            }
            if offer.is_volatile {
                path += "&guaranteed=false";
            }
            let agent = (!offer.is_volatile).then_some(("user-agent", "publisher"));
            match timeout(
                PUBLISH_TIMEOUT,
                http.call("POST", &path, agent.as_slice(), Some(&offer.contents.data)),
            )
            .await
            {
                Ok(Ok((StatusCode::OK, _))) => {
                    actor.accepted(&offer);
                    *sequence += 1;
                    break;
                }
                // The service has lost count, and says where to go on.
                Ok(Ok((StatusCode::CONFLICT, answer)))
                    if let Some(last) = answer["last_sequence"].as_u64() =>
                {
                    *sequence = last + 1;
                }
                other => actor.pause_after(other).await,
            }
            if !is_numbered {
                break;
            }
        }
    }
}

fn saw_event(subscription: &Subscription, event: &Value) {
    subscription.saw(Seen::Event(Contents::from_json(event), Some(event["redelivered"] == true)));
}

fn saw_loss(subscription: &Subscription, loss: &Value) {
    subscription.saw(Seen::Loss(loss["count"].as_u64().filter(|&count| count > 0)));
}

pub(super) async fn pull(mut actor: Actor) {
    let (mut http, mut subscription) = (Http::of(&actor), actor.new_subscription());
    let mut terms = json!({});
    if actor.client().is_durable {
        terms["client_id"] = json!(actor.client().name);
    }
    if let Some(constraint) = actor.constraint() {
        terms["filter"] = json!(constraint);
    }
    loop {
        let session =
            match http.call("POST", &format!("channels/{CHANNEL}/sessions"), &[], Some(&terms)).await {
                Ok((StatusCode::CREATED, opened)) => opened["session"].as_str().unwrap().to_owned(),
                other => {
                    actor.pause_after(other).await;
                    continue;
                }
            };
        subscription.saw(Seen::Subscribed);
        let (mut acknowledgement, mut lost) = (String::new(), 0);
        loop {
            match http.call("GET", &format!("sessions/{session}/events{acknowledgement}"), &[], None).await {
                Ok((StatusCode::OK, batch)) => {
                    batch["losses"].as_array().unwrap().iter().for_each(|loss| saw_loss(&subscription, loss));
                    // The session's total makes up for a notice in an answer that never arrived.
                    let total = batch["lost"].as_u64().unwrap_or(0);
                    if total > std::mem::replace(&mut lost, total) && batch["losses"] == json!([]) {
                        subscription.saw(Seen::Loss(Some(total)));
                    }
                    for event in batch["events"].as_array().unwrap() {
                        saw_event(&subscription, event);
                        acknowledgement = format!("?ack={}", event["id"].as_str().unwrap());
                    }
                }
                Ok((StatusCode::NOT_FOUND | StatusCode::GONE, _)) => break,
                other => actor.pause_after(other).await,
            }
        }
        subscription = actor.after_session(subscription);
    }
}

/// As a browser does with no code of the page's: it reconnects with the last id, until a status is not 200.
pub(super) async fn stream_channel(mut actor: Actor) {
    let (mut http, subscription) = (Http::of(&actor), actor.new_subscription());
    let client_id = actor.client().is_durable.then(|| format!("client_id={}", actor.client().name));
    let filter =
        actor.constraint().map(|text| format!("filter={}", utf8_percent_encode(&text, NON_ALPHANUMERIC)));
    let query: Vec<_> = client_id.into_iter().chain(filter).collect();
    let (path, mut last_id) = (format!("channels/{CHANNEL}/stream?{}", query.join("&")), None::<String>);
    loop {
        let last = last_id.as_deref().map(|id| ("last-event-id", id));
        let headers: Vec<_> = [("accept", "text/event-stream")].into_iter().chain(last).collect();
        match http.send("GET", &path, &headers, None).await {
            Ok(response) if response.status() == StatusCode::OK => {
                let end = read_stream(response.into_body(), &subscription, &mut last_id).await;
                actor.pause_after(end).await;
            }
            Ok(response) => return actor.pause_after(("it gives up", response.status())).await,
            Err(failure) => actor.pause_after(failure).await,
        }
    }
}

async fn read_stream(
    mut body: Incoming,
    subscription: &Subscription,
    last_id: &mut Option<String>,
) -> Result<(), Failure> {
    let mut unread = Vec::new();
    while let Some(frame) = body.frame().await {
        unread.extend(frame?.into_data().unwrap_or_default());
        while let Some(end) = unread.windows(2).position(|pair| pair == b"\n\n") {
            let message = String::from_utf8(unread.drain(..end + 2).collect())?;
            let field =
                |name: &str| message.lines().find_map(|line| Some(line.strip_prefix(name)?.trim_start()));
            if field(":") == Some("subscribed") {
                subscription.saw(Seen::Subscribed);
            }
            if let Some(id) = field("id:") {
                *last_id = Some(id.to_owned());
            }
            match (field("event:"), field("data:").map(serde_json::from_str::<Value>)) {
                (None, Some(event)) => saw_event(subscription, &event?),
                (Some("loss"), Some(loss)) => saw_loss(subscription, &loss?),
                _ => {}
            }
        }
    }
    Ok(())
}
