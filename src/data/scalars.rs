//! Converts the values that have no parts. None is rounded or clipped.

use super::source::Given;
use super::type_text::from_hex;
use crate::cdr::Reader;
use crate::model::{Encoding, Kind, ObjectRef, Value};

/// Beyond it a double may be the rounded form of another integer.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

/// Why a value was refused, where there is more to say than that it is not of the type.
pub(super) type Refusal = Option<String>;

pub(crate) fn integer_range(kind: &Kind) -> Option<(i128, i128)> {
    Some(match kind {
        Kind::Octet => (0, u8::MAX.into()),
        Kind::Short => (i16::MIN.into(), i16::MAX.into()),
        Kind::UShort => (0, u16::MAX.into()),
        Kind::Long => (i32::MIN.into(), i32::MAX.into()),
        Kind::ULong => (0, u32::MAX.into()),
        Kind::LongLong => (i64::MIN.into(), i64::MAX.into()),
        Kind::ULongLong => (0, u64::MAX.into()),
        _ => return None,
    })
}

pub(super) fn scalar(kind: &Kind, given: &Given<'_>) -> Result<Value, Refusal> {
    if let Some((least, most)) = integer_range(kind) {
        let integer = integer(kind, given).filter(|integer| (least..=most).contains(integer));
        return integer.map(Value::Integer).ok_or(None);
    }
    match (kind, given) {
        (Kind::Null | Kind::Void, Given::Null) => Ok(Value::Null),
        (Kind::Boolean, &Given::Boolean(flag)) => Ok(Value::Boolean(flag)),
        (Kind::Float, _) => float(given).map(Value::Float),
        (Kind::Double | Kind::LongDouble, _) => double(given).map(Value::Double),
        (&Kind::Fixed { digits, scale }, _) => fixed(given, digits, scale),
        (Kind::Char | Kind::WChar, Given::Text(text)) => {
            let (last, code_set) =
                if *kind == Kind::Char { ('\u{ff}', "Latin-1") } else { ('\u{ffff}', "16 bits") };
            match text.parse::<char>() {
                Ok(letter) if letter <= last => Ok(Value::Text(letter.into())),
                _ => Err(Some(format!("that is one character within {code_set}"))),
            }
        }
        (&(Kind::String { bound } | Kind::WString { bound }), &Given::Text(text)) => match bound as usize {
            _ if text.contains('\0') => Err(Some("CORBA text cannot hold a NUL character".into())),
            bound @ 1.. if text.chars().count() > bound => {
                Err(Some(format!("it has more than {bound} characters")))
            }
            _ => Ok(Value::Text(text.into())),
        },
        (Kind::Interface { .. }, Given::Null) => Ok(Value::Object(Box::default())),
        (Kind::Interface { .. }, _) => {
            let object = if let Given::Text(text) = given { object(text) } else { None };
            object.map(|object| Value::Object(Box::new(object))).ok_or(Some("write IOR:… or null".into()))
        }
        _ => Err(None),
    }
}

fn integer(kind: &Kind, given: &Given<'_>) -> Option<i128> {
    let whole =
        |number: f64| (number.fract() == 0.0 && number.abs() < MAX_EXACT_INTEGER).then_some(number as i128);
    match *given {
        Given::Integer(integer) => Some(integer),
        Given::Float(float) => whole(float.into()),
        Given::Double(double) => whole(double),
        Given::Text(text) if matches!(kind, Kind::LongLong | Kind::ULongLong) => text.parse().ok(),
        _ => None,
    }
}

fn double(given: &Given<'_>) -> Result<f64, Refusal> {
    match *given {
        Given::Double(double) => Ok(double),
        Given::Float(float) => Ok(float.into()),
        Given::Integer(integer) => match integer as f64 {
            // JavaScript writes a large double as its shortest digits and then zeros.
            near if near as i128 == integer || near.to_string() == integer.to_string() => Ok(near),
            near => Err(Some(format!("it would be rounded to {}", near as i128))),
        },
        Given::Text("NaN") => Ok(f64::NAN),
        Given::Text("Infinity") => Ok(f64::INFINITY),
        Given::Text("-Infinity") => Ok(f64::NEG_INFINITY),
        _ => Err(None),
    }
}

/// A float is written exactly, or in digits that read back the same, as 0.1 does.
fn float(given: &Given<'_>) -> Result<f32, Refusal> {
    let wanted = double(given)?;
    let near = wanted as f32;
    if f64::from(near) == wanted || wanted.is_nan() {
        return Ok(near);
    }
    // Rounding twice, to a double and then to a float, can end one step off.
    let reads_back = |float: &f32| float.is_finite() && float.to_string().parse() == Ok(wanted);
    [near, near.next_up(), near.next_down()].into_iter().find(reads_back).ok_or_else(|| {
        Some(if near.is_finite() {
            format!("it would be rounded to {near:?}")
        } else {
            "it is too large".into()
        })
    })
}

fn fixed(given: &Given<'_>, digits: u16, scale: i16) -> Result<Value, Refusal> {
    let (units, places) = match *given {
        Given::Integer(integer) => (integer, 0),
        Given::Text(text) => decimal(text).ok_or(None)?,
        Given::Float(float) => decimal(&format!("{float:e}")).ok_or(None)?,
        Given::Double(double) => match decimal(&format!("{double:e}")).ok_or(None)? {
            (units, places) if units.unsigned_abs() < 10_u128.pow(f64::DIGITS) => (units, places),
            _ => return Err(Some(format!("write a number of more than {} digits as text", f64::DIGITS))),
        },
        _ => return Err(None),
    };
    let shift = i64::from(scale) - places;
    let factor = u32::try_from(shift.unsigned_abs()).ok().and_then(|power| 10_i128.checked_pow(power));
    let units = match factor {
        _ if units == 0 => Some(0),
        _ if shift >= 0 => factor.and_then(|factor| units.checked_mul(factor)),
        Some(factor) if units % factor == 0 => Some(units / factor),
        _ => return Err(Some(format!("it has more than {scale} decimal places"))),
    };
    let fits =
        |units: &i128| 10_u128.checked_pow(digits.into()).is_some_and(|limit| units.unsigned_abs() < limit);
    units.filter(fits).map(|units| Value::Fixed { units, scale }).ok_or(Some("it is too large".into()))
}

/// The digits of a decimal number, and how many of them follow the point.
fn decimal(text: &str) -> Option<(i128, i64)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction =
        Some(fraction.trim_end_matches('0')).filter(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))?;
    let units = format!("{whole}{fraction}").parse().ok()?;
    Some((units, fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?)))
}

fn object(text: &str) -> Option<ObjectRef> {
    let bytes = from_hex(text.strip_prefix("IOR:")?)?;
    let mut reader = Reader::encapsulated(&bytes, Encoding::NATIVE).ok()?;
    let type_id = reader.string().ok()?.into_owned();
    let profiles =
        reader.sequence(8, |reader| crate::cdr::Result::Ok((reader.u32()?, reader.octets()?.to_vec())));
    Some(ObjectRef { type_id, profiles: profiles.ok()? })
}
