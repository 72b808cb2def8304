//! Passes that are kept in a cluster's directory, and so hold on every node.

use std::time::SystemTime;

use super::{Holder, Issued, Kind, MAX_PER_USER, Pass};
use crate::access::Origin;
use crate::access::secret::{TokenHash, new_token};
use crate::broker::{Broker, Error};
use crate::http::admin::operator::Result;
use crate::http::caller::Caller;
use crate::net::Connection;
use crate::store::SharedPass;

/// Tells their tokens from users' own, which need no look at the directory.
const PREFIX: &str = "pass_";

/// `None` without a cluster, and while its database is away. An operator then gets a pass for this node.
pub(super) async fn issue(broker: &Broker, kind: Kind, caller: &Caller) -> Option<Issued> {
    let (topology, token) = (
        broker.topology().filter(|topology| topology.has_lease())?,
        format!("{PREFIX}{}", new_token().ok()?),
    );
    let pass = SharedPass {
        hash: TokenHash::of(&token).to_string(),
        is_ticket: kind == Kind::Ticket,
        user: caller.principal.user()?.into(),
        fingerprint: caller.principal.fingerprint(),
        service: caller.connection.service.name().into(),
        issuer: topology.own_name().into(),
        ends: SystemTime::now() + kind.life(),
    };
    topology.change(|directory| async move { directory.add_pass(&pass, MAX_PER_USER).await }).await.ok()?;
    Some(Issued { token, life_seconds: kind.life().as_secs() })
}

pub(super) async fn present(
    broker: &Broker,
    token: &str,
    connection: &Connection,
    opens_session: bool,
) -> Result<Option<Pass>> {
    let Some(topology) = broker.topology().filter(|_| token.starts_with(PREFIX)) else { return Ok(None) };
    let (hash, Connection { service, peer, access, .. }) = (TokenHash::of(token), connection);
    let (text, now) = (hash.to_string(), SystemTime::now());
    let is_good = |pass: &&SharedPass| {
        pass.hash == text
            && pass.service == service.name()
            && pass.ends > now
            && (opens_session || !pass.is_ticket)
    };
    // Behind a load balancer, it may come here a moment after another node made it.
    if topology.has_lease() && topology.view.passes.iter().all(|pass| pass.hash != text) {
        topology.refresh().await;
    }
    let view = broker.cluster_view().unwrap_or_default();
    let Some(found) = view.passes.iter().find(is_good) else { return Ok(None) };
    let principal =
        access.resume(Origin { service: *service, peer: *peer }, &found.user, &found.fingerprint)?;
    if found.is_ticket && !end(broker, &hash).await? {
        return Ok(None);
    }
    let kind = if found.is_ticket { Kind::Ticket } else { Kind::Session };
    let holder = Holder::Present(principal);
    Ok(Some(Pass { hash, kind, holder, service: *service, ends: tokio::time::Instant::now() }))
}

/// False if there is no such pass, or another node has just ended it.
pub(super) async fn end(broker: &Broker, hash: &TokenHash) -> Result<bool> {
    let hash = hash.to_string();
    let Some(topology) =
        broker.topology().filter(|topology| topology.view.passes.iter().any(|pass| pass.hash == hash))
    else {
        return Ok(false);
    };
    Ok(topology
        .change(|directory| async move { directory.end_pass(&hash).await })
        .await
        .map_err(Error::from)?)
}
