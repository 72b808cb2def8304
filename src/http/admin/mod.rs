//! The API of the ADMIN services.

mod services;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use utoipa::OpenApi;

pub(crate) use services::{Control, ServiceStatus};

use super::caller::Caller;
use crate::broker::Broker;

#[derive(Clone)]
struct Admin {
    broker: Broker,
    control: Arc<dyn Control>,
}

#[derive(OpenApi)]
#[openapi(info(title = "cosnotify admin API"), paths(services::list, services::reload, healthy, ready))]
struct Description;

pub(crate) fn router(broker: Broker, control: Arc<dyn Control>) -> Router {
    Router::new()
        .route("/v1/services", get(services::list))
        .route("/v1/reload", post(services::reload))
        .route("/openapi.json", get(async || Json(Description::openapi())))
        // Every route above needs a credential. Each handler checks its own right.
        .route_layer(middleware::from_extractor::<Caller>())
        .route("/healthz", get(healthy))
        .route("/readyz", get(ready))
        .with_state(Admin { broker, control })
}

/// Whether the process answers.
#[utoipa::path(get, path = "/healthz", responses((status = 200)))]
async fn healthy() -> &'static str {
    "ok\n"
}

/// Whether the service takes clients.
#[utoipa::path(get, path = "/readyz", responses((status = 200), (status = 503)))]
async fn ready(State(admin): State<Admin>) -> (StatusCode, &'static str) {
    if admin.broker.is_draining() {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n");
    }
    (StatusCode::OK, "ready\n")
}
