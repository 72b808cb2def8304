//! Reads the TypeCode of an any. A supplier sends the same few again and again, so each is parsed once.

use std::borrow::Cow;
use std::cell::RefCell;

use foldhash::HashMap;

use super::input::Input;
use super::limits::{MAX_TYPE_CODE_BYTES, TYPE_CACHE_BYTES};
use super::type_parser::{self, Parsed, TK_FIXED, TK_STRING, TK_WSTRING};
use super::value_header::INDIRECTION;
use super::{Error, Result};
use crate::model::{Contents, Encoding, Kind, STRUCTURED_EVENT, TypeCode, TypeId};

pub(super) struct ReadType<'a> {
    pub ty: TypeCode,
    /// Its `TCKind` and encapsulation, if those bytes are valid on every connection.
    pub verbatim: Option<(u32, Cow<'a, [u8]>)>,
    pub is_structured_event: bool,
    pub octet_defaults: bool,
}

impl From<TypeCode> for ReadType<'_> {
    #[inline]
    fn from(ty: TypeCode) -> Self {
        Self { ty, verbatim: None, is_structured_event: false, octet_defaults: false }
    }
}

#[derive(Clone)]
struct CachedType {
    read_as: (u32, Encoding),
    parsed: Parsed,
    is_structured_event: bool,
}

#[derive(Default)]
struct Cache {
    by_encapsulation: HashMap<Box<[u8]>, CachedType>,
    bytes: usize,
}

thread_local!(static CACHE: RefCell<Cache> = RefCell::default());

impl Cache {
    fn insert(&mut self, encapsulation: &[u8], entry: CachedType) {
        if encapsulation.len() > TYPE_CACHE_BYTES / 2 {
            return;
        }
        if self.bytes + encapsulation.len() > TYPE_CACHE_BYTES {
            *self = Self::default();
        }
        self.bytes += encapsulation.len();
        self.by_encapsulation.insert(encapsulation.into(), entry);
    }
}

impl<'a> Input<'_, 'a> {
    #[inline]
    pub fn type_code(&mut self) -> Result<ReadType<'a>> {
        let tc_kind = self.u32()?;
        let bound = if matches!(tc_kind, TK_STRING | TK_WSTRING) { self.u32()? } else { 0 };
        match TypeId::basic(tc_kind) {
            Some(id) if bound == 0 => Ok(TypeCode::basic(id).into()),
            _ => self.type_with_parameters(tc_kind, bound),
        }
    }

    fn type_with_parameters(&mut self, tc_kind: u32, bound: u32) -> Result<ReadType<'a>> {
        let simple = match tc_kind {
            TK_STRING => Kind::String { bound },
            TK_WSTRING => Kind::WString { bound },
            TK_FIXED => type_parser::fixed(self.data(2)?.u16()?, self.data(2)?.i16()?)?,
            INDIRECTION => {
                let target = self.reader.indirection()?;
                let parsed = type_parser::parse_earlier(self.reader, target)?;
                let is_structured_event = is_structured_event(&parsed.ty);
                let octet_defaults = parsed.octet_defaults;
                return Ok(ReadType { is_structured_event, octet_defaults, ..self.accept(parsed).into() });
            }
            _ => return self.encapsulated_type(tc_kind),
        };
        Ok(TypeCode::compose(|_| simple).into())
    }

    fn encapsulated_type(&mut self, tc_kind: u32) -> Result<ReadType<'a>> {
        type_parser::check_encapsulated(tc_kind)?;
        let length = self.u32()? as usize;
        if length > MAX_TYPE_CODE_BYTES && length <= self.reader.remaining() {
            return Err(type_parser::TOO_LARGE);
        }
        let bytes = self.bytes(length)?;
        let read_as = (tc_kind, self.reader.encoding());
        let cached = CACHE.with_borrow(|cache| cache.by_encapsulation.get(&*bytes).cloned());
        let CachedType { parsed, is_structured_event, .. } = match cached {
            Some(entry) if entry.read_as == read_as => entry,
            _ => {
                let start = self.reader.position().checked_sub(length).ok_or(Error::Truncated)?;
                let parsed = type_parser::parse(self.reader, tc_kind, &bytes, start)?;
                let entry =
                    CachedType { read_as, is_structured_event: is_structured_event(&parsed.ty), parsed };
                if entry.parsed.outside_bytes == 0 {
                    CACHE.with_borrow_mut(|cache| cache.insert(&bytes, entry.clone()));
                }
                entry
            }
        };
        let portable = !parsed.irregular && parsed.contents == Contents::default();
        Ok(ReadType {
            octet_defaults: parsed.octet_defaults,
            ty: self.accept(parsed),
            verbatim: portable.then_some((tc_kind, bytes)),
            is_structured_event,
        })
    }

    fn accept(&mut self, parsed: Parsed) -> TypeCode {
        self.contents.add(parsed.contents);
        self.irregular |= parsed.irregular;
        parsed.ty
    }
}

/// Goes by the id if there is one, but always by the layout too, since the bytes will be read by it.
fn is_structured_event(ty: &TypeCode) -> bool {
    let standard = &*STRUCTURED_EVENT;
    match (ty.kind().name(), standard.kind().name()) {
        (Some(name), Some(expected)) if name.id.is_empty() || name.id == expected.id => {
            has_layout(ty, ty.root(), standard, standard.root())
        }
        _ => false,
    }
}

/// `standard` is not recursive, which ends the comparison.
fn has_layout(ty: &TypeCode, id: TypeId, standard: &TypeCode, standard_id: TypeId) -> bool {
    match (ty.resolve(id), standard.resolve(standard_id)) {
        (Kind::Struct { members, .. }, Kind::Struct { members: expected, .. }) => {
            members.len() == expected.len()
                && members.iter().zip(expected).all(|(got, want)| has_layout(ty, got.ty, standard, want.ty))
        }
        (Kind::Sequence { element, .. }, Kind::Sequence { element: expected, .. }) => {
            has_layout(ty, *element, standard, *expected)
        }
        (Kind::String { .. }, Kind::String { .. }) | (Kind::Any, Kind::Any) => true,
        _ => false,
    }
}
