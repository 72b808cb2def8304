//! Makes any node's admin API that of the whole cluster. The handlers know only their own node.
//!
//! A request under `/v1/channels/{channel}` goes to that channel's node. The routes in [`lists::LISTS`] are
//! asked of every node and merged. The few others that concern all nodes are in [`totals`].

mod description;
mod lists;
mod merge;
mod request;
mod totals;

use std::time::Duration;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, sleep};

pub(super) use self::description::Aggregation;
pub(super) use self::merge::Cursors;
use self::request::{ClusterRequest, NoAnswer};
use super::Admin;
use super::operator::{Operator, Result};
use crate::access::{Right, Scope};
use crate::broker::{Broker, Channel, Error};
use crate::http::error::ApiError;
use crate::http::request::Query;

/// How long a request goes on looking for a channel whose node has just failed or handed it over.
const RETRY_FOR: Duration = Duration::from_secs(10);
const RETRY_EVERY: Duration = Duration::from_millis(200);

pub(super) async fn route(State(admin): State<Admin>, request: Request, next: Next) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let Query(query) = Query::<Vec<(String, String)>>::from_request_parts(&mut head, &admin).await?;
    let Some(topology) = admin.broker.topology() else {
        if query.iter().any(|(name, _)| name == "node") {
            return Err(ApiError::bad_request(
                "this service is no cluster, so it has no nodes to choose from",
            ));
        }
        return Ok(next.run(Request::from_parts(head, body)).await);
    };
    let operator = Operator::from_request_parts(&mut head, &admin).await?;
    let (method, path) = (head.method.clone(), head.uri.path().to_owned());
    let list = lists::LISTS.iter().find(|list| method == Method::GET && list.path == path);
    let in_path = path.strip_prefix("/v1/channels/").and_then(|rest| rest.split('/').next());
    let in_query =
        query.iter().find(|(name, _)| name == "channel" && list.is_some_and(|list| list.owner_has_all));
    let channel = in_path.map(|key| percent_decode_str(key).decode_utf8_lossy().into_owned());
    let channel = channel.or(in_query.map(|(_, key)| key.clone()));

    // A caller without the right is refused here, and another node has chosen this one already.
    let may_observe =
        |key: &str| operator.allows(Right::Observe, Scope::channel(&admin.broker.label_for(key)));
    let is_refused = channel.as_deref().is_some_and(|key| !may_observe(key));
    if is_refused || operator.caller.connection.access.is_delegated() {
        if let Some(key) = channel.filter(|_| !is_refused) {
            locate(&admin.broker, &key).await.ok();
        }
        return Ok(next.run(Request::from_parts(head, body)).await);
    }
    let request = ClusterRequest::new(operator, topology, (head, body), query, next).await?;
    match (list, channel, method, path.as_str()) {
        (Some(list), channel, ..) => lists::aggregate(&request, list, channel, &admin.cursors).await,
        (_, Some(key), ..) => at_owner(&request, &key).await,
        (.., Method::GET, "/v1/status") => totals::status(&request).await,
        (.., Method::GET, "/v1/channels") => totals::channels(&request).await,
        (.., Method::POST, "/v1/channels") => at_least_loaded(&request).await,
        (.., Method::POST, "/v1/reload") => totals::reload(&request).await,
        _ => Ok(request.ask_here(&[]).await),
    }
}

/// Waits while the channel is between owners. A number is an id first, as for [`Operator::channel`].
async fn locate(broker: &Broker, key: &str) -> std::result::Result<Channel, Error> {
    if !broker.topology().is_some_and(|topology| topology.has_lease()) {
        return Err(Error::Moving);
    }
    if let Ok(id) = key.parse() {
        match broker.locate(id).await {
            Err(Error::NoSuchChannel(_)) => {}
            found => return found,
        }
    }
    broker.locate_named(key).await
}

async fn at_owner(request: &ClusterRequest, key: &str) -> Result<Response> {
    let (broker, deadline) = (&request.operator.broker, Instant::now() + RETRY_FOR);
    loop {
        let owner = match locate(broker, key).await {
            Err(Error::Elsewhere(node)) => {
                broker.cluster_view().and_then(|view| view.member(&node.name).cloned())
            }
            Err(Error::Moving) => return Err(Error::Moving.into()),
            _ => None,
        };
        let answer = match &owner {
            // A node of an older release takes no calls, so the answer says where it is.
            Some(owner) if owner.certificate.is_none() => return Ok(request.ask_here(&[]).await),
            Some(owner) => request.ask(owner, &[]).await,
            None => Ok(request.ask_here(&[]).await),
        };
        // In these two cases nothing has been done yet.
        let error = match answer {
            Ok(answer) if answer.status() == StatusCode::MISDIRECTED_REQUEST => Error::Moving.into(),
            Err(no_answer @ NoAnswer { was_asked: false, .. }) => no_answer.into(),
            answer => return Ok(answer?),
        };
        if Instant::now() >= deadline {
            return Err(error);
        }
        sleep(RETRY_EVERY).await;
    }
}

/// A new channel is made where there is the least to do, or else here.
async fn at_least_loaded(request: &ClusterRequest) -> Result<Response> {
    if let Err(Error::Elsewhere(node)) = request.operator.broker.place_channel()
        && let Some(member) = request.topology.view.member(&node.name)
    {
        match request.ask(member, &[]).await {
            Err(NoAnswer { was_asked: false, .. }) => {}
            // So that this node lists the channel at once, and counts it when it places the next.
            answer => return request.topology.change(|_| async { Ok(answer?) }).await,
        }
    }
    request.topology.change(|_| async { Ok(request.ask_here(&[]).await) }).await
}
