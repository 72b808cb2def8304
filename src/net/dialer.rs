//! Connections that the service itself opens, to addresses that clients gave it.

use std::io;
use std::sync::Arc;

use tokio::net::{TcpStream, lookup_host};

use super::tls::ClientTls;
use super::{Renewable, Stream};
use crate::access::Access;

/// Applies the call-back allow list and the service's TLS identity. The default has neither.
#[derive(Clone, Default)]
pub(crate) struct Dialer {
    access: Access,
    tls: Option<Arc<Renewable<ClientTls>>>,
}

impl Dialer {
    pub fn new(access: Access, tls: Option<Renewable<ClientTls>>) -> Self {
        Self { access, tls: tls.map(Arc::new) }
    }

    /// Fails with `PermissionDenied` if the allow list forbids the address. The caller sets the deadline.
    pub async fn connect(&self, host: &str, port: u16, use_tls: bool) -> io::Result<Stream> {
        let no_tls =
            || io::Error::new(io::ErrorKind::Unsupported, "the peer needs TLS, and tls.ca is not set");
        let tls =
            use_tls.then(|| self.tls.as_ref().map(|tls| tls.current()).ok_or_else(no_tls)).transpose()?;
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
        Stream::outbound(TcpStream::connect(&addresses[..]).await?, host, tls.as_ref()).await
    }
}
