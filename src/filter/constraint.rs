//! A compiled constraint: event types and an expression.

use std::fmt;
use std::sync::Arc;

use super::budget::Cost;
use super::evaluate::Abort;
use super::keys::Plan;
use super::parser::parse;
use super::syntax::{Expr, MAX_EVENT_TYPES};
use super::{Subject, SyntaxError};
use crate::model::EventType;

/// How much of a constraint an explanation quotes.
const QUOTED_BYTES: usize = 200;

/// A clone shares the compiled form.
#[derive(Clone)]
pub(crate) struct Constraint(Arc<Compiled>);

struct Compiled {
    types: Vec<EventType>,
    expression: String,
    parsed: Expr,
    cost: Cost,
    plan: Plan,
}

/// A constraint's verdict on an event, with the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Explanation {
    Matched,
    TypeNotListed(EventType),
    False,
    /// Which part of the expression failed, and how.
    Aborted(String),
}

impl Constraint {
    pub fn compile(types: Vec<EventType>, expression: String) -> Result<Self, SyntaxError> {
        if let Some(extra) = types.get(MAX_EVENT_TYPES) {
            let expected = format!("at most {MAX_EVENT_TYPES} event types");
            return Err(SyntaxError { position: 1, expected, found: extra.to_string() });
        }
        let parsed = parse(&expression)?;
        let cost = Cost::of(&types, &expression, &parsed);
        Ok(Self(Arc::new(Compiled { cost, plan: Plan::new(&types, &parsed), types, expression, parsed })))
    }

    pub fn types(&self) -> &[EventType] {
        &self.0.types
    }

    pub fn expression(&self) -> &str {
        &self.0.expression
    }

    pub fn matches(&self, subject: &Subject<'_>) -> bool {
        subject.affords(self.0.cost)
            && self.lists_type_of(subject)
            && matches!(self.0.parsed.holds(subject), Ok(true))
    }

    pub fn explain(&self, subject: &Subject<'_>) -> Explanation {
        if !self.lists_type_of(subject) {
            let (domain, name) = subject.event_type();
            return Explanation::TypeNotListed(EventType::new(domain, name));
        }
        match self.0.parsed.holds(subject) {
            Ok(true) => Explanation::Matched,
            Ok(false) => Explanation::False,
            Err(Abort(span, fault)) => {
                let part = span.of(&self.0.expression);
                let (quoted, cut) = part.split_at(part.floor_char_boundary(QUOTED_BYTES));
                Explanation::Aborted(format!("`{quoted}{}` {fault}", if cut.is_empty() { "" } else { "…" }))
            }
        }
    }

    /// It matches no event in which this field, an `unsigned long long`, lies outside the range.
    pub fn bounds(&self, field: &str) -> std::ops::RangeInclusive<u64> {
        let (low, high) = self.0.parsed.bounds(field);
        let unsigned = |number: i128| number.clamp(0, u64::MAX.into()) as u64;
        unsigned(low)..=unsigned(high)
    }

    /// How far an [`Index`](super::Index) can narrow it, from 0 for not at all.
    pub fn selectivity(&self) -> u8 {
        self.0.plan.selectivity()
    }

    /// The same for all its clones, and for no other constraint that exists.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.0.plan
    }

    fn lists_type_of(&self, subject: &Subject<'_>) -> bool {
        self.0.types.is_empty() || {
            let (domain, name) = subject.event_type();
            self.0.types.iter().any(|pattern| pattern.matches(domain, name))
        }
    }
}

impl fmt::Debug for Constraint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Constraint").field(&self.0.types).field(&self.0.expression).finish()
    }
}

impl Explanation {
    pub fn is_match(&self) -> bool {
        *self == Self::Matched
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Matched => out.write_str("matched"),
            Self::TypeNotListed(event_type) => write!(out, "the type {event_type} is not listed"),
            Self::False => out.write_str("the expression is false"),
            Self::Aborted(reason) => write!(out, "aborted: {reason}"),
        }
    }
}
