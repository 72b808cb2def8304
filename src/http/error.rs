//! Errors as the APIs report them.

use std::fmt::Display;

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::Denied;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct ErrorBody {
    /// A word that programs can rely on.
    #[schema(example = "forbidden")]
    pub error: String,
    /// The cause, for people.
    pub message: String,
}

#[derive(Debug)]
pub(crate) struct ApiError {
    pub status: StatusCode,
    pub body: ErrorBody,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl Display) -> Self {
        Self { status, body: ErrorBody { error: code.to_owned(), message: message.to_string() } }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }
}

impl From<Denied> for ApiError {
    fn from(denied: Denied) -> Self {
        let (status, code) = match denied {
            Denied::CredentialNeeded => (StatusCode::UNAUTHORIZED, "credential_needed"),
            Denied::BadCredential => (StatusCode::UNAUTHORIZED, "bad_credential"),
            Denied::Throttled => (StatusCode::TOO_MANY_REQUESTS, "throttled"),
            Denied::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Denied::OverCap(_) => (StatusCode::FORBIDDEN, "over_cap"),
        };
        Self::new(status, code, denied)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body)).into_response();
        let (name, value) = match self.status {
            // Not Basic, for which a browser would open its own dialog and then send the password unasked.
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer realm=\"cosnotify\""),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "3"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
