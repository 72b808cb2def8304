//! The EXTENDED_TCL constraint language, and an index that finds the constraints an event may match.

mod bounds;
mod budget;
mod constraint;
mod evaluate;
mod index;
mod keys;
mod navigate;
mod operand;
mod parser;
mod path_parser;
mod ranges;
#[cfg(any(test, feature = "unstable-fuzzing"))]
pub(crate) mod samples;
mod scanner;
mod state_key;
mod subject;
mod syntax;
mod topic;

pub(crate) use budget::Budget;
pub(crate) use constraint::{Constraint, Explanation};
pub(crate) use index::Index;
pub(crate) use keys::SELECTIVITIES;
pub(crate) use scanner::SyntaxError;
pub(crate) use state_key::StateKey;
pub(crate) use subject::Subject;
pub(crate) use topic::{is_topic_filter, topic_matches, topic_of, usual_levels};

#[cfg(test)]
mod tests;
