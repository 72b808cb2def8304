//! Object references as bytes and as `IOR:` text.

use std::fmt::Write;

use super::Writer;
use crate::model::{Encoding, ObjectRef};

pub(crate) fn write_object(out: &mut Writer, reference: &ObjectRef) {
    out.string_bytes(reference.type_id.as_bytes());
    out.count(reference.profiles.len());
    for (tag, bytes) in &reference.profiles {
        out.u32(*tag);
        out.octets(bytes);
    }
}

pub(crate) fn ior_text(reference: &ObjectRef) -> String {
    let mut out = Writer::encapsulated(Encoding::NATIVE);
    write_object(&mut out, reference);
    out.as_bytes().iter().fold("IOR:".to_owned(), |mut text, byte| {
        let _infallible = write!(text, "{byte:02x}");
        text
    })
}
