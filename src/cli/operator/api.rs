//! A client of the admin API.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::time::timeout;

use crate::cli::login::TOKEN_VARIABLE;
use crate::cli::{Exit, Failure};
use crate::net::tls::{ClientTls, TlsOptions};
use crate::net::{HostPort, Stream};

pub(super) const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// For a request that changes nothing. A change, such as a long purge, is waited for as long as it takes.
const ANSWER_PATIENCE: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 1 << 30;

pub(in crate::cli) struct Api {
    endpoint: Endpoint,
    authorization: Option<String>,
}

pub(super) struct Endpoint {
    address: HostPort,
    tls: Option<ClientTls>,
}

impl Endpoint {
    pub fn new(address: HostPort, tls: Option<&TlsOptions>) -> Result<Self, Failure> {
        let tls = tls.map(ClientTls::new).transpose().map_err(|error| Exit::Usage.because(error))?;
        Ok(Self { address, tls })
    }
}

/// A path under `/v1`, with its query.
#[derive(Clone)]
pub(super) struct Route(String);

impl Route {
    pub fn channel(channel: &str) -> Self {
        Self::to(&["channels", channel])
    }

    pub fn to(segments: &[&str]) -> Self {
        segments.iter().fold(Self("/v1".to_owned()), |route, segment| route.then(segment))
    }

    pub fn then(&self, segment: impl Display) -> Self {
        Self(format!("{}/{}", self.0, encoded(segment)))
    }

    pub fn with(self, name: &str, value: Option<impl Display>) -> Self {
        let Some(value) = value else { return self };
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{}{separator}{name}={}", self.0, encoded(value)))
    }
}

fn encoded(text: impl Display) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(&text.to_string(), RESERVED).to_string()
}

/// A response's body, as it arrives.
pub(in crate::cli) struct Download(Incoming);

impl Download {
    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        let frame = self.0.frame().await.transpose();
        let frame =
            frame.map_err(|_| Exit::Unreachable.because("the service broke off its answer; see its log"))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }
}

impl Api {
    pub(super) fn new(endpoint: Endpoint, authorization: Option<String>) -> Self {
        Self { endpoint, authorization }
    }

    pub fn url(&self) -> String {
        let Endpoint { address, tls } = &self.endpoint;
        format!("{}://{address}", if tls.is_some() { "https" } else { "http" })
    }

    pub async fn backup(&self) -> Result<Download, Failure> {
        self.download(&Route::to(&["backup"])).await
    }

    pub(super) async fn download(&self, route: &Route) -> Result<Download, Failure> {
        let answer = timeout(ANSWER_PATIENCE, self.send(Method::GET, route, &Value::Null)).await;
        answer.map_err(|_| self.unreachable("it does not answer"))?.map(Download)
    }

    pub(super) async fn get(&self, route: &Route) -> Result<Value, Failure> {
        self.json(self.download(route).await?.0).await
    }

    /// `Value::Null` stands for no body, both ways.
    pub(super) async fn call(&self, method: Method, route: &Route, body: Value) -> Result<Value, Failure> {
        self.json(self.send(method, route, &body).await?).await
    }

    async fn send(&self, method: Method, route: &Route, body: &Value) -> Result<Incoming, Failure> {
        let (head, answer) = self.exchange(&method, route, body).await?.into_parts();
        if head.status.is_success() {
            return Ok(answer);
        }
        Err(self.refusal(head.status, &self.json(answer).await?))
    }

    async fn exchange(
        &self,
        method: &Method,
        route: &Route,
        body: &Value,
    ) -> Result<Response<Incoming>, Failure> {
        let Endpoint { address: address @ HostPort { host, port }, tls } = &self.endpoint;
        let connected =
            timeout(CONNECT_PATIENCE, Stream::connect(host, port.unwrap_or(0), tls.as_ref())).await;
        let stream =
            connected.unwrap_or_else(|late| Err(late.into())).map_err(|error| self.unreachable(error))?;
        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await;
        let (mut sender, connection) = handshake.map_err(|error| self.unreachable(error))?;
        tokio::spawn(connection);
        let mut request = Request::builder().method(method).uri(&route.0).header(HOST, address.to_string());
        if let Some(credential) = &self.authorization {
            request = request.header(AUTHORIZATION, credential);
        }
        let body = Full::new(Bytes::from(if body.is_null() { String::new() } else { body.to_string() }));
        let request =
            request.body(body).map_err(|error| Exit::Usage.because(format!("unusable request: {error}")))?;
        sender.send_request(request).await.map_err(|error| self.unreachable(error))
    }

    async fn json(&self, body: Incoming) -> Result<Value, Failure> {
        let bytes =
            Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(|error| self.unreachable(error))?;
        match &bytes.to_bytes()[..] {
            [] => Ok(Value::Null),
            text => serde_json::from_slice(text)
                .map_err(|error| self.unreachable(format!("its answer is not the admin API's ({error})"))),
        }
    }

    fn refusal(&self, status: StatusCode, body: &Value) -> Failure {
        let message = body["message"].as_str().unwrap_or(status.as_str());
        match status.as_u16() {
            401 => Exit::Denied.because(format!(
                "{message}; set {TOKEN_VARIABLE}, or use --user, or give a local service's --data-dir"
            )),
            403 | 429 => Exit::Denied.because(message),
            404 if body["error"] == "no_route" => self
                .unreachable("it has no such operation, so it is an older release or not an ADMIN service"),
            404 | 410 => Exit::NotFound.because(message),
            400 | 413 | 422 => Exit::Usage.because(message),
            421 | 503 => Exit::Unreachable.because(message),
            _ => Exit::Failed.because(message),
        }
    }

    fn unreachable(&self, cause: impl Display) -> Failure {
        let advice = "check that the service runs, and that --server or --data-dir names it";
        Exit::Unreachable.because(format!("cannot use the admin API at {}: {cause}; {advice}", self.url()))
    }
}
