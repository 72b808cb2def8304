//! The tag and the header with which an instance of a value type begins.

use std::borrow::Cow;

/// Where the value tags begin, and so where the lengths of chunks end.
pub(super) const VALUE_TAG: u32 = 0x7fff_ff00;
pub(super) const INDIRECTION: u32 = u32::MAX;
pub(super) const HAS_CODEBASE: u32 = 1;
pub(super) const ONE_ID: u32 = 2;
pub(super) const ID_LIST: u32 = 6;
pub(super) const CHUNKED: u32 = 8;

pub(super) struct InstanceHeader<'a> {
    pub codebase: Option<Cow<'a, str>>,
    /// The repository ids of its type and of the bases that it may be truncated to.
    pub ids: Vec<Cow<'a, str>>,
    pub chunked: bool,
}
