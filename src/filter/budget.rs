//! What trying a constraint may cost, estimated beforehand, so that a caller can put off costly work.

use std::cell::Cell;

use super::syntax::{Expr, Node};
use crate::model::EventType;

/// Finding and comparing a field costs one more step for each so many bytes of the event.
const EVENT_BYTES_PER_STEP: usize = 256;
/// Likewise for the text of a constraint and of its types.
const TEXT_BYTES_PER_STEP: usize = 16;

/// An allowance of steps. A step is about one comparison, or some 50 ns.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    spent: Cell<usize>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, spent: Cell::new(0) }
    }

    /// Returns whether the steps may be taken. Once it has said no, it always does.
    #[inline]
    pub fn spend(&self, steps: usize) -> bool {
        self.spent.set(self.spent.get().saturating_add(steps));
        !self.is_exceeded()
    }

    #[inline]
    pub fn is_exceeded(&self) -> bool {
        self.spent.get() > self.limit
    }

    pub fn spent(&self) -> usize {
        self.spent.get().min(self.limit)
    }
}

/// The most that one constraint can cost.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    terms: usize,
    /// Each `in` may go through a list that is as long as the event.
    list_searches: usize,
}

impl Cost {
    /// Of reading one field.
    pub const FIELD: Self = Self { terms: 1, list_searches: 0 };

    pub fn of(types: &[EventType], text: &str, parsed: &Expr) -> Self {
        let type_bytes: usize = types.iter().map(|one| one.domain.len() + one.name.len()).sum();
        let terms = 1 + types.len() + (type_bytes + 2 * text.len()) / TEXT_BYTES_PER_STEP;
        Self { terms, list_searches: list_searches(parsed) }
    }

    #[inline]
    pub fn steps(self, event_bytes: usize) -> usize {
        let reading = self.terms.saturating_mul(1 + event_bytes / EVENT_BYTES_PER_STEP);
        reading.saturating_add(self.list_searches.saturating_mul(event_bytes / 4))
    }
}

fn list_searches(expr: &Expr) -> usize {
    match &expr.node {
        Node::In(item, _) => 1 + list_searches(item),
        Node::Not(operand) => list_searches(operand),
        Node::Logic(_, terms) => terms.iter().map(list_searches).sum(),
        Node::Compare(_, pair) | Node::Substring(pair) => pair.iter().map(list_searches).sum(),
        Node::Arithmetic(first, rest) => {
            list_searches(first) + rest.iter().map(|(_, term)| list_searches(term)).sum::<usize>()
        }
        Node::Literal(_)
        | Node::Path(_)
        | Node::Name(_)
        | Node::Exist(_)
        | Node::Default(_)
        | Node::Topic(_) => 0,
    }
}
