//! Document types.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::broadcast::error::RecvError;
use utoipa::{IntoParams, ToSchema};

use super::names::with_hint;
use super::operator::{Action, Operator, Resource, Result};
use super::page::{Page, Paging};
use crate::access::{Right, Scope};
use crate::data;
use crate::http::error::{ApiError, Code};
use crate::http::request::{JsonBody, Path, Query, duration};
use crate::idl::Idl;
use crate::model::written::TypeSettings;
use crate::model::{DocumentType, Event, EventType, TypeCode, Uid};

/// How long learning waits for an event, unless the request says.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);

#[derive(Serialize, ToSchema)]
pub(super) struct TypeView {
    /// `DOMAIN/TYPE`.
    name: String,
    #[serde(flatten)]
    settings: TypeSettings,
    /// The named types of its shape, written as in IDL. Lists leave this and the example out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    definitions: Vec<String>,
    /// Data that fits its shape.
    #[serde(skip_serializing_if = "Option::is_none")]
    example: Option<Value>,
    /// The JSON Schema of its data.
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<Value>,
}

impl TypeView {
    fn brief(declared: &DocumentType) -> Self {
        let named = |ty: &TypeCode| data::type_name(ty, ty.root());
        let (shape, fields) =
            (declared.shape.as_deref(), || declared.shape.iter().flat_map(|shape| &shape.fields));
        let settings = TypeSettings {
            publishable: declared.publishable,
            storage: declared.stated_storage().map(Into::into),
            fields: shape
                .map(|_| fields().map(|field| (field.name.clone(), named(&field.ty).into())).collect()),
            optional: fields().filter(|field| field.optional).map(|field| field.name.clone()).collect(),
            body: shape.and_then(|shape| shape.body.as_ref()).map(named),
            plain_any: shape.is_some_and(|shape| shape.plain_any),
            named_types: None,
        };
        Self {
            name: declared.event_type.to_string(),
            settings,
            definitions: Vec::new(),
            example: None,
            schema: None,
        }
    }

    fn of(declared: &DocumentType) -> Self {
        let shape = declared.shape.as_deref();
        let definitions = shape.map(data::definitions).unwrap_or_default();
        Self { definitions, example: shape.and_then(data::example), ..Self::brief(declared) }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Extras {
    /// Adds a JSON Schema, if the type has a shape.
    schema: Option<bool>,
}

fn undeclared(name: &str) -> ApiError {
    with_hint(ApiError::not_found(format!("the type {name:?} is not declared")), "type list")
}

/// The declared document types, by name.
#[utoipa::path(get, path = "/v1/types", operation_id = "list_types", params(Paging),
    responses((status = 200, body = Page<TypeView>)))]
pub(super) async fn list(operator: Operator, Query(paging): Query<Paging>) -> Result<Json<Page<TypeView>>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    Ok(Json(paging.of(operator.broker.document_types(), |declared| Some(TypeView::brief(&declared)))))
}

/// One document type.
#[utoipa::path(get, path = "/v1/types/{name}", operation_id = "show_type", params(Extras),
    responses((status = 200, body = TypeView)))]
pub(super) async fn show(
    operator: Operator,
    Path(name): Path<String>,
    Query(extras): Query<Extras>,
) -> Result<Json<TypeView>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    let declared =
        operator.broker.document_type(&EventType::parse(&name)).ok_or_else(|| undeclared(&name))?;
    let shape = declared.shape.as_deref().filter(|_| extras.schema == Some(true));
    Ok(Json(TypeView {
        schema: shape.map(|shape| data::json_schema(&name, shape)),
        ..TypeView::of(&declared)
    }))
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
        let declared =
            operator.broker.idl().document_type(&name, &settings).map_err(ApiError::bad_request)?;
        operator.broker.declare_document_type(declared.clone()).await?;
        Ok(Json(TypeView::of(&declared)))
    };
    operator.change(action, change).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Lesson {
    /// `DOMAIN/TYPE`. Plain anys have the type `/%ANY`.
    r#type: String,
    /// The type that gets the shape, if not that one.
    r#as: Option<String>,
    /// How long to wait if the channel holds no such event; `60s` unless given.
    wait: Option<String>,
}

/// Gives a type the shape of the newest such CORBA event that the channel holds, or else of the next one.
#[utoipa::path(post, path = "/v1/channels/{channel}/learn", operation_id = "learn_type", request_body = Lesson,
    responses((status = 200, body = TypeView)))]
pub(super) async fn learn(resource: Resource, JsonBody(lesson): JsonBody<Lesson>) -> Result<Json<TypeView>> {
    let (operator, name) = (&resource.operator, lesson.r#as.as_ref().unwrap_or(&lesson.r#type));
    let detail = format!("from {:?} on the channel {:?}", lesson.r#type, resource.channel.label());
    let action =
        Action { name: "learn_type", object: Some(name), detail: Some(&detail), ..Action::default() };
    let change = async {
        resource.check_reads_events()?;
        let checked =
            |name| DocumentType::new(EventType::parse(name)).checked().map_err(ApiError::bad_request);
        let (wanted, new) = (checked(&lesson.r#type)?.event_type, checked(name)?);
        let wait = duration("wait", lesson.wait.as_deref())?.unwrap_or(DEFAULT_WAIT);
        let event = sample(&resource, &wanted, wait).await?;
        let shape = data::learn_shape(&event, &[&operator.broker.idl().types, &Idl::standard().types]);
        let shape =
            shape.map_err(|cause| ApiError::bad_request(format!("the event gives no shape: {cause}")))?;
        let declared = DocumentType {
            shape: Some(shape.into()),
            ..operator.broker.document_type(&new.event_type).unwrap_or(new)
        };
        operator.broker.declare_document_type(declared.clone()).await?;
        Ok(Json(TypeView::of(&declared)))
    };
    operator.change(action, change).await
}

async fn sample(resource: &Resource, wanted: &EventType, wait: Duration) -> Result<Event> {
    let channel = &resource.channel;
    // JSON has none of the IDL types that are to be learnt.
    let is_sample = |event: &Event, supplier: Uid| {
        let names = crate::cdr::event_names(event);
        (&*names.domain, &*names.type_name) == (&*wanted.domain, &*wanted.name)
            && !channel.inspect(|view| view.proxy(supplier).is_ok_and(|proxy| proxy.kind.is_native()))
    };
    // Opened first, so that no event slips by during the search.
    let mut tap = channel.tap();
    if let Some(event) = channel.newest_held(is_sample).await? {
        return Ok(event);
    }
    let arrival = async {
        loop {
            match tap.recv().await {
                Ok(tapped) if is_sample(&tapped.event, tapped.supplier) => return Ok(tapped.event),
                Err(RecvError::Closed) => return Err(crate::broker::Error::Gone.into()),
                _ => {}
            }
        }
    };
    let shutdown = &resource.operator.caller.connection.shutdown;
    let arrived = tokio::time::timeout(wait, shutdown.run_until_cancelled(arrival)).await;
    arrived.ok().flatten().unwrap_or_else(|| {
        let (wanted, wait) = (wanted.to_string(), humantime::format_duration(wait));
        let message =
            format!("the channel holds no CORBA event of the type {wanted:?}, and none came in {wait}");
        Err(ApiError::new(Code::NoEvent, message))
    })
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
