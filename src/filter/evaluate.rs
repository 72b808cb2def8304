//! Evaluates a constraint from left to right. Any fault aborts the whole of it.

use std::sync::Arc;

use super::navigate;
use super::operand::{Fault, Operand};
use super::subject::Subject;
use super::syntax::{Arithmetic, Comparison, Connective, Expr, Node, Path, Span};
use crate::model::Kind;

/// A fault, and the part of the constraint that it arose in.
#[derive(Clone, Copy)]
pub(super) struct Abort(pub Span, pub Fault);

type Result<T> = std::result::Result<T, Abort>;

impl Expr {
    pub(super) fn holds(&self, subject: &Subject<'_>) -> Result<bool> {
        match &self.node {
            Node::Logic(connective, terms) => {
                let decisive = *connective == Connective::Or;
                for term in terms {
                    if term.holds(subject)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Node::Not(operand) => operand.holds(subject).map(|holds| !holds),
            Node::Compare(how, pair) => self.compare(*how, pair, subject),
            Node::In(item, list) => self.contains(item, list, subject),
            Node::Substring(pair) => self.occurs(pair, subject),
            Node::Exist(path) => Ok(subject.value(path).is_ok()),
            Node::Topic(filter) => Ok(super::topic_matches(filter, subject.topic())),
            Node::Default(path) => is_default(path, subject).map_err(|fault| self.abort(fault)),
            _ => match self.value(subject)? {
                Operand::Boolean(boolean) => Ok(boolean),
                other => Err(self.abort(Fault::IsNot("a boolean", other.class()))),
            },
        }
    }

    fn abort(&self, fault: Fault) -> Abort {
        Abort(self.span, fault)
    }

    fn value<'a>(&'a self, subject: &'a Subject<'_>) -> Result<Operand<'a>> {
        match &self.node {
            Node::Literal(literal) => Ok(literal.into()),
            Node::Path(path) | Node::Name(path) => subject.value(path).map_err(|fault| self.abort(fault)),
            Node::Arithmetic(first, rest) => self.calculate(first, rest, subject),
            _ => self.holds(subject).map(Operand::Boolean),
        }
    }

    fn calculate<'a>(
        &self,
        first: &'a Expr,
        rest: &'a [(Arithmetic, Expr)],
        subject: &'a Subject<'_>,
    ) -> Result<Operand<'a>> {
        let mut result = first.value(subject)?;
        for (operator, term) in rest {
            result = result.calculate(*operator, &term.value(subject)?).map_err(|fault| self.abort(fault))?;
        }
        Ok(result)
    }

    /// What a bare name means beside `other`, if that is an enum.
    fn enumerator(&self, other: &Operand<'_>) -> Option<Operand<'_>> {
        match (&self.node, other) {
            (Node::Name(path), Operand::Enum(..)) => {
                path.variable.as_deref().map(|name| Operand::Text(name.into()))
            }
            _ => None,
        }
    }

    /// Compares `left`, which this expression gave, with `right`.
    fn compare_with(
        &self,
        left: &Operand<'_>,
        how: Comparison,
        right: &Operand<'_>,
    ) -> std::result::Result<bool, Fault> {
        let rounded = if matches!(self.node, Node::Literal(_)) { left.yielding_to(right) } else { None };
        rounded.as_ref().unwrap_or(left).compare(how, right)
    }

    fn compare(&self, how: Comparison, [left, right]: &[Expr; 2], subject: &Subject<'_>) -> Result<bool> {
        let first = match left.value(subject) {
            Err(abort) if !matches!(left.node, Node::Name(_)) => return Err(abort),
            first => first,
        };
        let (first, second) = match first.as_ref().ok().and_then(|first| right.enumerator(first)) {
            Some(label) => (first?, label),
            None => {
                let second = right.value(subject);
                let label = second.as_ref().ok().and_then(|second| left.enumerator(second));
                (label.map_or(first, Ok)?, second?)
            }
        };
        let rounded = if matches!(right.node, Node::Literal(_)) { second.yielding_to(&first) } else { None };
        left.compare_with(&first, how, rounded.as_ref().unwrap_or(&second)).map_err(|fault| self.abort(fault))
    }

    fn occurs(&self, [part, whole]: &[Expr; 2], subject: &Subject<'_>) -> Result<bool> {
        match (part.value(subject)?, whole.value(subject)?) {
            (Operand::Text(part), Operand::Text(whole)) => Ok(whole.contains(&*part)),
            (part, whole) => Err(self.abort(part.mismatch(&whole))),
        }
    }

    fn contains(&self, item: &Expr, list: &Arc<Path>, subject: &Subject<'_>) -> Result<bool> {
        let value = match item.value(subject) {
            Err(abort) if !matches!(item.node, Node::Name(_)) => return Err(abort),
            value => value.map_err(|Abort(_, fault)| fault),
        };
        item.find(&value, list, subject).map_err(|fault| self.abort(fault))
    }

    /// In a list of anys, an element that cannot be compared matters only if no other is equal.
    fn find(
        &self,
        value: &std::result::Result<Operand<'_>, Fault>,
        list: &Arc<Path>,
        subject: &Subject<'_>,
    ) -> std::result::Result<bool, Fault> {
        let not_a_list = || {
            subject.value(list).map_or_else(|fault| fault, |other| Fault::IsNot("a sequence", other.class()))
        };
        let (view, place) = subject.place(list)?.ok_or_else(not_a_list)?;
        let mut elements = view.elements(&place)?.ok_or_else(not_a_list)?;
        let mut outcome = match (value, elements.ty.kind()) {
            (Ok(_), _) | (_, Kind::Enum { .. } | Kind::Any) => Ok(false),
            (Err(fault), _) => return Err(*fault),
        };
        while let Some(element) = elements.after(0)? {
            let element = navigate::read(view, &element)?;
            let label = self.enumerator(&element);
            let value = label.as_ref().map_or(value.as_ref().map_err(|fault| *fault), Ok);
            match value.and_then(|value| self.compare_with(value, Comparison::Equal, &element)) {
                Ok(true) => return Ok(true),
                other => outcome = outcome.and(other),
            }
        }
        outcome
    }
}

fn is_default(path: &Arc<Path>, subject: &Subject<'_>) -> std::result::Result<bool, Fault> {
    match subject.place(path)? {
        Some((view, place)) if matches!(place.ty.kind(), Kind::Union(_)) => {
            Ok(navigate::case(view, &place, |union| union.default)?.is_some())
        }
        _ => Err(Fault::IsNot("a union", subject.value(path)?.class())),
    }
}
