//! A parsed constraint.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::keys;

pub(super) const MAX_LENGTH: usize = 1 << 20;
pub(super) const MAX_EVENT_TYPES: usize = 1 << 16;
/// How many parentheses and unfinished operators may be open at one point.
pub(super) const MAX_OPEN: usize = 20_000;
/// How deep different operators may nest. A run of one operator is one level, however it is bracketed.
pub(super) const MAX_DEPTH: u32 = 200;
pub(super) const MAX_STEPS: usize = 256;

/// A range of bytes in the constraint's text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

#[derive(Debug)]
pub(super) struct Expr {
    pub node: Node,
    pub span: Span,
}

#[derive(Debug)]
pub(super) enum Node {
    Literal(Literal),
    Path(Arc<Path>),
    /// A bare name: an enumerator beside an enum, and otherwise the variable that the path names.
    Name(Arc<Path>),
    Exist(Arc<Path>),
    Default(Arc<Path>),
    /// An MQTT topic filter.
    Topic(Box<str>),
    Not(Box<Expr>),
    Logic(Connective, VecDeque<Expr>),
    Compare(Comparison, Box<[Expr; 2]>),
    In(Box<Expr>, Arc<Path>),
    Substring(Box<[Expr; 2]>),
    /// Applied from left to right.
    Arithmetic(Box<Expr>, Vec<(Arithmetic, Expr)>),
}

#[derive(Debug)]
pub(super) enum Literal {
    Boolean(bool),
    Integer(i128),
    Float(f64),
    Text(Box<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Connective {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Path {
    /// Of the rest. It comes first so that unequal paths differ at once.
    digest: u64,
    /// The name that follows `$`.
    pub variable: Option<Box<str>>,
    pub steps: Vec<Step>,
    pub special: Option<Special>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Member(Box<str>),
    Position(usize),
    Element(usize),
    /// The value of this name in a name/value list.
    Pair(Box<str>),
    /// A union's member, if the label selects it. No label means the default.
    Case(Option<Label>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Label {
    Number(i128),
    /// An enumerator or a character.
    Text(Box<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Special {
    Length,
    Discriminator,
    TypeId,
    RepositoryId,
}

impl Path {
    pub fn new(variable: Option<Box<str>>, steps: Vec<Step>, special: Option<Special>) -> Arc<Self> {
        Arc::new(Self { digest: keys::digest((&variable, &steps, special)), variable, steps, special })
    }
}

impl Hash for Path {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

impl Span {
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    pub fn of(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }
}
