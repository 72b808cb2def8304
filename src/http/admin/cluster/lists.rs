//! The lists of which every node has a part.

use std::cmp::Ordering;

use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::merge::{Cursors, Merge};
use super::request::{ClusterRequest, NoAnswer, PartError, json_of};
use crate::http::admin::operator::Result;
use crate::http::admin::page::{Page, Paging};
use crate::http::admin::{clients, teardowns};
use crate::http::error::ApiError;

/// A route that answers with a [`Page`], whose `start` counts rows.
pub(super) struct List {
    pub path: &'static str,
    /// The order in which each node gives its rows, given the parameter `sort`.
    order: fn(Option<&str>, &Value, &Value) -> Ordering,
    /// Whether a channel's node has all rows of that channel, so that `?channel=` concerns no other node.
    pub owner_has_all: bool,
}

pub(super) const LISTS: &[List] = &[
    List { path: "/v1/clients", order: clients::list::compare_rows, owner_has_all: true },
    List { path: "/v1/sessions", order: by_channel, owner_has_all: true },
    List { path: "/v1/teardowns", order: teardowns::compare_rows, owner_has_all: false },
    List { path: "/v1/actions", order: newest_first, owner_has_all: false },
    List { path: "/v1/services", order: |_, _, _| Ordering::Equal, owner_has_all: false },
];

fn by_channel(_: Option<&str>, one: &Value, other: &Value) -> Ordering {
    one["channel"].as_u64().cmp(&other["channel"].as_u64())
}

fn newest_first(_: Option<&str>, one: &Value, other: &Value) -> Ordering {
    other["at"].as_str().cmp(&one["at"].as_str())
}

/// `channel` is the one that the list is narrowed to, if only its node needs to be asked.
pub(super) async fn aggregate(
    request: &ClusterRequest,
    list: &List,
    channel: Option<String>,
    cursors: &Cursors,
) -> Result<Response> {
    let (members, mut unanswered) = request.nodes()?;
    if let Some(key) = channel.filter(|_| request.parameter("node").is_none()) {
        return of_one_channel(request, &key).await;
    }
    let Query::<Paging>(paging) =
        Query::try_from_uri(request.uri()).map_err(|fault| ApiError::bad_request(fault.body_text()))?;
    let fetch = |place: usize, start: u64, limit: usize| {
        let member = members[place];
        async move {
            let range = [("start", start.to_string()), ("limit", limit.to_string())];
            let mut page = match request.part(member, &range).await {
                Err(error) if error.has_status(StatusCode::MISDIRECTED_REQUEST) => Value::Null,
                page => page?,
            };
            let (total, next) = (page["total"].as_u64().unwrap_or(0), page["next"].as_u64());
            Ok::<_, PartError>(Page {
                items: std::mem::take(rows_of(&mut page, &member.node.name)),
                total,
                next,
            })
        }
    };
    let lasting = request.query.iter().filter(|(name, _)| !["start", "limit"].contains(&name.as_str()));
    let runs = Vec::from_iter(members.iter().map(|member| member.run));
    let key = (request.operator.caller.principal.user(), list.path, Vec::from_iter(lasting), runs);
    let merge = Merge { sources: members.len(), paging, cursors, key: cursors.key(key) };
    let (page, mut failures) =
        merge.run(fetch, |one, other| (list.order)(request.parameter("sort"), one, other)).await;
    // A channel that has been destroyed is known only to the nodes that have rows of it.
    let is_unknown = |(_, error): &(usize, PartError)| error.has_status(StatusCode::NOT_FOUND);
    if failures.len() < members.len() || !failures.iter().all(is_unknown) {
        failures.retain(|failure| !is_unknown(failure));
    }
    for (place, error) in failures {
        match error.classify(members[place]).await {
            Ok(no_answer) => unanswered.push(no_answer),
            Err(refusal) => return Ok(*refusal),
        }
    }
    Ok(with_unanswered(json!(page), unanswered))
}

async fn of_one_channel(request: &ClusterRequest, key: &str) -> Result<Response> {
    let answer = super::at_owner(request, key).await?;
    if !answer.status().is_success() {
        return Ok(answer);
    }
    let mut page = json_of(answer).await.map_err(ApiError::internal)?;
    let view = request.operator.broker.cluster_view().unwrap_or_default();
    let owner = page["items"][0]["channel"].as_u64().and_then(|id| view.owner_of(id.try_into().ok()?));
    rows_of(&mut page, owner.map_or(request.topology.own_name(), |owner| &owner.node.name));
    Ok(with_unanswered(page, Vec::new()))
}

/// A page's rows, each with its node.
fn rows_of<'a>(page: &'a mut Value, node: &str) -> &'a mut Vec<Value> {
    if !page["items"].is_array() {
        *page = json!({ "items": [] });
    }
    let rows = page["items"].as_array_mut().expect("it was made a list");
    for row in rows.iter_mut().filter_map(Value::as_object_mut) {
        row.insert("node".into(), node.into());
    }
    rows
}

pub(super) fn with_unanswered(mut answer: Value, mut unanswered: Vec<NoAnswer>) -> Response {
    unanswered.sort_by(|one, other| one.node.cmp(&other.node));
    answer.as_object_mut().map(|fields| fields.insert("unanswered".into(), json!(unanswered)));
    Json(answer).into_response()
}
