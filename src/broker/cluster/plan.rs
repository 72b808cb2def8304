//! Who should own what. Every node works this out alike from the same view, and does its own part.

use std::collections::BTreeMap;

use crate::model::ChannelId;
use crate::store::{Run, View};

/// How many channels each node has that may be given more.
pub(super) struct Loads(BTreeMap<Run, usize>);

impl Loads {
    pub fn of(view: &View, late: &[Run]) -> Self {
        let is_able = |run| !late.contains(run) && !view.outdated.contains(run);
        let willing = view.members.iter().filter(|member| !member.draining && is_able(&member.run));
        let mut loads: BTreeMap<_, _> = willing.map(|member| (member.run, 0)).collect();
        for owner in view.channels.values().filter_map(|placed| placed.owner) {
            loads.entry(owner).and_modify(|load| *load += 1);
        }
        Self(loads)
    }

    fn lightest(&self) -> Option<(Run, usize)> {
        self.0.iter().map(|(&run, &load)| (run, load)).min_by_key(|&(_, load)| load)
    }

    /// The node that should get one more channel, which is counted.
    pub fn give(&mut self) -> Option<Run> {
        let (run, load) = self.lightest()?;
        self.0.insert(run, load + 1);
        Some(run)
    }

    /// A node that has at least `margin` channels fewer than `me`, or any if `me` takes none.
    pub fn lighter(&self, me: Run, margin: usize) -> Option<Run> {
        let (run, load) = self.lightest()?;
        self.0.get(&me).is_none_or(|&mine| mine >= load + margin).then_some(run)
    }
}

/// The channels that `me` should serve, each with its epoch: its own, and its share of those with no owner.
/// When every node is draining, those go to whichever is first.
pub(super) fn share_of(me: Run, view: &View, loads: &mut Loads) -> Vec<(ChannelId, u64)> {
    let channels = view.channels.iter();
    let mine =
        channels.filter(|(_, placed)| placed.owner.or_else(|| loads.give()).is_none_or(|run| run == me));
    mine.map(|(&id, placed)| (id, placed.epoch)).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Node;
    use crate::store::{Member, Placement};

    /// Nodes 1 to 3, and a channel for each owner, where 0 is none.
    fn view(owners: &[i64], draining: &[i64]) -> View {
        let node = Arc::new(Node { name: String::new(), addresses: BTreeMap::new() });
        let member = |run| Member { run: Run(run), node: node.clone(), draining: draining.contains(&run) };
        let placed = |&run| Placement { name: None, owner: (run > 0).then_some(Run(run)), epoch: 1 };
        View {
            revision: 0,
            outdated: Vec::new(),
            members: (1..=3).map(member).collect(),
            channels: (0..).zip(owners.iter().map(placed)).collect(),
        }
    }

    fn shares(view: &View, late: &[Run]) -> Vec<Vec<ChannelId>> {
        let share = |run| share_of(Run(run), view, &mut Loads::of(view, late));
        (1..=3).map(|run| share(run).into_iter().map(|(id, _)| id).collect()).collect()
    }

    #[test]
    fn channels_without_an_owner_go_to_the_lightest_willing_nodes() {
        let owners = [1, 1, 0, 0, 0, 0];
        assert_eq!(shares(&view(&owners, &[]), &[]), [vec![0, 1], vec![2, 4], vec![3, 5]]);
        assert_eq!(shares(&view(&owners, &[2]), &[Run(3)]), [vec![0, 1, 2, 3, 4, 5], vec![], vec![]]);
        assert_eq!(shares(&view(&[1, 0], &[1, 2, 3]), &[]), [vec![0, 1], vec![1], vec![1]]);
    }

    #[test]
    fn a_node_of_an_older_release_is_given_nothing() {
        let view = View { outdated: vec![Run(1), Run(2)], ..view(&[1, 0, 0, 3, 3], &[]) };
        assert_eq!(shares(&view, &[]), [vec![0], vec![], vec![1, 2, 3, 4]]);
        assert_eq!(Loads::of(&view, &[]).lighter(Run(3), 1), None);
    }

    #[test]
    fn a_node_looks_for_a_lighter_one_only_beyond_the_margin() {
        let loads = Loads::of(&view(&[1, 1, 2, 3], &[3]), &[]);
        assert_eq!((loads.lighter(Run(1), 1), loads.lighter(Run(1), 2)), (Some(Run(2)), None));
        assert_eq!((loads.lighter(Run(2), 1), loads.lighter(Run(3), 9)), (None, Some(Run(2))));
    }
}
