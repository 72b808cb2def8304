//! Reading certificates, and the calling side of TLS.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;

use super::Stream;

/// Whom a caller trusts, and how it proves who it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TlsOptions {
    /// A PEM file of authorities. Without it the system's are trusted.
    pub ca: Option<PathBuf>,
    /// PEM files of a certificate chain and its key, which may be the same file.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Accepts any certificate that `ca` signed. ORBs' certificates rarely name the host in their references.
    pub ignore_host_name: bool,
}

/// Ready to make TLS connections. Cheap to clone.
#[derive(Clone)]
pub(crate) struct ClientTls(TlsConnector);

impl ClientTls {
    /// Reads the files. An error names the file and what is wrong with it.
    pub fn new(options: &TlsOptions) -> io::Result<Self> {
        let roots = options.ca.as_deref().map_or_else(|| Ok(system_authorities()), authorities)?;
        Self::trusting(roots, options)
    }

    /// Trusts the system's authorities, and those in a file too.
    #[cfg(feature = "server")]
    pub fn for_the_web(ca: Option<&Path>) -> io::Result<Self> {
        let mut roots = system_authorities();
        roots.extend(ca.map(authorities).transpose()?.into_iter().flat_map(|own| own.roots));
        Self::trusting(roots, &TlsOptions::default())
    }

    fn trusting(roots: RootCertStore, options: &TlsOptions) -> io::Result<Self> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        let builder = if options.ignore_host_name && options.ca.is_some() {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyHost(roots, provider())))
        } else {
            builder.with_root_certificates(roots)
        };
        let config = match &options.identity {
            Some((chain, key)) => builder
                .with_client_auth_cert(certificates(chain)?, private_key(key)?)
                .map_err(|error| unusable(chain, error))?,
            None => builder.with_no_client_auth(),
        };
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn handshake(&self, host: &str, stream: Stream) -> io::Result<Stream> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Stream::layered(self.0.connect(name, stream).await?))
    }
}

/// rustls recommends aws-lc-rs, whose gain here would be post-quantum key exchange. It has some ten times as many
/// C and assembly files to compile, for every program that uses the client too. No public type names the
/// provider, so any release may change it.
#[expect(deprecated, reason = "ring is deprecated only for having no post-quantum algorithms")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn certificates(file: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read_pem(file)?).collect();
    match chain.map_err(|error| unusable(file, error))? {
        chain if chain.is_empty() => Err(unusable(file, "it holds no PEM certificate")),
        chain => Ok(chain),
    }
}

pub(crate) fn private_key(file: &Path) -> io::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&read_pem(file)?)
        .map_err(|_| unusable(file, "it holds no unencrypted PEM private key"))
}

pub(crate) fn authorities(file: &Path) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(file)? {
        roots.add(certificate).map_err(|error| unusable(file, error))?;
    }
    Ok(roots)
}

pub(crate) fn unusable(file: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("cannot use {}: {cause}", file.display()))
}

fn read_pem(file: &Path) -> io::Result<Vec<u8>> {
    let bytes = std::fs::read(file).map_err(|error| unusable(file, error))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

pub(crate) fn system_authorities() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

/// Checks everything about a server's certificate except the names in it.
#[derive(Debug)]
struct AnyHost(RootCertStore, Arc<CryptoProvider>);

impl ServerCertVerifier for AnyHost {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let leaf = ParsedCertificate::try_from(leaf)?;
        let algorithms = self.1.signature_verification_algorithms.all;
        rustls::client::verify_server_cert_signed_by_trust_anchor(
            &leaf,
            &self.0,
            intermediates,
            now,
            algorithms,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signature, &self.1.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signature, &self.1.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.signature_verification_algorithms.supported_schemes()
    }
}
