//! The keys that a constraint is indexed under, and those that an event looks for.
//!
//! An event that matches a constraint always has one of its keys. The converse need not hold, so keys are
//! mere digests, and a test that would need too many of them is left out.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, LazyLock};

use foldhash::quality::RandomState;

use super::Subject;
use super::operand::{Operand, character_code};
use super::ranges::Bounds;
use super::syntax::{Comparison, Connective, Expr, Node, Path};
use crate::model::EventType;

/// How many `==` tests one key combines.
const MAX_FIELDS: usize = 6;
/// How many `==` terms of an `and` are weighed for that, and how many ranges. Each costs a pass over the alternatives so far.
const MAX_CONJUNCTS: usize = 16;
/// Combining two lists of alternatives may give this many, or as many as they have together.
const MAX_PRODUCT: usize = 256;
/// From here on a double cannot tell all integers apart.
const INEXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn digest(value: impl Hash) -> u64 {
    static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    SEED.hash_one(value)
}

/// How much of a domain and of a type name a pattern fixes: so many bytes of the start, or else all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TypeShape([Option<usize>; 2]);

impl TypeShape {
    const ALL: Self = Self([Some(0); 2]);

    fn of(pattern: &EventType) -> Self {
        let fixed = |is_open, text: &str| if is_open { Some(0) } else { text.find('*') };
        Self([
            fixed(pattern.matches_any_domain(), &pattern.domain),
            fixed(pattern.matches_any_name(), &pattern.name),
        ])
    }

    fn key(self, domain: &str, name: &str) -> Option<u64> {
        fn fixed(text: &str, length: Option<usize>) -> Option<&str> {
            length.map_or(Some(text), |length| text.get(..length))
        }
        Some(digest((fixed(domain, self.0[0])?, fixed(name, self.0[1])?)))
    }

    pub fn key_of(self, subject: &Subject<'_>) -> Option<u64> {
        let (domain, name) = if self == Self::ALL { ("", "") } else { subject.event_type() };
        self.key(domain, name)
    }
}

/// What a test fixes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Field {
    /// One side of an `==`.
    Value {
        path: Arc<Path>,
        /// The other side is a bare name, which is a constant only if the field turns out to be an enum.
        against_name: bool,
    },
    /// The levels of the topic where a topic filter has no wildcard.
    Levels(Arc<[bool]>),
}

fn levels_key(fixed: &[bool], topic: &str) -> u64 {
    let levels = topic.split('/').zip(fixed).filter(|(_, is_fixed)| **is_fixed);
    levels.fold(0, |so_far, (level, _)| digest((so_far, level)))
}

/// Values that are equal under `==` share one of these.
#[derive(Hash)]
enum Key<'a> {
    /// Also a boolean, a character, an ordinal, or a float without a fraction.
    Integer(i128),
    Fraction(u64),
    /// The float that a literal is rounded to.
    Rounded(u64),
    Text(&'a str),
    NotAnEnum,
}

impl<'a> Key<'a> {
    fn text(text: &'a str) -> Self {
        character_code(text).map_or(Self::Text(text), Self::Integer)
    }

    fn float(float: f64) -> Self {
        if float.fract() == 0.0 { Self::Integer(float as i128) } else { Self::Fraction(float.to_bits()) }
    }

    /// Adding zero makes the two zeros one.
    fn rounded(float: f64) -> Self {
        Self::Rounded((float + 0.0).to_bits())
    }

    fn exact(operand: &'a Operand<'_>) -> Option<Self> {
        Some(match *operand {
            Operand::Boolean(boolean) => Self::Integer(boolean.into()),
            Operand::Integer(integer) => Self::Integer(integer),
            Operand::Enum(ordinal, _) => Self::Integer(ordinal.into()),
            Operand::Single(single) => Self::float(single.into()),
            Operand::Double(double) => Self::float(double),
            Operand::Text(ref text) => Self::text(text),
            Operand::Opaque => return None,
        })
    }
}

impl Field {
    fn keys_of(&self, subject: &Subject<'_>) -> [Option<u64>; 2] {
        let (path, against_name) = match self {
            Self::Value { path, against_name } => (path, *against_name),
            Self::Levels(fixed) => return [Some(levels_key(fixed, subject.topic())), None],
        };
        let Ok(value) = subject.value(path) else { return [None; 2] };
        let label = value.label().map(Key::text);
        match value {
            _ if against_name => [label.or(Some(Key::NotAnEnum)), None],
            Operand::Single(single) => [Key::exact(&value), Some(Key::rounded(single.into()))],
            Operand::Double(double) if double.abs() >= INEXACT => {
                [Key::exact(&value), Some(Key::rounded(double))]
            }
            _ => [Key::exact(&value), label],
        }
        .map(|key| key.map(digest))
    }
}

/// Calls `found` with each key that the event has for a combination of fields.
pub(super) fn keys_of(fields: &[Field], subject: &Subject<'_>, so_far: u64, found: &mut impl FnMut(u64)) {
    let Some((field, rest)) = fields.split_first() else { return found(so_far) };
    for key in field.keys_of(subject).into_iter().flatten() {
        keys_of(rest, subject, digest((so_far, key)), found);
    }
}

/// How many values [`Plan::selectivity`] has.
pub(crate) const SELECTIVITIES: usize = 5;

/// Where a constraint stands in an index: under each of its types, each of its tests.
pub(super) struct Plan {
    pub types: Vec<(TypeShape, u64)>,
    pub tests: Vec<Test>,
    selectivity: u8,
}

/// Fields that must have the values that the key stands for, and one that must lie in a range.
pub(super) struct Test {
    pub fields: Arc<[Field]>,
    pub key: u64,
    pub range: Option<(Arc<Path>, Bounds)>,
}

/// Tests that must all hold.
#[derive(Clone, Default)]
struct Conjunction {
    equalities: Vec<(Field, u64)>,
    /// One for each field.
    ranges: Vec<(Arc<Path>, Bounds)>,
}

impl Conjunction {
    fn and(&self, other: &Self) -> Self {
        let mut ranges = self.ranges.clone();
        for (path, range) in &other.ranges {
            match ranges.iter().position(|(known, _)| known == path) {
                Some(place) => ranges[place].1 = ranges[place].1.intersect(*range),
                None if ranges.len() < MAX_FIELDS => ranges.push((path.clone(), *range)),
                None => {}
            }
        }
        Self { equalities: [&self.equalities[..], &other.equalities].concat(), ranges }
    }

    fn into_test(self, previous: Option<&Test>) -> Test {
        let Self { mut equalities, ranges } = self;
        equalities.sort_by_key(|(field, _)| digest(field));
        let key = equalities.iter().fold(0, |so_far, (_, key)| digest((so_far, key)));
        let fields: Arc<[Field]> = equalities.into_iter().map(|(field, _)| field).collect();
        // Beside an `==` test, a range with one end rules out too little to pay for its lookup.
        let open = ranges.first().filter(|_| fields.is_empty());
        let range = ranges.iter().find(|(_, range)| range.has_both_ends()).or(open).cloned();
        let shared = previous.map(|last| last.fields.clone()).filter(|last| *last == fields);
        Test { fields: shared.unwrap_or(fields), key, range }
    }
}

impl Plan {
    pub fn new(patterns: &[EventType], expr: &Expr) -> Self {
        let worthwhile = |all: &Vec<Conjunction>| all_exact(all) || affordable(patterns.len(), all.len());
        let mut tests: Vec<Test> = Vec::new();
        for conjunction in
            alternatives(expr).filter(worthwhile).unwrap_or_else(|| vec![Conjunction::default()])
        {
            tests.push(conjunction.into_test(tests.last()));
        }
        let wildcard = [EventType::wildcard()];
        let by_type = !patterns.is_empty() && affordable(patterns.len(), tests.len());
        let place = |pattern: &EventType| {
            let shape = TypeShape::of(pattern);
            Some((shape, shape.key(&pattern.domain, &pattern.name)?))
        };
        let types: Vec<_> = if by_type { patterns } else { &wildcard }.iter().filter_map(place).collect();
        let of_test = |test: &Test| match &test.range {
            _ if !test.fields.is_empty() => 4,
            Some((_, range)) if range.has_both_ends() => 3,
            range => u8::from(range.is_some()),
        };
        let of_types = if types.iter().all(|(shape, _)| *shape != TypeShape::ALL) { 2 } else { 0 };
        Self { selectivity: tests.iter().map(of_test).min().unwrap_or(0).max(of_types), types, tests }
    }

    /// 0 for none; then a range with one end, types, a range with two ends, and `==` tests.
    pub fn selectivity(&self) -> u8 {
        self.selectivity
    }
}

/// Whether each alternative has an `==` test.
fn all_exact(alternatives: &[Conjunction]) -> bool {
    alternatives.iter().all(|one| !one.equalities.is_empty())
}

fn affordable(left: usize, right: usize) -> bool {
    left.saturating_mul(right) <= MAX_PRODUCT.max(left + right)
}

/// Conjunctions of which one holds whenever the expression is true.
fn alternatives(expr: &Expr) -> Option<Vec<Conjunction>> {
    match &expr.node {
        Node::Compare(Comparison::Equal, pair) => {
            test(&pair[0], &pair[1]).or_else(|| test(&pair[1], &pair[0]))
        }
        Node::Compare(how, pair) => {
            let (path, range) = Bounds::of_test(*how, pair)?;
            Some(vec![Conjunction { equalities: Vec::new(), ranges: vec![(path.clone(), range)] }])
        }
        Node::Topic(filter) => {
            let fixed: Arc<[bool]> = filter.split('/').map(|level| !matches!(level, "+" | "#")).collect();
            let equalities = vec![(Field::Levels(fixed.clone()), levels_key(&fixed, filter))];
            fixed.contains(&true).then(|| vec![Conjunction { equalities, ranges: Vec::new() }])
        }
        Node::Logic(Connective::And, terms) => {
            let (exact, others): (Vec<_>, Vec<_>) =
                terms.iter().filter_map(alternatives).partition(|term| all_exact(term));
            [exact, others].into_iter().flat_map(|terms| terms.into_iter().take(MAX_CONJUNCTS)).reduce(both)
        }
        Node::Logic(Connective::Or, terms) => terms.iter().try_fold(Vec::new(), |mut all, term| {
            all.append(&mut alternatives(term)?);
            Some(all)
        }),
        _ => None,
    }
}

fn both(left: Vec<Conjunction>, right: Vec<Conjunction>) -> Vec<Conjunction> {
    let widest = |side: &[Conjunction]| side.iter().map(|one| one.equalities.len()).max().unwrap_or(0);
    if !affordable(left.len(), right.len()) || widest(&left) + widest(&right) > MAX_FIELDS {
        // Many alternatives suggest a field with many values, which tells constraints apart best.
        return if (all_exact(&right), right.len()) > (all_exact(&left), left.len()) { right } else { left };
    }
    left.iter().flat_map(|first| right.iter().map(move |second| first.and(second))).collect()
}

fn test(field: &Expr, constant: &Expr) -> Option<Vec<Conjunction>> {
    let (path, against_name, keys) = match (&field.node, &constant.node) {
        (Node::Path(path) | Node::Name(path), Node::Literal(literal)) => {
            (path, false, literal_keys(&literal.into())?)
        }
        (Node::Path(path), Node::Name(name)) => {
            (path, true, vec![digest(Key::text(name.variable.as_deref()?)), digest(Key::NotAnEnum)])
        }
        _ => return None,
    };
    let equalities =
        keys.into_iter().map(|key| vec![(Field::Value { path: path.clone(), against_name }, key)]);
    Some(equalities.map(|equalities| Conjunction { equalities, ranges: Vec::new() }).collect())
}

fn literal_keys(literal: &Operand<'_>) -> Option<Vec<u64>> {
    let roundings = match *literal {
        // Many integers equal such a float.
        Operand::Double(double) if double.abs() >= INEXACT => return None,
        Operand::Double(double) => vec![f64::from(double as f32)],
        Operand::Integer(integer) => vec![f64::from(integer as f32), integer as f64],
        _ => Vec::new(),
    };
    let exact = digest(Key::exact(literal)?);
    let inexact = roundings.into_iter().filter(|&float| digest(Key::float(float)) != exact);
    Some(inexact.map(|float| digest(Key::rounded(float))).chain([exact]).collect())
}
