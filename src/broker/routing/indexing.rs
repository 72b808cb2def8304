//! Which of a selector's constraints stand for it in the index, and how they change with the selector.

use super::{Filter, Held, HeldFilters, Selector, SharedMap};
use crate::filter::{Constraint, SELECTIVITIES};
use crate::model::Operator;

/// Constraints of which an event must match one to pass the selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Necessary {
    Subscriptions,
    AdminFilters,
    OwnFilters,
    AllFilters,
}

/// Is called with a constraint that has left, or with `true` one that has come.
type Report<'r> = &'r mut dyn FnMut(&Constraint, bool);

impl Necessary {
    /// The most selective choice, if there is any, with its number of constraints. `present` wins a tie.
    pub fn choose(selector: &Selector, present: Option<Self>) -> Option<(Self, usize)> {
        let (admin, own) = (weigh(&selector.admin_filters), weigh(&selector.own_filters));
        let subscribed = (
            Self::Subscriptions,
            selector.subscriptions.as_ref().map(|wanted| (wanted.1.weakest(), wanted.0.len())),
        );
        let both = admin.zip(own).map(|(admin, own)| (admin.0.min(own.0), admin.1 + own.1));
        let choices: &[_] = match selector.operator {
            Operator::And => &[subscribed, (Self::AdminFilters, admin), (Self::OwnFilters, own)],
            Operator::Or => &[subscribed, (Self::AllFilters, both)],
        };
        let possible = choices.iter().filter_map(|&(choice, weight)| Some((choice, weight?)));
        let best = possible.max_by_key(|&(choice, (weakest, _))| (weakest, Some(choice) == present));
        best.map(|(choice, (_, count))| (choice, count))
    }

    /// Reports how these constraints differ between two selectors.
    pub fn compare(self, old: &Selector, new: &Selector, report: Report<'_>) {
        if self == Self::Subscriptions {
            let [old, new] = [old, new].map(|selector| selector.subscriptions.clone().unwrap_or_default().0);
            new.compare_with(&old, |_, old, new| replace(old, new, report));
        }
        if matches!(self, Self::AdminFilters | Self::AllFilters) {
            compare_filters(&old.admin_filters, &new.admin_filters, report);
        }
        if matches!(self, Self::OwnFilters | Self::AllFilters) {
            compare_filters(&old.own_filters, &new.own_filters, report);
        }
    }
}

/// The weakest selectivity among the filters' constraints, and their number. `None` where the filters do not
/// depend on constraints that we know.
fn weigh(filters: &HeldFilters) -> Option<(usize, usize)> {
    let start = (!filters.is_empty()).then_some((SELECTIVITIES, 0))?;
    filters.iter().try_fold(start, |(weakest, count), held| match held {
        Held::Local(filter) => Some((weakest.min(filter.tally.weakest()), count + filter.clauses().len())),
        Held::Remote(_) => None,
        Held::Destroyed => Some((weakest, count)),
    })
}

fn compare_filters(old: &HeldFilters, new: &HeldFilters, report: Report<'_>) {
    let none = SharedMap::default();
    new.compare_with(old, |_, old, new| {
        let [old, new] = [old, new].map(|held| held.and_then(Held::local).map_or(&none, Filter::clauses));
        new.compare_with(old, |_, old, new| {
            replace(old.map(|one| &one.constraint), new.map(|one| &one.constraint), report)
        });
    });
}

fn replace(old: Option<&Constraint>, new: Option<&Constraint>, report: Report<'_>) {
    if old.map(Constraint::identity) != new.map(Constraint::identity) {
        old.inspect(|old| report(old, false));
        new.inspect(|new| report(new, true));
    }
}
