//! What a front end is handed for each accepted connection.

use std::net::SocketAddr;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Service, Stream};
use crate::access::{Access, Credential, Denied, Origin, Principal};

/// Speaks one protocol to the clients of one or more services.
#[async_trait]
pub(crate) trait FrontEnd: Send + Sync + 'static {
    /// Serves a connection until it ends. TLS is already negotiated.
    ///
    /// The calling thread may end soon after the connection does. Tasks and sockets that outlive the
    /// connection belong on the broker's runtime.
    async fn serve(&self, stream: Stream, connection: Connection);
}

#[derive(Clone)]
pub(crate) struct Connection {
    pub service: Service,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    /// The name in the client's verified certificate.
    pub certificate: Option<String>,
    /// How long the connection may be quiet before the peer is probed.
    pub ping_interval: Option<Duration>,
    /// How long the peer may take to send its first message, or stall in the middle of one.
    pub request_timeout: Duration,
    pub max_message_bytes: usize,
    /// Cancelled when the service drains: finish what is under way, say goodbye and return.
    pub shutdown: CancellationToken,
    pub access: Access,
    /// The channel of an MQTT client whose user name names none.
    pub channel: Option<std::sync::Arc<str>>,
}

impl Connection {
    /// Finds out who the peer is. Without a credential, its certificate or address may tell.
    pub async fn login(&self, credential: Credential<'_>) -> Result<Principal, Denied> {
        let origin = Origin { service: self.service, peer: self.peer };
        self.access.login(origin, self.certificate.as_deref(), credential).await
    }

    /// A connection from loopback that may do anything.
    #[cfg(any(test, feature = "unstable-fuzzing"))]
    pub fn for_test(service: Service) -> Self {
        let loopback = SocketAddr::from(([127, 0, 0, 1], 1));
        Self {
            service,
            peer: loopback,
            local: loopback,
            certificate: None,
            ping_interval: None,
            request_timeout: Duration::from_secs(30),
            max_message_bytes: 64 << 20,
            shutdown: CancellationToken::new(),
            access: Access::default(),
            channel: None,
        }
    }
}
