//! The accepting side of TLS, and the identity that the service calls its peers with.

use std::io;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::Error;
use super::config::{ClientCertificates, Config, ServiceTable, TlsTable};
use crate::net::tls::{ClientTls, TlsOptions, authorities, certificates, private_key, provider, unusable};
use crate::net::{Renewable, Service, Stream};

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

pub(super) struct ServerTls(Renewable<TlsAcceptor>);

impl ServerTls {
    /// `None` for a service without TLS.
    pub fn new(service: Service, table: &ServiceTable, tls: &TlsTable) -> io::Result<Option<Self>> {
        let Some((chain, key)) = tls.identity().filter(|_| service.uses_tls()) else { return Ok(None) };
        let mode =
            table.client_certificates.as_ref().map_or(ClientCertificates::Optional, |mode| *mode.get_ref());
        let ca = tls.ca_file.clone().filter(|_| mode != ClientCertificates::Off);
        let load = move || {
            let verifier = match &ca {
                Some(ca) => {
                    let verifier =
                        WebPkiClientVerifier::builder_with_provider(authorities(ca)?.into(), provider());
                    let optional = mode == ClientCertificates::Optional;
                    let verifier = if optional { verifier.allow_unauthenticated() } else { verifier };
                    verifier.build().map_err(|error| unusable(ca, error))?
                }
                None => WebPkiClientVerifier::no_client_auth(),
            };
            let config = ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .map_err(io::Error::other)?
                .with_client_cert_verifier(verifier)
                .with_single_cert(certificates(&chain)?, private_key(&key)?)
                .map_err(|error| unusable(&chain, error))?;
            Ok(Arc::new(config).into())
        };
        Ok(Some(Self(Renewable::new(tls.files(), load)?)))
    }

    /// Also returns the name in the client's certificate, if it showed one.
    pub async fn accept(&self, tcp: TcpStream) -> io::Result<(Stream, Option<String>)> {
        let stream = self.0.current().accept(tcp).await?;
        let name = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).and_then(holder);
        Ok((Stream::layered(stream), name))
    }
}

/// Peers are called over TLS only if there is an authority to check them against.
pub(super) fn outbound(tls: &TlsTable) -> io::Result<Option<Renewable<ClientTls>>> {
    let options = TlsOptions {
        ca: tls.ca_file.clone(),
        identity: tls.identity(),
        ignore_host_name: !tls.check_callback_host,
    };
    tls.ca_file.is_some().then(|| Renewable::new(tls.files(), move || ClientTls::new(&options))).transpose()
}

/// The subject's common name, or else its first DNS name or URI.
fn holder(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    let alternative = || certificate.valid_dns_names().chain(certificate.valid_uri_names()).next();
    common_name(certificate.subject()).or_else(|| alternative().map(str::to_owned))
}

fn common_name(subject: &[u8]) -> Option<String> {
    let mut found = None;
    let subject =
        yasna::construct_der(|writer| writer.write_sequence(|writer| writer.next().write_der(subject)));
    let mut attribute = |reader: yasna::BERReader<'_, '_>| {
        reader.read_sequence(|reader| {
            let (kind, value) = (reader.next().read_oid()?, reader.next().read_tagged_der()?);
            if kind.components()[..] == COMMON_NAME {
                found = String::from_utf8(value.value().to_vec()).ok();
            }
            Ok(())
        })
    };
    yasna::parse_ber(&subject, |reader| reader.read_sequence_of(|reader| reader.read_set_of(&mut attribute)))
        .ok()?;
    found
}

/// Reads every file that a start would.
pub(crate) fn check_certificates(config: &Config) -> Result<(), Error> {
    for (service, table) in config.enabled() {
        ServerTls::new(service, &table, &config.tls).map_err(Error::config)?;
    }
    outbound(&config.tls).map(drop).map_err(Error::config)
}
