//! The IDL types that several interfaces share.

use bytes::Bytes;

use crate::cdr::{self, Reader, Writer};
use crate::model::{Any, Encoding, EventType, ObjectRef};
use crate::orb::{IiopProfile, read_object, write_object};

/// A short request can ask for one long item many times.
const MAX_REPLY_BYTES: usize = 64 << 20;

/// An enum's value, from the list of them all.
pub(super) fn read_enum<T: Copy>(input: &mut Reader<'_>, values: &[T]) -> cdr::Result<T> {
    values.get(input.u32()? as usize).copied().ok_or(cdr::Error::Malformed("an enum is out of range"))
}

pub(super) fn write_sequence<T>(
    out: &mut Writer,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Writer, T) -> cdr::Result<()>,
) -> cdr::Result<()> {
    let (position, mut count) = (out.reserve_u32(), 0);
    for item in items {
        check_room(out)?;
        write(out, item)?;
        count += 1;
    }
    out.patch_u32(position, count);
    Ok(())
}

/// Before each item of a list.
pub(super) fn check_room(out: &Writer) -> cdr::Result<()> {
    if out.position() > MAX_REPLY_BYTES {
        return Err(cdr::Error::Limit("a list takes more than 64 MiB"));
    }
    Ok(())
}

/// Ids are IDL longs that are never negative, so a negative one reads as an id that nothing has.
pub(super) fn read_ids(input: &mut Reader<'_>) -> cdr::Result<Vec<u32>> {
    input.sequence(4, Reader::u32)
}

pub(super) fn write_ids(out: &mut Writer, ids: impl IntoIterator<Item = u32>) {
    let ids: Vec<u32> = ids.into_iter().collect();
    out.count(ids.len());
    ids.into_iter().for_each(|id| out.u32(id));
}

/// A sequence of structs of two strings, such as a `CosNaming::Name`.
pub(super) fn read_string_pairs(input: &mut Reader<'_>) -> cdr::Result<Vec<(String, String)>> {
    input.sequence(8, |input| Ok((input.string()?.into(), input.string()?.into())))
}

pub(super) fn write_string_pairs<'a>(
    out: &mut Writer,
    pairs: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> cdr::Result<()> {
    write_sequence(out, pairs, |out, (first, second)| out.string(first).and_then(|()| out.string(second)))
}

pub(super) fn read_event_types(input: &mut Reader<'_>) -> cdr::Result<Vec<EventType>> {
    Ok(read_string_pairs(input)?.into_iter().map(|(domain, name)| EventType { domain, name }).collect())
}

pub(super) fn write_event_types(out: &mut Writer, types: &[EventType]) -> cdr::Result<()> {
    write_string_pairs(out, types.iter().map(|one| (&one.domain, &one.name)))
}

/// The arguments of `offer_change` and `subscription_change`: the added types and the removed ones.
pub(super) fn read_type_changes(input: &mut Reader<'_>) -> cdr::Result<(Vec<EventType>, Vec<EventType>)> {
    Ok((read_event_types(input)?, read_event_types(input)?))
}

/// The argument list of an operation that takes one reference.
pub(super) fn sole_reference(reference: &ObjectRef) -> impl FnMut(&mut Writer) -> cdr::Result<()> + Send {
    |out| {
        write_object(out, reference);
        Ok(())
    }
}

/// Those that can be read.
pub(super) fn iiop_profiles(reference: &ObjectRef) -> impl Iterator<Item = IiopProfile> {
    let profiles = reference.profiles.iter().filter(|(tag, _)| *tag == IiopProfile::TAG);
    profiles.filter_map(|(_, bytes)| IiopProfile::decode(bytes).ok())
}

/// `None` for nil.
pub(super) fn read_reference(input: &mut Reader<'_>) -> cdr::Result<Option<ObjectRef>> {
    Ok(Some(read_object(input)?).filter(|reference| !reference.profiles.is_empty()))
}

/// The engine keeps the anys that it does not look into as encapsulations.
pub(super) fn pack_any(any: &Any) -> cdr::Result<Bytes> {
    let mut out = Writer::encapsulated(Encoding::NATIVE);
    cdr::write_any(&mut out, any)?;
    Ok(out.into_bytes().into())
}

pub(super) fn unpack_any(bytes: &[u8]) -> cdr::Result<Any> {
    cdr::read_any(&mut Reader::encapsulated(bytes, Encoding::NATIVE)?)
}

pub(super) fn pack_reference(reference: &ObjectRef) -> Bytes {
    let mut out = Writer::encapsulated(Encoding::NATIVE);
    write_object(&mut out, reference);
    out.into_bytes().into()
}

/// Damaged bytes give nil, which every call then fails on.
pub(super) fn unpack_reference(bytes: &[u8]) -> ObjectRef {
    Reader::encapsulated(bytes, Encoding::NATIVE)
        .and_then(|mut input| read_object(&mut input))
        .unwrap_or_default()
}
