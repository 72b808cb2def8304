//! The values that constraints compute with, and their operators.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use super::syntax::{Arithmetic, Comparison, Literal};
use crate::model::{Kind, TypeCode, Value};

#[derive(Clone, Debug)]
pub(super) enum Operand<'a> {
    Boolean(bool),
    Integer(i128),
    /// A `float` field, which literals are rounded for.
    Single(f32),
    Double(f64),
    Text(Cow<'a, str>),
    Enum(u32, TypeCode),
    /// Anything else.
    Opaque,
}

/// Why a constraint was aborted. It reads on from the part of the constraint that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Missing,
    Unreadable,
    /// The classes of two operands that the operator does not take.
    Mismatch(&'static str, &'static str),
    /// What an operand had to be, and its class.
    IsNot(&'static str, &'static str),
    DivisionByZero,
    Overflow,
}

enum Number {
    Integer(i128),
    Float(f64),
}

impl<'a> From<&'a Literal> for Operand<'a> {
    fn from(literal: &'a Literal) -> Self {
        match *literal {
            Literal::Boolean(boolean) => Self::Boolean(boolean),
            Literal::Integer(integer) => Self::Integer(integer),
            Literal::Float(float) => Self::Double(float),
            Literal::Text(ref text) => Self::Text(Cow::Borrowed(text)),
        }
    }
}

impl Operand<'_> {
    pub fn from_value(value: Value, ty: &TypeCode) -> Self {
        match value {
            Value::Boolean(boolean) => Self::Boolean(boolean),
            Value::Integer(integer) => Self::Integer(integer),
            Value::Float(float) => Self::Single(float),
            Value::Double(double) => Self::Double(double),
            // Through text, so that it is rounded exactly as the same literal is.
            Value::Fixed { units, scale } => {
                format!("{units}e{}", -i32::from(scale)).parse().map_or(Self::Opaque, Self::Double)
            }
            Value::Text(text) => Self::Text(text.into()),
            Value::Enum { ordinal, .. } => Self::Enum(ordinal, ty.clone()),
            _ => Self::Opaque,
        }
    }

    pub fn class(&self) -> &'static str {
        match self {
            Self::Boolean(_) => "a boolean",
            Self::Integer(_) | Self::Single(_) | Self::Double(_) => "a number",
            Self::Text(_) => "text",
            Self::Enum(..) => "an enum",
            Self::Opaque => "a compound or empty value",
        }
    }

    pub fn label(&self) -> Option<&str> {
        let Self::Enum(ordinal, ty) = self else { return None };
        let Kind::Enum { labels, .. } = ty.kind() else { return None };
        labels.get(*ordinal as usize).map(|label| &**label)
    }

    /// A literal as it is compared with `other`.
    pub fn yielding_to(&self, other: &Operand<'_>) -> Option<Operand<'static>> {
        match (self, other) {
            (&Self::Integer(integer), Operand::Single(_)) => Some(integer as f32),
            (&Self::Double(double), Operand::Single(_)) => {
                Some(double as f32).filter(|single| single.is_finite())
            }
            _ => None,
        }
        .map(Operand::Single)
    }

    fn number(&self) -> Option<Number> {
        match *self {
            Self::Boolean(boolean) => Some(Number::Integer(boolean.into())),
            Self::Integer(integer) => Some(Number::Integer(integer)),
            Self::Single(single) => Some(Number::Float(single.into())),
            Self::Double(double) => Some(Number::Float(double)),
            Self::Text(ref text) => character_code(text).map(Number::Integer),
            Self::Enum(..) | Self::Opaque => None,
        }
    }

    fn numbers(&self, other: &Self) -> Result<(Number, Number), Fault> {
        self.number().zip(other.number()).ok_or_else(|| self.mismatch(other))
    }

    pub fn mismatch(&self, other: &Self) -> Fault {
        Fault::Mismatch(self.class(), other.class())
    }

    pub fn compare(&self, how: Comparison, other: &Self) -> Result<bool, Fault> {
        let by_equality = matches!(how, Comparison::Equal | Comparison::NotEqual);
        let ordering = match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(right)),
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            (Self::Enum(left, ty), Self::Enum(right, other_ty)) if same_enum(ty, other_ty) => {
                Some(left.cmp(right))
            }
            (Self::Enum(ordinal, _), Self::Integer(right)) => Some(i128::from(*ordinal).cmp(right)),
            (Self::Integer(left), Self::Enum(ordinal, _)) => Some(left.cmp(&(*ordinal).into())),
            (value @ Self::Enum(..), Self::Text(label)) | (Self::Text(label), value @ Self::Enum(..))
                if by_equality =>
            {
                (value.label() == Some(label)).then_some(Ordering::Equal)
            }
            (Self::Text(_), Self::Boolean(_)) | (Self::Boolean(_), Self::Text(_)) => {
                return Err(self.mismatch(other));
            }
            _ => match self.numbers(other)? {
                (Number::Integer(left), Number::Integer(right)) => Some(left.cmp(&right)),
                (left, right) => left.float().partial_cmp(&right.float()),
            },
        };
        Ok(ordering.map_or(how == Comparison::NotEqual, |ordering| match how {
            Comparison::Equal => ordering.is_eq(),
            Comparison::NotEqual => ordering.is_ne(),
            Comparison::Less => ordering.is_lt(),
            Comparison::LessOrEqual => ordering.is_le(),
            Comparison::Greater => ordering.is_gt(),
            Comparison::GreaterOrEqual => ordering.is_ge(),
        }))
    }

    pub fn calculate(&self, operator: Arithmetic, other: &Self) -> Result<Self, Fault> {
        let (left, right) = self.numbers(other)?;
        if matches!(operator, Arithmetic::Divide | Arithmetic::Remainder) && right.float() == 0.0 {
            return Err(Fault::DivisionByZero);
        }
        if let (&Number::Integer(left), &Number::Integer(right)) = (&left, &right) {
            let result = match operator {
                Arithmetic::Add => left.checked_add(right),
                Arithmetic::Subtract => left.checked_sub(right),
                Arithmetic::Multiply => left.checked_mul(right),
                Arithmetic::Divide => left.checked_div(right),
                Arithmetic::Remainder => left.checked_rem(right),
            };
            return result.map(Self::Integer).ok_or(Fault::Overflow);
        }
        let (left, right) = (left.float(), right.float());
        let result = match operator {
            Arithmetic::Add => left + right,
            Arithmetic::Subtract => left - right,
            Arithmetic::Multiply => left * right,
            Arithmetic::Divide => left / right,
            Arithmetic::Remainder => left % right,
        };
        let overflowed = result.is_infinite() && left.is_finite() && right.is_finite();
        if overflowed { Err(Fault::Overflow) } else { Ok(Self::Double(result)) }
    }
}

impl Number {
    fn float(&self) -> f64 {
        match *self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }
}

/// The code of a text that is one character.
pub(super) fn character_code(text: &str) -> Option<i128> {
    text.parse::<char>().ok().map(|character| u32::from(character).into())
}

fn same_enum(left: &TypeCode, right: &TypeCode) -> bool {
    match (left.kind(), right.kind()) {
        (Kind::Enum { name, labels }, Kind::Enum { name: other, labels: other_labels }) => {
            if name.id.is_empty() || other.id.is_empty() {
                labels == other_labels
            } else {
                name.id == other.id
            }
        }
        _ => false,
    }
}

impl From<crate::cdr::Error> for Fault {
    fn from(_: crate::cdr::Error) -> Self {
        Self::Unreadable
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => out.write_str("names a field that the event lacks"),
            Self::Unreadable => out.write_str("names a field that cannot be read"),
            Self::Mismatch(left, right) => write!(out, "cannot be applied to {left} and {right}"),
            Self::IsNot(wanted, class) => write!(out, "needs {wanted}, but has {class}"),
            Self::DivisionByZero => out.write_str("divides by zero"),
            Self::Overflow => out.write_str("overflows"),
        }
    }
}
