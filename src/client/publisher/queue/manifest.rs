//! `queue.json`: whose queue this is, and what its publisher must remember.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::client::publisher::storage::StorageRules;

/// The version of the directory's format. Format 1 is the same without optional fields, so saving the manifest
/// upgrades it. Later releases add optional fields, which this one passes over.
pub(super) const FORMAT: u32 = 2;
pub(super) const NAME: &str = "queue.json";
const DRAFT_NAME: &str = "queue.json.new";

/// The stored form, which serves nothing else.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub format: u32,
    pub channel: String,
    pub client_id: String,
    /// The service's number for the source, once there has been a connection.
    pub source_id: Option<u64>,
    /// No sequence number from this one up has been used.
    pub unused_from: u64,
    #[serde(flatten)]
    pub rules: StorageRules,
}

impl Manifest {
    pub fn load(directory: &Path) -> io::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        let bytes = match fs::read(directory.join(NAME)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        let damaged = |error| io::Error::other(format!("{NAME} is damaged: {error}"));
        match serde_json::from_slice(&bytes).map_err(damaged)? {
            Version { format: 1..=FORMAT } => {
                let stored: Self = serde_json::from_slice(&bytes).map_err(damaged)?;
                Ok(Some(Self { format: FORMAT, rules: stored.rules.sorted(), ..stored }))
            }
            Version { format } => {
                Err(io::Error::other(format!("it has format {format}; this release reads up to {FORMAT}")))
            }
        }
    }

    /// Replaces the file in one step.
    pub fn save(&self, directory: &Path) -> io::Result<()> {
        let mut draft = File::create(directory.join(DRAFT_NAME))?;
        draft.write_all(&serde_json::to_vec_pretty(self)?)?;
        draft.sync_all()?;
        fs::rename(directory.join(DRAFT_NAME), directory.join(NAME))?;
        sync_directory(directory)
    }
}

/// Makes the names in a directory durable, where the system needs and allows that.
pub(super) fn sync_directory(directory: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(directory)?.sync_all() } else { Ok(()) }
}
