//! The nodes of a cluster. Each node's admin API answers for the channels that it owns.

use std::collections::BTreeMap;

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::operator::{Operator, Result};
use super::page::{Page, Paging};
use crate::access::{Right, Scope};
use crate::broker::Broker;
use crate::http::error::{ApiError, Code};
use crate::http::request::Query;
use crate::model::Node;
use crate::net::Service;

#[derive(Serialize, ToSchema)]
pub(super) struct NodeView {
    name: String,
    /// Whether it is the one that answers.
    this: bool,
    /// It hands over its channels and takes no new ones.
    draining: bool,
    channels: usize,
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

/// Not a redirect, since a credential that is good here may not be meant for there.
pub(in crate::http) fn elsewhere(owner: &Node) -> ApiError {
    let url = admin_url(owner);
    let place =
        url.as_ref().map_or("which runs no ADMIN service".to_owned(), |url| format!("so ask at {url}"));
    let message = format!("the channel is served by the node {:?}, {place}", owner.name);
    let mut error = ApiError::new(Code::Elsewhere, message);
    (error.body.node, error.body.admin_url) = (Some(owner.name.clone()), url);
    error
}

/// The cluster's live nodes, by name. A service that is no cluster has none.
#[utoipa::path(get, path = "/v1/nodes", operation_id = "list_nodes", params(Paging),
    responses((status = 200, body = Page<NodeView>)))]
pub(super) async fn list(operator: Operator, Query(paging): Query<Paging>) -> Result<Json<Page<NodeView>>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    let view = operator.broker.cluster_view().unwrap_or_default();
    let nodes = view.members.iter().map(|member| NodeView {
        name: member.node.name.clone(),
        this: own_name(&operator.broker) == Some(&member.node.name),
        draining: member.draining,
        channels: view.owned_by(Some(member.run)).count(),
        admin_url: admin_url(&member.node),
        addresses: member.node.addresses.clone(),
    });
    Ok(Json(paging.of(nodes, Some)))
}
