//! The values of one integer field that a constraint can hold for, so that a search may skip the others.

use super::syntax::{Comparison, Connective, Expr, Literal, Node, Step};

/// The lowest and the highest, which have crossed if there is none.
type Bounds = (i128, i128);

const ALL: Bounds = (i128::MIN, i128::MAX);

impl Expr {
    pub(super) fn bounds(&self, field: &str) -> Bounds {
        match &self.node {
            Node::Logic(connective, terms) => {
                let join = |(low, high): Bounds, (other_low, other_high): Bounds| match connective {
                    Connective::And => (low.max(other_low), high.min(other_high)),
                    Connective::Or => (low.min(other_low), high.max(other_high)),
                };
                terms.iter().map(|term| term.bounds(field)).reduce(join).unwrap_or(ALL)
            }
            Node::Compare(how, pair) => {
                let (number, field_first) = match (&pair[0].node, &pair[1].node) {
                    (_, &Node::Literal(Literal::Integer(number))) if pair[0].is_field(field) => {
                        (number, true)
                    }
                    (&Node::Literal(Literal::Integer(number)), _) if pair[1].is_field(field) => {
                        (number, false)
                    }
                    _ => return ALL,
                };
                match (how, field_first) {
                    (Comparison::Equal, _) => (number, number),
                    (Comparison::NotEqual, _) => ALL,
                    (Comparison::Less | Comparison::LessOrEqual, true) => (ALL.0, number),
                    (Comparison::Greater | Comparison::GreaterOrEqual, false) => (ALL.0, number),
                    _ => (number, ALL.1),
                }
            }
            _ => ALL,
        }
    }

    fn is_field(&self, field: &str) -> bool {
        let (Node::Path(path) | Node::Name(path)) = &self.node else { return false };
        match (&path.variable, &path.steps[..]) {
            (Some(name), []) | (None, [Step::Member(name)]) => **name == *field && path.special.is_none(),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::filter::Constraint;

    #[test]
    fn bounds_leave_out_only_what_cannot_match() {
        for (text, expected) in [
            ("id >= 5 and 9 > $id and $other < 7", 5..=9),
            ("$.id == 3 or (id > 10 and id <= 20)", 3..=20),
            ("id < 5 or other == 1", 0..=u64::MAX),
            ("not (id < 5) and id != 7 and $.info.id < 3 and id < 2.5", 0..=u64::MAX),
        ] {
            assert_eq!(
                Constraint::compile(Vec::new(), text.into()).unwrap().bounds("id"),
                expected,
                "{text}"
            );
        }
    }
}
