//! Who sent a request.

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::error::ApiError;
use crate::access::{Credential, Denied, Principal};
use crate::net::Connection;

/// Extracting it logs in, by the `Authorization` header or else by certificate or address.
#[derive(Clone)]
pub(crate) struct Caller {
    pub principal: Principal,
    pub connection: Connection,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, ApiError> {
        if let Some(known) = request.extensions.get::<Self>() {
            return Ok(known.clone());
        }
        let connection = request.extensions.get::<Connection>().ok_or(Denied::CredentialNeeded)?.clone();
        let header = request.headers.get(AUTHORIZATION).map(|value| value.to_str().unwrap_or_default());
        let pair;
        let credential = match header.map(|value| value.split_once(' ').unwrap_or((value, ""))) {
            None => Credential::None,
            Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => {
                pair = BASE64_STANDARD.decode(encoded.trim()).unwrap_or_default();
                let text = std::str::from_utf8(&pair).unwrap_or_default();
                let (user, password) = text.split_once(':').unwrap_or((text, ""));
                Credential::Password { user, password }
            }
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Credential::Token(token.trim()),
            Some(_) => return Err(ApiError::bad_request("Authorization must be Basic or Bearer")),
        };
        let caller = Self { principal: connection.login(credential).await?, connection };
        request.extensions.insert(caller.clone());
        Ok(caller)
    }
}
