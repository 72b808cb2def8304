//! A client of the admin API.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::time::timeout;

use crate::cli::{Exit, Failure};
use crate::net::tls::ClientTls;
use crate::net::{HostPort, Stream};

pub(super) const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// For a request that changes nothing. A change, such as a long purge, is waited for as long as it takes.
const ANSWER_PATIENCE: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 1 << 30;

pub(in crate::cli) struct Api {
    pub(super) address: HostPort,
    pub(super) tls: Option<ClientTls>,
    pub(super) authorization: Option<String>,
}

/// A path under `/v1`, with its query.
#[derive(Clone)]
pub(super) struct Route(String);

impl Route {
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
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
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
        let HostPort { host, port } = &self.address;
        let connected =
            timeout(CONNECT_PATIENCE, Stream::connect(host, port.unwrap_or(0), self.tls.as_ref())).await;
        let stream =
            connected.unwrap_or_else(|late| Err(late.into())).map_err(|error| self.unreachable(error))?;
        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await;
        let (mut sender, connection) = handshake.map_err(|error| self.unreachable(error))?;
        tokio::spawn(connection);
        let mut request =
            Request::builder().method(method).uri(&route.0).header(HOST, self.address.to_string());
        if let Some(credential) = &self.authorization {
            request = request.header(AUTHORIZATION, credential);
        }
        let body = Full::new(Bytes::from(if body.is_null() { String::new() } else { body.to_string() }));
        let request =
            request.body(body).map_err(|error| Exit::Usage.because(format!("unusable request: {error}")))?;
        let response = sender.send_request(request).await.map_err(|error| self.unreachable(error))?;
        match response.status() {
            status if status.is_success() => Ok(response.into_body()),
            status => Err(self.refusal(status, &self.json(response.into_body()).await?)),
        }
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
                "{message}; set COSNOTIFY_TOKEN, or use --user, or give a local service's --data-dir"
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
