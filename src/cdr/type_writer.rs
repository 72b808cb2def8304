//! Writes TypeCodes.

use super::dialect::{default_label_differs, default_label_needs_padding};
use super::leaf::{MISMATCH, write_integer};
use super::limits::MAX_DEPTH;
use super::type_parser::{
    TK_ALIAS, TK_ARRAY, TK_ENUM, TK_EXCEPT, TK_FIXED, TK_SEQUENCE, TK_STRING, TK_STRUCT, TK_UNION,
    TK_VALUE_BOX, TK_WSTRING,
};
use super::{Error, Result, Writer};
use crate::model::{Kind, Member, TypeCode, TypeId, UnionType, ValueType};

/// Some ORBs know indirections only for recursion, so a repeated part is written out again. That could
/// grow without bound, so it stops once the TypeCode is this large or this deep.
const REPEAT_BELOW_BYTES: usize = 64 << 10;
const REPEAT_BELOW_DEPTH: u32 = 32;

#[inline]
pub(crate) fn write_type_code(writer: &mut Writer, ty: &TypeCode) -> Result<()> {
    write_type_code_as_read(writer, ty, false)
}

/// `octet_defaults` says how the supplier wrote the labels of its unions' defaults.
#[inline]
pub(super) fn write_type_code_as_read(
    writer: &mut Writer,
    ty: &TypeCode,
    octet_defaults: bool,
) -> Result<()> {
    if let Some(tc_kind) = ty.root().as_basic() {
        write_basic(writer, tc_kind);
        return Ok(());
    }
    let written = vec![None; ty.table().len()];
    let octet_defaults = writer.dialect.has_octet_defaults(octet_defaults);
    TypeWriter { ty, octet_defaults, written, start: writer.position(), depth: 0 }.part(writer, ty.root())
}

#[inline]
fn write_basic(writer: &mut Writer, tc_kind: u32) {
    writer.u32(tc_kind);
    if matches!(tc_kind, TK_STRING | TK_WSTRING) {
        writer.u32(0);
    }
}

#[derive(Clone, Copy)]
struct Written {
    position: usize,
    open: bool,
}

struct TypeWriter<'t> {
    ty: &'t TypeCode,
    octet_defaults: bool,
    /// By the index in the type's table.
    written: Vec<Option<Written>>,
    start: usize,
    depth: u32,
}

impl TypeWriter<'_> {
    fn part(&mut self, writer: &mut Writer, id: TypeId) -> Result<()> {
        let Some(index) = id.entry() else { return write_type_code(writer, &TypeCode::basic(id)) };
        let kind = &self.ty.table()[index];
        let tc_kind = tc_kind(kind)?;
        match *kind {
            Kind::String { bound } | Kind::WString { bound } => {
                writer.u32(tc_kind);
                writer.u32(bound);
            }
            Kind::Fixed { digits, scale } => {
                writer.u32(tc_kind);
                writer.u16(digits);
                writer.i16(scale);
            }
            _ => match self.written[index] {
                Some(earlier) if !self.repeats(writer, kind, earlier) => writer.indirection(earlier.position),
                _ if self.depth == MAX_DEPTH => return Err(Error::Limit("a TypeCode is nested too deeply")),
                enclosing => {
                    writer.u32(tc_kind);
                    let position = writer.position() - 4;
                    self.written[index] = Some(Written { position, open: true });
                    self.depth += 1;
                    writer.encapsulation(|writer| self.parameters(writer, kind))?;
                    self.depth -= 1;
                    let closed = Written { position, open: false };
                    self.written[index] = enclosing.filter(|outer| outer.open).or(Some(closed));
                }
            },
        }
        Ok(())
    }

    /// Every ORB can close a cycle at a struct, union or value type, but not all can at an alias or sequence.
    fn repeats(&self, writer: &Writer, kind: &Kind, earlier: Written) -> bool {
        let affordable =
            writer.position() - self.start < REPEAT_BELOW_BYTES && self.depth < REPEAT_BELOW_DEPTH;
        affordable && (!earlier.open || matches!(kind, Kind::Alias { .. } | Kind::Sequence { .. }))
    }

    fn parameters(&mut self, writer: &mut Writer, kind: &Kind) -> Result<()> {
        if let Some(name) = kind.name() {
            writer.string(&name.id)?;
            writer.string(&name.name)?;
        }
        match kind {
            Kind::Struct { members, .. } | Kind::Exception { members, .. } => {
                writer.count(members.len());
                members.iter().try_for_each(|member| self.member(writer, member))
            }
            Kind::Enum { labels, .. } => {
                writer.count(labels.len());
                labels.iter().try_for_each(|label| writer.string(label))
            }
            &Kind::Sequence { element, bound: size } | &Kind::Array { element, length: size } => {
                self.part(writer, element).map(|()| writer.u32(size))
            }
            Kind::Alias { content, .. } | Kind::ValueBox { content, .. } => self.part(writer, *content),
            Kind::Union(union) => self.union(writer, union),
            Kind::Value(value) => self.value(writer, value),
            _ => Ok(()),
        }
    }

    fn union(&mut self, writer: &mut Writer, union: &UnionType) -> Result<()> {
        self.part(writer, union.discriminator)?;
        writer.i32(union.default.map_or(-1, |index| index as i32));
        writer.count(union.cases.len());
        let discriminator = self.ty.resolve(union.discriminator);
        for (index, case) in union.cases.iter().enumerate() {
            if self.octet_defaults && union.default == Some(index) && default_label_differs(discriminator) {
                writer.u8(0);
            } else {
                write_integer(writer, discriminator, case.label)?;
            }
            writer.string(&case.member.name)?;
            writer.align(4);
            let encapsulation_length = writer.position() + 4;
            self.part(writer, case.member.ty)?;
            // Only an encapsulation can end unaligned.
            if union.default == Some(index + 1) && default_label_needs_padding(discriminator, writer.phase())
            {
                writer.align(4);
                writer.patch_size(encapsulation_length);
            }
        }
        Ok(())
    }

    fn value(&mut self, writer: &mut Writer, value: &ValueType) -> Result<()> {
        writer.i16(value.modifier);
        self.part(writer, value.base)?;
        writer.count(value.members.len());
        for (member, visibility) in &value.members {
            self.member(writer, member)?;
            writer.i16(*visibility);
        }
        Ok(())
    }

    fn member(&mut self, writer: &mut Writer, member: &Member) -> Result<()> {
        writer.string(&member.name)?;
        self.part(writer, member.ty)
    }
}

/// Of a table's entry. The types without parameters have ids of their own instead.
fn tc_kind(kind: &Kind) -> Result<u32> {
    Ok(match kind {
        Kind::String { .. } => TK_STRING,
        Kind::WString { .. } => TK_WSTRING,
        Kind::Fixed { .. } => TK_FIXED,
        Kind::Interface { tc_kind, .. } => *tc_kind,
        Kind::Struct { .. } => TK_STRUCT,
        Kind::Exception { .. } => TK_EXCEPT,
        Kind::Union(_) => TK_UNION,
        Kind::Enum { .. } => TK_ENUM,
        Kind::Sequence { .. } => TK_SEQUENCE,
        Kind::Array { .. } => TK_ARRAY,
        Kind::Alias { .. } => TK_ALIAS,
        Kind::ValueBox { .. } => TK_VALUE_BOX,
        Kind::Value(value) => value.tc_kind,
        _ => return Err(MISMATCH),
    })
}
