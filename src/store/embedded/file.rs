//! The redb file: opening it with care, and the blocking reads and writes.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use redb::{Builder, Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};

use crate::store::format::{damaged, key};
use crate::store::rows::{Change, Key, Row};
use crate::store::{Result, StoreError, read_identity};

const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
/// One number: about how many of the file's bytes are in use.
const USED: TableDefinition<(), u64> = TableDefinition::new("used");

/// The operating system caches the file too, so this only has to hold the tree's upper levels.
const CACHE_BYTES: usize = 16 << 20;
const PAGE_BYTES: usize = 4096;

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// Makes the file under another name first, so that one that is empty or cut short is known to be damaged.
pub(super) fn create(path: &Path) -> Result<()> {
    let draft = path.with_extension("new");
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(&draft)?;
    let database = builder().create(&draft)?;
    write(&database, &[], |_| Some(0))?;
    database.close()?;
    fs::rename(&draft, path)?;
    path.parent().map_or(Ok(()), |dir| Ok(File::open(dir)?.sync_all()?))
}

/// Verifies every page before anything is written: here after a clean stop, and in redb's repair otherwise.
pub(super) fn open(path: &Path) -> Result<Database> {
    match builder().set_check_integrity_on_open(true).open_read_only(path) {
        Ok(database) => {
            if let Some(first) = read(&database, &key::everything(), 1)?.first() {
                read_identity(Some(first))?;
            }
        }
        Err(DatabaseError::RepairAborted) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(builder().open(path)?)
}

pub(super) fn used_bytes(database: &Database) -> Result<u64> {
    Ok(database.begin_read()?.open_table(USED)?.get(())?.map_or(0, |used| used.value()))
}

/// Applies the changes durably. `account` learns how the space in use grew, and may give a total to store.
pub(super) fn write(
    database: &Database,
    changes: &[Change],
    account: impl FnOnce(i64) -> Option<u64>,
) -> Result<()> {
    let transaction = database.begin_write()?;
    let mut table = transaction.open_table(ROWS)?;
    let mut growth = 0;
    for change in changes {
        match change {
            Change::Add(row) if table.get(&row.key[..])?.is_some() => {}
            Change::Put(Row { key, value }) | Change::Add(Row { key, value }) => {
                let old = table.insert(&key[..], &value[..])?;
                growth += footprint(key, value) - old.map_or(0, |old| footprint(key, old.value()));
            }
            Change::Delete(keys) => table.retain_in(&keys.start[..]..&keys.end[..], |key, value| {
                growth -= footprint(key, value);
                false
            })?,
        }
    }
    drop(table);
    if let Some(used) = account(growth) {
        transaction.open_table(USED)?.insert((), used)?;
    }
    Ok(transaction.commit()?)
}

/// A high guess at the space that a row takes: leaves are at least half full, and sized in powers of two.
fn footprint(key: &[u8], value: &[u8]) -> i64 {
    let bytes = key.len() + value.len() + 16;
    (if bytes > PAGE_BYTES { bytes.next_power_of_two() } else { 2 * bytes }) as i64
}

pub(super) fn read(database: &impl ReadableDatabase, keys: &Range<Key>, limit: usize) -> Result<Vec<Row>> {
    scan(database, keys)?.take(limit).collect()
}

/// The rows of a range as they are now, whatever is written later.
pub(super) fn scan<D: ReadableDatabase>(
    database: &D,
    keys: &Range<Key>,
) -> Result<impl Iterator<Item = Result<Row>> + use<D>> {
    let rows = database.begin_read()?.open_table(ROWS)?.range_owned(&keys.start[..]..&keys.end[..])?;
    Ok(rows
        .map(|row| Ok(row.map(|(key, value)| Row { key: key.value().into(), value: value.value().into() })?)))
}

impl From<redb::Error> for StoreError {
    fn from(error: redb::Error) -> Self {
        match error {
            redb::Error::Io(error) => error.into(),
            redb::Error::DatabaseAlreadyOpen => Self::InUse("its file is locked".into()),
            redb::Error::Corrupted(cause) => damaged(cause),
            redb::Error::TableDoesNotExist(_) | redb::Error::TableTypeMismatch(_) => {
                damaged("the file is not a cosnotify store")
            }
            other => Self::Unavailable(other.to_string()),
        }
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
through_redb_error!(CommitError, DatabaseError, StorageError, TableError, TransactionError);
