//! Client groups.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::names::{check_new_name, with_hint};
use super::operator::{Action, Operator, Result};
use super::page::{Page, Paging};
use crate::access::{Right, Scope};
use crate::broker::Error;
use crate::http::error::ApiError;
use crate::http::request::{JsonBody, Path, Query};
use crate::model::Group;
use crate::model::written::GroupSettings;

#[derive(Serialize, ToSchema)]
pub(super) struct GroupView {
    name: String,
    #[serde(flatten)]
    settings: GroupSettings,
}

impl GroupView {
    fn of(group: &Group) -> Self {
        Self { name: group.name.clone(), settings: group.into() }
    }
}

/// The client groups, by name.
#[utoipa::path(get, path = "/v1/groups", operation_id = "list_groups", params(Paging),
    responses((status = 200, body = Page<GroupView>)))]
pub(super) async fn list(operator: Operator, Query(paging): Query<Paging>) -> Result<Json<Page<GroupView>>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    Ok(Json(paging.of(operator.broker.groups(), |group| Some(GroupView::of(&group)))))
}

/// One client group.
#[utoipa::path(get, path = "/v1/groups/{name}", operation_id = "show_group",
    responses((status = 200, body = GroupView)))]
pub(super) async fn show(operator: Operator, Path(name): Path<String>) -> Result<Json<GroupView>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    let group = operator.broker.group(&name).ok_or(Error::NoSuchGroup(name));
    Ok(Json(GroupView::of(&*group.map_err(|error| with_hint(error.into(), "group list"))?)))
}

/// Creates or replaces a group. Its clients keep the life cycle that they were created with.
#[utoipa::path(put, path = "/v1/groups/{name}", operation_id = "declare_group", request_body = GroupSettings,
    responses((status = 200, body = GroupView)))]
pub(super) async fn declare(
    operator: Operator,
    Path(name): Path<String>,
    request: Result<JsonBody<GroupSettings>>,
) -> Result<Json<GroupView>> {
    operator.check(Right::Administer, Scope::SERVICE)?;
    let JsonBody(settings) = request?;
    let detail = serde_json::json!(settings).to_string();
    let action =
        Action { name: "declare_group", object: Some(&name), detail: Some(&detail), ..Action::default() };
    let named = if operator.broker.group(&name).is_some() { Ok(()) } else { check_new_name(&name) };
    let group = named.and_then(|()| settings.group(&name).map_err(ApiError::bad_request));
    operator.change(action, async { Ok(operator.broker.declare_group(group?).await?) }).await?;
    show(operator, Path(name)).await
}

/// Removes a group, so that nobody can connect in it. A built-in one goes back to its defaults.
#[utoipa::path(delete, path = "/v1/groups/{name}", operation_id = "destroy_group", responses((status = 204)))]
pub(super) async fn destroy(operator: Operator, Path(name): Path<String>) -> Result<StatusCode> {
    let action = Action { name: "destroy_group", object: Some(&name), ..Action::default() };
    let change = async {
        operator.broker.remove_group(&name).await.map_err(|error| with_hint(error.into(), "group list"))
    };
    operator.change(action, change).await.map(|()| StatusCode::NO_CONTENT)
}
