//! Object references in CDR and as `IOR:` text.

use std::fmt::Write;

use crate::cdr::{self, Reader, Writer};
use crate::model::{ByteOrder, Encoding, ObjectRef};

/// References are encapsulated in this form whatever carries them, so that each is always the same bytes.
pub(super) const ENCODING: Encoding = Encoding { order: ByteOrder::Little, ..Encoding::NATIVE };

pub(crate) fn read_object(input: &mut Reader<'_>) -> cdr::Result<ObjectRef> {
    let type_id = input.string()?.into_owned();
    let profiles =
        input.sequence(8, |input| Ok::<_, cdr::Error>((input.u32()?, input.octets()?.to_vec())))?;
    Ok(ObjectRef { type_id, profiles })
}

pub(crate) fn write_object(out: &mut Writer, reference: &ObjectRef) {
    out.string_bytes(reference.type_id.as_bytes());
    out.count(reference.profiles.len());
    for (tag, bytes) in &reference.profiles {
        out.u32(*tag);
        out.octets(bytes);
    }
}

pub(crate) fn ior_text(reference: &ObjectRef) -> String {
    let mut out = Writer::encapsulated(ENCODING);
    write_object(&mut out, reference);
    out.as_bytes().iter().fold("IOR:".to_owned(), |mut text, byte| {
        let _infallible = write!(text, "{byte:02x}");
        text
    })
}
