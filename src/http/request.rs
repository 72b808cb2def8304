//! The parts of a request, with limits, and with errors in the APIs' own form.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::error::{ApiError, Code};
use crate::access::Denied;
use crate::net::Connection;

/// A body must arrive at this rate, beyond the request timeout that it has anyway.
const MIN_BYTES_PER_SECOND: u64 = 16 * 1024;

/// For a body that is not a publication.
pub(super) const MAX_JSON_BYTES: usize = 8 << 20;

/// A larger body is parsed on another thread, so that other connections do not wait for it.
const MAX_INLINE_BYTES: usize = 16 << 10;
/// Parsed JSON can take dozens of times the room of its text, so bodies take turns. Each waits only for those of
/// its own class of size.
static PARSES: [(usize, Semaphore); 3] = [
    (256 << 10, Semaphore::const_new(16)),
    (4 << 20, Semaphore::const_new(4)),
    (usize::MAX, Semaphore::const_new(2)),
];

/// Runs the parsing of a body of this size where it holds up no other request.
pub(super) async fn parse_aside<T: Send + 'static>(
    bytes: usize,
    parse: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let class = PARSES.iter().find(|(largest, _)| bytes <= *largest);
    let Some((_, turns)) = class.filter(|_| bytes > MAX_INLINE_BYTES) else { return parse() };
    let turn = turns.acquire().await;
    let parse_in_turn = move || {
        let _turn = turn;
        parse()
    };
    tokio::task::spawn_blocking(parse_in_turn).await.map_err(ApiError::internal)?
}

/// Reads a parameter such as `30s`, if it was given.
pub(crate) fn duration(name: &str, text: Option<&str>) -> Result<Option<Duration>, ApiError> {
    let unreadable =
        |text| ApiError::bad_request(format!("{name}: {text:?} is not a duration such as 30s or 500ms"));
    text.map(|text| humantime::parse_duration(text).map_err(|_| unreadable(text))).transpose()
}

pub(crate) struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = axum::extract::Path::from_request_parts(request, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| ApiError::bad_request(rejection.body_text()))
    }
}

pub(crate) struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&request.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| ApiError::bad_request(rejection.body_text()))
    }
}

/// The whole body, of at most the message size. Memory grows with what arrives, not with what is announced.
pub(crate) struct Body(pub Vec<u8>);

impl Body {
    pub async fn read(request: Request) -> Result<Self, ApiError> {
        Self::read_at_most(request, usize::MAX).await
    }

    pub async fn read_at_most(request: Request, limit: usize) -> Result<Self, ApiError> {
        let connection = request.extensions().get::<Connection>().ok_or(Denied::CredentialNeeded)?;
        let (limit, deadline) = (
            limit.min(connection.max_message_bytes),
            tokio::time::Instant::now() + connection.request_timeout,
        );
        let (mut body, mut bytes) = (request.into_body(), Vec::new());
        loop {
            if body.size_hint().lower().saturating_add(bytes.len() as u64) > limit as u64 {
                return Err(ApiError::too_large(format!("a request may have at most {limit} bytes")));
            }
            let earned = Duration::from_secs(bytes.len() as u64 / MIN_BYTES_PER_SECOND);
            let frame = tokio::time::timeout_at(deadline + earned, body.frame()).await;
            let late = |_| ApiError::new(Code::Timeout, "the request came too slowly");
            let Some(frame) = frame.map_err(late)? else { return Ok(Self(bytes)) };
            bytes.extend_from_slice(&frame.map_err(ApiError::bad_request)?.into_data().unwrap_or_default());
        }
    }
}

/// A JSON body, whatever its content type says, since `curl -d` calls everything a form. No body reads as `{}`.
pub(crate) struct JsonBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let Body(bytes) = Body::read_at_most(request, MAX_JSON_BYTES).await?;
        parse_aside(bytes.len(), move || {
            let text = crate::data::decode_text(&bytes).map_err(ApiError::bad_request)?;
            let json = if text.trim().is_empty() { "{}" } else { &text };
            crate::data::parse_json(json).map(Self).map_err(ApiError::bad_request)
        })
        .await
    }
}
