//! An event while constraints are tried on it. What one of them had to look up, the next finds ready.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use super::budget::{Budget, Cost};
use super::navigate;
use super::operand::{Fault, Operand};
use super::syntax::{Path, Step};
use crate::cdr::{self, Names, Outline, Place, View};
use crate::model::{Event, EventType, HeaderQos, Utc};

const FIXED_HEADER: [&str; 3] = ["domain_name", "type_name", "event_name"];
/// Parts of a structured event that have a variable, and the positions that lead to them.
const PARTS: [(&str, &[usize]); 3] =
    [("fixed_header", &[0, 0]), ("variable_header", &[0, 1]), ("event_type", &[0, 0, 0])];
const CLOCK: &str = "curtime";
const REMEMBERED_PATHS: usize = 32;

pub(crate) struct Subject<'e> {
    event: &'e Event,
    now: Utc,
    /// `$` is the event's body.
    body_only: bool,
    budget: Option<&'e Budget>,
    names: OnceCell<Names<'e>>,
    topic: OnceCell<String>,
    opened: OnceCell<cdr::Result<Opened<'e>>>,
    clock: OnceCell<cdr::Result<Opened<'e>>>,
    remembered: RefCell<Vec<(Arc<Path>, Option<Place>)>>,
}

struct Opened<'e> {
    view: View<'e>,
    root: Root,
}

/// What `$` is.
enum Root {
    Structured(Outline),
    Plain(Place),
}

impl<'e> Subject<'e> {
    /// `now` is what `$curtime` shows.
    pub fn new(event: &'e Event, now: Utc) -> Self {
        let (names, topic, opened, clock, remembered) = Default::default();
        Self { event, now, body_only: false, budget: None, names, topic, opened, clock, remembered }
    }

    /// Makes `$` the body of a structured event, whose names then only give it its type.
    pub fn of_body(self) -> Self {
        Self { body_only: true, ..self }
    }

    /// Once the budget is exceeded, constraints give up at once, and their verdicts mean nothing.
    pub fn within(self, budget: &'e Budget) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Returns whether the budget allows that many more steps.
    #[inline]
    pub fn spend(&self, steps: usize) -> bool {
        self.budget.is_none_or(|budget| budget.spend(steps))
    }

    #[inline]
    pub fn is_over_budget(&self) -> bool {
        self.budget.is_some_and(Budget::is_exceeded)
    }

    pub(super) fn size(&self) -> usize {
        self.event.size()
    }

    #[inline]
    pub(super) fn affords(&self, cost: Cost) -> bool {
        self.spend(cost.steps(self.event.size()))
    }

    #[inline]
    pub fn header_qos(&self) -> HeaderQos {
        cdr::header_qos(self.event)
    }

    /// The domain and the type name.
    pub fn event_type(&self) -> (&str, &str) {
        let names = self.names.get_or_init(|| cdr::event_names(self.event));
        (&names.domain, &names.type_name)
    }

    pub fn topic(&self) -> &str {
        self.topic.get_or_init(|| super::topic_of(self.event))
    }

    pub(super) fn value(&self, path: &Arc<Path>) -> Result<Operand<'_>, Fault> {
        let (opened, place) = self.locate(path)?;
        match (place, path.special) {
            (Some(place), None) => Some(navigate::read(&opened.view, &place)?),
            (Some(place), Some(special)) => navigate::special(&opened.view, &place, special)?,
            (None, None) if path.steps.is_empty() => match path.variable.as_deref() {
                Some("domain_name") => Some(Operand::Text("".into())),
                Some("type_name") => Some(Operand::Text(self.event_type().1.into())),
                _ => None,
            },
            (None, _) => None,
        }
        .ok_or(Fault::Missing)
    }

    /// Where a path leads, unless it ends in a computed value such as a length.
    pub(super) fn place(&self, path: &Arc<Path>) -> Result<Option<(&View<'e>, Place)>, Fault> {
        let (opened, place) = self.locate(path)?;
        Ok(place.filter(|_| path.special.is_none()).map(|place| (&opened.view, place)))
    }

    fn locate(&self, path: &Arc<Path>) -> cdr::Result<(&Opened<'e>, Option<Place>)> {
        let (opened, variable) = match path.variable.as_deref() {
            Some(CLOCK) => {
                let open = || Opened::new(Cow::Owned(cdr::any_event(&self.now.into())?), true);
                (self.clock.get_or_init(open), None)
            }
            variable => {
                let open = || {
                    Opened::new(
                        Cow::Borrowed(self.event),
                        self.body_only || self.event_type().1 == EventType::ANY,
                    )
                };
                (self.opened.get_or_init(open), variable)
            }
        };
        let opened = opened.as_ref().map_err(|error| *error)?;
        // The outline finds a property as quickly as the list of remembered paths would.
        if path.steps.is_empty() && matches!(opened.root, Root::Structured(_)) {
            return Ok((opened, opened.follow(variable, &[])?));
        }
        let mut remembered = self.remembered.borrow_mut();
        if let Some((_, place)) = remembered.iter().find(|(known, _)| known == path) {
            return Ok((opened, place.clone()));
        }
        let place = opened.follow(variable, &path.steps)?;
        remembered.truncate(REMEMBERED_PATHS - 1);
        remembered.push((path.clone(), place.clone()));
        Ok((opened, place))
    }
}

impl<'e> Opened<'e> {
    fn new(event: Cow<'e, Event>, is_plain: bool) -> cdr::Result<Self> {
        let view = View::new(event)?;
        let root = match view.outline()? {
            Some(outline) if !is_plain => Root::Structured(outline),
            outline => Root::Plain(view.body(outline.as_ref())?),
        };
        Ok(Self { view, root })
    }

    fn follow(&self, variable: Option<&str>, steps: &[Step]) -> cdr::Result<Option<Place>> {
        let (mut place, steps) = match (&self.root, variable, steps) {
            (Root::Plain(value), None, _) => (Some(value.clone()), steps),
            (Root::Plain(value), Some(name), _) => match navigate::member(&self.view, value, name)? {
                None => (navigate::pair(&self.view, value, name)?, steps),
                member => (member, steps),
            },
            (Root::Structured(outline), Some(name), _) => (self.variable(outline, name)?, steps),
            (Root::Structured(outline), None, [Step::Member(name), rest @ ..]) => {
                match navigate::member(&self.view, &outline.whole(), name)? {
                    None => (self.field(outline, name)?, rest),
                    member => (member, rest),
                }
            }
            (Root::Structured(outline), None, _) => (Some(outline.whole()), steps),
        };
        for step in steps {
            let Some(current) = &place else { break };
            place = navigate::step(&self.view, current, step)?;
        }
        Ok(place)
    }

    /// A name of the fixed header, the variable header or the filterable data.
    fn field(&self, outline: &Outline, name: &str) -> cdr::Result<Option<Place>> {
        match FIXED_HEADER.iter().position(|fixed| *fixed == name) {
            Some(index) => Ok(Some(outline.name(index))),
            None => self.view.property(outline, name),
        }
    }

    fn variable(&self, outline: &Outline, name: &str) -> cdr::Result<Option<Place>> {
        if let Some(field) = self.field(outline, name)? {
            return Ok(Some(field));
        }
        let Some((_, positions)) = PARTS.iter().find(|(part, _)| *part == name) else {
            return navigate::member(&self.view, &outline.whole(), name);
        };
        self.follow(None, &positions.iter().copied().map(Step::Position).collect::<Vec<_>>())
    }
}
