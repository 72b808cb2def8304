//! The service's side of a native connection.

mod connection;
mod consuming;
mod failure;
mod frames;
mod greeting;
mod opening;
mod output;
mod publishing;
mod reading;
mod session;
mod settings;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use tracing::debug;

use crate::access::Principal;
use crate::broker::Broker;
use crate::net::{Connection, FrontEnd, Stream};

/// The front end of the `native` and `sslnative` services, and of upgraded HTTP connections.
pub(crate) struct Native {
    broker: Broker,
    instance: u64,
}

/// What all sessions of one connection work with.
struct Peer<'a> {
    native: &'a Native,
    connection: &'a Connection,
    principal: Principal,
    output: output::Output,
    /// Notified whenever bytes have come from the client.
    heard: tokio::sync::Notify,
    /// Nothing is read until earlier requests have been answered, so silence proves nothing.
    paused: AtomicBool,
    /// Cancelled when others need the memory that this client leaves unread.
    cut: tokio_util::sync::CancellationToken,
}

impl Native {
    pub fn new(broker: Broker) -> Self {
        let instance = RandomState::new().hash_one(broker.now().utc);
        Self { broker, instance }
    }
}

#[async_trait]
impl FrontEnd for Native {
    async fn serve(&self, mut stream: Stream, connection: Connection) {
        let served = async {
            let (principal, reader) = greeting::greet(&mut stream, &connection, self.instance).await?;
            let (output, heard, paused, cut) = Default::default();
            let peer = Peer { native: self, connection: &connection, principal, output, heard, paused, cut };
            connection::serve(&peer, stream, reader).await
        };
        if let Err(cause) = served.await {
            debug!(service = %connection.service, peer = %connection.peer, %cause, "native connection ended");
        }
    }
}
