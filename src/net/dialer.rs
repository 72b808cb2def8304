//! Connections that the service itself opens, to addresses that clients gave it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::net::{TcpSocket, TcpStream, lookup_host};

use super::tls::ClientTls;
use super::{Renewable, Reserve, Stream};
use crate::access::Access;

const SHORTAGE_WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Applies the call-back allow list and the service's TLS identity. The default has neither.
#[derive(Clone, Default)]
pub(crate) struct Dialer {
    access: Access,
    tls: Option<Arc<Renewable<ClientTls>>>,
    warned_at: Arc<Mutex<Option<Instant>>>,
    #[cfg(test)]
    simulated: Option<super::simulated::Connect>,
}

impl Dialer {
    pub fn new(access: Access, tls: Option<Renewable<ClientTls>>) -> Self {
        Self { access, tls: tls.map(Arc::new), ..Self::default() }
    }

    #[cfg(test)]
    pub fn simulated(connect: super::simulated::Connect) -> Self {
        Self { simulated: Some(connect), ..Self::default() }
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Fails with `PermissionDenied` if the allow list forbids the address. The caller sets the deadline.
    /// A shortage of descriptors is always `EMFILE` or `ENFILE`, so that it is not blamed on the peer.
    pub async fn connect(&self, host: &str, port: u16, use_tls: bool) -> io::Result<Stream> {
        #[cfg(test)]
        if let Some(connect) = &self.simulated {
            return connect(host, port);
        }
        let no_tls =
            || io::Error::new(io::ErrorKind::Unsupported, "the peer needs TLS, and tls.ca_file is not set");
        let tls =
            use_tls.then(|| self.tls.as_ref().map(|tls| tls.current()).ok_or_else(no_tls)).transpose()?;
        // A resolver that cannot open its files says that the name is unknown.
        drop(self.spare(TcpSocket::new_v4()?)?);
        // The addresses that were checked are the ones that are used, whatever the name resolves to later.
        let mut addresses: Vec<_> = lookup_host((host, port)).await?.collect();
        addresses.retain(|&address| self.access.may_call(host, address));
        if addresses.is_empty() {
            tracing::warn!(host, port, "call refused: the address is not in allow_callbacks");
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "the address is not in allow_callbacks",
            ));
        }
        Stream::outbound(self.first_to_answer(addresses).await?, host, tls.as_ref()).await
    }

    async fn first_to_answer(&self, addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in addresses {
            outcome = match if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() } {
                Ok(socket) => self.spare(socket)?.connect(address).await,
                Err(error) => Err(error),
            };
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// Consumers that hang take a descriptor each, and must not leave the store without one.
    fn spare(&self, socket: TcpSocket) -> io::Result<TcpSocket> {
        let Some(limit) = Reserve::FROM_CALLS.breached_by(&socket) else { return Ok(socket) };
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|time| time.elapsed() >= SHORTAGE_WARNING_INTERVAL) {
            *warned_at = Some(Instant::now());
            tracing::warn!("calls to clients wait: the process is near its limit of {limit} open files");
        }
        Err(Errno::MFILE.into())
    }
}
