//! The two probes that need no credential.

use axum::extract::State;
use axum::http::StatusCode;

use super::Admin;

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
    (StatusCode::OK, "ready\n")
}
