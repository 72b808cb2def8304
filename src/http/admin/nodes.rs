//! The nodes of a cluster, and which of them has a channel.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::operator::{Action, Operator, Resource, Result};
use super::page::{Page, Paging};
use crate::access::{Right, Scope};
use crate::broker::{Broker, Error, Topology};
use crate::http::error::{ApiError, Code};
use crate::http::request::{JsonBody, Path, Query};
use crate::model::Node;
use crate::net::Service;
use crate::store::{CommandError, NodeCommand};

#[derive(Serialize, ToSchema)]
pub(super) struct NodeView {
    name: String,
    /// Whether it is the one that answers.
    this: bool,
    /// `serving`, `draining`, `silent` while it misses renewals of its lease, or `dead` once that is lost.
    state: &'static str,
    /// It hands over its channels and takes no new ones.
    draining: bool,
    channels: usize,
    /// The events that its channels receive and deliver in a second, over about the last minute.
    load: u64,
    /// Where its admin API and console are.
    admin_url: Option<String>,
    /// By connection service.
    addresses: BTreeMap<String, String>,
}

pub(super) fn admin_url(node: &Node) -> Option<String> {
    let url = |scheme, service: Service| Some(format!("{scheme}://{}", node.address(service.name())?));
    url("https", Service::SslAdmin).or_else(|| url("http", Service::Admin))
}

/// The name of the node that answers, in a cluster.
pub(super) fn own_name(broker: &Broker) -> Option<&str> {
    broker.options().membership.as_ref().map(|membership| membership.node.name.as_str())
}

/// For a node that passed a request on, and for an operator while the owner is of an older release.
pub(in crate::http) fn elsewhere(owner: &Node) -> ApiError {
    let url = admin_url(owner);
    let place =
        url.as_ref().map_or("which runs no ADMIN service".to_owned(), |url| format!("so ask at {url}"));
    let message = format!("the channel is served by the node {:?}, {place}", owner.name);
    let mut error = ApiError::new(Code::Elsewhere, message);
    (error.body.node, error.body.admin_url) = (Some(owner.name.clone()), url);
    error
}

impl From<CommandError> for ApiError {
    fn from(refusal: CommandError) -> Self {
        match refusal {
            CommandError::NoSuchNode(_) => Self::not_found(refusal),
            CommandError::Conflict(cause) => Self::new(Code::StateMismatch, cause),
            CommandError::Store(error) => Error::from(error).into(),
        }
    }
}

fn cluster_of(operator: &Operator) -> Result<Topology> {
    operator
        .broker
        .topology()
        .ok_or_else(|| ApiError::bad_request("this service is no cluster, so it has no nodes"))
}

/// The cluster's nodes by name, the dead ones too. A service that is no cluster has none.
#[utoipa::path(get, path = "/v1/nodes", operation_id = "list_nodes", params(Paging),
    responses((status = 200, body = Page<NodeView>)))]
pub(super) async fn list(operator: Operator, Query(paging): Query<Paging>) -> Result<Json<Page<NodeView>>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    let Some(topology) = operator.broker.topology() else { return Ok(Json(paging.of(None, Some))) };
    let nodes = topology.nodes().into_iter().map(|(node, state, member)| NodeView {
        name: node.name.clone(),
        this: topology.is_this(node),
        state: state.name(),
        draining: member.is_some_and(|member| member.draining),
        channels: member.map_or(0, |member| topology.view.owned_by(Some(member.run)).count()),
        load: member.map_or(0, |member| topology.view.load_of(member.run)),
        admin_url: admin_url(node),
        addresses: node.addresses.clone(),
    });
    Ok(Json(paging.of(nodes, Some)))
}

async fn run_command(operator: Operator, node: &str, command: NodeCommand, name: &str) -> Result<StatusCode> {
    let change = async { Ok(cluster_of(&operator)?.command(node, command).await?) };
    operator.change(Action { name, object: Some(node), ..Action::default() }, change).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Has a node hand over its channels, which ends their best-effort state. The list shows when it has none.
#[utoipa::path(post, path = "/v1/nodes/{name}/drain", operation_id = "drain_node", responses((status = 204)))]
pub(super) async fn drain(operator: Operator, Path(node): Path<String>) -> Result<StatusCode> {
    run_command(operator, &node, NodeCommand::Drain, "drain_node").await
}

/// Lets a drained node take channels again.
#[utoipa::path(post, path = "/v1/nodes/{name}/resume", operation_id = "resume_node", responses((status = 204)))]
pub(super) async fn resume(operator: Operator, Path(node): Path<String>) -> Result<StatusCode> {
    run_command(operator, &node, NodeCommand::Resume, "resume_node").await
}

/// Takes a dead node off the list.
#[utoipa::path(delete, path = "/v1/nodes/{name}", operation_id = "forget_node", responses((status = 204)))]
pub(super) async fn forget(operator: Operator, Path(node): Path<String>) -> Result<StatusCode> {
    run_command(operator, &node, NodeCommand::Forget, "forget_node").await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Destination {
    node: String,
    /// Moves it even if that ends best-effort clients, events or the channel itself.
    #[serde(default)]
    force: bool,
}

/// Moves a channel to a node, with the channels that share its filters, and pins it there.
#[utoipa::path(put, path = "/v1/channels/{channel}/node", operation_id = "move_channel",
    request_body = Destination, responses((status = 204)))]
pub(super) async fn move_channel(
    resource: Resource,
    JsonBody(to): JsonBody<Destination>,
) -> Result<StatusCode> {
    let change = async {
        // It burdens another node, and may take other channels along.
        resource.operator.check(Right::Administer, Scope::SERVICE)?;
        Ok(cluster_of(&resource.operator)?.move_channel(&resource.channel, &to.node, to.force).await?)
    };
    resource.change("move_channel", &to.node, change).await.map(|()| StatusCode::NO_CONTENT)
}

/// Lets a channel be moved again to even out the load.
#[utoipa::path(delete, path = "/v1/channels/{channel}/node", operation_id = "unpin_channel",
    responses((status = 204)))]
pub(super) async fn unpin(resource: Resource) -> Result<StatusCode> {
    let change = async {
        resource.operator.check(Right::Administer, Scope::SERVICE)?;
        Ok(cluster_of(&resource.operator)?.pin(resource.channel.id(), None).await?)
    };
    resource.change("unpin_channel", "", change).await.map(|()| StatusCode::NO_CONTENT)
}
