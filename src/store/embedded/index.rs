//! A redb file that orders the journal's rows by key. It follows the journal, and is synced only at
//! checkpoints: after a crash it catches up from the last one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use redb::{
    Builder, Database, DatabaseError, Durability, ReadableDatabase, ReadableTable, Table, TableDefinition,
};

use super::frame::{Address, Step, Value};
use super::private_file;
use super::segments::{Segments, Usage, spans};
use crate::store::format::{damaged, newer_version};
use crate::store::rows::{Key, Row};
use crate::store::{Result, StoreError};

const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
/// Each segment's length and live bytes.
const SEGMENTS: TableDefinition<u64, (u64, u64)> = TableDefinition::new("segments");
/// `format`, and the `segment` and `offset` up to which the journal is indexed.
const STATE: TableDefinition<&str, u64> = TableDefinition::new("state");

/// The version of these tables and of the journal's frames. The rows have their own.
const LAYOUT: u64 = 1;

/// The operating system caches the file too, so this only has to hold the tree's upper levels.
const CACHE_BYTES: usize = 8 << 20;

pub(super) struct Index {
    database: Database,
    segments: Segments,
    indexed: Address,
    pub usage: BTreeMap<u64, Usage>,
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

impl Index {
    /// Makes the file under another name first, so that one that is empty or cut short is known to be damaged.
    pub fn create(path: &Path) -> Result<()> {
        let draft = path.with_extension("new");
        private_file(&draft)?.set_len(0)?;
        let database = builder().create(&draft)?;
        let transaction = database.begin_write()?;
        transaction.open_table(ROWS)?;
        transaction.open_table(SEGMENTS)?;
        transaction.open_table(STATE)?.insert("format", LAYOUT)?;
        transaction.commit()?;
        database.close()?;
        fs::rename(&draft, path)?;
        path.parent().map_or(Ok(()), |dir| Ok(File::open(dir)?.sync_all()?))
    }

    /// Verifies the index and the journal, and also returns the journal's end.
    /// After a clean stop nothing is written before that; after a crash, redb first repairs its file.
    pub fn open(path: &Path, segments: &Segments) -> Result<(Self, Address)> {
        let verified = match builder().set_check_integrity_on_open(true).open_read_only(path) {
            Ok(database) => Some(read_state(&database).and_then(|(at, usage)| segments.verify(&usage, at))?),
            Err(DatabaseError::RepairAborted) => None,
            Err(error) => return Err(error.into()),
        };
        let index = Self::reopen(path, segments)?;
        let end = verified.map_or_else(|| segments.verify(&index.usage, index.indexed), Ok)?;
        Ok((index, end))
    }

    /// Goes back to the last checkpoint.
    pub fn reopen(path: &Path, segments: &Segments) -> Result<Self> {
        let database = builder().open(path)?;
        let (indexed, usage) = read_state(&database)?;
        Ok(Self { database, segments: segments.clone(), indexed, usage })
    }

    pub fn indexed(&self) -> Address {
        self.indexed
    }

    /// Indexes the journal up to `end`. After an error this index must not be used again.
    pub fn catch_up(&mut self, end: Address) -> Result<()> {
        if self.indexed >= end {
            return Ok(());
        }
        let mut transaction = self.database.begin_write()?;
        transaction.set_durability(Durability::None)?;
        let mut rows = transaction.open_table(ROWS)?;
        let mut growth = BTreeMap::new();
        for (at, until) in spans(self.indexed..end) {
            let length = self.segments.replay(at, until, |step| apply(&mut rows, &mut growth, step))?;
            self.usage.entry(at.segment).or_default().length = length;
            growth.entry(at.segment).or_default();
        }
        // The counts go with the rows, because redb also makes this durable when it is dropped.
        let mut stored = transaction.open_table(SEGMENTS)?;
        for (segment, bytes) in growth {
            let usage = self.usage.entry(segment).or_default();
            usage.live = usage.live.saturating_add_signed(bytes);
            stored.insert(segment, (usage.length, usage.live))?;
        }
        let mut state = transaction.open_table(STATE)?;
        state.insert("segment", end.segment)?;
        state.insert("offset", end.offset)?;
        drop((rows, stored, state));
        transaction.commit()?;
        self.indexed = end;
        Ok(())
    }

    /// Makes the index durable. Returns whether it has let go of segments, which may then be removed.
    pub fn checkpoint(&mut self) -> Result<bool> {
        let transaction = self.database.begin_write()?;
        let count = self.usage.len();
        for (segment, _) in self.usage.extract_if(..self.indexed.segment, |_, usage| usage.live == 0) {
            transaction.open_table(SEGMENTS)?.remove(segment)?;
        }
        transaction.commit()?;
        Ok(self.usage.len() < count)
    }

    /// The rows of a range as they are now. Their segments must not be removed while it is read.
    pub fn scan(&self, keys: &Range<Key>) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
        let rows =
            self.database.begin_read()?.open_table(ROWS)?.range_owned(&keys.start[..]..&keys.end[..])?;
        let mut fetch = self.segments.fetcher();
        Ok(rows.map(move |row| {
            let (key, value) = row?;
            Ok(Row { key: key.value().into(), value: fetch(Value::from_bytes(value.value())?)? })
        }))
    }

    /// The rows whose values are in a segment.
    pub fn rows_in(&self, segment: u64) -> Result<Vec<Row>> {
        let table = self.database.begin_read()?.open_table(ROWS)?;
        let (mut rows, mut fetch) = (Vec::new(), self.segments.fetcher());
        self.segments.replay(Address { segment, offset: 0 }, None, |step| {
            if let Step::Put { key, value: value @ Value::Large(..), .. } = step
                && table.get(key)?.is_some_and(|current| current.value() == value.to_bytes())
            {
                rows.push(Row { key: key.into(), value: fetch(value)? });
            }
            Ok(())
        })?;
        Ok(rows)
    }

    pub fn close(self) -> Result<()> {
        Ok(self.database.close()?)
    }
}

fn read_state(database: &impl ReadableDatabase) -> Result<(Address, BTreeMap<u64, Usage>)> {
    let transaction = database.begin_read()?;
    let state = transaction.open_table(STATE)?;
    let number = |name| Ok::<_, StoreError>(state.get(name)?.map_or(0, |number| number.value()));
    let format = number("format")?;
    if format != LAYOUT {
        return Err(newer_version(format));
    }
    let mut usage = BTreeMap::new();
    for row in transaction.open_table(SEGMENTS)?.iter()? {
        let (segment, (length, live)) = row.map(|(key, value)| (key.value(), value.value()))?;
        usage.insert(segment, Usage { length, live });
    }
    Ok((Address { segment: number("segment")?, offset: number("offset")? }, usage))
}

/// `growth` gathers the change in each segment's live bytes.
fn apply(rows: &mut Table<&[u8], &[u8]>, growth: &mut BTreeMap<u64, i64>, step: Step) -> Result<()> {
    let mut count = |value: &[u8], sign: i64| {
        if let Ok(Value::Large(at, length)) = Value::from_bytes(value) {
            *growth.entry(at.segment).or_default() += sign * length.cast_signed();
        }
    };
    match step {
        Step::Put { key, replace: false, .. } if rows.get(key)?.is_some() => {}
        Step::Put { key, value, .. } => {
            let value = value.to_bytes();
            count(&value, 1);
            if let Some(old) = rows.insert(key, &value[..])? {
                count(old.value(), -1);
            }
        }
        Step::Delete(keys) => rows.retain_in(keys, |_, old| {
            count(old, -1);
            false
        })?,
    }
    Ok(())
}

impl From<redb::Error> for StoreError {
    fn from(error: redb::Error) -> Self {
        match error {
            redb::Error::Io(error) => error.into(),
            redb::Error::DatabaseAlreadyOpen => Self::InUse("it is locked".into()),
            redb::Error::Corrupted(cause) => damaged(cause),
            redb::Error::TableDoesNotExist(_) | redb::Error::TableTypeMismatch(_) => {
                damaged("it is not cosnotify's")
            }
            other => Self::Unavailable(other.to_string()),
        }
        .at(super::INDEX_NAME)
    }
}

macro_rules! through_redb_error {
    ($($error:ident),*) => {$(
        impl From<redb::$error> for StoreError {
            fn from(error: redb::$error) -> Self {
                redb::Error::from(error).into()
            }
        }
    )*};
}
through_redb_error!(
    CommitError,
    DatabaseError,
    SetDurabilityError,
    StorageError,
    TableError,
    TransactionError
);
