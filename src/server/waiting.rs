//! Answers for a node that is still waiting for its database: alive, but not ready.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::endpoint::Bound;
use crate::access::{Access, Origin};
use crate::http::{Http, admin};
use crate::net::{Connection, FrontEnd, Stream};

/// In a start that takes no longer than this, clients wait in the backlog.
const PROMPT_START: Duration = Duration::from_secs(1);
const MAX_PROBES: usize = 64;
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// The wait for a descriptor to come free.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Closes clients' connections, so that they try another node, and serves the probes of the ADMIN services.
pub(super) async fn serve_probes(services: &[Bound], access: &Access) -> Infallible {
    sleep(PROMPT_START).await;
    let probes = Http::new(admin::starting_router(), None);
    join_all(services.iter().map(|bound| answer(bound, &probes, access))).await;
    std::future::pending().await
}

async fn answer(bound: &Bound, probes: &Http, access: &Access) -> Option<()> {
    let socket = TcpListener::from_std(bound.socket.try_clone().ok()?).ok()?;
    let serve = |accepted| async move {
        match accepted {
            Ok((tcp, peer)) => drop(timeout(PROBE_TIMEOUT, probe(bound, probes, access, tcp, peer)).await),
            Err(_) => sleep(ACCEPT_BACKOFF).await,
        }
    };
    stream::poll_fn(|context| socket.poll_accept(context).map(Some))
        .for_each_concurrent(MAX_PROBES, serve)
        .await;
    Some(())
}

async fn probe(bound: &Bound, probes: &Http, access: &Access, tcp: TcpStream, peer: std::net::SocketAddr) {
    let service = bound.endpoint.service;
    let peer = (peer.ip().to_canonical(), peer.port()).into();
    if !service.is_admin() || !access.admits(Origin { service, peer }) {
        return;
    }
    let stream = match &bound.tls {
        Some(tls) => tls.accept(tcp).await.map(|(stream, _)| stream),
        None => Ok(Stream::Tcp(tcp)),
    };
    let connection = Connection {
        service,
        peer,
        local: bound.endpoint.bound,
        certificate: None,
        ping_interval: None,
        request_timeout: PROBE_TIMEOUT,
        max_message_bytes: 0,
        shutdown: CancellationToken::new(),
        access: access.clone(),
        channel: None,
    };
    if let Ok(stream) = stream {
        probes.serve(stream, connection).await;
    }
}
