//! The values that have no parts, read and written by their kind.

use std::borrow::Cow;

use super::{Error, Reader, Result, Writer};
use crate::model::{ByteOrder, CharSet, Kind, ObjectRef, Value};

pub(super) const MISMATCH: Error = Error::Malformed("a value does not fit its type");
pub(super) const BAD_DISCRIMINATOR: Error =
    Error::Malformed("a union's discriminator is not of an integer type");
const HIGH_CHAR: Error = Error::Conversion("a char is one byte, so in UTF-8 it must be ASCII");

/// It is understood together with a [`Kind`].
pub(super) enum Leaf<'a> {
    /// Null or void.
    Empty,
    /// An integer, a boolean, an ordinal, a character's code, or the digits of a fixed.
    Integer(i128),
    Float(f32),
    Double(f64),
    LongDouble(u128),
    /// Narrow text that is the same in every code set.
    Ascii(Cow<'a, [u8]>),
    Text(Cow<'a, str>),
    /// The elements of a sequence or array of numbers, each `width` bytes wide.
    Run {
        bytes: Cow<'a, [u8]>,
        width: usize,
        order: ByteOrder,
    },
    Object(Cow<'a, ObjectRef>),
}

impl<'a> Leaf<'a> {
    pub fn into_text(self) -> Result<Cow<'a, str>> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Ascii(Cow::Borrowed(bytes)) => Ok(String::from_utf8_lossy(bytes)),
            Self::Ascii(Cow::Owned(bytes)) => Ok(String::from_utf8_lossy(&bytes).into_owned().into()),
            _ => Err(MISMATCH),
        }
    }

    pub fn into_value(self, kind: &Kind) -> Result<Value> {
        Ok(match self {
            Self::Empty => Value::Null,
            Self::Integer(integer) => match kind {
                Kind::Boolean => Value::Boolean(integer != 0),
                Kind::Char | Kind::WChar => {
                    Value::Text(char::from_u32(integer as u32).unwrap_or(char::REPLACEMENT_CHARACTER).into())
                }
                Kind::Enum { labels, .. } => {
                    let label = labels.get(integer as usize).ok_or(MISMATCH)?.clone();
                    Value::Enum { ordinal: integer as u32, label }
                }
                &Kind::Fixed { scale, .. } => Value::Fixed { units: integer, scale },
                _ => Value::Integer(integer),
            },
            Self::Float(float) => Value::Float(float),
            Self::Double(double) => Value::Double(double),
            Self::LongDouble(bits) => Value::Double(narrow_long_double(bits)),
            Self::Ascii(_) | Self::Text(_) => Value::Text(self.into_text()?.into_owned()),
            Self::Run { bytes, .. } => Value::Octets(bytes.into_owned()),
            Self::Object(object) => Value::Object(Box::new(object.into_owned())),
        })
    }

    pub fn from_value(value: &'a Value, kind: &Kind) -> Result<Self> {
        Ok(match (value, kind) {
            (Value::Null, Kind::Null | Kind::Void) => Self::Empty,
            (&Value::Boolean(flag), Kind::Boolean) => Self::Integer(flag.into()),
            (&Value::Integer(integer), _) => Self::Integer(integer),
            (&Value::Enum { ordinal, .. }, Kind::Enum { labels, .. })
                if (ordinal as usize) < labels.len() =>
            {
                Self::Integer(ordinal.into())
            }
            (Value::Fixed { units, scale }, Kind::Fixed { scale: declared, .. }) if scale == declared => {
                Self::Integer(*units)
            }
            (&Value::Float(float), Kind::Float) => Self::Float(float),
            (&Value::Double(double), Kind::Double) => Self::Double(double),
            (&Value::Double(double), Kind::LongDouble) => Self::LongDouble(widen_double(double)),
            (Value::Text(text), Kind::String { .. } | Kind::WString { .. }) => Self::Text(text.into()),
            (Value::Text(text), Kind::Char | Kind::WChar) => {
                Self::Integer(u32::from(text.parse::<char>().map_err(|_| MISMATCH)?).into())
            }
            (Value::Object(object), Kind::Interface { .. }) => Self::Object(Cow::Borrowed(object)),
            _ => return Err(MISMATCH),
        })
    }

    #[inline]
    pub fn write(&self, writer: &mut Writer, kind: &Kind) -> Result<()> {
        match self {
            Self::Empty => {}
            Self::Integer(integer) => write_integer(writer, kind, *integer)?,
            Self::Float(float) => writer.f32(*float),
            Self::Double(double) => writer.f64(*double),
            Self::LongDouble(bits) => writer.long_double(*bits),
            Self::Ascii(text) => writer.string_bytes(text),
            Self::Text(text) if matches!(kind, Kind::WString { .. }) => writer.wstring(text)?,
            Self::Text(text) => writer.string(text)?,
            Self::Run { bytes, width, order } => writer.numbers(bytes, *width, *order),
            Self::Object(object) => {
                writer.string(&object.type_id)?;
                writer.count(object.profiles.len());
                for (tag, bytes) in &object.profiles {
                    writer.u32(*tag);
                    writer.octets(bytes);
                }
            }
        }
        Ok(())
    }
}

/// The size, and so the alignment, of the numbers that every bit pattern is valid for.
#[inline]
pub(super) fn number_width(kind: &Kind) -> Option<usize> {
    match kind {
        Kind::Octet => Some(1),
        Kind::Short | Kind::UShort => Some(2),
        Kind::Long | Kind::ULong | Kind::Float => Some(4),
        Kind::LongLong | Kind::ULongLong | Kind::Double => Some(8),
        _ => None,
    }
}

pub(super) fn may_discriminate(kind: &Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        Short | UShort | Long | ULong | LongLong | ULongLong | Enum { .. } | Octet | Boolean | Char | WChar
    )
}

/// Reads a value of any type that may discriminate a union.
#[inline]
pub(super) fn read_integer(reader: &mut Reader<'_>, kind: &Kind) -> Result<i128> {
    Ok(match kind {
        Kind::Short => reader.i16()?.into(),
        Kind::UShort => reader.u16()?.into(),
        Kind::Long => reader.i32()?.into(),
        Kind::ULong | Kind::Enum { .. } => reader.u32()?.into(),
        Kind::LongLong => reader.i64()?.into(),
        Kind::ULongLong => reader.u64()?.into(),
        Kind::Octet | Kind::Boolean => reader.u8()?.into(),
        // No byte above ASCII is a character of UTF-8. JacORB, which sends them, means Latin-1.
        Kind::Char => reader.u8()?.into(),
        Kind::WChar => reader.wchar()?.into(),
        _ => return Err(BAD_DISCRIMINATOR),
    })
}

#[inline]
pub(super) fn write_integer(writer: &mut Writer, kind: &Kind, integer: i128) -> Result<()> {
    fn fit<T: TryFrom<i128>>(integer: i128) -> Result<T> {
        integer.try_into().map_err(|_| MISMATCH)
    }
    match kind {
        Kind::Short => writer.i16(fit(integer)?),
        Kind::UShort => writer.u16(fit(integer)?),
        Kind::Long => writer.i32(fit(integer)?),
        Kind::ULong | Kind::Enum { .. } => writer.u32(fit(integer)?),
        Kind::LongLong => writer.i64(fit(integer)?),
        Kind::ULongLong => writer.u64(fit(integer)?),
        Kind::Char
            if integer > 0x7f && writer.encoding().chars == CharSet::Utf8 && writer.dialect.is_standard() =>
        {
            return Err(HIGH_CHAR);
        }
        Kind::Octet | Kind::Boolean | Kind::Char => writer.u8(fit(integer)?),
        Kind::WChar => writer.wchar(fit(integer)?)?,
        &Kind::Fixed { digits, .. } => writer.raw(&pack_fixed(integer, digits)?),
        _ => return Err(MISMATCH),
    }
    Ok(())
}

pub(super) fn fixed_size(digits: u16) -> usize {
    usize::from(digits) / 2 + 1
}

/// At most 31 digits, two to a byte, and then a sign.
pub(super) fn unpack_fixed(bytes: &[u8], digits: u16) -> Result<i128> {
    let mut nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    let sign = match nibbles.next_back() {
        Some(0xc) => Some(1),
        Some(0xd) => Some(-1),
        _ => None,
    };
    let units = nibbles.try_fold(0, |units, digit| (digit < 10).then(|| units * 10 + i128::from(digit)));
    match (sign, units) {
        (Some(sign), Some(units)) if units < 10i128.pow(digits.into()) => Ok(sign * units),
        _ => Err(Error::Malformed("a fixed is not packed decimal")),
    }
}

fn pack_fixed(units: i128, digits: u16) -> Result<Vec<u8>> {
    let mut rest = units.unsigned_abs();
    if 10u128.checked_pow(digits.into()).is_none_or(|limit| rest >= limit) {
        return Err(MISMATCH);
    }
    let mut bytes = vec![0; fixed_size(digits)];
    let mut low = if units < 0 { 0xd } else { 0xc };
    for byte in bytes.iter_mut().rev() {
        *byte = ((rest % 10) as u8) << 4 | low;
        low = (rest / 10 % 10) as u8;
        rest /= 100;
    }
    Ok(bytes)
}

const QUAD_FRACTION_BITS: u32 = 112;
const QUAD_BIAS: i32 = 16383;
const QUAD_MAX_EXPONENT: u128 = 0x7fff;

fn narrow_long_double(bits: u128) -> f64 {
    let one = 1u128 << QUAD_FRACTION_BITS;
    let fraction = bits & (one - 1);
    let magnitude = match bits >> QUAD_FRACTION_BITS & QUAD_MAX_EXPONENT {
        0 => 0.0,
        QUAD_MAX_EXPONENT if fraction != 0 => f64::NAN,
        exponent => {
            // In two factors, since one power of two may overflow where the result does not.
            let power = exponent as i32 - QUAD_BIAS;
            (one | fraction) as f64 / one as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
        }
    };
    if bits >> 127 == 0 { magnitude } else { -magnitude }
}

fn widen_double(double: f64) -> u128 {
    const FRACTION_BITS: u32 = 52;
    let (bits, bias) = match double.is_subnormal() {
        true => ((double * 2f64.powi(64)).to_bits(), 1023 + 64),
        false => (double.to_bits(), 1023),
    };
    let exponent = match bits >> FRACTION_BITS & 0x7ff {
        0 => 0,
        0x7ff => QUAD_MAX_EXPONENT,
        exponent => (exponent as i32 - bias + QUAD_BIAS) as u128,
    };
    let fraction = u128::from(bits & ((1 << FRACTION_BITS) - 1)) << (QUAD_FRACTION_BITS - FRACTION_BITS);
    u128::from(bits >> 63) << 127 | exponent << QUAD_FRACTION_BITS | fraction
}
