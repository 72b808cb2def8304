//! What all outgoing calls share: the pools, and the connections that peers have offered for callbacks.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::link::Link;
use super::pool::{Endpoint, Pool};
use super::remote::Remote;
use crate::cdr::Reader;
use crate::model::{Encoding, ObjectRef};
use crate::net::{Dialer, Stream};
use crate::orb::profile::read_address;

/// How many addresses one bidirectional connection may stand for.
const MAX_LISTEN_POINTS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
    pub tls: bool,
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(out, "[{host}]:{port}") } else { write!(out, "{host}:{port}") }
    }
}

/// Opens every outgoing connection. Tests put pipes in place of the network.
#[async_trait]
pub(crate) trait Dial: Send + Sync {
    async fn dial(&self, address: &Address) -> io::Result<Stream>;

    /// Whether it has the authorities by which to check a peer over TLS.
    fn has_tls(&self) -> bool {
        false
    }
}

#[async_trait]
impl Dial for Dialer {
    async fn dial(&self, address: &Address) -> io::Result<Stream> {
        self.connect(&address.host, address.port, address.tls).await
    }

    fn has_tls(&self) -> bool {
        self.has_tls()
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    pub(super) shared: Arc<Shared>,
    /// Whether the connections that it is offered for callbacks have TLS.
    adopts_tls: bool,
}

pub(super) struct Shared {
    pub dialer: Box<dyn Dial>,
    pub max_message_bytes: usize,
    pub pools: Mutex<HashMap<Endpoint, Weak<Pool>>>,
}

impl Client {
    pub fn new(dialer: impl Dial + 'static, max_message_bytes: usize) -> Self {
        let shared = Shared { dialer: Box::new(dialer), max_message_bytes, pools: Mutex::default() };
        Self { shared: Arc::new(shared), adopts_tls: false }
    }

    /// The same client, for taking up the offer of a connection that has TLS or has not.
    pub fn adopting(&self, tls: bool) -> Self {
        Self { shared: self.shared.clone(), adopts_tls: tls }
    }

    /// Nothing is sent before the first call.
    pub fn remote(&self, reference: ObjectRef) -> Remote {
        Remote::new(self.clone(), reference)
    }

    pub(super) fn pool(&self, endpoint: Endpoint) -> Arc<Pool> {
        let mut pools = self.shared.pools.lock();
        pools.get(&endpoint).and_then(Weak::upgrade).unwrap_or_else(|| {
            let pool = Arc::new(Pool::new(self.clone(), endpoint.clone()));
            pools.insert(endpoint, Arc::downgrade(&pool));
            pool
        })
    }

    /// Sends later calls for the encoded addresses over `link`. The latest claim to an address wins.
    pub(in crate::orb) fn adopt(&self, listen_points: &[u8], link: &Arc<Link>) {
        let points = Reader::encapsulated(listen_points, Encoding::NATIVE)
            .and_then(|mut points| points.sequence(6, read_address));
        for (host, port) in points.unwrap_or_default().into_iter().take(MAX_LISTEN_POINTS) {
            // The offer does not say which of the two a port is for. A plain connection must not stand for TLS.
            for tls in [false, true].into_iter().filter(|&tls| self.adopts_tls || !tls) {
                let pool = self.pool(Endpoint::callbacks(Address { host: host.clone(), port, tls }));
                if link.keep(&pool, 2 * MAX_LISTEN_POINTS) {
                    pool.offer(link);
                }
            }
        }
    }
}
