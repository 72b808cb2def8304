//! From an address to a connection that has been greeted.

use std::io;

use tokio::io::AsyncWriteExt;

use crate::client::factory::{Address, FactorySettings, Route, Secret, TRANSPORTS};
use crate::client::{Error, Result};
use crate::data::decode_text;
use crate::native::wire::{
    CONNECTION, Credential, FrameReader, MAX_PAYLOAD_BYTES, Reply, Request, SOFTWARE, Versions, Welcome,
    put_frame,
};
use crate::net::tls::{ClientTls, TlsOptions};
use crate::net::{Service, Stream, port_mapper, upgrade};

pub(super) struct Greeted {
    pub stream: Stream,
    pub reader: FrameReader,
    pub service: Service,
    pub welcome: Welcome,
}

/// The caller sets the deadline.
pub(super) async fn dial(address: &Address, settings: &FactorySettings) -> Result<Greeted> {
    let failed = |error| classify(address, &error);
    let credential = credential(settings).await?;
    let (service, port) = resolve(address, settings).await?;
    let tls = if service.uses_tls() { Some(tls(settings).await?) } else { None };
    let mut stream = Stream::connect(&address.host, port, tls.as_ref()).await.map_err(failed)?;
    if matches!(service, Service::Http | Service::Https) {
        upgrade::request(&mut stream, &address.host, port).await.map_err(failed)?;
    }

    // The credential waits until the peer has shown that it speaks the protocol.
    send(&mut stream, &Versions::OURS.preamble()).await.map_err(failed)?;
    let mismatch = match Versions::read(&mut stream).await.map_err(failed)? {
        Ok(theirs) if theirs.overlap(Versions::OURS) => None,
        Ok(theirs) => Some(format!("{address} speaks {theirs}, and this client {}", Versions::OURS)),
        Err(start) => Some(format!("{address} is {}, not a native port", what_begins_with(start))),
    };
    if let Some(mismatch) = mismatch {
        return Err(Error::ProtocolMismatch(mismatch));
    }
    let mut hello = Vec::new();
    put_frame(&mut hello, CONNECTION, &Request::Hello { software: SOFTWARE.into(), credential }, &[]);
    send(&mut stream, &hello).await.map_err(failed)?;
    let mut reader = FrameReader::new();
    match reader.receive(&mut stream).await.map_err(failed)?.message {
        Some(Reply::Welcome(welcome)) => {
            reader.trust(MAX_PAYLOAD_BYTES);
            Ok(Greeted { stream, reader, service, welcome })
        }
        Some(Reply::Ended(failure)) => Err(Error::from_failure(failure)),
        _ => Err(Error::unexpected_reply()),
    }
}

async fn send(stream: &mut Stream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

fn what_begins_with(start: [u8; 4]) -> String {
    match &start {
        b"GIOP" => "an IIOP port".into(),
        b"HTTP" => "an HTTP port".into(),
        b"101 " => "a port mapper".into(),
        [0x15, 0x03, ..] => "a TLS port".into(),
        _ => format!("a port that answers \"{}\"", start.escape_ascii()),
    }
}

pub(super) fn classify(address: &Address, error: &io::Error) -> Error {
    let cause = format!("{address}: {error}");
    match error.kind() {
        _ if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => Error::Tls(cause),
        io::ErrorKind::InvalidData => Error::ProtocolMismatch(cause),
        _ => Error::Unreachable(cause),
    }
}

/// The service to use, and its port. A factory that has TLS settings never falls back to plain text.
async fn resolve(address: &Address, settings: &FactorySettings) -> Result<(Service, u16)> {
    let needs_tls = settings.ca_file.is_some() || settings.certificate_file.is_some();
    let allowed = |service: &Service| service.uses_tls() || !needs_tls;
    let wanted: Vec<Service> = match address.route {
        Route::Direct(service) | Route::Mapped(Some(service)) if !allowed(&service) => {
            return Err(Error::Settings(format!(
                "{address} does not use TLS, though TLS settings were given"
            )));
        }
        Route::Direct(service) => return Ok((service, address.port)),
        Route::Mapped(Some(service)) => vec![service],
        Route::Mapped(None) => TRANSPORTS.iter().map(|(service, _)| *service).filter(allowed).collect(),
    };
    // A port mapper that is stopping looks like one that is none, so this is always worth another try.
    let unreachable = |cause: &dyn std::fmt::Display| Error::Unreachable(format!("{address}: {cause}"));
    let listed =
        port_mapper::lookup(&address.host, address.port).await.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                unreachable(&format!("{error} (a native port is written tcp://HOST:PORT)"))
            }
            _ => unreachable(&error),
        })?;
    let found = wanted.iter().find_map(|wanted| listed.iter().find(|(service, _)| service == wanted));
    found.copied().ok_or_else(|| {
        let names: Vec<_> = wanted.iter().map(|service| service.name()).collect();
        unreachable(&format!("the port mapper lists none of {}", names.join(", ")))
    })
}

async fn tls(settings: &FactorySettings) -> Result<ClientTls> {
    let with_key =
        |chain: &std::path::PathBuf| (chain.clone(), settings.key_file.as_ref().unwrap_or(chain).clone());
    let options = TlsOptions {
        ca: settings.ca_file.clone(),
        identity: settings.certificate_file.as_ref().map(with_key),
        ..TlsOptions::default()
    };
    let loaded =
        tokio::task::spawn_blocking(move || ClientTls::new(&options)).await.map_err(|_| Error::Closed)?;
    loaded.map_err(|error| Error::Settings(error.to_string()))
}

async fn credential(settings: &FactorySettings) -> Result<Option<Credential>> {
    Ok(match (&settings.token, &settings.user, &settings.password) {
        (Some(token), ..) => Some(Credential::Token(reveal(token).await?)),
        (None, Some(user), Some(password)) => {
            Some(Credential::Password { user: user.clone(), password: reveal(password).await? })
        }
        (None, None, None) => None,
        _ => return Err(Error::Settings("a user and a password must be given together".into())),
    })
}

async fn reveal(secret: &Secret) -> Result<String> {
    match secret {
        Secret::Text(text) => Ok(text.clone()),
        Secret::File(file) => {
            let text =
                tokio::fs::read(file).await.map_err(|error| error.to_string()).and_then(|b| decode_text(&b));
            let text =
                text.map_err(|cause| Error::Settings(format!("cannot read {}: {cause}", file.display())))?;
            Ok(text.trim_end_matches(['\r', '\n']).into())
        }
    }
}
