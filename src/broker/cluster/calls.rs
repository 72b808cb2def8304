//! Connections between nodes, which need no port and no key of their own.
//!
//! Each run of a node makes a key, and lists its certificate in the directory. A caller connects to any
//! service of the other node and sends [`NODE_CALL`]. Then both prove themselves in TLS. The called node says
//! whether it holds its lease, and the caller says which operator it speaks for.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::pki_types::ServerName;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::access::Delegation;
use crate::broker::Broker;
use crate::net::tls::provider;
use crate::net::{HostPort, Service, Stream};
use crate::store::Member;

/// The first byte of a node's call. No client's protocol begins with it.
pub(crate) const NODE_CALL: u8 = 0xc7;
/// Every node's certificate has this name, since the caller trusts just the one that it expects.
const HOST: &str = "node.invalid";
const CALL_TIMEOUT: Duration = Duration::from_secs(4);
/// How long one address is waited for before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(500);
const MAX_DELEGATION_BYTES: u32 = 16 << 20;

pub(super) struct NodeKey {
    pub certificate: Vec<u8>,
    signer: Arc<SingleCertAndKey>,
}

impl NodeKey {
    pub fn generate(node: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let (key, mut fields) = (KeyPair::generate()?, CertificateParams::new([HOST.to_owned()])?);
        fields.distinguished_name.push(DnType::CommonName, node);
        let certificate = fields.self_signed(&key)?.der().clone();
        let signer =
            CertifiedKey::from_der(vec![certificate.clone()], key.serialize_der().try_into()?, &provider())?;
        Ok(Self { certificate: certificate.to_vec(), signer: Arc::new(signer.into()) })
    }

    async fn call(&self, mut stream: Stream, callee: &Member) -> io::Result<Stream> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?
            .with_root_certificates(trusting([callee]))
            .with_client_cert_resolver(self.signer.clone());
        stream.write_u8(NODE_CALL).await?;
        let host = ServerName::try_from(HOST).map_err(io::Error::other)?;
        Ok(Stream::layered(TlsConnector::from(Arc::new(config)).connect(host, stream).await?))
    }

    async fn answer(&self, mut stream: Stream, callers: &[Member]) -> io::Result<Stream> {
        let verifier = WebPkiClientVerifier::builder_with_provider(trusting(callers).into(), provider());
        let config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?
            .with_client_cert_verifier(verifier.clear_root_hint_subjects().build().map_err(io::Error::other)?)
            .with_cert_resolver(self.signer.clone());
        stream.read_u8().await?;
        Ok(Stream::layered(TlsAcceptor::from(Arc::new(config)).accept(stream).await?))
    }
}

fn trusting<'a>(members: impl IntoIterator<Item = &'a Member>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        members.into_iter().filter_map(|one| Some(one.certificate.as_deref()?.into())),
    );
    roots
}

/// A connection to another node, which has proved who it is.
pub(crate) struct NodeCall {
    stream: Stream,
    pub(super) has_lease: bool,
}

impl NodeCall {
    /// What follows is as on a connection of that operator to the node's admin API.
    pub async fn on_behalf_of(mut self, delegation: &Delegation) -> io::Result<Stream> {
        let text = serde_json::to_vec(delegation)?;
        self.stream.write_all(&[&(text.len() as u32).to_be_bytes(), &text[..]].concat()).await?;
        Ok(self.stream)
    }
}

/// An address on loopback comes last, since it is most likely another machine's.
fn addresses_of(member: &Member) -> Vec<HostPort> {
    let services = Service::ALL.into_iter().filter(|&service| service != Service::PortMapper);
    let mut known: Vec<(_, HostPort)> = services
        .filter_map(|service| Some((service, member.node.address(service.name())?.parse().ok()?)))
        .collect();
    let is_local = |host: &str| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    known.sort_by_key(|(service, address)| (is_local(&address.host), !service.is_admin()));
    known.into_iter().map(|(_, address)| address).collect()
}

impl Broker {
    pub async fn call_node(&self, member: &Member) -> io::Result<NodeCall> {
        let cluster = self.0.cluster.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        if member.certificate.is_none() {
            return Err(io::Error::other("it runs an older release, which other nodes cannot call"));
        }
        let attempt = |address: HostPort| async move {
            let call = async {
                let stream = Stream::connect(&address.host, address.port.unwrap_or(0), None).await?;
                let mut stream = cluster.key.call(stream, member).await?;
                io::Result::Ok(NodeCall { has_lease: stream.read_u8().await? != 0, stream })
            };
            call.await.map_err(|cause| io::Error::new(cause.kind(), format!("{address}: {cause}")))
        };
        let race = async {
            let (mut untried, mut attempts) = (addresses_of(member).into_iter(), FuturesUnordered::new());
            let mut first_failure = None;
            loop {
                attempts.extend(untried.next().map(&attempt));
                match timeout(HEAD_START, attempts.next()).await {
                    Ok(Some(Ok(call))) => return Ok(call),
                    Ok(Some(Err(cause))) => first_failure = first_failure.or(Some(cause)),
                    Ok(None) => {
                        return Err(first_failure.unwrap_or_else(|| io::Error::other("it has no address")));
                    }
                    Err(_) => {}
                }
            }
        };
        timeout(CALL_TIMEOUT, race)
            .await
            .unwrap_or_else(|_| Err(io::Error::other("it gives no sign of life")))
    }

    /// Takes a connection that begins with [`NODE_CALL`]. The caller sets the deadline.
    pub async fn answer_node(&self, stream: Stream) -> io::Result<(Stream, Delegation)> {
        let cluster = self.0.cluster.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let mut stream = cluster.key.answer(stream, &cluster.view().members).await?;
        stream.write_u8(self.has_lease().into()).await?;
        stream.flush().await?;
        let (length, mut text) = (stream.read_u32().await?, Vec::new());
        (&mut stream).take(length.min(MAX_DELEGATION_BYTES).into()).read_to_end(&mut text).await?;
        Ok((stream, serde_json::from_slice(&text)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Node;
    use crate::store::Run;

    fn listed(key: &NodeKey) -> Member {
        let node = Arc::new(Node { name: String::new(), addresses: Default::default() });
        Member { run: Run::random(), node, draining: false, certificate: Some(key.certificate.clone()) }
    }

    #[tokio::test]
    async fn each_side_accepts_only_the_key_that_the_directory_lists() {
        let [north, south, impostor] =
            ["north", "south", "north"].map(|name| NodeKey::generate(name).unwrap());
        let members = [listed(&north), listed(&south)];
        let connects = async |caller: &NodeKey, callee: &NodeKey, meant: usize| {
            let (near, far) = tokio::io::duplex(1 << 16);
            let (called, answered) = tokio::join!(
                caller.call(Stream::layered(near), &members[meant]),
                callee.answer(Stream::layered(far), &members)
            );
            called.is_ok() && answered.is_ok()
        };
        assert!(connects(&north, &south, 1).await);
        assert!(!connects(&impostor, &south, 1).await);
        assert!(!connects(&south, &impostor, 0).await);
        assert!(!connects(&north, &north, 1).await);
    }
}
