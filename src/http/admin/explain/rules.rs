//! A client's subscriptions and filters, with or without their verdicts on an event.

use serde::Serialize;
use utoipa::ToSchema;

use crate::broker::{Answer, Held, Question, Selector};
use crate::filter::{Constraint, Explanation, Subject};
use crate::model::written::pattern_text;

/// What is shown of a client that has thousands. A constraint that matches is shown wherever it stands.
const MAX_CONSTRAINTS: usize = 200;
const MAX_TYPES: usize = 50;
const MAX_EXPRESSION_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Holder {
    Subscriptions,
    Admin,
    Proxy,
    PriorityMapping,
    LifetimeMapping,
}

/// A filter, or the list of subscriptions. It matches if any of its constraints does.
#[derive(Serialize, ToSchema)]
pub(in crate::http::admin) struct FilterView {
    pub(super) holder: Holder,
    #[schema(example = "Filter 3 on the proxy")]
    title: String,
    pub(super) constraints: Vec<ConstraintView>,
    /// How many more it has.
    omitted: usize,
    /// Absent without an event, and for a filter in a client's process whose word did not matter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) matched: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ConstraintView {
    pub types: Vec<String>,
    expression: String,
    /// `matched`, `other_type`, `false`, or `aborted` on a missing field or a mismatch of types.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

/// An event, and what remote filters have said of it.
#[derive(Clone, Copy)]
pub(in crate::http::admin) struct Trial<'a> {
    pub subject: &'a Subject<'a>,
    pub answers: &'a [(Question, Answer)],
}

struct Describer<'a> {
    trial: Option<Trial<'a>>,
    room: usize,
}

pub(in crate::http::admin) fn describe_selector(
    selector: &Selector,
    trial: Option<Trial<'_>>,
) -> Vec<FilterView> {
    let mut describer = Describer { trial, room: MAX_CONSTRAINTS };
    let mut views = Vec::new();
    if let Some(wanted) = &selector.subscriptions {
        views.push(describer.list(Holder::Subscriptions, "Subscriptions".to_owned(), wanted.0.iter()));
    }
    for (holder, place, filters) in [
        (Holder::Admin, "on the admin", Vec::from_iter(&selector.admin_filters)),
        (Holder::Proxy, "on the proxy", Vec::from_iter(&selector.own_filters)),
        (Holder::PriorityMapping, "that sets the priority", Vec::from_iter(&selector.priority_filter)),
        (Holder::LifetimeMapping, "that sets the lifetime", Vec::from_iter(&selector.lifetime_filter)),
    ] {
        views.extend(filters.into_iter().map(|held| describer.filter(holder, place, held)));
    }
    views
}

impl Describer<'_> {
    fn filter(&mut self, holder: Holder, place: &str, held: &Held) -> FilterView {
        let none = std::iter::empty();
        match held {
            Held::Local(filter) => {
                let constraints = filter.clauses().iter().map(|clause| &clause.constraint);
                self.list(holder, format!("Filter {} {place}", filter.header.number), constraints)
            }
            Held::Destroyed => self.list(holder, format!("A destroyed filter {place}"), none),
            Held::Remote(peer) => {
                let mut answers = self.trial.iter().flat_map(|trial| trial.answers);
                let matched =
                    answers.find(|(asked, _)| asked.filter == *peer).map(|(_, answer)| answer.matched);
                FilterView {
                    matched,
                    ..self.list(holder, format!("A filter {place}, at {}", peer.address), none)
                }
            }
        }
    }

    fn list<'c>(
        &mut self,
        holder: Holder,
        title: String,
        all: impl ExactSizeIterator<Item = &'c Constraint>,
    ) -> FilterView {
        let (count, mut constraints, mut matched) = (all.len(), Vec::new(), self.trial.map(|_| false));
        for constraint in all {
            if self.room == 0 && matched != Some(false) {
                break;
            }
            let explanation = self.trial.map(|trial| constraint.explain(trial.subject));
            let matches = explanation.as_ref().is_some_and(Explanation::is_match);
            matched = matched.map(|earlier| earlier || matches);
            if self.room > 0 || matches {
                self.room = self.room.saturating_sub(1);
                constraints.push(ConstraintView::of(constraint, explanation));
            }
        }
        FilterView { holder, title, omitted: count - constraints.len(), constraints, matched }
    }
}

impl ConstraintView {
    fn of(constraint: &Constraint, explanation: Option<Explanation>) -> Self {
        let mut types: Vec<_> = constraint.types().iter().take(MAX_TYPES).map(pattern_text).collect();
        match constraint.types().len() {
            0 => types.push("*/*".to_owned()),
            count if count > MAX_TYPES => types.push(format!("and {} more", count - MAX_TYPES)),
            _ => {}
        }
        let whole = constraint.expression();
        let (shown, cut) = whole.split_at(whole.floor_char_boundary(MAX_EXPRESSION_BYTES));
        Self {
            types,
            expression: format!("{shown}{}", if cut.is_empty() { "" } else { "…" }),
            verdict: explanation.as_ref().map(|explanation| match explanation {
                Explanation::Matched => "matched",
                Explanation::TypeNotListed(_) => "other_type",
                Explanation::False => "false",
                Explanation::Aborted(_) => "aborted",
            }),
            reason: explanation.map(|explanation| explanation.to_string()),
        }
    }
}
