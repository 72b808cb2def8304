//! The connection services, and the rules that guard them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Admin;
use super::operator::{Action, Operator};
use crate::access::{Right, Scope};
use crate::http::error::{ApiError, ErrorBody};

/// What the admin API needs of the process around the broker.
pub(crate) trait Control: Send + Sync {
    fn services(&self) -> Vec<ServiceStatus>;
    /// Reads users and rules from the configuration file again.
    fn reload(&self) -> Result<(), String>;
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct ServiceStatus {
    pub name: String,
    pub address: String,
    pub connections: usize,
    pub max_connections: usize,
    /// Connections refused since the start.
    pub refused: u64,
    pub thread_model: String,
    pub threads: usize,
}

/// The services that run, with their connections and threads.
#[utoipa::path(get, path = "/v1/services", operation_id = "list_services",
    responses((status = 200, body = [ServiceStatus])))]
pub(super) async fn list(
    State(admin): State<Admin>,
    operator: Operator,
) -> Result<Json<Vec<ServiceStatus>>, ApiError> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    Ok(Json(admin.control.services()))
}

/// Reads users and access rules from the configuration file again.
#[utoipa::path(post, path = "/v1/reload", responses((status = 204), (status = 422, body = ErrorBody)))]
pub(super) async fn reload(State(admin): State<Admin>, operator: Operator) -> Result<StatusCode, ApiError> {
    let rejected = |cause| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "bad_configuration", cause);
    let change = async { admin.control.reload().map_err(rejected) };
    operator
        .change(Action { name: "reload", ..Action::default() }, change)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}
