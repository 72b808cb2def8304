//! The stored format, which docs/stored-format.md describes. What a release has written must stay readable.

mod catalog;
mod chunk;
mod field;
pub(super) mod key;
mod records;

pub(super) use chunk::{chunk_rows, read_events, read_index};
pub(super) use field::{Field, Input, put_bytes};

use super::rows::{Key, Row};
use super::{Result, StoreError};

/// The format of a whole store or backup.
pub(super) const VERSION: u8 = 2;
/// A row without optional fields says that it is of this format, so that the nodes of a cluster which have
/// yet to be upgraded can read it.
pub(super) const FIRST_VERSION: u8 = 1;
const CHECKSUM_BYTES: usize = 4;

/// Makes a row: the version, the value's fields, and a checksum that covers the key too.
pub(super) fn seal(key: Key, value: &impl Field) -> Row {
    let mut optional = Vec::new();
    value.put_optional(&mut optional);
    let version = if optional.is_empty() { FIRST_VERSION } else { VERSION };
    seal_with(key, version, 64, |out| {
        value.put(out);
        out.append(&mut optional);
    })
}

pub(super) fn seal_with(key: Key, version: u8, capacity: usize, fields: impl FnOnce(&mut Vec<u8>)) -> Row {
    let mut value = Vec::with_capacity(1 + capacity + CHECKSUM_BYTES);
    value.push(version);
    fields(&mut value);
    value.extend(checksum(&key, &value));
    Row { key, value }
}

pub(super) fn unseal<T: Field>(row: &Row) -> Result<T> {
    unseal_with(row, T::take)
}

/// `fixed` reads the fields that every row of its kind has.
fn unseal_with<T: Field>(row: &Row, fixed: impl FnOnce(&mut Input) -> Result<T>) -> Result<T> {
    let read = || {
        let (version, mut input) = checked_fields(row)?;
        let mut value = fixed(&mut input)?;
        if version == FIRST_VERSION && !input.0.is_empty() {
            return Err(damaged("bytes follow its last field"));
        }
        while !input.0.is_empty() {
            let (number, bytes) = (input.take::<u32>()?, input.bytes()?);
            if !value.take_optional(number, &mut Input(bytes))? && number.is_multiple_of(2) {
                return Err(StoreError::NewerFormat(format!("it has the unknown field {number}")));
            }
        }
        Ok(value)
    };
    read().map_err(|error| error.at(key::describe(&row.key)))
}

/// Checks a row of a table that a later release has added.
pub(super) fn verify(row: &Row) -> Result<()> {
    checked_fields(row).map(drop).map_err(|error| error.at(key::describe(&row.key)))
}

fn checked_fields(row: &Row) -> Result<(u8, Input<'_>)> {
    let parts = row.value.split_last_chunk::<CHECKSUM_BYTES>();
    match parts.filter(|(covered, sum)| checksum(&row.key, covered) == **sum) {
        Some(([version @ FIRST_VERSION..=VERSION, fields @ ..], _)) => Ok((*version, Input(fields))),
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
