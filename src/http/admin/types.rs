//! Document types.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::names::with_hint;
use super::operator::{Action, Operator, Result};
use super::page::{Page, Paging};
use crate::access::{Right, Scope};
use crate::http::error::ApiError;
use crate::http::request::{JsonBody, Path, Query};
use crate::model::written::TypeSettings;
use crate::model::{DocumentType, EventType};

#[derive(Serialize, ToSchema)]
pub(super) struct TypeView {
    /// `DOMAIN/TYPE`.
    name: String,
    #[serde(flatten)]
    settings: TypeSettings,
}

impl TypeView {
    fn of(declared: DocumentType) -> Self {
        Self { name: declared.event_type.to_string(), settings: (&declared).into() }
    }
}

fn undeclared(name: &str) -> ApiError {
    with_hint(ApiError::not_found(format!("the type {name:?} is not declared")), "type list")
}

/// The declared document types, by name.
#[utoipa::path(get, path = "/v1/types", operation_id = "list_types", params(Paging),
    responses((status = 200, body = Page<TypeView>)))]
pub(super) async fn list(operator: Operator, Query(paging): Query<Paging>) -> Result<Json<Page<TypeView>>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    Ok(Json(paging.of(operator.broker.document_types(), |declared| Some(TypeView::of(declared)))))
}

/// One document type.
#[utoipa::path(get, path = "/v1/types/{name}", operation_id = "show_type",
    responses((status = 200, body = TypeView)))]
pub(super) async fn show(operator: Operator, Path(name): Path<String>) -> Result<Json<TypeView>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    let wanted = EventType::parse(&name);
    let found = operator.broker.document_types().into_iter().find(|declared| declared.event_type == wanted);
    found.map(TypeView::of).map(Json).ok_or_else(|| undeclared(&name))
}

/// Declares a type, or replaces its declaration.
#[utoipa::path(put, path = "/v1/types/{name}", operation_id = "declare_type", request_body = TypeSettings,
    responses((status = 200, body = TypeView)))]
pub(super) async fn declare(
    operator: Operator,
    Path(name): Path<String>,
    JsonBody(settings): JsonBody<TypeSettings>,
) -> Result<Json<TypeView>> {
    let detail = serde_json::json!(settings).to_string();
    let action =
        Action { name: "declare_type", object: Some(&name), detail: Some(&detail), ..Action::default() };
    let change = async {
        let declared = settings.document_type(&name).map_err(ApiError::bad_request)?;
        operator.broker.declare_document_type(declared.clone()).await?;
        Ok(Json(TypeView::of(declared)))
    };
    operator.change(action, change).await
}

/// Removes a type's declaration.
#[utoipa::path(delete, path = "/v1/types/{name}", operation_id = "destroy_type", responses((status = 204)))]
pub(super) async fn destroy(operator: Operator, Path(name): Path<String>) -> Result<StatusCode> {
    let change = async {
        let removed = operator.broker.remove_document_type(&EventType::parse(&name)).await?;
        if removed { Ok(StatusCode::NO_CONTENT) } else { Err(undeclared(&name)) }
    };
    operator.change(Action { name: "destroy_type", object: Some(&name), ..Action::default() }, change).await
}
