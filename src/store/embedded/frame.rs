//! A frame: one commit in the journal.
//!
//! Its header is the length of its steps and that of its large values, each as little-endian 64 bits, and
//! a CRC-32 of its address and of all the rest. The large values come last, so that indexing skips them.

use std::ops::Range;

use crate::store::Result;
use crate::store::format::{Field, Input, damaged, put_bytes};
use crate::store::rows::Change;

/// A longer value stays in the journal, and the index points to it.
const MAX_INLINE_BYTES: usize = 256;
pub(super) const HEADER_BYTES: usize = 20;

const PUT: u16 = 0;
const ADD: u16 = 1;
const DELETE: u16 = 2;

/// A place in the journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Address {
    pub segment: u64,
    pub offset: u64,
}

/// A row's value, as the index has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value<'a> {
    Inline(&'a [u8]),
    /// An address and a length.
    Large(Address, u64),
}

impl<'a> Value<'a> {
    pub fn to_bytes(self) -> Vec<u8> {
        let mut out = Vec::new();
        matches!(self, Self::Large(..)).put(&mut out);
        match self {
            Self::Inline(bytes) => out.extend_from_slice(bytes),
            Self::Large(Address { segment, offset }, length) => ([segment, offset], length).put(&mut out),
        }
        out
    }

    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let mut input = Input(bytes);
        if !input.take::<bool>()? {
            return Ok(Self::Inline(input.0));
        }
        Ok(Self::Large(Address { segment: input.take()?, offset: input.take()? }, input.take()?))
    }
}

/// A [`Change`] as it is read back.
pub(super) enum Step<'a> {
    Put { key: &'a [u8], value: Value<'a>, replace: bool },
    Delete(Range<&'a [u8]>),
}

pub(super) struct Header {
    pub steps: u64,
    pub values: u64,
    pub checksum: u32,
}

impl Header {
    pub fn from_bytes(bytes: &[u8; HEADER_BYTES]) -> Self {
        let number =
            |range: Range<usize>| bytes[range].iter().rfold(0, |high, &low| high << 8 | u64::from(low));
        Self { steps: number(0..8), values: number(8..16), checksum: number(16..20) as u32 }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.steps.to_le_bytes()[..], &self.values.to_le_bytes(), &self.checksum.to_le_bytes()].concat()
    }

    pub fn frame_bytes(&self) -> u64 {
        self.steps.saturating_add(self.values).saturating_add(HEADER_BYTES as u64)
    }

    /// Starts the checksum, which the steps and the values go on with.
    pub fn hasher(&self, at: Address) -> crc32fast::Hasher {
        let mut hasher = crc32fast::Hasher::new();
        for number in [at.segment, at.offset, self.steps, self.values] {
            hasher.update(&number.to_le_bytes());
        }
        hasher
    }
}

/// A frame's steps, and its large values.
pub(super) fn encode(changes: &[Change]) -> (Vec<u8>, Vec<&[u8]>) {
    let (mut steps, mut large) = (Vec::new(), Vec::new());
    for change in changes {
        match change {
            Change::Put(row) | Change::Add(row) => {
                if matches!(change, Change::Put(_)) { PUT } else { ADD }.put(&mut steps);
                put_bytes(&row.key, &mut steps);
                let is_large = row.value.len() > MAX_INLINE_BYTES;
                (is_large, row.value.len()).put(&mut steps);
                if is_large {
                    large.push(&row.value[..]);
                } else {
                    steps.extend_from_slice(&row.value);
                }
            }
            Change::Delete(keys) => {
                DELETE.put(&mut steps);
                put_bytes(&keys.start, &mut steps);
                put_bytes(&keys.end, &mut steps);
            }
        }
    }
    (steps, large)
}

/// Goes through a frame's steps. `values` is the address of its first large value.
pub(super) fn decode(
    steps: &[u8],
    mut values: Address,
    visit: &mut impl FnMut(Step) -> Result<()>,
) -> Result<()> {
    let mut input = Input(steps);
    while !input.0.is_empty() {
        let (kind, key) = (input.take::<u16>()?, input.bytes()?);
        visit(match kind {
            DELETE => Step::Delete(key..input.bytes()?),
            PUT | ADD if input.take()? => {
                let (address, length) = (values, input.take()?);
                values.offset = values.offset.saturating_add(length);
                Step::Put { key, value: Value::Large(address, length), replace: kind == PUT }
            }
            PUT | ADD => Step::Put { key, value: Value::Inline(input.bytes()?), replace: kind == PUT },
            _ => return Err(damaged("the journal has a step of an unknown kind")),
        })?;
    }
    Ok(())
}
