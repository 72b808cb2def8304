//! HTTP clients: a publisher, a consumer that pulls, a browser's EventSource, a webhook and an operator.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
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

/// Takes an event or a loss notice, in either format.
fn saw(subscription: &Subscription, item: &Value) {
    let notice = if item["type"] == "cosnotify.loss" { &item["data"] } else { item };
    subscription.saw(match notice["count"].as_u64() {
        Some(count) => Seen::Loss(Some(count).filter(|&count| count > 0)),
        None => Seen::Event(Contents::from_json(item), Some(item["redelivered"] == true)),
    });
}

async fn open_session(actor: &Actor, http: &mut Http) -> String {
    let mut terms = json!({});
    if actor.client().is_durable {
        terms["client_id"] = json!(actor.client().name);
    }
    if let Some(from) = actor.client().from {
        terms["from"] = json!(from);
    }
    if let Some(constraint) = actor.constraint() {
        terms["filter"] = json!(constraint);
    }
    loop {
        match http.call("POST", &format!("channels/{CHANNEL}/sessions"), &[], Some(&terms)).await {
            Ok((StatusCode::CREATED, opened)) => return opened["session"].as_str().unwrap().into(),
            other => actor.pause_after(other).await,
        }
    }
}

pub(super) async fn pull(mut actor: Actor, format: &str) {
    let (mut http, mut subscription) = (Http::of(&actor), actor.new_subscription());
    loop {
        let path = format!("sessions/{}/events?format={format}", open_session(&actor, &mut http).await);
        subscription.saw(Seen::Subscribed);
        let mut acknowledgement = String::new();
        loop {
            match http.call("GET", &format!("{path}{acknowledgement}"), &[], None).await {
                Ok((StatusCode::OK, answer)) => {
                    let lists = [&answer, &answer["losses"], &answer["events"]];
                    for item in lists.into_iter().filter_map(Value::as_array).flatten() {
                        saw(&subscription, item);
                        if let Some(id) = item[if format == "json" { "id" } else { "ackid" }].as_str() {
                            acknowledgement = format!("&ack={id}");
                        }
                    }
                }
                Ok((StatusCode::NOT_FOUND | StatusCode::GONE, _)) => break,
                other => actor.pause_after(other).await,
            }
        }
        subscription = actor.after_session(subscription);
    }
}

/// An EventSource on a session, and a new session whenever that gives up.
pub(super) async fn stream_session(mut actor: Actor) {
    let (mut http, mut subscription) = (Http::of(&actor), actor.new_subscription());
    loop {
        let path = format!("sessions/{}/stream", open_session(&actor, &mut http).await);
        subscription.saw(Seen::Subscribed);
        event_source(&actor, &path, &subscription).await;
        subscription = actor.after_session(subscription);
    }
}

pub(super) async fn stream_channel(mut actor: Actor) {
    let subscription = actor.new_subscription();
    let client_id = actor.client().is_durable.then(|| format!("client_id={}", actor.client().name));
    let filter =
        actor.constraint().map(|text| format!("filter={}", utf8_percent_encode(&text, NON_ALPHANUMERIC)));
    let from = actor.client().from.map(|from| format!("from={from}"));
    let query: Vec<_> = client_id.into_iter().chain(filter).chain(from).collect();
    event_source(&actor, &format!("channels/{CHANNEL}/stream?{}", query.join("&")), &subscription).await;
}

/// As a browser does with no code of the page's: it reconnects with the last id, until a status is not 200.
async fn event_source(actor: &Actor, path: &str, subscription: &Subscription) {
    let (mut http, mut last_id) = (Http::of(actor), None::<String>);
    loop {
        let last = last_id.as_deref().map(|id| ("last-event-id", id));
        let headers: Vec<_> = [("accept", "text/event-stream")].into_iter().chain(last).collect();
        match http.send("GET", path, &headers, None).await {
            Ok(response) if response.status() == StatusCode::OK => {
                let end = read_stream(response.into_body(), subscription, &mut last_id).await;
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
            if let (None | Some("loss"), Some(data)) = (field("event:"), field("data:")) {
                saw(subscription, &serde_json::from_str(data)?);
            }
        }
    }
    Ok(())
}

/// An operator makes the webhook, and its receiver takes every post.
pub(super) async fn be_posted_to(mut actor: Actor) {
    let (subscription, name) = (actor.new_subscription(), actor.client().name.clone());
    let journal = subscription.clone();
    actor.network.listen(&name, 80, move |stream, _| {
        let journal = journal.clone();
        let receiver = service_fn(move |request: Request<Incoming>| {
            let journal = journal.clone();
            async move {
                saw(&journal, &serde_json::from_slice(&request.collect().await?.to_bytes()).unwrap());
                hyper::Result::Ok(Response::new(Full::<Bytes>::default()))
            }
        });
        tokio::spawn(Builder::new().serve_connection(TokioIo::new(stream), receiver));
    });
    let qos = actor.client().from.map_or(json!({}), |from| json!({"StartFrom": from}));
    let webhook = json!({"url": format!("http://{name}/in"), "filter": actor.constraint()});
    let (request, token) =
        (json!({"name": name, "webhook": webhook, "qos": qos}), format!("Bearer {ADMIN_TOKEN}"));
    let mut admin = Http { to: (actor.service_host(), Service::Admin), ..Http::of(&actor) };
    loop {
        let headers = [("authorization", token.as_str()), ("content-type", "application/json")];
        match admin.call("POST", &format!("channels/{CHANNEL}/webhooks"), &headers, Some(&request)).await {
            // The name is taken if only the answer to an earlier request was lost.
            Ok((StatusCode::CREATED | StatusCode::CONFLICT, _)) => return subscription.saw(Seen::Subscribed),
            other => actor.pause_after(other).await,
        }
    }
}
