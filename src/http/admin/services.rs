//! The connection services, and the rules that guard them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::Admin;
use super::operator::{Action, Operator};
use super::page::{Page, Paging};
use crate::access::{Right, Scope};
use crate::http::error::{ApiError, Code, ErrorBody};
use crate::http::request::Query;

/// What the admin API needs of the process around the broker.
pub(crate) trait Control: Send + Sync {
    fn services(&self) -> Vec<ServiceStatus>;
    /// The live tasks of all the service's threads.
    fn tasks(&self) -> usize;
    /// Reads users and rules from the configuration file again.
    fn reload(&self) -> Result<(), String>;
    /// The text that was last given to [`Self::save_logins`], by this run or an earlier one.
    fn saved_logins(&self) -> String {
        String::new()
    }
    /// Without a data directory, the console's logins end with the process.
    fn save_logins(&self, _text: &str) {}
}

#[derive(Debug, Serialize, ToSchema)]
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
#[utoipa::path(get, path = "/v1/services", operation_id = "list_services", params(Paging),
    responses((status = 200, body = Page<ServiceStatus>)))]
pub(super) async fn list(
    State(admin): State<Admin>,
    operator: Operator,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ServiceStatus>>, ApiError> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    Ok(Json(paging.of(admin.control.services(), Some)))
}

/// Reads users and access rules from the configuration file again.
#[utoipa::path(post, path = "/v1/reload", responses((status = 204), (status = 422, body = ErrorBody)))]
pub(super) async fn reload(State(admin): State<Admin>, operator: Operator) -> Result<StatusCode, ApiError> {
    let rejected = |cause| ApiError::new(Code::BadConfiguration, cause);
    let change = async { admin.control.reload().map_err(rejected) };
    operator
        .change(Action { name: "reload", ..Action::default() }, change)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}
