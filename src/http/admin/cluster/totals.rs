//! The requests that concern every node and are no merged lists: the status, the channels, and a reload.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::lists::with_unanswered;
use super::request::{ClusterRequest, NoAnswer, PartError, json_of, message_of};
use crate::access::{Right, Scope};
use crate::http::admin::operator::Result;
use crate::http::error::{ApiError, Code};
use crate::store::Member;

/// What the status says of each node that answers.
#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct NodeStatus {
    node: String,
    version: String,
    uptime_seconds: f64,
    channels: u64,
    memory_bytes: u64,
    max_memory_bytes: u64,
    store_failure: Option<String>,
}

type Parts<'a> = std::result::Result<Vec<(&'a Member, Value)>, Box<Response>>;

/// Asks all at once. Those that do not answer are added to `unanswered`.
async fn parts<'a>(
    request: &ClusterRequest,
    members: Vec<&'a Member>,
    unanswered: &mut Vec<NoAnswer>,
) -> Parts<'a> {
    let answers = join_all(Vec::from_iter(members.iter().map(|member| request.part(member, &[])))).await;
    let mut parts = Vec::new();
    for (member, answer) in members.into_iter().zip(answers) {
        match answer {
            Ok(part) => parts.push((member, part)),
            Err(error) => unanswered.push(error.classify(member).await?),
        }
    }
    Ok(parts)
}

pub(super) async fn status(request: &ClusterRequest) -> Result<Response> {
    let (members, mut unanswered) = request.nodes()?;
    let mut parts = match parts(request, members, &mut unanswered).await {
        Ok(parts) => parts,
        Err(refusal) => return Ok(*refusal),
    };
    let nodes: Vec<_> = parts.iter().filter_map(|(_, part)| NodeStatus::deserialize(part).ok()).collect();
    // What cannot be added up is this node's own.
    parts.sort_by_key(|(member, _)| !request.topology.is_this(&member.node));
    let Some(mut whole) = parts.into_iter().map(|(_, part)| part).reduce(|whole, part| sum("", whole, part))
    else {
        return Err(unanswered
            .pop()
            .map_or_else(|| ApiError::internal("the cluster has no node"), Into::into));
    };
    let failing =
        nodes.iter().filter_map(|one| Some(format!("{}: {}", one.node, one.store_failure.as_ref()?)));
    whole["store_failure"] = json!(Some(Vec::from_iter(failing).join("; ")).filter(|text| !text.is_empty()));
    whole["nodes"] = json!(nodes);
    Ok(with_unanswered(whole, unanswered))
}

/// Counts are added, lists joined, and of ages the greatest is taken.
fn sum(name: &str, whole: Value, part: Value) -> Value {
    match (whole, part) {
        (Value::Object(mut whole), Value::Object(part)) => {
            for (name, part) in part {
                let field = whole.entry(&name).or_insert(Value::Null);
                *field = sum(&name, field.take(), part);
            }
            whole.into()
        }
        (Value::Array(whole), Value::Array(part)) => [whole, part].concat().into(),
        (whole, part) if name.ends_with("_age_seconds") && part.as_f64() > whole.as_f64() => part,
        (Value::Null, part) => part,
        (whole, part) => whole.as_u64().zip(part.as_u64()).map_or(whole, |(a, b)| a.saturating_add(b).into()),
    }
}

/// Every node lists all channels, but has figures only for its own.
pub(super) async fn channels(request: &ClusterRequest) -> Result<Response> {
    let here = request.ask_here(&[]).await;
    if !here.status().is_success() {
        return Ok(here);
    }
    let mut page = json_of(here).await.map_err(ApiError::internal)?;
    let mut rows = page["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
    let (mut members, mut unanswered) = request.nodes()?;
    members.retain(|one| {
        !request.topology.is_this(&one.node) && rows.iter().any(|row| row["node"] == one.node.name)
    });
    let parts = match parts(request, members, &mut unanswered).await {
        Ok(parts) => parts,
        Err(refusal) => return Ok(*refusal),
    };
    for (_, mut part) in parts {
        let theirs = part["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        for full in theirs.into_iter().filter(|row| row.get("events").is_some()) {
            if let Ok(at) = rows.binary_search_by_key(&full["id"].as_u64(), |row| row["id"].as_u64()) {
                let url = rows[at]["admin_url"].take();
                rows[at] = full;
                rows[at]["admin_url"] = url;
            }
        }
    }
    page["items"] = rows.into();
    Ok(with_unanswered(page, unanswered))
}

/// Each node reads its own file. A dead one will do so when it starts.
pub(super) async fn reload(request: &ClusterRequest) -> Result<Response> {
    request.operator.check(Right::Administer, Scope::SERVICE)?;
    let (mut members, _) = request.nodes()?;
    // This node comes last, since its new rules may take away the right that the others are shown.
    let own = Vec::from_iter(members.extract_if(.., |member| request.topology.is_this(&member.node)));
    let (mut code, mut causes) = (Code::NodeSilent, Vec::new());
    for members in [members, own] {
        let answers = join_all(Vec::from_iter(members.iter().map(|member| request.part(member, &[])))).await;
        for (member, answer) in members.into_iter().zip(answers) {
            let cause = match answer {
                Ok(_) => continue,
                Err(PartError::Silent(no_answer)) => format!("it does not answer: {}", no_answer.cause),
                Err(PartError::Refused(refusal)) => {
                    code = Code::BadConfiguration;
                    message_of(*refusal).await
                }
            };
            causes.push(format!("the node {:?} keeps its old rules: {cause}", member.node.name));
        }
    }
    if causes.is_empty() {
        Ok(StatusCode::NO_CONTENT.into_response())
    } else {
        Err(ApiError::new(code, causes.join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_added_and_the_rest_is_the_first_nodes() {
        let status = |node, up, age: Option<f64>, teardowns: Value| {
            json!({"node": node, "uptime_seconds": up, "oldest_event_age_seconds": age, "backlog": 2,
                "disk_shortages": [node], "teardowns": teardowns})
        };
        let parts = [
            status("a", 5.0, None, json!({"operator": 1})),
            status("b", 9.0, Some(7.5), json!({"operator": 2, "inactivity": 4})),
            status("c", 1.0, Some(3.0), json!({})),
        ];
        assert_eq!(
            parts.into_iter().reduce(|whole, part| sum("", whole, part)).unwrap(),
            json!({"node": "a", "uptime_seconds": 5.0, "oldest_event_age_seconds": 7.5, "backlog": 6,
                "disk_shortages": ["a", "b", "c"], "teardowns": {"operator": 3, "inactivity": 4}})
        );
    }
}
