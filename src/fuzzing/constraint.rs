//! Constraints: parsing, evaluating and indexing them.

use super::event::{carry, form, reader};
use crate::cdr;
use crate::filter::{Constraint, Index, Subject, samples};
use crate::model::{Contents, Event, EventType, Utc};

const MAX_CONSTRAINTS: usize = 4;

/// A sample's letter, a form to carry it into, and lines of `[TYPE,…;]EXPRESSION`. After a NUL, a form and
/// an event may follow, which replaces the sample.
pub fn constraint(data: &[u8]) {
    let [letter, to, rest @ ..] = data else { return };
    let mut parts = rest.splitn(2, |&byte| byte == 0);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let constraints: Vec<_> = text.lines().take(MAX_CONSTRAINTS).filter_map(compile).collect();
    if constraints.is_empty() {
        return;
    }
    let event = match parts.next() {
        Some([from, bytes @ ..]) => cdr::read_event(&mut reader(form(*from), bytes), form(*from).shape).ok(),
        _ => {
            SAMPLES.with(|all| all.iter().find(|(known, _)| known == letter).map(|(_, event)| event.clone()))
        }
    };
    let Some(event) = event else { return };
    verdicts(&constraints, &Subject::new(&event, Utc::UNIX_EPOCH).of_body());
    let expected = verdicts(&constraints, &Subject::new(&event, Utc::UNIX_EPOCH));
    // Unwrapping an any takes away a level, which paths can tell.
    if let Some(carried) = carry(&event, form(*to)).filter(|_| !event.contents().has(Contents::OTHER_SHAPE)) {
        assert_eq!(verdicts(&constraints, &Subject::new(&carried, Utc::UNIX_EPOCH)), expected);
    }
}

thread_local! {
    static SAMPLES: [(u8, Event); 6] =
        ["S", "R", "D", "N", "L", "X"].map(|letter| (letter.as_bytes()[0], samples::sample(letter)));
}

fn compile(line: &str) -> Option<Constraint> {
    let (types, expression) = line.split_once(';').unwrap_or(("", line));
    let types = types.split_terminator(',').map(EventType::parse).collect();
    Constraint::compile(types, expression.into())
        .inspect_err(|error| {
            assert!((1..=expression.chars().count() + 1).contains(&error.position), "{error}")
        })
        .ok()
}

/// Which constraints match. The explanations and the index must agree with that.
fn verdicts(constraints: &[Constraint], subject: &Subject<'_>) -> Vec<bool> {
    let (mut index, mut candidates) = (Index::default(), Vec::new());
    constraints.iter().enumerate().for_each(|(holder, constraint)| index.insert(holder, [constraint]));
    index.candidates(subject, &mut candidates);
    assert!(candidates.is_sorted_by(|earlier, later| earlier < later));
    let verdict = |(holder, constraint): (usize, &Constraint)| {
        let (matches, explanation) = (constraint.matches(subject), constraint.explain(subject));
        assert_eq!(matches, explanation.is_match(), "{explanation}");
        assert!(!matches || candidates.contains(&holder), "the index misses {constraint:?}");
        index.remove(holder);
        matches
    };
    let verdicts = constraints.iter().enumerate().map(verdict).collect();
    assert!(index.is_empty());
    verdicts
}
