//! Errors as the APIs report them.

use std::fmt::{self, Display};
use std::sync::Arc;

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};
use utoipa::{Modify, ToSchema};

use super::described::operations;
use crate::access::Denied;
use crate::broker::{Error, NotAdmitted};
use crate::model::{Node, Reason};
use crate::net::Service;

macro_rules! codes {
    ($($name:ident = $status:ident,)*) => {
        /// A word that programs can rely on. Later releases may add more.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        #[schema(as = ErrorCode)]
        pub(crate) enum Code { $($name,)* }

        impl Code {
            #[cfg(test)]
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn status(self) -> StatusCode {
                match self { $(Self::$name => StatusCode::$status,)* }
            }
        }
    };
}

codes! {
    BadRequest = BAD_REQUEST,
    BadQos = BAD_REQUEST,
    BadFilter = BAD_REQUEST,
    CredentialNeeded = UNAUTHORIZED,
    BadCredential = UNAUTHORIZED,
    Forbidden = FORBIDDEN,
    ForbiddenType = FORBIDDEN,
    OverCap = FORBIDDEN,
    CrossSite = FORBIDDEN,
    NoRoute = NOT_FOUND,
    NoChannel = NOT_FOUND,
    NoGroup = NOT_FOUND,
    NoSession = NOT_FOUND,
    NoEvent = NOT_FOUND,
    NotFound = NOT_FOUND,
    WrongMethod = METHOD_NOT_ALLOWED,
    Timeout = REQUEST_TIMEOUT,
    ClientIdInUse = CONFLICT,
    NameTaken = CONFLICT,
    StateMismatch = CONFLICT,
    CannotStore = CONFLICT,
    Limit = CONFLICT,
    Displaced = CONFLICT,
    SequenceGap = CONFLICT,
    SessionEnded = GONE,
    Gone = GONE,
    TooLarge = PAYLOAD_TOO_LARGE,
    Elsewhere = MISDIRECTED_REQUEST,
    BadConfiguration = UNPROCESSABLE_ENTITY,
    Throttled = TOO_MANY_REQUESTS,
    Internal = INTERNAL_SERVER_ERROR,
    Moving = SERVICE_UNAVAILABLE,
    NodeSilent = SERVICE_UNAVAILABLE,
    Stopping = SERVICE_UNAVAILABLE,
    StoreFailed = SERVICE_UNAVAILABLE,
    Full = SERVICE_UNAVAILABLE,
}

impl Display for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct ErrorBody {
    pub error: Code,
    /// The cause, for people.
    pub message: String,
    /// With `elsewhere`, the node that has the channel. With `node_silent`, the one that does not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// With `elsewhere` from the admin API, where that node has its own, if it runs one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin_url: Option<String>,
    /// With `sequence_gap`, the publisher's last accepted number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_sequence: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct ApiError {
    pub body: ErrorBody,
    /// The node to ask instead. It goes into the response's extensions, since only the connection knows the URL.
    owner: Option<Arc<Node>>,
}

impl ApiError {
    pub fn new(error: Code, message: impl Display) -> Self {
        let message = message.to_string();
        let body = ErrorBody { error, message, node: None, admin_url: None, last_sequence: None };
        Self { body, owner: None }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(Code::BadRequest, message)
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(Code::TooLarge, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(Code::Internal, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(Code::NotFound, message)
    }

    /// Whether the same request may succeed later, with no change by anybody to the client or the service's rules.
    pub fn may_pass(&self, service: Service) -> bool {
        match self.body.error {
            Code::ClientIdInUse | Code::Limit | Code::OverCap | Code::Throttled | Code::Gone => true,
            // Otherwise the request is redirected.
            Code::Elsewhere => self.owner.as_ref().is_none_or(|node| node.address(service.name()).is_none()),
            code => code.status().is_server_error(),
        }
    }

    pub fn no_route() -> Self {
        Self::new(Code::NoRoute, "there is no such route; /openapi.json lists them")
    }
}

impl From<Denied> for ApiError {
    fn from(denied: Denied) -> Self {
        let code = match denied {
            Denied::CredentialNeeded => Code::CredentialNeeded,
            Denied::BadCredential => Code::BadCredential,
            Denied::Throttled => Code::Throttled,
            Denied::Forbidden(_) => Code::Forbidden,
            Denied::OverCap(_) => Code::OverCap,
        };
        Self::new(code, denied)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Elsewhere(ref node) => {
                let mut refusal = Self::new(Code::Elsewhere, &error);
                (refusal.body.node, refusal.owner) = (Some(node.name.clone()), Some(node.clone()));
                return refusal;
            }
            Error::Moving => Code::Moving,
            Error::Ended(Reason::ConnectionClosed) => {
                return Self::new(
                    Code::SessionEnded,
                    "the session was silent, and a later one has its client id",
                );
            }
            Error::Ended(_) => Code::SessionEnded,
            Error::Gone => Code::Gone,
            Error::NoSuchChannel(_) => Code::NoChannel,
            Error::NoSuchGroup(_) => Code::NoGroup,
            Error::NoSuchDeadLetter(_) => Code::NotFound,
            Error::NotOwner(_) | Error::NotMember(_) => Code::Forbidden,
            Error::ForbiddenType { .. } => Code::ForbiddenType,
            Error::ClientIdTaken(_) => Code::ClientIdInUse,
            Error::NameTaken(_) => Code::NameTaken,
            Error::ModeMismatch { .. } => Code::StateMismatch,
            Error::CannotStore | Error::CannotStoreClient => Code::CannotStore,
            Error::LimitExceeded { .. } | Error::TooMany { .. } => Code::Limit,
            Error::Qos(_) | Error::AdminProperties(_) | Error::NotKept(_) => Code::BadQos,
            Error::InvalidConstraint { .. } => Code::BadFilter,
            Error::ShuttingDown => Code::Stopping,
            Error::Store(_) | Error::InDoubt => Code::StoreFailed,
            _ if error.is_temporary() => Code::Full,
            _ => Code::BadRequest,
        };
        Self::new(code, error)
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
        for (_, operation) in description.paths.paths.values_mut().flat_map(operations) {
            operation.responses.responses.insert("default".to_owned(), response.clone().into());
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.body.error.status();
        let mut response = (status, Json(self.body)).into_response();
        if let Some(owner) = self.owner {
            response.extensions_mut().insert(owner);
        }
        let (name, value) = match status {
            // Not Basic, for which a browser would open its own dialog and then send the password unasked.
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer realm=\"cosnotify\""),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "3"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
