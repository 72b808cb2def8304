mod index;
mod language;

use super::{Constraint, SyntaxError};
use crate::model::Utc;

const NOW: Utc = Utc(Utc::UNIX_EPOCH.0 + 1);

fn compile(expression: &str) -> Result<Constraint, SyntaxError> {
    Constraint::compile(Vec::new(), expression.into())
}
