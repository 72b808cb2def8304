//! Tells clients which port each service has.

use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Endpoint;
use crate::net::port_mapper::PROTOCOL_VERSION;
use crate::net::{Connection, FrontEnd, Service, Stream};

/// Closing with the client's greeting unread would reset the connection, and could cost it the list.
const LINGER: Duration = Duration::from_secs(2);
const MAX_GREETING_BYTES: u64 = 1024;

pub(super) struct PortMapper {
    list: String,
}

impl PortMapper {
    pub fn new(instance: &str, endpoints: &[Endpoint]) -> Self {
        let line = |Endpoint { service, port, .. }: &Endpoint| {
            let protocol = match service {
                Service::Http | Service::Https => service.name(),
                _ if service.uses_tls() => "tls",
                _ => "tcp",
            };
            let kind = match service {
                Service::PortMapper => "PORTMAPPER",
                _ if service.is_admin() => "ADMIN",
                _ => "NORMAL",
            };
            format!("{service} {protocol} {kind} {port}\n")
        };
        let lines: String = endpoints.iter().map(line).collect();
        Self { list: format!("{PROTOCOL_VERSION} {instance} {}\n{lines}.\n", env!("CARGO_PKG_VERSION")) }
    }
}

#[async_trait]
impl FrontEnd for PortMapper {
    async fn serve(&self, mut stream: Stream, _: Connection) {
        let exchange = async {
            stream.write_all(self.list.as_bytes()).await?;
            stream.shutdown().await?;
            stream.take(MAX_GREETING_BYTES).read_to_end(&mut Vec::new()).await
        };
        tokio::time::timeout(LINGER, exchange).await.ok();
    }
}
