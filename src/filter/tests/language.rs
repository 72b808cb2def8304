use proptest::prelude::*;

use super::{NOW, compile};
use crate::cdr::tests::arbitrary::seeded;
use crate::cdr::{Reader, Writer, read_event, write_event};
use crate::filter::samples::sample;
use crate::filter::syntax::{MAX_DEPTH, MAX_EVENT_TYPES, MAX_LENGTH, MAX_OPEN, MAX_STEPS};
use crate::filter::{Constraint, Explanation, Subject};
use crate::model::{Encoding, Event, EventType, Shape};

const CASES: &str = include_str!("cases.txt");
const EDGE_CASES: &str = include_str!("edge_cases.txt");

/// The event's letter, the result and the constraint.
fn cases(table: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let (result, expression) = line[2..].split_once(' ').unwrap_or((&line[2..], ""));
        (&line[..1], result, expression)
    })
}

/// The event as different suppliers might have sent it.
fn forms(event: &Event) -> impl Iterator<Item = Event> {
    [(4, 4, Shape::Any), (9, 0, Shape::Structured), (10, 4, Shape::Structured)].into_iter().map(
        |(byte, offset, shape)| {
            let encoding = Encoding::from_byte(byte).unwrap();
            let mut writer = Writer::at_offset(offset, encoding);
            write_event(&mut writer, event, shape).unwrap();
            read_event(&mut Reader::at_offset(writer.as_bytes(), offset, encoding), shape).unwrap()
        },
    )
}

fn outcome(event: &Event, expression: &str) -> &'static str {
    let Ok(constraint) = compile(expression) else { return "invalid" };
    let subject = Subject::new(event, NOW);
    let explanation = constraint.explain(&subject);
    assert_eq!(constraint.matches(&subject), explanation.is_match());
    match explanation {
        Explanation::Matched => "true",
        Explanation::Aborted(_) => "error",
        _ => "false",
    }
}

fn assert_cases(table: &str) {
    let is_wrong = |&(letter, result, expression): &(&str, &str, &str)| {
        forms(&sample(letter)).any(|event| outcome(&event, expression) != result)
    };
    assert_eq!(cases(table).filter(is_wrong).collect::<Vec<_>>(), []);
}

#[test]
fn common_cases() {
    assert_eq!(cases(CASES).count(), 81);
    assert_cases(CASES);
}

#[test]
fn edge_cases() {
    assert_cases(EDGE_CASES);
}

#[test]
fn the_examples_of_the_manual() {
    let examples: Vec<_> = include_str!("../../../docs/filters.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` | "))
        .filter_map(|(expression, rest)| Some((expression, rest.split_once(" |")?.0)))
        .filter(|(_, result)| ["true", "false", "error", "invalid"].contains(result))
        .collect();
    assert!(examples.len() > 10);
    for (expression, result) in examples {
        assert_eq!(outcome(&sample("S"), expression), result, "{expression}");
    }
}

#[test]
fn a_syntax_error_says_where_and_what() {
    let message = |expression| compile(expression).unwrap_err().to_string();
    assert_eq!(message("'é' == == 7"), "expected a value, a path or `(` at character 8, but found `== 7`");
    assert_eq!(message("($a == 1"), "expected an operator or `)` at character 9, but found the end");
}

#[test]
fn an_explanation_names_the_cause() {
    let event = sample("S");
    let explain = |types: &[&str], expression: &str| {
        let types = types.iter().map(|text| EventType::parse(text)).collect();
        Constraint::compile(types, expression.into()).unwrap().explain(&Subject::new(&event, NOW)).to_string()
    };
    assert_eq!(explain(&["Road/*", "R*/*lay"], "$late"), "matched");
    assert_eq!(explain(&["Road/*"], "$late"), "the type Rail/Delay is not listed");
    assert_eq!(
        explain(&[], "$late and $gone.x > 1"),
        "aborted: `$gone.x` names a field that the event lacks"
    );
    assert_eq!(
        explain(&[], "$late and $zone > 1"),
        "aborted: `$zone > 1` cannot be applied to text and a number"
    );
}

#[test]
fn thousands_of_terms_however_they_are_bracketed() {
    let terms = || (0..9000).rev().map(|number| format!("$mins == {}", number + 7));
    let flat = terms().collect::<Vec<_>>().join(" or ");
    let to_the_left = "(".repeat(8999) + &terms().collect::<Vec<_>>().join(") or ");
    let to_the_right = terms().collect::<Vec<_>>().join(" or (") + &")".repeat(8999);
    let sum = vec!["1"; 9000].join(" + ") + " == 9000";
    for expression in [flat, to_the_left, to_the_right, sum] {
        assert_eq!(outcome(&sample("S"), &expression), "true");
    }
}

#[test]
fn each_limit_is_exact() {
    let around = |open: &str, count: usize| open.repeat(count) + "TRUE" + &")".repeat(count);
    let limits: [(usize, &dyn Fn(usize) -> String); 6] = [
        (MAX_LENGTH, &|length| " ".repeat(length - 4) + "TRUE"),
        (MAX_OPEN, &|count| around("(", count)),
        (MAX_DEPTH as usize, &|depth| around("not (", depth)),
        (MAX_DEPTH as usize, &|depth| around("TRUE == (", depth)),
        (MAX_DEPTH as usize - 1, &|depth| around("1 * (", depth) + " == 1"),
        (MAX_STEPS, &|steps| format!("$ring{}.id > 0", ".next".repeat(steps - 1))),
    ];
    for (limit, make) in limits {
        assert_eq!([limit, limit + 1].map(|size| outcome(&sample("X"), &make(size))), ["true", "invalid"]);
    }
    let with_types =
        |count| Constraint::compile(vec![EventType::new("a", "b"); count], String::new()).is_ok();
    assert_eq!([MAX_EVENT_TYPES, MAX_EVENT_TYPES + 1].map(with_types), [true, false]);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn damaged_constraints_and_events_panic_nothing(pick: usize, cut: (usize, usize), damage: (usize, u8)) {
        let all: Vec<_> = cases(CASES).chain(cases(EDGE_CASES)).collect();
        let (letter, _, expression) = all[pick % all.len()];
        let event = sample(letter);
        let boundary = |at| expression.floor_char_boundary(at % (expression.len() + 1));
        outcome(&event, &[&expression[..boundary(cut.0)], &expression[boundary(cut.1)..]].concat());

        let (tag, bytes) = event.to_stored();
        let mut bytes = bytes.to_vec();
        bytes[damage.0 % event.bytes().len()] = damage.1;
        outcome(&Event::from_stored(tag, &bytes).unwrap(), expression);
    }
}
