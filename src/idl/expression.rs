//! Constant expressions, of IDL and of `#if`.

use std::sync::Arc;

use super::lexer::{Class, Cursor, Token};
use super::{MAX_IDL_NESTING, Result};
use crate::model::TypeId;

type Lookup<'a> = dyn Fn(&mut Cursor) -> Result<Constant> + 'a;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Constant {
    Integer(i128),
    /// A float or a fixed. No type depends on one, so it need not be exact.
    Real(f64),
    Boolean(bool),
    Character(char),
    Text(Arc<str>),
    Enumerator(TypeId, u32),
}

/// From the loosest to the tightest.
#[rustfmt::skip]
const OPERATORS: [&[&str]; 10] = [
    &["||"], &["&&"], &["|"], &["^"], &["&"], &["==", "!="], &["<", ">", "<=", ">="], &["<<", ">>"], &["+", "-"],
    &["*", "/", "%"],
];
/// The levels that only `#if` has.
const LOGICAL_LEVELS: [usize; 4] = [0, 1, 5, 6];

struct Evaluator<'a> {
    cursor: &'a mut Cursor,
    /// Reads a name, and gives its value. The preprocessor has none.
    named: Option<&'a Lookup<'a>>,
    /// The largest value of the unsigned type that is wanted, which `~` depends on.
    unsigned_max: Option<i128>,
    depth: usize,
}

pub(super) fn condition(cursor: &mut Cursor) -> Result<Constant> {
    Evaluator { cursor, named: None, unsigned_max: None, depth: 0 }.choice()
}

pub(super) fn constant(
    cursor: &mut Cursor,
    named: &dyn Fn(&mut Cursor) -> Result<Constant>,
    unsigned_max: Option<i128>,
) -> Result<Constant> {
    Evaluator { cursor, named: Some(named), unsigned_max, depth: 0 }.binary(0)
}

impl Evaluator<'_> {
    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<Constant>) -> Result<Constant> {
        if self.depth == MAX_IDL_NESTING {
            return Err(self
                .cursor
                .peek()
                .place
                .error(format!("an expression is nested more than {MAX_IDL_NESTING} deep")));
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    fn choice(&mut self) -> Result<Constant> {
        let test = self.binary(0)?;
        if self.named.is_some() || !self.cursor.accept("?") {
            return Ok(test);
        }
        let yes = self.nested(Self::choice)?;
        self.cursor.expect(":")?;
        let no = self.nested(Self::choice)?;
        Ok(if test == Constant::Integer(0) { no } else { yes })
    }

    fn binary(&mut self, loosest: usize) -> Result<Constant> {
        let mut left = self.unary()?;
        while let Some(level) = self.next_level().filter(|&level| level >= loosest) {
            let operator = self.cursor.take();
            let right = self.nested(|this| this.binary(level + 1))?;
            left = apply(&operator.text, &left, &right).ok_or_else(|| no_value(&operator))?;
        }
        Ok(left)
    }

    fn next_level(&self) -> Option<usize> {
        let (token, after) = (self.cursor.peek(), self.cursor.ahead(1));
        let level = OPERATORS.iter().position(|level| level.contains(&&*token.text))?;
        // In `sequence<string<8>> name` it closes two templates.
        let closes = token.is(">>")
            && self.depth == 0
            && self.unsigned_max == Some(BOUND)
            && after.class != Class::Number;
        (self.named.is_none() || !LOGICAL_LEVELS.contains(&level) && !closes).then_some(level)
    }

    fn unary(&mut self) -> Result<Constant> {
        if !["-", "+", "~", "!"].contains(&&*self.cursor.peek().text) {
            return self.primary();
        }
        let operator = self.cursor.take();
        Ok(match (&*operator.text, self.nested(Self::unary)?) {
            ("-", Constant::Integer(integer)) => Constant::Integer(-integer),
            ("-", Constant::Real(real)) => Constant::Real(-real),
            ("+", number @ (Constant::Integer(_) | Constant::Real(_))) => number,
            ("~", Constant::Integer(integer)) => {
                Constant::Integer(!integer & self.unsigned_max.unwrap_or(-1))
            }
            ("!", Constant::Integer(integer)) => Constant::Integer((integer == 0).into()),
            _ => return Err(no_value(&operator)),
        })
    }

    fn primary(&mut self) -> Result<Constant> {
        let token = self.cursor.peek().clone();
        let value = match (token.class, &*token.text, self.named) {
            (Class::Symbol, "(", _) => {
                self.cursor.take();
                let value = self.nested(Self::choice)?;
                return self.cursor.expect(")").map(|()| value);
            }
            (Class::Number, text, _) => number(text),
            (Class::Quoted, text, _) if text.ends_with('"') => {
                return Ok(Constant::Text(self.cursor.string()?.into()));
            }
            (Class::Quoted, ..) => token.unquoted()?.parse().ok().map(Constant::Character),
            // To the preprocessor, a name that is not a macro is 0.
            (Class::Word, _, None) => Some(Constant::Integer(0)),
            (Class::Word, "TRUE" | "FALSE", _) => Some(Constant::Boolean(token.is("TRUE"))),
            (Class::Word, _, Some(named)) | (_, "::", Some(named)) => return named(self.cursor),
            _ => None,
        };
        let value = value.ok_or_else(|| self.cursor.expected("a value"))?;
        self.cursor.take();
        Ok(value)
    }
}

/// What [`constant`] is given as `unsigned_max` for the bound of a template.
pub(super) const BOUND: i128 = i32::MAX as i128;

fn no_value(operator: &Token) -> super::Error {
    operator.place.error(format!("`{}` gives no value for these operands", operator.text))
}

fn number(text: &str) -> Option<Constant> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let integer = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None if !digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            return text.trim_end_matches(['d', 'D']).parse().ok().map(Constant::Real);
        }
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    integer.ok().map(|integer| Constant::Integer(integer.into()))
}

fn apply(operator: &str, left: &Constant, right: &Constant) -> Option<Constant> {
    let real = |value: &Constant| match *value {
        Constant::Integer(integer) => Some(integer as f64),
        Constant::Real(real) => Some(real),
        _ => None,
    };
    let (&Constant::Integer(left), &Constant::Integer(right)) = (left, right) else {
        let (left, right) = (real(left)?, real(right)?);
        let results = [("+", left + right), ("-", left - right), ("*", left * right), ("/", left / right)];
        return results
            .into_iter()
            .find(|(name, _)| *name == operator)
            .map(|(_, result)| Constant::Real(result));
    };
    let shift = u32::try_from(right).ok().filter(|&shift| shift < 64);
    let result = match operator {
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "<<" => left.checked_mul(1 << shift?)?,
        ">>" => left >> shift?,
        "+" => left + right,
        "-" => left - right,
        "*" => left.checked_mul(right)?,
        "/" => left.checked_div(right)?,
        "%" => left.checked_rem(right)?,
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "<" => (left < right).into(),
        ">" => (left > right).into(),
        "<=" => (left <= right).into(),
        _ => (left >= right).into(),
    };
    (result.unsigned_abs() <= u64::MAX.into()).then_some(Constant::Integer(result))
}
