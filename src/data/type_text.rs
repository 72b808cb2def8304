//! Types as text: as IDL writes them, or whole as `TypeCode:` and hexadecimal CDR.

use std::fmt::Write;

use crate::cdr::{self, Reader, Writer};
use crate::model::{Encoding, Kind, TypeCode, TypeId, TypeName, Value};

const ENCODED: &str = "TypeCode:";
/// How deeply `sequence<…>` may nest in a type's text.
const MAX_TEMPLATES: usize = 32;
const MAX_FIXED_DIGITS: u16 = 31;

/// The types without parameters, with their `TCKind`.
#[rustfmt::skip]
const BASIC: [(&str, u32); 20] = [
    ("null", 0), ("void", 1), ("short", 2), ("long", 3), ("unsigned short", 4), ("unsigned long", 5),
    ("float", 6), ("double", 7), ("boolean", 8), ("char", 9), ("octet", 10), ("any", 11), ("TypeCode", 12),
    ("Principal", 13), ("string", 18), ("long long", 23), ("unsigned long long", 24), ("long double", 25),
    ("wchar", 26), ("wstring", 27),
];

/// A type as a person would name it.
pub(crate) fn type_name(ty: &TypeCode, id: TypeId) -> String {
    spell(ty, id, 0, &|name| Some(name.scoped()).filter(|name| !name.is_empty()))
        .unwrap_or_else(|| "unnamed type".into())
}

/// Text from which [`parse_type`] makes this very type, with no IDL at hand.
pub(crate) fn type_text(ty: &TypeCode) -> cdr::Result<String> {
    if let Some(text) = spell(ty, ty.root(), 0, &|_| None) {
        return Ok(text);
    }
    let mut out = Writer::new(Encoding::NATIVE);
    cdr::write_type_code(&mut out, ty)?;
    Ok(out.as_bytes().iter().fold(ENCODED.to_owned(), |mut text, byte| {
        let _infallible = write!(text, "{byte:02x}");
        text
    }))
}

fn spell(
    ty: &TypeCode,
    id: TypeId,
    depth: usize,
    named: &dyn Fn(&TypeName) -> Option<String>,
) -> Option<String> {
    if let Some(tc_kind) = id.as_basic() {
        return BASIC.iter().find(|(_, kind)| *kind == tc_kind).map(|(name, _)| (*name).to_owned());
    }
    let part = |id| (depth < MAX_TEMPLATES).then(|| spell(ty, id, depth + 1, named)).flatten();
    match *id.kind_in(ty.table()) {
        Kind::String { bound } => Some(format!("string<{bound}>")),
        Kind::WString { bound } => Some(format!("wstring<{bound}>")),
        Kind::Fixed { digits, scale } => Some(format!("fixed<{digits},{scale}>")),
        Kind::Sequence { element, bound: 0 } => Some(format!("sequence<{}>", part(element)?)),
        Kind::Sequence { element, bound } => Some(format!("sequence<{},{bound}>", part(element)?)),
        Kind::Array { element, length } => {
            let inner = part(element)?;
            let (name, lengths) = split_lengths(&inner);
            Some(format!("{name}[{length}]{lengths}"))
        }
        ref kind => named(kind.name()?),
    }
}

/// Reads a type's text. `named` looks a scoped name up.
pub(crate) fn parse_type(text: &str, named: &dyn Fn(&str) -> Option<TypeCode>) -> Result<TypeCode, String> {
    match text.strip_prefix(ENCODED) {
        Some(digits) => decode(digits).ok_or_else(|| "the text after TypeCode: is damaged".into()),
        None => parse_part(text, 0, named),
    }
}

fn decode(digits: &str) -> Option<TypeCode> {
    let mut any = Writer::new(Encoding::NATIVE);
    cdr::write_type_code(&mut any, &TypeCode::TYPE_CODE).ok()?;
    any.raw(&from_hex(digits)?);
    let mut reader = Reader::new(any.as_bytes(), Encoding::NATIVE);
    match cdr::read_any(&mut reader).ok()?.value {
        Value::TypeCode(ty) if reader.remaining() == 0 => Some(ty),
        _ => None,
    }
}

pub(super) fn from_hex(digits: &str) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_bytes().as_chunks::<2>() else { return None };
    let digit = |letter: u8| char::from(letter).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

fn parse_part(
    text: &str,
    depth: usize,
    named: &dyn Fn(&str) -> Option<TypeCode>,
) -> Result<TypeCode, String> {
    let text = text.trim();
    let unknown = || format!("there is no type {}", super::quoted(text));
    let size = |text: &str| text.trim().parse::<u32>().ok().filter(|&size| size > 0).ok_or_else(unknown);
    if depth > MAX_TEMPLATES {
        return Err(format!("a type is nested more than {MAX_TEMPLATES} deep"));
    }
    let (name, lengths) = split_lengths(text);
    if let Some((length, inner)) = lengths.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        let (element, length) = (parse_part(&format!("{name}{inner}"), depth + 1, named)?, size(length)?);
        return Ok(TypeCode::compose(|add| Kind::Array { element: add(&element), length }));
    }
    let Some((template, inner)) = text.strip_suffix('>').and_then(|rest| rest.split_once('<')) else {
        let words = || text.strip_prefix("CORBA::").unwrap_or(text).split_whitespace();
        let basic = BASIC.iter().find(|(name, _)| name.split(' ').eq(words()));
        let basic = basic.and_then(|(_, tc_kind)| TypeId::basic(*tc_kind)).map(TypeCode::basic);
        return basic.or_else(|| named(text)).or_else(|| (text == "Object").then(object)).ok_or_else(unknown);
    };
    let kind = match (template.trim_end(), inner.rsplit_once(',').filter(|(_, last)| !last.contains('>'))) {
        ("string", None) => Kind::String { bound: size(inner)? },
        ("wstring", None) => Kind::WString { bound: size(inner)? },
        ("fixed", Some((digits, scale))) => match (digits.trim().parse(), scale.trim().parse()) {
            (Ok(digits @ 1..=MAX_FIXED_DIGITS), Ok(scale)) => Kind::Fixed { digits, scale },
            _ => return Err(unknown()),
        },
        ("sequence", split) => {
            let element = parse_part(split.map_or(inner, |(element, _)| element), depth + 1, named)?;
            let bound = split.map_or(Ok(0), |(_, bound)| size(bound))?;
            return Ok(TypeCode::compose(|add| Kind::Sequence { element: add(&element), bound }));
        }
        _ => return Err(unknown()),
    };
    Ok(TypeCode::compose(|_| kind))
}

/// Parts `long[2][3]` before its first length, which is that of the outer array.
fn split_lengths(text: &str) -> (&str, &str) {
    let start = text.rfind('>').unwrap_or(0);
    text.split_at(text[start..].find('[').map_or(text.len(), |offset| start + offset))
}

fn object() -> TypeCode {
    TypeCode::compose(|_| Kind::Interface { tc_kind: 14, name: TypeName::idl("omg.org/CORBA/Object") })
}
