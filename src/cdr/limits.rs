//! Bounds on what a peer's values may cost.

/// The fuzzer gets lower bounds, so that it reaches them quickly and a cost that escapes them stands out.
const SHRINK: usize = if cfg!(fuzzing) { 256 } else { 1 };

/// How deep values, and TypeCodes, may nest. Each link of a linked list of value types is a level.
pub(crate) const MAX_DEPTH: u32 = 256;
/// How many aliases, or bases of a value type, may lie on top of each other.
pub(super) const MAX_TYPE_CHAIN: usize = 32;
pub(super) const MAX_TYPE_CODE_BYTES: usize = 4 << 20;
/// A message may have this many values, plus so many for each of its bytes. Only empty ones come near it.
pub(super) const BASE_STEPS: usize = (1 << 20) / SHRINK;
/// The same for one event of the message, which is walked again for each re-encoding, filter and reader.
pub(super) const EVENT_BASE_STEPS: usize = BASE_STEPS / 64;
pub(super) const STEPS_PER_BYTE: usize = 8;
/// How large one value may grow as a tree, or when the indirections in it are written out.
pub(super) const MAX_EXPANDED_BYTES: usize = (256 << 20) / SHRINK;
/// How many bytes of TypeCodes each thread remembers the parsed form of.
pub(super) const TYPE_CACHE_BYTES: usize = 256 << 10;
const EXPANDED_BASE_BYTES: usize = 16 << 10;
const EXPANDED_PER_BYTE: usize = 256;

/// How large so many bytes may grow, within [`MAX_EXPANDED_BYTES`]. Many small events then cost no more than
/// one large one.
pub(crate) fn max_expanded_bytes(bytes: usize) -> usize {
    bytes.saturating_mul(EXPANDED_PER_BYTE).saturating_add(EXPANDED_BASE_BYTES).min(MAX_EXPANDED_BYTES)
}
