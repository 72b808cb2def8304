//! The two probes that need no credential.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{any, get};

use super::Admin;
use crate::http::error::{ApiError, Code};

const WAITING: &str = "waiting for the database\n";

/// The whole admin API of a node that has yet to reach its database.
pub(crate) fn starting_router() -> Router {
    let refusal =
        async || ApiError::new(Code::StoreFailed, "the node is waiting for its database; see its log");
    Router::new()
        .route("/healthz", get(healthy))
        .route("/readyz", get(async || (StatusCode::SERVICE_UNAVAILABLE, WAITING)))
        .route("/{*rest}", any(refusal))
}

/// Whether the process answers.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200)))]
pub(super) async fn healthy() -> &'static str {
    "ok\n"
}

/// Whether the service takes clients.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200), (status = 503)))]
pub(super) async fn ready(State(admin): State<Admin>) -> (StatusCode, &'static str) {
    if admin.broker.is_draining() {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n");
    }
    if admin.broker.topology().is_some_and(|topology| !topology.has_lease()) {
        return (StatusCode::SERVICE_UNAVAILABLE, WAITING);
    }
    (StatusCode::OK, "ready\n")
}
