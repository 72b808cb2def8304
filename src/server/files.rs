//! The files through which other programs on this machine find the service.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Endpoint, Error};
use crate::access::secret::new_token;
use crate::net::Service;

pub(crate) const ADDRESS_FILE: &str = "addresses.json";
pub(crate) const TOKEN_FILE: &str = "admin.token";
pub(super) const LOGIN_FILE: &str = "console-logins.json";
const PORT_FILE: &str = "admin-ports.json";
pub(crate) const OWNER_ONLY: u32 = 0o600;
pub(crate) const READABLE: u32 = 0o644;

/// The address file. It is there while the service is ready, or if it crashed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Addresses {
    pub version: u32,
    pub pid: u32,
    /// Where each service is reached from this machine.
    pub services: BTreeMap<Service, SocketAddr>,
    /// The authority, or else the certificate, that the TLS services are to be trusted by.
    pub ca_file: Option<PathBuf>,
}

impl Addresses {
    pub(super) fn write(
        folder: &Path,
        endpoints: &[Endpoint],
        ca_file: Option<&PathBuf>,
    ) -> Result<(), Error> {
        let addresses = Self {
            version: 1,
            pid: std::process::id(),
            services: endpoints
                .iter()
                .map(|endpoint| (endpoint.service, from_here(endpoint.bound)))
                .collect(),
            ca_file: ca_file.and_then(|file| std::path::absolute(file).ok()),
        };
        let json = serde_json::to_string_pretty(&addresses).map_err(Error::config)?;
        write_whole(&folder.join(ADDRESS_FILE), &json, READABLE)
    }
}

/// The ports that the ADMIN services had last. An open console and its login belong to one port.
pub(super) fn last_admin_ports(folder: &Path) -> BTreeMap<Service, u16> {
    serde_json::from_slice(&fs::read(folder.join(PORT_FILE)).unwrap_or_default()).unwrap_or_default()
}

/// The service works without the file, so a full disk does not keep it from starting.
pub(super) fn note_admin_ports(folder: &Path, endpoints: &[Endpoint]) {
    let last = last_admin_ports(folder);
    let mut ports = last.clone();
    ports.extend(
        endpoints.iter().filter(|one| one.service.is_admin()).map(|one| (one.service, one.bound.port())),
    );
    if ports != last
        && let Err(cause) =
            write_whole(&folder.join(PORT_FILE), &serde_json::json!(ports).to_string(), READABLE)
    {
        tracing::warn!(%cause, "the console's address may change at the next start");
    }
}

/// `$XDG_STATE_HOME/cosnotify`, or `~/.local/state/cosnotify`.
pub(crate) fn default_data_dir() -> Option<PathBuf> {
    let stated = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(stated.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("cosnotify"))
}

pub(crate) fn create_folder(folder: &Path) -> Result<(), Error> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map_err(|error| Error::io(format!("cannot create {}", folder.display()), error))
}

/// The token in the data directory, made if there is none.
pub(super) fn admin_token(data_dir: Option<&Path>) -> Result<String, Error> {
    let fresh = new_token().map_err(|error| Error::io("cannot make the admin token", error))?;
    let Some(file) = data_dir.map(|folder| folder.join(TOKEN_FILE)) else { return Ok(fresh) };
    match fs::read_to_string(&file) {
        Ok(token) if !token.trim().is_empty() => Ok(token.trim().to_owned()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::io(format!("cannot read {}", file.display()), error))
        }
        _ => write_whole(&file, &fresh, OWNER_ONLY).map(|()| fresh),
    }
}

/// Writes a text and a line end, so that a reader sees the old file or the new, never a part.
pub(crate) fn write_whole(file: &Path, text: &str, mode: u32) -> Result<(), Error> {
    let text = format!("{}\n", text.trim_end());
    replace(file, &text, mode).map_err(|error| Error::io(format!("cannot write {}", file.display()), error))
}

fn replace(file: &Path, text: &str, mode: u32) -> io::Result<()> {
    if let Some(mut stream) = open_stream(file)? {
        return stream.write_all(text.as_bytes());
    }
    // A pipe or a terminal must stay what it is, and so must a symbolic link.
    if file.metadata().is_ok_and(|about| !about.is_file()) {
        return fs::write(file, text);
    }
    // Only a link that the system would follow: in /tmp it does not follow another user's.
    let file = file.metadata().and_then(|_| file.canonicalize()).unwrap_or_else(|_| file.to_owned());
    let draft = file.with_added_extension(format!("{}.tmp", std::process::id()));
    fs::remove_file(&draft).ok();
    let written =
        File::options().write(true).create_new(true).mode(mode).open(&draft)?.write_all(text.as_bytes());
    written.and_then(|()| fs::rename(&draft, &file)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// `/dev/stdout` and the like may lead to a log, which must be neither replaced nor cut short.
fn open_stream(file: &Path) -> io::Result<Option<File>> {
    let Ok(target) = file.metadata() else { return Ok(None) };
    for own in [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()] {
        let own = File::from(own?);
        if own.metadata().is_ok_and(|about| (about.dev(), about.ino()) == (target.dev(), target.ino())) {
            return Ok(Some(own));
        }
    }
    let is_descriptor = file.starts_with("/dev/fd") || file.starts_with("/proc");
    is_descriptor.then(|| File::options().append(true).open(file)).transpose()
}

fn from_here(bound: SocketAddr) -> SocketAddr {
    match bound {
        _ if !bound.ip().is_unspecified() => bound,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
    }
}
