//! Only what the OpenAPI description has is served, so that the two cannot drift apart.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use utoipa::openapi::path::{Operation, ParameterIn, PathItem};
use utoipa::openapi::{OpenApi, RefOr};

use super::error::ApiError;
use super::request::Query;

/// By path and method, the names that a query may have.
type Parameters = HashMap<(String, Method), Vec<String>>;

pub(super) fn operations(item: &mut PathItem) -> impl Iterator<Item = (Method, &mut Operation)> {
    let PathItem { get, post, put, patch, delete, .. } = item;
    [
        (Method::GET, get),
        (Method::POST, post),
        (Method::PUT, put),
        (Method::PATCH, patch),
        (Method::DELETE, delete),
    ]
    .into_iter()
    .filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

/// Holds the routes that the router has so far to their description.
pub(super) fn enforce<S: Clone + Send + Sync + 'static>(
    router: Router<S>,
    mut description: OpenApi,
) -> Router<S> {
    let mut known = Parameters::new();
    for (path, item) in &mut description.paths.paths {
        for (method, operation) in operations(item) {
            let names = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
                RefOr::T(one) if one.parameter_in == ParameterIn::Query => Some(one.name.clone()),
                _ => None,
            });
            known.insert((path.clone(), method), names.collect());
        }
    }
    router.route_layer(from_fn_with_state(Arc::new(known), check))
}

/// A misspelt parameter is refused, since the answer would look right and be to another question.
async fn check(
    State(known): State<Arc<Parameters>>,
    path: MatchedPath,
    Query(given): Query<Vec<(String, String)>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let method = if request.method() == Method::HEAD { Method::GET } else { request.method().clone() };
    let names = known.get(&(path.as_str().replace("{*", "{"), method)).ok_or_else(ApiError::no_route)?;
    if let Some((name, _)) = given.iter().find(|(name, _)| !names.contains(name)) {
        let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        return Err(ApiError::bad_request(format!("unknown parameter {name:?}; this route takes {names}")));
    }
    Ok(next.run(request).await)
}
