//! The stored format, which docs/storage.md describes. What a release has written must stay readable.

mod chunk;
mod field;
pub(super) mod key;
mod records;

pub(super) use chunk::{chunk_rows, read_events, read_index};
pub(super) use field::{Field, Input, put_bytes};

use super::rows::{Key, Row};
use super::{Result, StoreError};

/// The version of the whole layout, and of each value.
pub(super) const VERSION: u8 = 1;
const CHECKSUM_BYTES: usize = 4;

/// Makes a row: the version, the value's fields, and a checksum that covers the key too.
pub(super) fn seal(key: Key, value: &impl Field) -> Row {
    seal_with(key, 64, |out| value.put(out))
}

pub(super) fn seal_with(key: Key, capacity: usize, fields: impl FnOnce(&mut Vec<u8>)) -> Row {
    let mut value = Vec::with_capacity(1 + capacity + CHECKSUM_BYTES);
    value.push(VERSION);
    fields(&mut value);
    value.extend(checksum(&key, &value));
    Row { key, value }
}

pub(super) fn unseal<T: Field>(row: &Row) -> Result<T> {
    unseal_with(row, T::take)
}

fn unseal_with<T>(row: &Row, fields: impl FnOnce(&mut Input) -> Result<T>) -> Result<T> {
    let read = || {
        let mut input = Input(checked_fields(row)?);
        let value = fields(&mut input)?;
        if input.0.is_empty() { Ok(value) } else { Err(damaged("bytes follow its last field")) }
    };
    read().map_err(|error| error.at(key::describe(&row.key)))
}

fn checked_fields(row: &Row) -> Result<&[u8]> {
    let parts = row.value.split_last_chunk::<CHECKSUM_BYTES>();
    match parts.filter(|(covered, sum)| checksum(&row.key, covered) == **sum) {
        Some(([VERSION, fields @ ..], _)) => Ok(fields),
        Some(([version, ..], _)) => Err(newer_version(*version)),
        _ => Err(damaged("its checksum is wrong")),
    }
}

fn checksum(key: &[u8], value: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_le_bytes()
}

pub(super) fn newer_version(version: impl std::fmt::Display) -> StoreError {
    StoreError::NewerFormat(format!("it has format {version}, and this version reads format {VERSION}"))
}

pub(super) fn damaged(cause: impl Into<String>) -> StoreError {
    StoreError::Damaged(cause.into())
}
