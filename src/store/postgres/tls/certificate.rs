//! The checks on certificates that webpki will not make.

use rustls::CertificateError::{BadEncoding, Expired, NotValidYet, UnknownIssuer};
use rustls::pki_types::{
    CertificateDer, IpAddr, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::{TbsCertificate, Version};

/// As in webpki.
const MAX_INTERMEDIATES: usize = 6;

type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];
type Result<T> = std::result::Result<T, rustls::Error>;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Certificate {
    fields: TbsCertificate,
    signature: Vec<u8>,
    pub key: SubjectPublicKeyInfoDer<'static>,
}

impl Certificate {
    pub fn parse(encoded: &CertificateDer<'_>) -> Result<Self> {
        let whole = x509_cert::Certificate::from_der(encoded).map_err(|_| BadEncoding)?;
        let key = whole.tbs_certificate.subject_public_key_info.to_der().map_err(|_| BadEncoding)?;
        Ok(Self {
            signature: whole.signature.raw_bytes().into(),
            fields: whole.tbs_certificate,
            key: key.into(),
        })
    }

    pub fn parse_all(encoded: &[CertificateDer<'_>]) -> Result<Vec<Self>> {
        encoded.iter().map(Self::parse).collect()
    }

    pub fn is_version_1(&self) -> bool {
        self.fields.version == Version::V1 && self.fields.extensions.is_none()
    }

    pub fn constrains_names(&self) -> bool {
        self.fields.extensions.iter().flatten().any(|one| one.extn_id == NameConstraints::OID)
    }

    pub fn check_time(&self, now: UnixTime) -> Result<()> {
        let validity = &self.fields.validity;
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => Err(NotValidYet.into()),
            now if now > validity.not_after.to_unix_duration().as_secs() => Err(Expired.into()),
            _ => Ok(()),
        }
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8], algorithms: Algorithms<'_>) -> bool {
        webpki::RawPublicKeyEntity::try_from(&self.key).is_ok_and(|key| {
            algorithms.iter().any(|&one| key.verify_signature(one, message, signature).is_ok())
        })
    }

    /// Follows the issuers up to one of `roots`.
    pub fn check_chain(
        &self,
        intermediates: &[Self],
        roots: &[Self],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> Result<()> {
        self.check_time(now)?;
        let mut subject = self;
        for depth in 0..=MAX_INTERMEDIATES {
            let signed = subject.fields.to_der().map_err(|_| BadEncoding)?;
            let is_issuer = |issuer: &Self| {
                issuer.fields.subject == subject.fields.issuer
                    && issuer.check_time(now).is_ok()
                    && issuer.has_signed(&signed, &subject.signature, algorithms)
            };
            if roots.iter().any(|root| (root.is_version_1() || root.may_issue(depth)) && is_issuer(root)) {
                return Ok(());
            }
            let mut offered = intermediates.iter().take(MAX_INTERMEDIATES);
            subject = offered.find(|one| one.may_issue(depth) && is_issuer(one)).ok_or(UnknownIssuer)?;
        }
        Err(UnknownIssuer.into())
    }

    /// Whether it is an authority for servers, with `depth` others below it and no limit that goes unchecked.
    fn may_issue(&self, depth: usize) -> bool {
        let (Ok(Some((_, basic))), Ok(usage), Ok(purposes)) = (
            self.fields.get::<BasicConstraints>(),
            self.fields.get::<KeyUsage>(),
            self.fields.get::<ExtendedKeyUsage>(),
        ) else {
            return false;
        };
        let checked = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID];
        basic.ca
            && basic.path_len_constraint.is_none_or(|most| depth <= most.into())
            && usage.is_none_or(|(_, usage)| usage.key_cert_sign())
            && purposes.is_none_or(|(_, purposes)| purposes.0.contains(&rfc5280::ID_KP_SERVER_AUTH))
            && !self.constrains_names()
            && self
                .fields
                .extensions
                .iter()
                .flatten()
                .all(|one| !one.critical || checked.contains(&one.extn_id))
    }

    /// libpq goes by the common name where there is no alternative name of the host's kind. It also finds an
    /// address among the DNS names.
    pub fn names_in_libpq_way(&self, host: &ServerName<'_>) -> bool {
        let Ok(alternatives) = self.fields.get::<SubjectAltName>() else { return false };
        let alternatives = alternatives.map(|(_, names)| names.0).unwrap_or_default();
        let is_address = matches!(host, ServerName::IpAddress(IpAddr::V4(_) | IpAddr::V6(_)));
        let is_of_its_kind = |name: &GeneralName| match name {
            GeneralName::DnsName(_) => !is_address,
            GeneralName::IpAddress(_) => is_address,
            _ => false,
        };
        let host = host.to_str();
        let mut attributes = self.fields.subject.0.iter().flat_map(|part| part.0.iter());
        let common = attributes.find(|one| one.oid == rfc4519::CN).map(|one| one.value.value());
        let common = common.filter(|_| !alternatives.iter().any(is_of_its_kind));
        common.and_then(|name| str::from_utf8(name).ok()).is_some_and(|name| covers(name, &host))
            || alternatives
                .iter()
                .any(|name| matches!(name, GeneralName::DnsName(name) if name.as_str() == host))
    }
}

/// A leading `*` stands for one label.
fn covers(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, own))) => domain.eq_ignore_ascii_case(own),
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, KeyPair};

    use super::*;

    #[test]
    fn the_common_name_counts_only_without_an_alternative_name_of_the_hosts_kind() {
        for (common, alternatives, host, expected) in [
            ("DB.plant.example", &[][..], "db.plant.example", true),
            ("*.plant.example", &[], "db.plant.example", true),
            ("*.example", &[], "db.plant.example", false),
            ("db", &["other"], "db", false),
            ("db", &["192.0.2.1"], "db", true),
            ("192.0.2.1", &["db"], "192.0.2.1", true),
            ("192.0.2.1", &["192.0.2.2"], "192.0.2.1", false),
        ] {
            let alternatives: Vec<_> = alternatives.iter().map(ToString::to_string).collect();
            let mut fields = CertificateParams::new(alternatives).unwrap();
            fields.distinguished_name.push(DnType::CommonName, common);
            let made = fields.self_signed(&KeyPair::generate().unwrap()).unwrap();
            let found = Certificate::parse(made.der()).unwrap().names_in_libpq_way(&host.try_into().unwrap());
            assert_eq!(found, expected, "{common} for {host}");
        }
    }
}
