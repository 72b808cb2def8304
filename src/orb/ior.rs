//! Object references in CDR and as `IOR:` text.

use crate::cdr::{self, Reader};
pub(crate) use crate::cdr::{ior_text, write_object};
use crate::model::{ByteOrder, Encoding, ObjectRef};

/// References are encapsulated in this form whatever carries them, so that each is always the same bytes.
pub(super) const ENCODING: Encoding = Encoding { order: ByteOrder::Little, ..Encoding::NATIVE };

pub(crate) fn read_object(input: &mut Reader<'_>) -> cdr::Result<ObjectRef> {
    let type_id = input.string()?.into_owned();
    let profiles =
        input.sequence(8, |input| Ok::<_, cdr::Error>((input.u32()?, input.octets()?.to_vec())))?;
    Ok(ObjectRef { type_id, profiles })
}
