//! A data directory for a start line, which names none. A start must not fail for want of one.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tracing::warn;

use super::translation::machine_name;
use crate::net::Service;
use crate::server::config::Config;
use crate::server::files::{create_folder, default_data_dir};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Sets `data_dir` if it can. While the returned file is open, no other process chooses the same one.
pub(super) fn choose(config: &mut Config) -> Option<File> {
    match claim(config) {
        Ok((folder, claim)) => {
            config.data_dir = Some(folder);
            claim
        }
        Err(cause) => {
            let effect = match config.store_location() {
                Some(_) => "the operator's commands cannot find this node",
                None => "Persistent QoS and Guaranteed events are refused",
            };
            warn!(%cause, "no data directory, so {effect}; set COSNOTIFY_DATA_DIR");
            None
        }
    }
}

fn claim(config: &Config) -> io::Result<(PathBuf, Option<File>)> {
    let parent = default_data_dir().ok_or_else(|| io::Error::other("there is no home directory"))?;
    let parent = parent.with_file_name("cosnotify-drop-in");
    let listen = config.table(Service::Iiop).listen;
    // Machines may share a home directory.
    let label = format!("{}-{}", config.corba.factory_name, machine_name());
    let folder = |suffix: String| {
        let folder = parent.join(utf8_percent_encode(&format!("{label}-{suffix}"), ESCAPED).to_string());
        create_folder(&folder).map_err(io::Error::other)?;
        File::create(folder.join("claim")).map(|claim| (folder, claim))
    };
    // With a fixed address references outlast a restart, so the directory must be the same each time.
    if let Some(port) = listen.port.filter(|&port| port != 0) {
        let host = listen.host.filter(|host| host != "0.0.0.0").map(|host| format!("{host}-"));
        return Ok((folder(format!("{}{port}", host.unwrap_or_default()))?.0, None));
    }
    let mut number = 0;
    loop {
        number += 1;
        let (folder, claim) = folder(format!("any{number}"))?;
        match claim.try_lock() {
            Ok(()) => return Ok((folder, Some(claim))),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
    }
}
