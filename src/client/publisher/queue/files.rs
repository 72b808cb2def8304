//! The queue's directory, worked on with blocking calls.

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Found;
use super::manifest::{self, FORMAT, Manifest, sync_directory};
use super::segment::{EXTENSION, Records, Rest, put_record, read_records, record_bytes};
use crate::client::publisher::batch::Batch;
use crate::client::publisher::storage::StorageRules;
use crate::client::{Error, Result};
use crate::data::Contents;
use crate::model::Utc;
use crate::native::wire::event_ranges;

/// A segment takes no more once it has this size, or an eighth of the limit. Space is freed by segments.
const SEGMENT_BYTES: u64 = 1 << 20;
/// How many sequence numbers are reserved with one write of the manifest.
const RESERVED_NUMBERS: u64 = 1 << 24;
const REFUSED_NAME: &str = "refused.jsonl";

pub(super) struct Files {
    directory: PathBuf,
    _lock: File,
    manifest: Manifest,
    limit: u64,
    segments: VecDeque<Segment>,
    read_through: u64,
    released_through: u64,
}

/// A file, named by its first sequence number.
#[derive(Clone, Copy)]
struct Segment {
    first: u64,
    last: u64,
    bytes: u64,
}

fn fault(directory: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Queue(format!("{}: {cause}", directory.display()))
}

fn writable(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).truncate(false).write(true).open(path)
}

impl Files {
    pub fn open(directory: PathBuf, channel: String, client_id: String, limit: u64) -> Result<(Self, Found)> {
        Self::load(directory.clone(), channel, client_id, limit).map_err(|error| fault(&directory, error))
    }

    fn load(directory: PathBuf, channel: String, client_id: String, limit: u64) -> io::Result<(Self, Found)> {
        fs::create_dir_all(&directory)?;
        let lock = writable(&directory.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another publisher is using it"),
            TryLockError::Error(error) => error,
        })?;
        let firsts = segment_names(&directory)?;
        let manifest = match Manifest::load(&directory)? {
            Some(stored) if stored.channel == channel => stored,
            Some(stored) => {
                return Err(io::Error::other(format!("it belongs to channel {:?}", stored.channel)));
            }
            None if !firsts.is_empty() => {
                return Err(io::Error::other(format!("{} is missing", manifest::NAME)));
            }
            None => Manifest {
                format: FORMAT,
                channel,
                client_id,
                source_id: None,
                unused_from: 1,
                rules: StorageRules::default(),
            },
        };
        let segments = VecDeque::new();
        let mut files =
            Self { directory, _lock: lock, manifest, limit, segments, read_through: 0, released_through: 0 };
        let mut events = 0;
        for &first in &firsts {
            events += files.adopt(first, Some(&first) == firsts.last())?;
        }

        // Numbers follow the clock too, or a directory restored from a backup would repeat some, and the service
        // would drop new events as duplicates.
        let stored = files.segments.back().map_or(0, |segment| segment.last + 1);
        let next_sequence = files.manifest.unused_from.max(stored).max(Utc::from(SystemTime::now()).0);
        files.save(Manifest { unused_from: next_sequence + RESERVED_NUMBERS, ..files.manifest.clone() })?;
        let Manifest { client_id, source_id, rules, .. } = files.manifest.clone();
        Ok((files, Found { client_id, source_id, next_sequence, events, rules }))
    }

    /// Checks a segment and counts its events. Only the newest can have been cut short by a crash.
    fn adopt(&mut self, first: u64, newest: bool) -> io::Result<u64> {
        let Records { batches, bytes, rest } = read_records(&fs::read(self.path(first))?);
        if rest == Rest::Damaged || (rest == Rest::Unfinished && !newest) {
            return Err(self.damage(first, bytes));
        }
        match batches.last() {
            Some(last) => {
                if rest == Rest::Unfinished {
                    let file = writable(&self.path(first))?;
                    file.set_len(bytes as u64)?;
                    file.sync_all()?;
                }
                self.segments.push_back(Segment { first, last: last.last(), bytes: bytes as u64 });
            }
            None => fs::remove_file(self.path(first))?,
        }
        Ok(batches.iter().map(|batch| batch.count).sum())
    }

    fn damage(&self, first: u64, at: usize) -> io::Error {
        io::Error::other(format!("{first:020}.{EXTENSION} is damaged at byte {at}"))
    }

    fn path(&self, first: u64) -> PathBuf {
        self.directory.join(format!("{first:020}.{EXTENSION}"))
    }

    fn save(&mut self, manifest: Manifest) -> io::Result<()> {
        manifest.save(&self.directory)?;
        self.manifest = manifest;
        Ok(())
    }

    fn checked<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| fault(&self.directory, error))
    }

    pub fn append(&mut self, batches: &[Batch]) -> Vec<Result<()>> {
        let mut room = self.limit.saturating_sub(self.segments.iter().map(|segment| segment.bytes).sum());
        let fit = |batch: &&Batch| {
            let left = room.checked_sub(record_bytes(batch) as u64);
            room = left.unwrap_or(0);
            left.is_some()
        };
        let fitting = batches.iter().take_while(fit).count();
        let written = self.write(&batches[..fitting]);
        let full = Err(Error::QueueFull { limit: self.limit });
        (0..batches.len()).map(|index| if index < fitting { written.clone() } else { full.clone() }).collect()
    }

    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let (Some(first), Some(last)) =
            (batches.first().map(|batch| batch.first), batches.last().map(Batch::last))
        else {
            return Ok(());
        };
        self.reserve(last)?;
        let mut records = Vec::new();
        batches.iter().for_each(|batch| put_record(&mut records, batch));
        let open =
            self.segments.back().copied().filter(|tail| tail.bytes < SEGMENT_BYTES.min(self.limit / 8));
        let segment = open.unwrap_or(Segment { first, last, bytes: 0 });
        let path = self.path(segment.first);
        let written = writable(&path).and_then(|mut file| {
            file.seek(SeekFrom::Start(segment.bytes))?;
            file.write_all(&records)?;
            file.set_len(segment.bytes + records.len() as u64)?;
            file.sync_data()?;
            if open.is_none() { sync_directory(&self.directory) } else { Ok(()) }
        });
        if written.is_err() {
            // The callers are told of a failure, so a later publisher must not find their events.
            match open {
                Some(open) => writable(&path).and_then(|file| file.set_len(open.bytes)).ok(),
                None => fs::remove_file(&path).ok(),
            };
        }
        self.checked(written)?;
        self.segments.pop_back_if(|_| open.is_some());
        self.segments.push_back(Segment { last, bytes: segment.bytes + records.len() as u64, ..segment });
        Ok(())
    }

    pub fn has_unread(&self) -> bool {
        self.segments.back().is_some_and(|segment| segment.last > self.read_through)
    }

    pub fn read(&mut self) -> Result<Vec<Batch>> {
        let after = self.read_through;
        let Some(&segment) = self.segments.iter().find(|segment| segment.last > after) else {
            return Ok(Vec::new());
        };
        let file = self.checked(fs::read(self.path(segment.first)))?;
        let Records { batches, bytes, .. } =
            read_records(file.get(..segment.bytes as usize).unwrap_or(&file));
        if bytes as u64 != segment.bytes {
            return self.checked(Err(self.damage(segment.first, bytes)));
        }
        self.read_through = segment.last;
        Ok(batches.into_iter().filter(|batch| batch.first > after).collect())
    }

    /// Tells whether there is now a segment to prune.
    pub fn release(&mut self, sequence: u64) -> bool {
        self.released_through = sequence;
        self.segments.front().is_some_and(|segment| segment.last <= sequence)
    }

    pub fn prune(&mut self) -> Result<()> {
        while let Some(segment) = self.segments.pop_front_if(|segment| segment.last <= self.released_through)
        {
            self.checked(fs::remove_file(self.path(segment.first)))?;
        }
        Ok(())
    }

    pub fn is_reserved(&self, sequence: u64) -> bool {
        sequence < self.manifest.unused_from
    }

    pub fn reserve(&mut self, sequence: u64) -> Result<()> {
        if self.is_reserved(sequence) {
            return Ok(());
        }
        let saved = self.save(Manifest { unused_from: sequence + RESERVED_NUMBERS, ..self.manifest.clone() });
        self.checked(saved)
    }

    pub fn remember(&mut self, source_id: u64, rules: StorageRules) -> Result<()> {
        let manifest = Manifest { source_id: Some(source_id), rules, ..self.manifest.clone() };
        let saved = if manifest == self.manifest { Ok(()) } else { self.save(manifest) };
        self.checked(saved)
    }

    pub fn set_aside(&self, payload: &[u8], cause: &str) -> Result<()> {
        let path = self.directory.join(REFUSED_NAME);
        tracing::error!(file = %path.display(), cause, "the service refused an event from the client-side queue");
        let write = || {
            let mut file = OpenOptions::new().create(true).append(true).open(&path)?;
            for event in event_ranges(payload) {
                let shown = Contents::from_native(&payload[event?]).and_then(|contents| contents.to_json());
                let mut shown = shown.map_err(io::Error::other)?;
                shown.insert("error".into(), cause.into());
                file.write_all(format!("{}\n", serde_json::Value::Object(shown)).as_bytes())?;
            }
            file.sync_data()?;
            sync_directory(&self.directory)
        };
        self.checked(write())
    }
}

/// The numbers that name the directory's segments, in order.
fn segment_names(directory: &Path) -> io::Result<Vec<u64>> {
    let mut firsts = Vec::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        let first = name
            .to_str()
            .and_then(|name| name.strip_suffix(EXTENSION)?.strip_suffix('.')?.parse::<u64>().ok());
        firsts.extend(first);
    }
    firsts.sort_unstable();
    Ok(firsts)
}
