//! The API of the NORMAL services: its routes and its description.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use utoipa::OpenApi;

use super::caller::{Caller, Credentials};
use super::consumer::Consumer;
use super::error::{ApiError, ErrorBody, Errors};
use super::leases::Leases;
use super::publish::{self, Publishers};
use super::{described, past, pull, render, sessions, stream, upgrades};
use crate::broker::Broker;
use crate::data::Integers;
use crate::model::written::SharingName;

#[derive(Clone)]
pub(super) struct Api {
    pub broker: Broker,
    pub sessions: Arc<Leases<String, Consumer>>,
    pub streams: Arc<Leases<stream::Key, Consumer>>,
    pub publishers: Arc<Publishers>,
    ior: Option<Arc<str>>,
}

#[derive(OpenApi)]
#[openapi(
    info(title = "cosnotify"),
    paths(
        publish::publish,
        stream::of_channel,
        past::history,
        past::state,
        sessions::open,
        pull::pull,
        sessions::acknowledge,
        sessions::close,
        stream::of_session,
        factory_reference,
        upgrades::to_native,
        upgrades::to_mqtt,
    ),
    components(schemas(ErrorBody, render::Format, Integers, SharingName)),
    modifiers(&Credentials, &Errors),
)]
struct Description;

pub(crate) fn router(broker: Broker, ior: Option<&str>) -> Router {
    let (sessions, publishers) = (Leases::new("HTTP sessions"), Leases::new("HTTP publishers"));
    let streams = Leases::new("HTTP streams");
    let api = Router::new()
        .route("/v1/channels/{channel}/events", post(publish::publish))
        .route("/v1/channels/{channel}/stream", get(stream::of_channel))
        .route("/v1/channels/{channel}/history", get(past::history))
        .route("/v1/channels/{channel}/state", get(past::state))
        .route("/v1/channels/{channel}/sessions", post(sessions::open))
        .route("/v1/sessions/{session}", delete(sessions::close))
        .route("/v1/sessions/{session}/events", get(pull::pull))
        .route("/v1/sessions/{session}/ack", post(sessions::acknowledge))
        .route("/v1/sessions/{session}/stream", get(stream::of_session))
        .route("/v1/ior", get(factory_reference));
    described::enforce(api, Description::openapi())
        .route("/openapi.json", get(async |_: Caller| Json(Description::openapi())))
        .with_state(Api { broker, sessions, streams, publishers, ior: ior.map(Arc::from) })
}

/// The stringified reference of the CORBA event channel factory.
#[utoipa::path(get, path = "/v1/ior", operation_id = "show_ior",
    responses((status = 200, description = "The IOR", body = String)))]
async fn factory_reference(State(api): State<Api>, _: Caller) -> Result<String, ApiError> {
    api.ior
        .map(|ior| format!("{ior}\n"))
        .ok_or_else(|| ApiError::not_found("neither iiop nor ssliop is running"))
}
