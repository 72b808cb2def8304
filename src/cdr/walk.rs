//! The one walk over encoded values. Checking, re-encoding and decoding differ only in their [`Sink`].

use super::input::{Input, check_bound};
use super::leaf::{self, Leaf};
use super::sink::{Sink, Whole};
use super::{Error, Result};
use crate::model::{Contents, EventType, Kind, Member, Shape, TypeCode, TypeId, UnionType};

pub(super) const TK_ABSTRACT_INTERFACE: u32 = 32;
const TK_NATIVE: u32 = 31;
const TK_LOCAL_INTERFACE: u32 = 33;
const STRING: &Kind = &Kind::String { bound: 0 };
/// Comparing this many of a union's labels counts as one step.
const LABELS_PER_STEP: usize = 32;

impl Input<'_, '_> {
    /// Walks an event, and says whether it wraps one of the other shape.
    #[inline]
    pub fn event<S: Sink>(&mut self, sink: &mut S, shape: Shape) -> Result<bool> {
        if shape == Shape::Any {
            return self.any(sink);
        }
        let wraps = self.structured_head(sink)?;
        self.any(sink)?;
        Ok(wraps)
    }

    /// Walks a StructuredEvent up to its `remainder_of_body`, and says whether its type is `%ANY`.
    #[inline]
    pub fn structured_head<S: Sink>(&mut self, sink: &mut S) -> Result<bool> {
        sink.leaf(STRING, self.string(0)?)?;
        let type_name = self.string(0)?;
        let wraps = matches!(&type_name, Leaf::Ascii(name) if **name == *EventType::ANY.as_bytes());
        sink.leaf(STRING, type_name)?;
        sink.leaf(STRING, self.string(0)?)?;
        for _list in ["variable_header", "filterable_data"] {
            let count = self.u32()?;
            sink.length(count as usize);
            for _ in 0..count {
                sink.leaf(STRING, self.string(0)?)?;
                self.any(sink)?;
            }
        }
        Ok(wraps)
    }

    /// Walks an any, and says whether it holds a StructuredEvent.
    #[inline]
    pub fn any<S: Sink>(&mut self, sink: &mut S) -> Result<bool> {
        let read = self.type_code()?;
        sink.type_code(&read)?;
        self.value(sink, &read.ty, read.ty.root())?;
        sink.finish(Whole::Any(&read.ty))?;
        Ok(read.is_structured_event)
    }

    #[inline]
    pub fn value<S: Sink>(&mut self, sink: &mut S, ty: &TypeCode, id: TypeId) -> Result<()> {
        self.reader.spend(1)?;
        let kind = ty.resolve(id);
        if has_parts(kind) {
            return self.nested(|input| input.composite(sink, ty, kind));
        }
        self.plain(sink, kind)
    }

    /// Apart from the recursion, so that its large frame is not multiplied by the depth.
    fn plain<S: Sink>(&mut self, sink: &mut S, kind: &Kind) -> Result<()> {
        sink.leaf(kind, self.leaf(kind)?)
    }

    fn composite<S: Sink>(&mut self, sink: &mut S, ty: &TypeCode, kind: &Kind) -> Result<()> {
        match kind {
            Kind::Any => self.any(sink).map(drop),
            Kind::Struct { members, .. } => self.members(sink, ty, members, Whole::Struct(members)),
            Kind::Exception { members, .. } => {
                self.plain(sink, STRING)?;
                self.members(sink, ty, members, Whole::Exception(members))
            }
            Kind::Union(union) => self.union(sink, ty, union),
            &Kind::Sequence { element, bound } => self.sequence(sink, ty, element, bound),
            &Kind::Array { element, length } => self.elements(sink, ty, element, length as usize),
            Kind::Principal => self.sequence(sink, ty, TypeCode::OCTET.root(), 0),
            Kind::TypeCode => self.type_code_value(sink),
            &Kind::Interface { tc_kind, .. } => self.interface(sink, ty, kind, tc_kind),
            _ => self.instance(sink, ty, kind),
        }
    }

    pub fn members<S: Sink>(
        &mut self,
        sink: &mut S,
        ty: &TypeCode,
        members: &[Member],
        whole: Whole<'_>,
    ) -> Result<()> {
        for member in members {
            self.value(sink, ty, member.ty)?;
        }
        sink.finish(whole)
    }

    fn union<S: Sink>(&mut self, sink: &mut S, ty: &TypeCode, union: &UnionType) -> Result<()> {
        let member = self.discriminator(sink, ty, union)?;
        if let Some(member) = member {
            self.value(sink, ty, member.ty)?;
        }
        sink.finish(Whole::Union(member))
    }

    fn discriminator<'t, S: Sink>(
        &mut self,
        sink: &mut S,
        ty: &TypeCode,
        union: &'t UnionType,
    ) -> Result<Option<&'t Member>> {
        let kind = ty.resolve(union.discriminator);
        let label = self.integer(kind)?;
        sink.leaf(kind, Leaf::Integer(label))?;
        self.reader.spend(union.cases.len() / LABELS_PER_STEP)?;
        Ok(union.select(label).map(|index| &union.cases[index].member))
    }

    fn sequence<S: Sink>(&mut self, sink: &mut S, ty: &TypeCode, element: TypeId, bound: u32) -> Result<()> {
        let count = self.u32()? as usize;
        check_bound(count, bound)?;
        sink.length(count);
        self.elements(sink, ty, element, count)
    }

    pub fn elements<S: Sink>(
        &mut self,
        sink: &mut S,
        ty: &TypeCode,
        element: TypeId,
        count: usize,
    ) -> Result<()> {
        let kind = ty.resolve(element);
        let contiguous = self.chunks.end.is_none() && !self.reader.is_fragmented();
        match leaf::number_width(kind) {
            Some(width) if width == 1 || (S::RUNS && contiguous && count > 0) => {
                self.run(sink, kind, width, count)
            }
            _ => {
                for _ in 0..count {
                    self.value(sink, ty, element)?;
                }
                sink.finish(Whole::Sequence(count))
            }
        }
    }

    fn run<S: Sink>(&mut self, sink: &mut S, kind: &Kind, width: usize, count: usize) -> Result<()> {
        if width > 1 {
            self.reader.align(width);
        }
        if width == 8 {
            self.contents.add(Contents::ALIGNED_TO_8);
        }
        let bytes = self.bytes(count.saturating_mul(width))?;
        sink.leaf(kind, Leaf::Run { bytes, width, order: self.reader.encoding().order })
    }

    fn type_code_value<S: Sink>(&mut self, sink: &mut S) -> Result<()> {
        let read = self.type_code()?;
        sink.type_code(&read)?;
        sink.finish(Whole::TypeCode(&read.ty))
    }

    fn interface<S: Sink>(&mut self, sink: &mut S, ty: &TypeCode, kind: &Kind, tc_kind: u32) -> Result<()> {
        match tc_kind {
            TK_NATIVE | TK_LOCAL_INTERFACE => Err(Error::Malformed("a native or local type has no encoding")),
            TK_ABSTRACT_INTERFACE => {
                let is_object = self.integer(&Kind::Boolean)?;
                sink.leaf(&Kind::Boolean, Leaf::Integer(is_object))?;
                match is_object {
                    0 => self.instance(sink, ty, kind)?,
                    _ => sink.leaf(kind, self.object()?)?,
                }
                sink.finish(Whole::Abstract)
            }
            _ => sink.leaf(kind, self.object()?),
        }
    }
}

/// Whether a kind is beyond [`Input::leaf`].
#[inline]
pub(super) fn has_parts(kind: &Kind) -> bool {
    matches!(
        kind,
        Kind::Any
            | Kind::TypeCode
            | Kind::Principal
            | Kind::Interface { .. }
            | Kind::Struct { .. }
            | Kind::Exception { .. }
            | Kind::Union(_)
            | Kind::Sequence { .. }
            | Kind::Array { .. }
            | Kind::ValueBox { .. }
            | Kind::Value(_)
    )
}
