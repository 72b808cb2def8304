//! Parses the TypeCodes that have parameters.

use std::sync::Arc;

use foldhash::HashMap;

use super::dialect::{default_label_differs, default_label_needs_padding};
use super::leaf::{BAD_DISCRIMINATOR, may_discriminate, read_integer};
use super::limits::{MAX_DEPTH, MAX_TYPE_CHAIN, MAX_TYPE_CODE_BYTES};
use super::value_header::INDIRECTION;
use super::{Error, Reader, Result, codeset};
use crate::model::{
    ByteOrder, Case, Contents, Encoding, Kind, Member, TypeCode, TypeId, TypeName, UnionType, ValueType,
};

pub(super) const TK_STRUCT: u32 = 15;
pub(super) const TK_UNION: u32 = 16;
pub(super) const TK_ENUM: u32 = 17;
pub(super) const TK_STRING: u32 = 18;
pub(super) const TK_SEQUENCE: u32 = 19;
pub(super) const TK_ARRAY: u32 = 20;
pub(super) const TK_ALIAS: u32 = 21;
pub(super) const TK_EXCEPT: u32 = 22;
pub(super) const TK_WSTRING: u32 = 27;
pub(super) const TK_FIXED: u32 = 28;
pub(super) const TK_VALUE_BOX: u32 = 30;
const TK_VALUE: u32 = 29;
const TK_EVENT: u32 = 36;
const MAX_FIXED_DIGITS: u16 = 31;
/// The kind and the length that precede an encapsulation.
const PREFIX: usize = 8;

pub(super) const TOO_LARGE: Error = Error::Limit("a TypeCode is too large");
const BAD_INDIRECTION: Error = Error::Malformed("an indirection does not point at a TypeCode");

#[derive(Clone)]
pub(super) struct Parsed {
    pub ty: TypeCode,
    pub contents: Contents,
    /// It refers to bytes outside itself, or bends a rule.
    pub irregular: bool,
    /// The labels of its unions' defaults are single octets.
    pub octet_defaults: bool,
    /// How much of the message around it was read for it.
    pub outside_bytes: usize,
}

/// Parses the `encapsulation` of a TypeCode, which was found at `start` in `message`.
pub(super) fn parse(
    message: &mut Reader<'_>,
    tc_kind: u32,
    encapsulation: &[u8],
    start: usize,
) -> Result<Parsed> {
    let reader = Reader::encapsulated(encapsulation, message.encoding())?;
    let first = start.saturating_sub(PREFIX);
    Parser::run(message, first, |parser| parser.entry(&mut reader.clone(), start, tc_kind, first))
}

/// Parses the TypeCode that an any shares with an earlier one of `message`.
pub(super) fn parse_earlier(message: &mut Reader<'_>, target: usize) -> Result<Parsed> {
    let first = message.position();
    Parser::run(message, first, |parser| parser.follow(target))
}

pub(super) fn fixed(digits: u16, scale: i16) -> Result<Kind> {
    if digits > MAX_FIXED_DIGITS {
        return Err(Error::Malformed("a fixed has more than 31 digits"));
    }
    Ok(Kind::Fixed { digits, scale })
}

pub(super) fn check_encapsulated(tc_kind: u32) -> Result<()> {
    if tc_kind > TK_EVENT { Err(Error::Malformed("a TypeCode has an unknown kind")) } else { Ok(()) }
}

/// Each method that reads takes a reader and the position in the message of that reader's byte 0.
struct Parser<'m, 'a> {
    message: &'m Reader<'a>,
    /// Where the outermost TypeCode starts.
    first: usize,
    /// JacORB and the JDK's ORB write the label of a union's default as an octet, whatever the discriminator.
    octet_defaults: bool,
    table: Vec<Kind>,
    by_position: HashMap<usize, TypeId>,
    contents: Contents,
    irregular: bool,
    outside_bytes: usize,
    depth: u32,
}

impl Parser<'_, '_> {
    fn run(
        message: &mut Reader<'_>,
        first: usize,
        root: impl Fn(&mut Parser<'_, '_>) -> Result<TypeId>,
    ) -> Result<Parsed> {
        let attempt = |octet_defaults| {
            let (table, by_position, contents, irregular, outside_bytes, depth) = Default::default();
            let mut parser = Parser {
                message,
                first,
                octet_defaults,
                table,
                by_position,
                contents,
                irregular,
                outside_bytes,
                depth,
            };
            let root = root(&mut parser)?;
            for index in 0..parser.table.len() {
                parser.innermost(TypeId::of_entry(index))?;
            }
            let Parser { table, contents, irregular, outside_bytes, .. } = parser;
            Ok(Parsed {
                ty: TypeCode::from_table(table, root),
                contents,
                irregular,
                octet_defaults,
                outside_bytes,
            })
        };
        let parsed = attempt(false).or_else(|error: Error| attempt(true).map_err(|_| error))?;
        message.spend(parsed.outside_bytes / 4)?;
        Ok(parsed)
    }

    /// Follows aliases and bases to their end, which later readers rely on there being.
    fn innermost(&self, mut id: TypeId) -> Result<&Kind> {
        for _ in 0..=MAX_TYPE_CHAIN {
            match id.kind_in(&self.table) {
                Kind::Alias { content, .. } => id = *content,
                Kind::Value(value) if value.base != TypeId::NULL => id = value.base,
                kind => return Ok(kind),
            }
        }
        Err(Error::Limit("a type has too many aliases or bases, or is its own"))
    }

    fn type_code(&mut self, reader: &mut Reader<'_>, base: usize) -> Result<TypeId> {
        let tc_kind = reader.u32()?;
        let position = base + reader.position() - 4;
        match tc_kind {
            INDIRECTION => {
                let offset = reader.i32()?;
                let target = (position + 4).checked_add_signed(offset as isize);
                self.follow(target.filter(|&target| target < position).ok_or(BAD_INDIRECTION)?)
            }
            TK_STRING | TK_WSTRING | TK_FIXED => self.simple(reader, tc_kind, position),
            _ => match TypeId::basic(tc_kind) {
                Some(id) => Ok(*self.by_position.entry(position).or_insert(id)),
                None => {
                    check_encapsulated(tc_kind)?;
                    self.entry(&mut reader.encapsulation()?, base, tc_kind, position)
                }
            },
        }
    }

    fn simple(&mut self, reader: &mut Reader<'_>, tc_kind: u32, position: usize) -> Result<TypeId> {
        let kind = match tc_kind {
            TK_STRING => Kind::String { bound: reader.u32()? },
            TK_WSTRING => Kind::WString { bound: reader.u32()? },
            _ => fixed(reader.u16()?, reader.i16()?)?,
        };
        let unbounded = TypeId::basic(tc_kind).filter(|id| *id.kind_in(&[]) == kind);
        let id = unbounded.unwrap_or_else(|| {
            self.table.push(kind);
            TypeId::of_entry(self.table.len() - 1)
        });
        self.by_position.insert(position, id);
        Ok(id)
    }

    fn follow(&mut self, target: usize) -> Result<TypeId> {
        if let Some(&id) = self.by_position.get(&target) {
            return Ok(id);
        }
        if target >= self.first {
            return Err(BAD_INDIRECTION);
        }
        self.irregular = true;
        // It may lie in an encapsulation of either byte order. Kinds are small, which tells them apart.
        let mut reader = self.message.at(target)?;
        let order = match *reader.take(4)? {
            [0, 0, 0, _] => ByteOrder::Big,
            [_, 0, 0, 0] => ByteOrder::Little,
            _ => return Err(BAD_INDIRECTION),
        };
        reader.set_encoding(Encoding { order, ..reader.encoding() });
        reader.seek(target)?;
        self.outside_bytes += match reader.u32()? {
            tc_kind if tc_kind == TK_FIXED || TypeId::basic(tc_kind).is_some() => PREFIX,
            _ => PREFIX + reader.count(1)?,
        };
        if self.outside_bytes > MAX_TYPE_CODE_BYTES {
            return Err(TOO_LARGE);
        }
        reader.seek(target)?;
        self.type_code(&mut reader, 0)
    }

    /// The entry exists before its parts are read, since they may refer to it.
    fn entry(
        &mut self,
        reader: &mut Reader<'_>,
        base: usize,
        tc_kind: u32,
        position: usize,
    ) -> Result<TypeId> {
        if self.depth == MAX_DEPTH {
            return Err(Error::Limit("a TypeCode is nested too deeply"));
        }
        let index = self.table.len();
        self.table.push(Kind::Null);
        self.by_position.insert(position, TypeId::of_entry(index));
        self.depth += 1;
        let parameters = match tc_kind {
            TK_SEQUENCE | TK_ARRAY => Self::collection,
            TK_ALIAS | TK_VALUE_BOX => Self::wrapper,
            TK_STRUCT | TK_EXCEPT => Self::record,
            TK_UNION => Self::union,
            TK_VALUE | TK_EVENT => Self::value,
            _ => Self::childless,
        };
        self.table[index] = parameters(self, reader, base, tc_kind)?;
        self.depth -= 1;
        Ok(TypeId::of_entry(index))
    }

    fn collection(&mut self, reader: &mut Reader<'_>, base: usize, tc_kind: u32) -> Result<Kind> {
        let (element, size) = (self.type_code(reader, base)?, reader.u32()?);
        Ok(match tc_kind {
            TK_SEQUENCE => Kind::Sequence { element, bound: size },
            _ => Kind::Array { element, length: size },
        })
    }

    fn wrapper(&mut self, reader: &mut Reader<'_>, base: usize, tc_kind: u32) -> Result<Kind> {
        let (name, content) = (self.name(reader)?, self.type_code(reader, base)?);
        Ok(if tc_kind == TK_ALIAS { Kind::Alias { name, content } } else { Kind::ValueBox { name, content } })
    }

    fn record(&mut self, reader: &mut Reader<'_>, base: usize, tc_kind: u32) -> Result<Kind> {
        let name = self.name(reader)?;
        let mut members = Vec::new();
        for _ in 0..reader.count(8)? {
            members.push(self.member(reader, base)?);
        }
        Ok(if tc_kind == TK_STRUCT {
            Kind::Struct { name, members }
        } else {
            Kind::Exception { name, members }
        })
    }

    fn union(&mut self, reader: &mut Reader<'_>, base: usize, _: u32) -> Result<Kind> {
        let (name, discriminator) = (self.name(reader)?, self.type_code(reader, base)?);
        if !may_discriminate(self.innermost(discriminator)?) {
            return Err(BAD_DISCRIMINATOR);
        }
        let (default, count) = (usize::try_from(reader.i32()?).ok(), reader.count(8)?);
        if default.is_some_and(|index| index >= count) {
            return Err(Error::Malformed("a union's default is not one of its cases"));
        }
        let mut cases = Vec::new();
        for index in 0..count {
            let label = self.label(reader, discriminator, default == Some(index))?;
            cases.push(Case { label, member: self.member(reader, base)? });
        }
        Ok(Kind::Union(Box::new(UnionType { name, discriminator, default, cases })))
    }

    fn label(&mut self, reader: &mut Reader<'_>, discriminator: TypeId, is_default: bool) -> Result<i128> {
        if is_default {
            return self.default_label(reader, discriminator);
        }
        self.full_label(reader, discriminator)
    }

    fn default_label(&mut self, reader: &mut Reader<'_>, discriminator: TypeId) -> Result<i128> {
        let kind = self.innermost(discriminator)?;
        let differs = default_label_differs(kind);
        self.irregular |= default_label_needs_padding(kind, reader.phase());
        if differs {
            self.contents.add(Contents::DIALECT);
        }
        if self.octet_defaults {
            return reader.u8().map(|_| 0);
        }
        let label = self.full_label(reader, discriminator)?;
        // An octet and then an empty name would pass for a full label and a name without its NUL.
        if differs && reader.clone().u32()? == 0 {
            return Err(Error::Malformed("a union's default has no name"));
        }
        Ok(label)
    }

    fn full_label(&mut self, reader: &mut Reader<'_>, discriminator: TypeId) -> Result<i128> {
        let kind = self.innermost(discriminator)?;
        let label = read_integer(reader, kind)?;
        match kind {
            Kind::WChar => self.contents.add(Contents::WIDE_TEXT),
            Kind::Char if label > 0x7f => self.contents.add(Contents::HIGH_CHAR),
            Kind::Boolean => return Ok(label.min(1)),
            _ => {}
        }
        Ok(label)
    }

    fn value(&mut self, reader: &mut Reader<'_>, base: usize, tc_kind: u32) -> Result<Kind> {
        let (name, modifier, parent) = (self.name(reader)?, reader.i16()?, self.type_code(reader, base)?);
        let mut members = Vec::new();
        for _ in 0..reader.count(8)? {
            members.push((self.member(reader, base)?, reader.i16()?));
        }
        Ok(Kind::Value(Box::new(ValueType { tc_kind, name, modifier, base: parent, members })))
    }

    fn childless(&mut self, reader: &mut Reader<'_>, _: usize, tc_kind: u32) -> Result<Kind> {
        let name = self.name(reader)?;
        Ok(match tc_kind {
            TK_ENUM => Kind::Enum { name, labels: reader.sequence(4, |reader| self.text(reader))? },
            _ => Kind::Interface { tc_kind, name },
        })
    }

    fn member(&mut self, reader: &mut Reader<'_>, base: usize) -> Result<Member> {
        Ok(Member { name: self.text(reader)?, ty: self.type_code(reader, base)? })
    }

    fn name(&mut self, reader: &mut Reader<'_>) -> Result<TypeName> {
        Ok(TypeName { id: self.text(reader)?, name: self.text(reader)? })
    }

    fn text(&mut self, reader: &mut Reader<'_>) -> Result<Arc<str>> {
        let bytes = reader.octets()?;
        self.irregular |= bytes.is_empty();
        if !bytes.is_ascii() {
            self.contents.add(Contents::NON_ASCII);
        }
        Ok(codeset::decode(codeset::strip_nul(bytes)?, reader.encoding().chars)?.into())
    }
}
