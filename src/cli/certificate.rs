//! `cosnotify certificate`: a small authority for development and tests.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::{Exit, Failure};
use crate::server::files::{OWNER_ONLY, READABLE, create_folder, write_whole};

const DAY: Duration = Duration::from_secs(24 * 3600);
const CERTIFICATE_DAYS: u32 = 365;
const AUTHORITY_DAYS: u32 = 3650;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Where to put ca.pem, ca.key and the certificates. An authority that is there is used again
    #[arg(default_value = "tls")]
    folder: PathBuf,
    /// A further name or address of the service, beside localhost
    #[arg(long, value_name = "HOST")]
    host: Vec<String>,
    /// Also make NAME.pem, for a client with this name
    #[arg(long, value_name = "NAME")]
    client: Vec<String>,
    /// Replace certificates that exist
    #[arg(long)]
    renew: bool,
}

impl From<rcgen::Error> for Failure {
    fn from(error: rcgen::Error) -> Self {
        Exit::Failed.because(format!("cannot make the certificate: {error}"))
    }
}

impl Arguments {
    pub fn run(self) -> Result<(), Failure> {
        let is_unfit = |name: &&String| {
            name.is_empty() || name.contains('/') || ["ca", "server"].contains(&name.as_str())
        };
        if let Some(name) = self.client.iter().find(is_unfit) {
            return Err(Exit::Usage.because(format!("a client cannot be named {name:?}")));
        }
        create_folder(&self.folder)?;
        let authority = authority(&self.folder)?;
        let mut hosts = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
        hosts.extend(self.host);
        for name in ["server"].into_iter().chain(self.client.iter().map(String::as_str)) {
            let file = self.folder.join(format!("{name}.pem"));
            if file.exists() && !self.renew {
                writeln!(io::stdout(), "kept {}; --renew replaces it", file.display())?;
                continue;
            }
            let is_server = name == "server";
            let mut params =
                parameters(name, if is_server { hosts.clone() } else { Vec::new() }, CERTIFICATE_DAYS)?;
            params.use_authority_key_identifier_extension = true;
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            // In CORBA the service calls its clients too, so each side plays both parts.
            params.extended_key_usages =
                vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
            let key = KeyPair::generate()?;
            save(&file, &(params.signed_by(&key, &authority)?.pem() + &key.serialize_pem()), OWNER_ONLY)?;
        }
        Ok(())
    }
}

fn authority(folder: &Path) -> Result<Issuer<'static, KeyPair>, Failure> {
    let mut params = parameters("cosnotify development authority", Vec::new(), AUTHORITY_DAYS)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let (certificate_file, key_file) = (folder.join("ca.pem"), folder.join("ca.key"));
    if certificate_file.exists() || key_file.exists() {
        let unreadable = |error| Exit::Failed.because(format!("cannot read {}: {error}", key_file.display()));
        let key = KeyPair::from_pem(&std::fs::read_to_string(&key_file).map_err(unreadable)?)?;
        return Ok(Issuer::new(params, key));
    }
    let key = KeyPair::generate()?;
    save(&key_file, &key.serialize_pem(), OWNER_ONLY)?;
    save(&certificate_file, &params.self_signed(&key)?.pem(), READABLE)?;
    Ok(Issuer::new(params, key))
}

fn parameters(name: &str, hosts: Vec<String>, days: u32) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    // A day's grace for clocks that are behind.
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = (SystemTime::now() + DAY * days).into();
    Ok(params)
}

fn save(file: &Path, pem: &str, mode: u32) -> Result<(), Failure> {
    write_whole(file, pem, mode)?;
    Ok(writeln!(io::stdout(), "wrote {}", file.display())?)
}
