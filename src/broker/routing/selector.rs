//! All that stands between an event and one proxy: its subscriptions, its filters and those of its admin.

use std::sync::Arc;

use super::indexing::Necessary;
use super::{Filter, SharedMap, Subscriptions};
use crate::filter::Subject;
use crate::model::{Operator, Peer, TimeT};

/// A filter as an admin or a proxy holds it.
#[derive(Clone, Debug)]
pub(crate) enum Held {
    Local(Arc<Filter>),
    Remote(Peer),
    /// It matches nothing, and maps nothing.
    Destroyed,
}

impl Held {
    pub fn local(&self) -> Option<&Filter> {
        if let Self::Local(filter) = self { Some(filter) } else { None }
    }
}

/// An admin's or a proxy's filters, by the ids that it knows them by.
pub(crate) type HeldFilters = SharedMap<u32, Held>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Selector {
    /// `None` for a proxy that is subscribed to everything.
    pub subscriptions: Option<Subscriptions>,
    pub admin_filters: HeldFilters,
    pub operator: Operator,
    pub own_filters: HeldFilters,
    pub priority_filter: Option<Held>,
    pub lifetime_filter: Option<Held>,
}

/// What a consumer's mapping filters make of an event; `None` where it has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Mapped {
    pub priority: Option<i16>,
    pub lifetime: Option<TimeT>,
}

#[derive(Debug)]
pub(crate) enum Verdict {
    Pass(Mapped),
    Reject,
    /// A filter in a client's process must be asked first.
    Ask(Question),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Question {
    pub filter: Peer,
    /// Whether it is a mapping filter.
    pub maps: bool,
}

/// What a remote filter said. The default stands for a call that failed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Answer {
    pub matched: bool,
    /// A mapping filter's result, or its default value after a miss.
    pub value: Option<i128>,
}

type Answers<'a> = &'a [(Question, Answer)];

impl Selector {
    /// Evaluates an event with what remote filters have said of it so far.
    pub fn evaluate(&self, subject: &Subject<'_>, answers: Answers<'_>) -> Verdict {
        self.try_evaluate(subject, answers, None).unwrap_or_else(Verdict::Ask)
    }

    /// Evaluates an event that is known to match one of these constraints.
    pub(super) fn evaluate_matched(&self, subject: &Subject<'_>, matched: Necessary) -> Verdict {
        self.try_evaluate(subject, &[], Some(matched)).unwrap_or_else(Verdict::Ask)
    }

    fn try_evaluate(
        &self,
        subject: &Subject<'_>,
        answers: Answers<'_>,
        matched: Option<Necessary>,
    ) -> Result<Verdict, Question> {
        if matched != Some(Necessary::Subscriptions)
            && self.subscriptions.as_ref().is_some_and(|wanted| !wanted.matches(subject))
        {
            return Ok(Verdict::Reject);
        }
        // Either side alone can settle it, so a remote filter is asked only when its word matters.
        let decisive = self.operator == Operator::Or;
        let side = |filters, which| {
            if matched == Some(which) { Ok(true) } else { passes(filters, subject, answers) }
        };
        let passed = matched == Some(Necessary::AllFilters)
            || match side(&self.admin_filters, Necessary::AdminFilters) {
                Ok(verdict) if verdict == decisive => decisive,
                admin => match side(&self.own_filters, Necessary::OwnFilters) {
                    Ok(verdict) if verdict == decisive => decisive,
                    own => admin.and(own)?,
                },
            };
        if !passed {
            return Ok(Verdict::Reject);
        }
        let mut mapped = Mapped::default();
        if let Some(filter) = &self.priority_filter {
            let priority = map(filter, subject, subject.header_qos().priority.map(i128::from), answers)?;
            mapped.priority = priority.map(|value| value.clamp(-32_767, 32_767) as i16);
        }
        if let Some(filter) = &self.lifetime_filter {
            let lifetime =
                map(filter, subject, subject.header_qos().timeout.map(|own| own.0.into()), answers)?;
            mapped.lifetime = lifetime.and_then(|value| value.try_into().ok()).map(TimeT);
        }
        Ok(Verdict::Pass(mapped))
    }

    /// Whether it passes every event as it is.
    pub fn is_open(&self) -> bool {
        self.subscriptions.as_ref().is_none_or(Subscriptions::want_everything)
            && self.filters_pass_all()
            && self.priority_filter.is_none()
            && self.lifetime_filter.is_none()
    }

    pub fn filters_pass_all(&self) -> bool {
        match self.operator {
            Operator::And => self.admin_filters.is_empty() && self.own_filters.is_empty(),
            Operator::Or => self.admin_filters.is_empty() || self.own_filters.is_empty(),
        }
    }

    /// How many filters and constraints it has.
    pub(super) fn size(&self) -> usize {
        let size = |held: &Held| 1 + held.local().map_or(0, |filter| filter.clauses().len());
        let filters: usize = self.admin_filters.iter().chain(&self.own_filters).map(size).sum();
        filters + self.subscriptions.as_ref().map_or(0, |wanted| wanted.0.len())
    }

    pub fn has_remote_filter(&self) -> bool {
        let all = self.admin_filters.iter().chain(&self.own_filters);
        all.chain(&self.priority_filter)
            .chain(&self.lifetime_filter)
            .any(|held| matches!(held, Held::Remote(_)))
    }
}

fn passes(filters: &HeldFilters, subject: &Subject<'_>, answers: Answers<'_>) -> Result<bool, Question> {
    let mut verdict = Ok(filters.is_empty());
    for held in filters.iter().take_while(|_| subject.spend(1)) {
        match consult(held, subject, false, answers) {
            Ok(Answer { matched: true, .. }) => return Ok(true),
            Err(question) if verdict.is_ok() => verdict = Err(question),
            _ => {}
        }
    }
    verdict
}

/// The first matching constraint, then the event's own value, then the filter's default.
fn map(
    filter: &Held,
    subject: &Subject<'_>,
    own: Option<i128>,
    answers: Answers<'_>,
) -> Result<Option<i128>, Question> {
    let answer = consult(filter, subject, true, answers)?;
    Ok(if answer.matched { answer.value.or(own) } else { own.or(answer.value) })
}

fn consult(held: &Held, subject: &Subject<'_>, maps: bool, answers: Answers<'_>) -> Result<Answer, Question> {
    match held {
        Held::Local(filter) => {
            let clause = filter.first_match(subject);
            let value = clause.map_or(&filter.header.default_value, |clause| &clause.result);
            Ok(Answer { matched: clause.is_some(), value: value.as_ref().and_then(|value| value.integer) })
        }
        Held::Remote(peer) => {
            let known = answers.iter().find(|(asked, _)| asked.filter == *peer && asked.maps == maps);
            known.map(|&(_, answer)| answer).ok_or_else(|| Question { filter: peer.clone(), maps })
        }
        Held::Destroyed => Ok(Answer::default()),
    }
}
