//! Accepts a service's connections, and hands each to its front end on a thread of its pool.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};

use super::config::Config;
use super::endpoint::{Bound, Endpoint};
use super::pool::Pool;
use super::tls::ServerTls;
use crate::access::{Access, Origin};
use crate::broker::{Broker, NODE_CALL};
use crate::http::admin::ServiceStatus;
use crate::net::{Connection, FrontEnd, Reserve, Service, Stream};

/// A flood of refused connections writes one warning in this time.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);
/// The wait for a descriptor to come free.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// What the runtime of a new thread opens.
const DESCRIPTORS_OF_A_THREAD: usize = 4;
/// What the kernel accepts as a keep-alive time.
const KEEPALIVE_RANGE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(32_767));

/// What other nodes call for their operators, and relay their MQTT clients to.
#[derive(Clone)]
pub(super) struct ForNodes {
    pub admin: Arc<dyn FrontEnd>,
    pub mqtt: Arc<dyn FrontEnd>,
}

pub(super) struct Listener {
    pub endpoint: Endpoint,
    pub pool: Pool,
    max_connections: usize,
    connections: TaskTracker,
    refused: AtomicU64,
    warned_at: Mutex<Option<Instant>>,
    tls: Option<ServerTls>,
    front_end: Arc<dyn FrontEnd>,
    /// In a cluster, the other nodes may call these through any service.
    for_nodes: Option<(Broker, ForNodes)>,
    /// What its connections have in common.
    template: Connection,
    cut_off: CancellationToken,
}

impl Listener {
    pub fn start(
        Bound { endpoint, table, socket, tls }: Bound,
        front_end: Arc<dyn FrontEnd>,
        for_nodes: Option<ForNodes>,
        config: &Config,
        access: &Access,
        broker: &Broker,
    ) -> io::Result<Arc<Self>> {
        let (service, socket) = (endpoint.service, TcpListener::from_std(socket)?);
        let shutdown = CancellationToken::new();
        let template = Connection {
            service,
            peer: endpoint.bound,
            local: endpoint.bound,
            certificate: None,
            ping_interval: table.ping_interval(),
            request_timeout: config.request_timeout.or_never(),
            max_message_bytes: config.max_message_size.0,
            shutdown: shutdown.clone(),
            access: access.clone(),
            channel: table.channel.as_ref().map(|name| name.get_ref().as_str().into()),
        };
        let listener = Arc::new(Self {
            endpoint,
            pool: Pool::new(service, table.threads(), broker)?,
            max_connections: table.max_connections(service),
            connections: TaskTracker::new(),
            refused: AtomicU64::new(0),
            warned_at: Mutex::default(),
            tls,
            front_end,
            for_nodes: for_nodes.map(|front_ends| (broker.clone(), front_ends)),
            template,
            cut_off: CancellationToken::new(),
        });
        let accepting = shutdown.run_until_cancelled_owned(listener.clone().accept(socket));
        broker.spawn(async { accepting.await.unwrap_or_default() });
        Ok(listener)
    }

    /// Stops accepting, lets connections finish for a while, and then drops the rest.
    pub async fn drain(&self, patience: Duration) {
        self.template.shutdown.cancel();
        self.connections.close();
        if timeout(patience, self.connections.wait()).await.is_err() {
            warn!(service = %self.endpoint.service, connections = self.connections.len(), "closing connections by force");
            self.cut_off.cancel();
            self.connections.wait().await;
        }
    }

    pub fn status(&self) -> ServiceStatus {
        ServiceStatus {
            name: self.endpoint.service.name().to_owned(),
            address: self.endpoint.bound.to_string(),
            connections: self.connections.len(),
            max_connections: self.max_connections,
            refused: self.refused.load(Ordering::Relaxed),
            thread_model: self.pool.model_name().to_owned(),
            threads: self.pool.size(),
        }
    }

    async fn accept(self: Arc<Self>, socket: TcpListener) {
        loop {
            match socket.accept().await {
                Ok((tcp, peer)) => {
                    let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
                    self.admit(tcp, peer).unwrap_or_else(|reason| self.refuse(peer, &reason));
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if self.may_warn() {
                        warn!(service = %self.endpoint.service, %error, "cannot accept connections");
                    }
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
    }

    fn admit(self: &Arc<Self>, tcp: TcpStream, peer: SocketAddr) -> io::Result<()> {
        if !self.template.access.admits(Origin { service: self.endpoint.service, peer }) {
            return Err(io::Error::other("the address is not in allow_from"));
        }
        if self.connections.len() >= self.max_connections {
            return Err(io::Error::other(format!("max_connections is {}", self.max_connections)));
        }
        let (tcp, listener) = (tcp.into_std()?, self.clone());
        self.check_descriptors(&tcp)?;
        self.pool.run(Box::pin(self.connections.track_future(async move {
            // A token of its own, since each poll locks it.
            listener.cut_off.child_token().run_until_cancelled(listener.serve(tcp, peer)).await;
        })))
    }

    fn check_descriptors(&self, tcp: &std::net::TcpStream) -> io::Result<()> {
        let is_admin = self.endpoint.service.is_admin();
        let reserve = if is_admin { Reserve::FROM_OPERATORS } else { Reserve::FROM_CLIENTS };
        // Copies of the socket show which descriptors its thread would get.
        let for_thread = if matches!(self.pool, Pool::Dedicated(_)) { DESCRIPTORS_OF_A_THREAD } else { 0 };
        let copies = (0..for_thread).map(|_| tcp.try_clone()).collect::<io::Result<Vec<_>>>()?;
        match copies.iter().chain([tcp]).find_map(|socket| reserve.breached_by(socket)) {
            Some(limit) => {
                Err(io::Error::other(format!("the process is near its limit of {limit} open files")))
            }
            None => Ok(()),
        }
    }

    async fn serve(&self, tcp: std::net::TcpStream, peer: SocketAddr) {
        let shutdown = self.template.shutdown.child_token();
        let mut connection = Connection { peer, shutdown, ..self.template.clone() };
        // Boxed, so that the state of a TLS handshake is not part of every connection for life.
        let opening = Box::pin(timeout(connection.request_timeout, self.open(tcp, &mut connection)));
        match self.template.shutdown.run_until_cancelled(opening).await {
            Some(Ok(Ok((stream, front_end)))) => front_end.serve(stream, connection).await,
            Some(Ok(Err(error))) if error.kind() == io::ErrorKind::InvalidData => self.refuse(peer, &error),
            Some(Ok(Err(error))) => debug!(service = %connection.service, %peer, %error, "connection failed"),
            Some(Err(_)) => debug!(service = %connection.service, %peer, "silent connection closed"),
            None => {}
        }
    }

    async fn open(
        &self,
        tcp: std::net::TcpStream,
        connection: &mut Connection,
    ) -> io::Result<(Stream, &dyn FrontEnd)> {
        let tcp = TcpStream::from_std(tcp)?;
        tcp.set_nodelay(true)?;
        connection.local = tcp.local_addr()?;
        // So that a reader which has stopped is noticed before megabytes wait in its socket.
        #[cfg(target_os = "linux")]
        if matches!(connection.service, Service::Http | Service::Https | Service::Mqtt | Service::Mqtts) {
            SockRef::from(&tcp).set_tcp_notsent_lowat(128 << 10)?;
        }
        if let Some(interval) = connection.ping_interval {
            let quiet = interval.clamp(KEEPALIVE_RANGE.0, KEEPALIVE_RANGE.1);
            SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(quiet))?;
        }
        // In every other protocol the client speaks first.
        let mut first = [0];
        if connection.service != Service::PortMapper {
            tcp.peek(&mut first).await?;
        }
        if let (Some((broker, ForNodes { admin, mqtt })), [NODE_CALL]) = (&self.for_nodes, first) {
            let (stream, delegation) = broker.answer_node(Stream::Tcp(tcp)).await?;
            (connection.service, connection.peer) = (delegation.service, delegation.peer);
            connection.certificate = Some(delegation.user.clone());
            connection.access = connection.access.delegated(delegation);
            return Ok((stream, &**if connection.service.is_admin() { admin } else { mqtt }));
        }
        let Some(tls) = &self.tls else { return Ok((Stream::Tcp(tcp), &*self.front_end)) };
        let stream;
        (stream, connection.certificate) = tls.accept(tcp).await?;
        Ok((stream, &*self.front_end))
    }

    fn refuse(&self, peer: SocketAddr, reason: &io::Error) {
        let total = self.refused.fetch_add(1, Ordering::Relaxed) + 1;
        if self.may_warn() {
            warn!(service = %self.endpoint.service, %peer, %reason, total, "connection refused");
        }
    }

    fn may_warn(&self) -> bool {
        let mut warned_at = self.warned_at.lock();
        let due = warned_at.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL);
        if due {
            *warned_at = Some(Instant::now());
        }
        due
    }
}
