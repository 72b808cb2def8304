//! Who sent a request.

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use utoipa::Modify;
use utoipa::openapi::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};

use super::error::ApiError;
use crate::access::{Credential, Denied, Principal, Right, Scope};
use crate::broker::SessionInfo;
use crate::model::{Flow, Group, Side};
use crate::net::Connection;

/// Extracting it logs in, by the `Authorization` header or else by certificate or address.
#[derive(Clone)]
pub(crate) struct Caller {
    pub principal: Principal,
    pub connection: Connection,
}

impl Caller {
    pub fn check_side(&self, side: Side, channel: &str, group: &str) -> Result<(), ApiError> {
        Ok(self.principal.check(Right::to_be(side), Scope::channel(channel).in_group(group))?)
    }

    pub fn session_info(&self, flow: Flow) -> SessionInfo {
        let Connection { service, peer, .. } = &self.connection;
        SessionInfo { service: service.name().into(), address: peer.to_string().into(), flow, token: None }
    }
}

/// A client that gives an id means to come back, so it is durable unless it says otherwise.
pub(super) fn group_of(stated: Option<String>, client_id: Option<&str>) -> String {
    stated.unwrap_or_else(|| client_id.map_or(Group::TRANSIENT, |_| Group::DURABLE).to_owned())
}

/// Tells OpenAPI of the ways to log in.
pub(crate) struct Credentials;

impl Modify for Credentials {
    fn modify(&self, description: &mut OpenApi) {
        let mut ways = vec![SecurityRequirement::default()];
        for (name, scheme) in [("password", HttpAuthScheme::Basic), ("token", HttpAuthScheme::Bearer)] {
            let components = description.components.get_or_insert_default();
            components.add_security_scheme(name, SecurityScheme::Http(Http::new(scheme)));
            ways.push(SecurityRequirement::new(name, [""; 0]));
        }
        description.security = Some(ways);
    }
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
