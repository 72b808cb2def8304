//! TLS to the database, which accepts the certificates that libpq does.
//!
//! The recipes in PostgreSQL's manual make certificates that the web's rules forbid: of version 1, with the
//! host only in the common name, or an authority's own as the server's.

mod certificate;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    SupportedProtocolVersion,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::certificate::Certificate;
use crate::net::tls::{authorities, certificates, private_key, provider, system_authorities, unusable};

pub(super) struct TlsSettings {
    pub trust: Trust,
    /// PEM files of a certificate chain and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub versions: Vec<&'static SupportedProtocolVersion>,
    pub send_host_name: bool,
}

/// Whose certificates are accepted.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Trust {
    Anyone,
    /// The system's authorities, by the web's rules.
    System,
    File {
        file: PathBuf,
        check_host: bool,
    },
}

impl TlsSettings {
    /// Reads the files. An error names the file and what is wrong with it.
    pub fn load(&self) -> io::Result<MakeRustlsConnect> {
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_protocol_versions(&self.versions).map_err(io::Error::other)?;
        let verifier =
            |roots| Arc::new(Verifier { roots, algorithms: provider().signature_verification_algorithms });
        let builder = match &self.trust {
            Trust::System => builder.with_root_certificates(system_authorities()),
            Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(verifier(None)),
            Trust::File { file, check_host } => {
                let listed =
                    Certificate::parse_all(&certificates(file)?).map_err(|why| unusable(file, why))?;
                let roots = Roots { store: authorities(file)?, listed, check_host: *check_host };
                builder.dangerous().with_custom_certificate_verifier(verifier(Some(roots)))
            }
        };
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain_file, key_file)) => {
                let chain = certificates(chain_file)?;
                let key = provider().key_provider.load_private_key(private_key(key_file)?);
                let key = key.map_err(|why| unusable(key_file, why))?;
                // rustls would make this check itself, but not on a certificate of version 1.
                let own = Certificate::parse(&chain[0]).map_err(|why| unusable(chain_file, why))?;
                if key.public_key().is_some_and(|public| public != own.key) {
                    return Err(unusable(key_file, "it is not the key of sslcert"));
                }
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(
                    chain, key,
                ))))
            }
        };
        (config.alpn_protocols, config.enable_sni) = (vec![b"postgresql".to_vec()], self.send_host_name);
        Ok(MakeRustlsConnect::new(config))
    }
}

#[derive(Debug)]
struct Verifier {
    roots: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The contents of `sslrootcert`.
#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    listed: Vec<Certificate>,
    check_host: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (leaf, others) = (Certificate::parse(presented)?, Certificate::parse_all(intermediates)?);
        let (web, algorithms) = (|| ParsedCertificate::try_from(presented), self.algorithms.all);
        if roots.listed.contains(&leaf) {
            leaf.check_time(now)?;
        } else if leaf.is_version_1() {
            leaf.check_chain(&others, &roots.listed, now, algorithms)?;
        } else {
            verify_server_cert_signed_by_trust_anchor(&web()?, &roots.store, intermediates, now, algorithms)?;
        }
        // Constraints on names are enforced only on alternative names.
        let is_constrained = others.iter().chain(&roots.listed).any(Certificate::constrains_names);
        if roots.check_host && (is_constrained || !leaf.names_in_libpq_way(host)) {
            verify_server_name(&web().map_err(|_| CertificateError::NotValidForName)?, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let mapped = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = mapped.map_or(&[][..], |(_, algorithms)| algorithms);
        let is_good = Certificate::parse(leaf)?.has_signed(message, signed.signature(), algorithms);
        is_good.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &Certificate::parse(leaf)?.key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
