//! Opens the two checks of an event to the fuzzer.

use super::event::walk_event;
use super::{Reader, flat};
use crate::model::Form;

/// Panics if the short cut passes anything that the full walk would not pass as it is.
pub(crate) fn compare_short_cut(bytes: &[u8], form: Form) {
    let Some((size, contents)) = flat::measure(bytes, form) else { return };
    let mut reader = Reader::at_offset(bytes, form.phase.into(), form.encoding);
    let walked = walk_event(&mut reader, form.shape).unwrap().expect("it needs no rewriting");
    assert_eq!((walked.bytes(), walked.contents()), (&bytes[..size], contents));
}
