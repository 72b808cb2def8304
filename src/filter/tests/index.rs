use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::{NOW, compile};
use crate::cdr::StructuredEvent;
use crate::cdr::tests::arbitrary::seeded;
use crate::filter::samples::{level, text};
use crate::filter::{Constraint, Index, Subject};
use crate::model::{Any, Event, EventType, Property};

/// Constants and values that are equal to each other in every way that the language allows.
#[rustfmt::skip]
const CONSTANTS: &[&str] = &[
    "0", "-0.0", "1", "1.0", "TRUE", "65", "'A'", "A", "MID", "'MID'", "b", "0.1", "1e-60", "16777217", "'xy'",
    "-3", "1e39", "0.10000000001", "9007199254740993", "9007199254740992.0",
];

fn values() -> Vec<Any> {
    let integers = [0, 1, 65, 1 << 53, (1 << 53) + 1].map(|integer: u64| integer.into());
    let singles = [-0.0, 0.1, -3.0, f32::INFINITY, f32::NAN, 16_777_216.0, 9_007_199_254_740_992.0]
        .map(|single: f32| single.into());
    let doubles = [0.1, 1.0, -3.5, f64::NAN, 65.0, 9_007_199_254_740_992.0].map(|double: f64| double.into());
    let others =
        [true.into(), "A".into(), "MID".into(), "xy".into(), text(9, "A"), level(1), level(3), Any::NULL];
    [&integers[..], &singles, &doubles, &others].concat()
}

fn event(event_type: &str, data: Vec<Property>) -> Event {
    StructuredEvent { event_type: EventType::parse(event_type), data, ..StructuredEvent::default() }
        .encode()
        .unwrap()
}

fn candidates(index: &Index<usize>, event: &Event) -> Vec<usize> {
    let mut found = vec![usize::MAX];
    index.candidates(&Subject::new(event, NOW), &mut found);
    found.split_off(1)
}

fn constraint((types, expression): (Vec<&str>, String)) -> Constraint {
    Constraint::compile(types.into_iter().map(EventType::parse).collect(), expression).unwrap()
}

fn expressions() -> impl Strategy<Value = String> {
    let test = (select(&["$a", "$b", "a", "$.c"][..]), select(CONSTANTS), 0..12).prop_map(
        |(field, constant, how)| match how {
            0 => format!("{field} != {constant}"),
            1 => format!("exist {field}"),
            2 => format!("{constant} == {field}"),
            3 => format!("{field} < {constant}"),
            4 => format!("{field} >= {constant}"),
            5 => format!("{constant} >= {field}"),
            6 => format!("{constant} < {field}"),
            _ => format!("{field} == {constant}"),
        },
    );
    test.prop_recursive(3, 12, 3, |inner| {
        (vec(inner, 2..4), select(&[" or ", " or ", " and ", " and not "][..])).prop_map(|(terms, joint)| {
            terms.iter().map(|term| format!("({term})")).collect::<Vec<_>>().join(joint)
        })
    })
}

fn filters() -> impl Strategy<Value = Vec<(Vec<&'static str>, String)>> {
    let patterns = &["D/T", "D/Té", "E/T", "D/*", "*/T", "D/Té*", "D/Tx*", "*/*é", "/%ALL", "D*/"][..];
    vec((vec(select(patterns), 0..3), expressions()), 0..3)
}

fn events() -> impl Strategy<Value = Event> {
    (select(&["D/T", "D/Té", "E/T", "DE/"][..]), vec(select(values()), 2..4)).prop_map(
        |(event_type, values)| {
            event(
                event_type,
                ["a", "b", "c"]
                    .into_iter()
                    .zip(values)
                    .map(|(name, value)| Property::new(name, value))
                    .collect(),
            )
        },
    )
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_index_selects_exactly_what_plain_evaluation_does(
        changes in vec((0..20usize, proptest::option::weighted(0.9, filters())), 30),
        events in vec(events(), 30),
    ) {
        let (mut index, mut held) = (Index::default(), BTreeMap::new());
        for (holder, filter) in changes {
            let constraints: Vec<_> = filter.iter().flatten().cloned().map(constraint).collect();
            if filter.is_some() { index.insert(holder, &constraints) } else { index.remove(holder) }
            held.insert(holder, constraints);
        }
        for event in &events {
            let subject = Subject::new(event, NOW);
            let wants = |holder: &usize| held[holder].iter().any(|constraint| constraint.matches(&subject));
            let selected: Vec<_> = candidates(&index, event).into_iter().filter(wants).collect();
            prop_assert_eq!(selected, held.keys().copied().filter(wants).collect::<Vec<_>>());
        }
        held.keys().for_each(|&holder| index.remove(holder));
        prop_assert!(index.is_empty());
    }
}

#[test]
fn every_value_finds_every_constant_that_it_equals() {
    let constraints: Vec<_> =
        CONSTANTS.iter().map(|constant| compile(&format!("$a == {constant}")).unwrap()).collect();
    let mut index = Index::default();
    constraints.iter().enumerate().for_each(|(holder, constraint)| index.insert(holder, [constraint]));
    for value in values() {
        let event = event("D/T", vec![Property::new("a", value.clone()), Property::new("b", value.clone())]);
        let found = candidates(&index, &event);
        for (holder, constraint) in constraints.iter().enumerate() {
            let matches = constraint.matches(&Subject::new(&event, NOW));
            assert!(!matches || found.contains(&holder), "{constraint:?} and {value:?}");
        }
    }
}

#[test]
fn every_value_finds_every_range_that_it_lies_in() {
    let ends = || CONSTANTS.iter().flat_map(|low| CONSTANTS.iter().map(move |high| (low, high)));
    let constraints: Vec<_> =
        ends().map(|(low, high)| compile(&format!("$a >= {low} and {high} >= $a")).unwrap()).collect();
    let mut index = Index::default();
    constraints.iter().enumerate().for_each(|(holder, constraint)| index.insert(holder, [constraint]));
    for value in values() {
        let event = event("D/T", vec![Property::new("a", value.clone())]);
        let found = candidates(&index, &event);
        for (holder, constraint) in constraints.iter().enumerate() {
            let matches = constraint.matches(&Subject::new(&event, NOW));
            assert!(!matches || found.contains(&holder), "{constraint:?} and {value:?}");
        }
    }
}

#[test]
fn a_lookup_finds_only_the_one_that_wants_the_event() {
    let data =
        [("site", "x1".into()), ("key", 7.into()), ("serial", Any::from(1_000_000_000_000_000_007u64))];
    let event = event("D7/T7x", data.into_iter().map(|(name, value)| Property::new(name, value)).collect());
    for (pattern, expression) in [
        ("D7/T7x", "$key == # and $severity > 1"),
        ("*/*", "$key == # or $key == -1"),
        ("*/*", "$site == 'x1' and $key == #"),
        ("*/*", "($site == 'x1' or $site == 'x2') and (# == key or $other == #)"),
        ("*/*", "$serial == 100000000000000000#"),
        ("*/*", "$key >= # and $key < #.5"),
        ("*/*", "$other > 1 and $site == 'x1' and #.5 > $key and $key >= #"),
        ("*/*", "$key >= # and $key <= # or $key < -1"),
        ("*/*", "$serial > 1 and $key >= # and $key <= #"),
        ("D#/T7x", ""),
        ("D#/*", "$key > 1"),
        ("*/T#x", ""),
        ("D7/T#*", ""),
    ] {
        let mut index = Index::default();
        for holder in 0..100 {
            let [pattern, expression] =
                [pattern, expression].map(|text| text.replace('#', &holder.to_string()));
            index.insert(holder, [&constraint((vec![&pattern], expression))]);
        }
        assert_eq!(candidates(&index, &event), [7], "{pattern} {expression}");
    }
}

#[test]
fn selectivity_says_what_the_index_can_use() {
    let selectivity =
        |types: &[&str], expression: &str| constraint((types.into(), expression.into())).selectivity();
    assert_eq!(selectivity(&[], "$a == 1 or $b != 2"), 0);
    assert_eq!(selectivity(&[], "$a == 1 or $b > 2"), 1);
    assert_eq!(selectivity(&["D/T", "*/*"], ""), 0);
    assert_eq!(selectivity(&["D/*"], "not ($a == 1)"), 2);
    assert_eq!(selectivity(&[], "$a > 1 and $a < 5"), 3);
    assert_eq!(selectivity(&[], "$a == MAJOR and $b > 2"), 4);
}

#[test]
fn many_types_and_many_terms_do_not_multiply() {
    let terms = |name| (0..2000).map(|value| format!("${name} == {value}")).collect::<Vec<_>>().join(" or ");
    let types = (0..500).map(|number| EventType::new("D", number.to_string())).collect();
    let constraint = Constraint::compile(types, format!("({}) and ({})", terms("a"), terms("b"))).unwrap();
    let plan = constraint.plan();
    assert_eq!(plan.types.len() * plan.tests.len(), 2000);
}
