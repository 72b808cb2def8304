//! Bounds on what a peer's values may cost.

/// How deep values, and TypeCodes, may nest. Each link of a linked list of value types is a level.
pub(crate) const MAX_DEPTH: u32 = 256;
/// How many aliases, or bases of a value type, may lie on top of each other.
pub(super) const MAX_TYPE_CHAIN: usize = 32;
pub(super) const MAX_TYPE_CODE_BYTES: usize = 4 << 20;
/// A message may have this many values, plus so many for each of its bytes. Only empty ones come near it.
pub(super) const BASE_STEPS: usize = 1 << 20;
pub(super) const STEPS_PER_BYTE: usize = 8;
/// How large one value may grow as a tree, or when the indirections in it are written out.
pub(super) const MAX_EXPANDED_BYTES: usize = 256 << 20;
/// How many bytes of TypeCodes each thread remembers the parsed form of.
pub(super) const TYPE_CACHE_BYTES: usize = 256 << 10;
