//! An operator's request, which can be put to this node and to others.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONNECTION, CONTENT_TYPE, HOST};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use utoipa::ToSchema;

use crate::broker::Topology;
use crate::http::admin::operator::{Operator, Result};
use crate::http::error::{ApiError, Code};
use crate::http::request::{self, MAX_JSON_BYTES};
use crate::store::{Member, NodeState};

/// How long a node may take over its part of a list or of the status.
const PART_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PART_BYTES: usize = 64 << 20;

/// A node whose part is missing from an answer.
#[derive(Serialize, ToSchema)]
pub(super) struct NoAnswer {
    pub node: String,
    pub cause: String,
    /// The request reached it, so a change may have been made.
    #[serde(skip)]
    pub was_asked: bool,
}

impl NoAnswer {
    pub fn of(member: &Member, was_asked: bool, cause: impl Display) -> Self {
        Self { node: member.node.name.clone(), cause: cause.to_string(), was_asked }
    }
}

impl From<NoAnswer> for ApiError {
    fn from(NoAnswer { node, cause, was_asked }: NoAnswer) -> Self {
        let doubt = if was_asked { "; a change may or may not have been made" } else { "" };
        let mut error =
            Self::new(Code::NodeSilent, format!("the node {node:?} does not answer: {cause}{doubt}"));
        error.body.node = Some(node);
        error
    }
}

/// Why a node gave no JSON.
pub(super) enum PartError {
    Silent(NoAnswer),
    /// Its answer, which is an error.
    Refused(Box<Response>),
}

/// Parameters of the query that replace the request's own.
pub(super) type Overrides<'a> = &'a [(&'a str, String)];

pub(super) struct ClusterRequest {
    pub operator: Operator,
    pub topology: Topology,
    pub query: Vec<(String, String)>,
    head: Parts,
    body: Bytes,
    next: Next,
}

impl ClusterRequest {
    pub async fn new(
        operator: Operator,
        topology: Topology,
        (head, body): (Parts, Body),
        query: Vec<(String, String)>,
        next: Next,
    ) -> Result<Self> {
        let whole = Request::from_parts(head.clone(), body);
        let request::Body(body) = request::Body::read_at_most(whole, MAX_JSON_BYTES).await?;
        Ok(Self { operator, topology, query, head, body: body.into(), next })
    }

    pub fn uri(&self) -> &Uri {
        &self.head.uri
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// The nodes to ask, by name, and those that are dead. The parameter `node` narrows them to one.
    pub fn nodes(&self) -> Result<(Vec<&Member>, Vec<NoAnswer>)> {
        let only = self.parameter("node");
        let mut nodes = self.topology.nodes();
        nodes.retain(|(node, ..)| only.is_none_or(|name| name == node.name));
        if let Some(name) = only.filter(|_| nodes.is_empty()) {
            return Err(crate::store::CommandError::NoSuchNode(name.into()).into());
        }
        let dead = nodes.iter().filter(|(_, state, _)| *state == NodeState::Dead);
        let dead = dead.map(|(node, ..)| NoAnswer {
            node: node.name.clone(),
            cause: "it is dead".into(),
            was_asked: false,
        });
        Ok((nodes.iter().filter_map(|(.., member)| *member).collect(), dead.collect()))
    }

    fn target(&self, overrides: Overrides<'_>) -> Uri {
        let kept = self.query.iter().map(|(name, value)| (name.as_str(), value));
        let kept = kept.filter(|(name, _)| overrides.iter().all(|(other, _)| other != name));
        let encoded = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let pairs = kept.chain(overrides.iter().map(|(name, value)| (*name, value)));
        let pairs: Vec<_> =
            pairs.map(|(name, value)| format!("{}={}", encoded(name), encoded(value))).collect();
        let changed = (!overrides.is_empty()).then(|| format!("{}?{}", self.uri().path(), pairs.join("&")));
        changed.and_then(|text| text.parse().ok()).unwrap_or_else(|| self.uri().clone())
    }

    pub async fn ask_here(&self, overrides: Overrides<'_>) -> Response {
        let mut request = Request::from_parts(self.head.clone(), Body::from(self.body.clone()));
        *request.uri_mut() = self.target(overrides);
        self.next.clone().run(request).await
    }

    /// A stream is passed on as it comes, and breaks off if the node departs or the caller's rights change.
    pub async fn ask(
        &self,
        member: &Member,
        overrides: Overrides<'_>,
    ) -> std::result::Result<Response, NoAnswer> {
        if self.topology.is_this(&member.node) {
            return Ok(self.ask_here(overrides).await);
        }
        let caller = self.operator.caller.clone();
        let delegation = caller.principal.delegation();
        let connect = async {
            let stream = self.operator.broker.call_node(member).await?.on_behalf_of(&delegation).await?;
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)
        };
        let (mut sender, connection) = connect.await.map_err(|cause| NoAnswer::of(member, false, cause))?;
        let connection = AbortOnDropHandle::new(tokio::spawn(connection));

        // No other header goes along, least of all the credential.
        let mut request = Request::new(Body::from(self.body.clone()));
        (*request.method_mut(), *request.uri_mut()) = (self.head.method.clone(), self.target(overrides));
        let kept =
            [HOST, CONTENT_TYPE].map(|name| self.head.headers.get(&name).cloned().map(|value| (name, value)));
        request.headers_mut().extend(kept.into_iter().flatten());
        let is_change = self.head.method != Method::GET;
        let mut departure = self.topology.departure_of(member.run).boxed();
        let answer = tokio::select! {
            answer = sender.send_request(request) => answer.map_err(|cause| cause.to_string()),
            () = &mut departure => Err("it has left the cluster".to_owned()),
        };
        let (mut head, body) = answer.map_err(|cause| NoAnswer::of(member, is_change, cause))?.into_parts();
        head.headers.remove(CONNECTION);
        if body.size_hint().exact().is_some_and(|bytes| bytes <= MAX_PART_BYTES as u64) {
            let whole = timeout(PART_TIMEOUT, axum::body::to_bytes(Body::new(body), MAX_PART_BYTES)).await;
            let whole = whole.ok().and_then(std::result::Result::ok);
            let whole = whole.ok_or_else(|| NoAnswer::of(member, is_change, "its answer broke off"))?;
            return Ok(Response::from_parts(head, whole.into()));
        }
        let end = async move {
            let _connection = connection;
            tokio::select! {
                () = departure => {}
                () = caller.principal.outlives(&delegation) => {}
                () = caller.connection.shutdown.cancelled() => {}
            }
        };
        // An error, so that a stream that was cut short never looks whole.
        let pieces = Body::new(body).into_data_stream().map(Some).chain(stream::iter([None]));
        let cut = stream::once(end).map(|()| Some(Err(axum::Error::new("the answer was cut short"))));
        let pieces = stream::select(pieces, cut).take_while(|piece| std::future::ready(piece.is_some()));
        Ok(Response::from_parts(head, Body::from_stream(pieces.filter_map(std::future::ready))))
    }

    /// One node's part of an answer that all contribute to.
    pub async fn part(
        &self,
        member: &Member,
        overrides: Overrides<'_>,
    ) -> std::result::Result<Value, PartError> {
        let silent = |cause: &dyn Display| PartError::Silent(NoAnswer::of(member, false, cause));
        let answer = if self.topology.is_this(&member.node) {
            self.ask_here(overrides).await
        } else {
            let answer = timeout(PART_TIMEOUT, self.ask(member, overrides)).await;
            answer.map_err(|_| silent(&"it takes too long"))?.map_err(PartError::Silent)?
        };
        if !answer.status().is_success() {
            return Err(PartError::Refused(answer.into()));
        }
        json_of(answer).await.map_err(|cause| silent(&cause))
    }
}

impl PartError {
    pub fn has_status(&self, status: StatusCode) -> bool {
        matches!(self, Self::Refused(answer) if answer.status() == status)
    }

    /// A fault of the request is the answer to it. Any other only leaves out that node's part.
    pub async fn classify(self, member: &Member) -> std::result::Result<NoAnswer, Box<Response>> {
        match self {
            Self::Silent(no_answer) => Ok(no_answer),
            Self::Refused(answer) if answer.status().is_client_error() => Err(answer),
            Self::Refused(answer) => Ok(NoAnswer::of(member, false, message_of(*answer).await)),
        }
    }
}

/// No body reads as null.
pub(super) async fn json_of(answer: Response) -> io::Result<Value> {
    let bytes = axum::body::to_bytes(answer.into_body(), MAX_PART_BYTES).await.map_err(io::Error::other)?;
    Ok(if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes)? })
}

pub(super) async fn message_of(refusal: Response) -> String {
    let status = refusal.status();
    let body = json_of(refusal).await.unwrap_or_default();
    body["message"].as_str().map_or_else(|| status.to_string(), str::to_owned)
}
