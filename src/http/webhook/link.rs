//! The posts to one webhook, over a connection that is kept open.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{CONTENT_TYPE, HOST, HeaderName, RETRY_AFTER, USER_AGENT};
use hyper::{HeaderMap, Request, Response, Uri};
use hyper_util::rt::TokioIo;
use ring::hmac;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::settings::destination;
use crate::broker::{Channel, Delivery, Failure, FailureKind, Link, Pushed, long_work_if};
use crate::http::render::{Format, Style};
use crate::model::{Event, TimeT, Webhook};
use crate::net::Dialer;
use crate::net::tls::ClientTls;

/// A receiver cannot put its events off for longer than this at a time.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// An answer's body is read only to keep the connection.
const MAX_ANSWER_BYTES: usize = 64 << 10;
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);

type Tls = Result<ClientTls, String>;
pub(super) type LazyTls = Arc<LazyLock<Tls, Box<dyn FnOnce() -> Tls + Send>>>;
type Open = (SendRequest<Full<Bytes>>, AbortOnDropHandle<hyper::Result<()>>);

pub(super) struct WebhookLink {
    channel: Channel,
    webhook: Arc<Webhook>,
    dialer: Dialer,
    tls: LazyTls,
    open: Option<Open>,
}

/// As the Standard Webhooks specification has it.
fn signature(key: &[u8], id: &str, timestamp: u64, body: &[u8]) -> String {
    let mut signer = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    signer.update(format!("{id}.{timestamp}.").as_bytes());
    signer.update(body);
    format!("v1,{}", BASE64_STANDARD.encode(signer.sign()))
}

/// A number of seconds, or a date.
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<TimeT> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(now).ok();
    Some(text.parse().ok().map(Duration::from_secs).or_else(until_date)?.min(LONGEST_RETRY_AFTER).into())
}

fn verdict(response: &Response<Incoming>, now: SystemTime) -> Result<(), Failure> {
    let kind = match response.status().as_u16() {
        200..=299 => return Ok(()),
        410 => FailureKind::Disconnected,
        // These say nothing of the event, so they do not count towards MaxEventRetries.
        300..=399 | 401 | 403..=405 | 407 | 408 | 429 | 502..=504 => FailureKind::Declined,
        _ => FailureKind::Raised,
    };
    let failure = Failure::new(kind, format!("HTTP {}", response.status()));
    Err(Failure { retry_after: retry_after(response.headers(), now), ..failure })
}

impl WebhookLink {
    pub fn new(channel: Channel, webhook: Arc<Webhook>, dialer: Dialer, tls: LazyTls) -> Self {
        Self { channel, webhook, dialer, tls, open: None }
    }

    async fn connect(&self, url: &Uri) -> Result<Open, String> {
        let (host, port, uses_tls) = destination(url).ok_or("its URL cannot be called")?;
        let mut stream = self.dialer.connect(host, port, false).await.map_err(|cause| cause.to_string())?;
        if uses_tls {
            let tls = long_work_if(true, || Tls::clone(&self.tls))?;
            stream = tls.handshake(host, stream).await.map_err(|cause| format!("TLS: {cause}"))?;
        }
        let (sender, task) = handshake(TokioIo::new(stream)).await.map_err(|cause| cause.to_string())?;
        Ok((sender, AbortOnDropHandle::new(tokio::spawn(task))))
    }

    fn request(&self, url: &Uri, id: &str, body: &Bytes) -> Result<Request<Full<Bytes>>, hyper::http::Error> {
        let Webhook { headers, secret, as_cloud_events, is_batched, .. } = &*self.webhook;
        let now = SystemTime::from(self.channel.broker().now().utc);
        let timestamp = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let media_type = match (as_cloud_events, is_batched) {
            (true, true) => "application/cloudevents-batch+json",
            (true, false) => "application/cloudevents+json",
            (false, _) => "application/json",
        };
        let target =
            url.query().map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path()));
        let mut request = Request::post(target)
            .header(HOST, url.authority().map_or("", |authority| authority.as_str()))
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp);
        if let Some(key) = secret {
            request = request.header("webhook-signature", signature(key, id, timestamp, body));
        }
        let is_free = |name: &HeaderName| headers.iter().all(|(own, _)| own != name.as_str());
        let usual =
            [(CONTENT_TYPE, media_type), (USER_AGENT, concat!("cosnotify/", env!("CARGO_PKG_VERSION")))];
        for (name, value) in usual.into_iter().filter(|(name, _)| is_free(name)) {
            request = request.header(name, value);
        }
        headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .body(body.clone().into())
    }

    async fn post(&mut self, id: &str, body: Bytes) -> Result<(), Failure> {
        let unreachable = |cause: String| Failure::new(FailureKind::Unreachable, cause);
        let url: Uri = self.webhook.url.parse().map_err(|_| unreachable("its URL cannot be read".into()))?;
        loop {
            // Out of `self` for the call, so that a call that is given up takes its connection along.
            let (is_reused, (mut sender, task)) = match self.open.take() {
                Some(open) => (true, open),
                None => (false, self.connect(&url).await.map_err(unreachable)?),
            };
            let request = self.request(&url, id, &body).map_err(|cause| unreachable(cause.to_string()))?;
            sender.ready().await.ok();
            match sender.try_send_request(request).await {
                Ok(response) => {
                    let verdict = verdict(&response, self.channel.broker().now().utc.into());
                    let rest = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect();
                    self.open =
                        matches!(timeout(ANSWER_PATIENCE, rest).await, Ok(Ok(_))).then_some((sender, task));
                    return verdict;
                }
                // The receiver has closed a connection that was idle, and has seen nothing of this request.
                Err(failure) if is_reused && failure.message().is_some() => {}
                Err(failure) => {
                    return Err(Failure::new(FailureKind::Unanswered, failure.error().to_string()));
                }
            }
        }
    }
}

#[async_trait]
impl Link for WebhookLink {
    async fn push(&mut self, events: &[Delivery]) -> Pushed {
        let Webhook { as_cloud_events, is_batched, .. } = *self.webhook;
        let (taken, rest) = events.split_at(if is_batched { events.len() } else { events.len().min(1) });
        let format = if as_cloud_events { Format::CloudEvents } else { Format::Json };
        let (style, mut texts) = (Style::wanted(Some(format), None, &HeaderMap::new()), Vec::new());
        let mut pushed = Pushed { unsent: rest.len(), ..Pushed::default() };
        long_work_if(taken.iter().map(|one| one.event.size()).sum::<usize>() > 64 << 10, || {
            for (index, delivery) in taken.iter().enumerate() {
                match style.event(delivery, &self.channel) {
                    Ok(text) => texts.push(text),
                    Err(cause) => pushed.unencodable.push((index, cause.to_string())),
                }
            }
        });
        if !texts.is_empty() {
            let body = if is_batched { format!("[{}]", texts.join(",")) } else { texts.concat() };
            // The same for a repeat of these very events, and for no other post.
            let members = Vec::from_iter(taken.iter().flat_map(|one| one.position.to_le_bytes()));
            let (channel, first) = (self.channel.uid(), taken[0].position);
            let id = format!("msg_{channel}_{first}_{:08x}", crc32fast::hash(&members));
            pushed.failure = self.post(&id, body.into()).await.err();
        }
        pushed
    }

    async fn poll(&mut self, _: usize) -> Result<Vec<Event>, Failure> {
        Err(Failure::new(FailureKind::Raised, "a webhook supplies no events"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = httpdate::parse_http_date("Wed, 04 Mar 2026 02:10:00 GMT").unwrap();
        let wait =
            |text: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]), now);
        let waits = ["120", "Wed, 04 Mar 2026 02:10:30 GMT", "9999999999999", "soon"].map(wait);
        assert_eq!(
            waits,
            [Some(120), Some(30), Some(3600), None].map(|seconds| seconds.map(TimeT::from_secs))
        );
    }
}
