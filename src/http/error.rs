//! Errors as the APIs report them.

use std::fmt::Display;
use std::sync::Arc;

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};
use utoipa::{Modify, ToSchema};

use crate::access::Denied;
use crate::broker::{Error, NotAdmitted};
use crate::model::Node;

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
    /// The node to redirect to. It goes into the response's extensions, since only the connection knows the URL.
    owner: Option<Arc<Node>>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl Display) -> Self {
        Self { status, body: ErrorBody { error: code.to_owned(), message: message.to_string() }, owner: None }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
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

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (status, code) = match error {
            Error::Elsewhere(ref node) => {
                let owner = Some(node.clone());
                return Self { owner, ..Self::new(StatusCode::TEMPORARY_REDIRECT, "elsewhere", error) };
            }
            Error::Moving => (StatusCode::SERVICE_UNAVAILABLE, "moving"),
            Error::Ended(_) => (StatusCode::GONE, "session_ended"),
            Error::Gone => (StatusCode::GONE, "gone"),
            Error::NoSuchChannel(_) => (StatusCode::NOT_FOUND, "no_channel"),
            Error::NoSuchGroup(_) => (StatusCode::NOT_FOUND, "no_group"),
            Error::NoSuchDeadLetter(_) => (StatusCode::NOT_FOUND, "not_found"),
            Error::NotOwner(_) | Error::NotMember(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Error::ForbiddenType { .. } => (StatusCode::FORBIDDEN, "forbidden_type"),
            Error::ClientIdTaken(_) => (StatusCode::CONFLICT, "client_id_in_use"),
            Error::NameTaken(_) => (StatusCode::CONFLICT, "name_taken"),
            Error::ModeMismatch { .. } => (StatusCode::CONFLICT, "state_mismatch"),
            Error::CannotStore => (StatusCode::CONFLICT, "cannot_store"),
            Error::LimitExceeded { .. } | Error::TooMany { .. } => (StatusCode::CONFLICT, "limit"),
            Error::Qos(_) | Error::AdminProperties(_) => (StatusCode::BAD_REQUEST, "bad_qos"),
            Error::InvalidConstraint { .. } => (StatusCode::BAD_REQUEST, "bad_filter"),
            Error::ShuttingDown => (StatusCode::SERVICE_UNAVAILABLE, "stopping"),
            Error::Store(_) | Error::InDoubt => (StatusCode::SERVICE_UNAVAILABLE, "store_failed"),
            _ if error.is_temporary() => (StatusCode::SERVICE_UNAVAILABLE, "full"),
            _ => (StatusCode::BAD_REQUEST, "bad_request"),
        };
        Self::new(status, code, error)
    }
}

impl From<NotAdmitted> for ApiError {
    fn from(refusal: NotAdmitted) -> Self {
        match refusal {
            NotAdmitted::Denied(denied) => denied.into(),
            NotAdmitted::Broker(error) => error.into(),
        }
    }
}

/// Tells OpenAPI that every operation can answer with an [`ErrorBody`].
pub(crate) struct Errors;

impl Modify for Errors {
    fn modify(&self, description: &mut OpenApi) {
        let body = Content::new(Some(Ref::from_schema_name(ErrorBody::name())));
        let response =
            ResponseBuilder::new().description("An error").content("application/json", body).build();
        for path in description.paths.paths.values_mut() {
            let methods = [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
            for operation in methods.into_iter().flatten() {
                operation.responses.responses.insert("default".to_owned(), response.clone().into());
            }
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body)).into_response();
        if let Some(owner) = self.owner {
            response.extensions_mut().insert(owner);
        }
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
