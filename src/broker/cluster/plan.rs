//! Who should own what. Every node works this out alike from the same view, and does its own part.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::affinity::Affinities;
use crate::model::ChannelId;
use crate::store::{Run, View};

/// What a channel weighs beside its load, in events a second. It spreads idle channels by their number.
const CHANNEL_WEIGHT: u64 = 100;

fn weight(view: &View, channels: &[ChannelId]) -> u64 {
    channels.iter().map(|id| CHANNEL_WEIGHT + view.channels.get(id).map_or(0, |placed| placed.load)).sum()
}

/// The weight of the channels of each node that may be given more.
pub(super) struct Weights<'a>(&'a View, BTreeMap<Run, u64>);

impl<'a> Weights<'a> {
    pub fn of(view: &'a View, late: &[Run]) -> Self {
        let is_able = |run| !late.contains(run) && !view.outdated.contains(run);
        let willing = view.members.iter().filter(|member| !member.draining && is_able(&member.run));
        let mut weights: BTreeMap<_, _> = willing.map(|member| (member.run, 0)).collect();
        for (owner, load) in view.channels.values().filter_map(|placed| Some((placed.owner?, placed.load))) {
            weights.entry(owner).and_modify(|weight| *weight += CHANNEL_WEIGHT + load);
        }
        Self(view, weights)
    }

    fn lightest(&self) -> Option<(Run, u64)> {
        self.1.iter().map(|(&run, &weight)| (run, weight)).min_by_key(|&(_, weight)| weight)
    }

    /// The node that should get these channels, which are counted.
    pub fn give(&mut self, group: &[ChannelId]) -> Option<Run> {
        let (run, before) = self.lightest()?;
        self.1.insert(run, before + weight(self.0, group));
        Some(run)
    }

    /// A node that should get a new channel rather than `me`.
    pub fn lighter(&self, me: Run) -> Option<Run> {
        let (run, weight) = self.lightest()?;
        self.1.get(&me).is_none_or(|&mine| mine >= weight + CHANNEL_WEIGHT).then_some(run)
    }

    /// The lightest node, and those of `me`'s channels that are worth moving there, the best first. A move
    /// interrupts clients, so it must make a marked difference, and leave no reason to move back.
    pub fn rebalancing(&self, me: Run) -> Option<(Run, Vec<ChannelId>)> {
        let ((to, theirs), mine, load) = (self.lightest()?, *self.1.get(&me)?, self.0.load_of(me));
        let (gap, margin) = (mine - theirs, CHANNEL_WEIGHT.max(load / 5));
        let is_worthwhile = |id| (load / 10..=gap.saturating_sub(margin)).contains(&weight(self.0, &[id]));
        let own = self.0.owned_by(Some(me)).map(|(id, _)| id);
        let mut fit: Vec<_> = own.filter(|&id| is_worthwhile(id) && !self.0.is_pinned(id)).collect();
        fit.sort_by_key(|&id| (weight(self.0, &[id]).abs_diff(gap / 2), Reverse(id)));
        Some((to, fit))
    }

    /// Divides channels into groups, the heaviest first, which is the order that spreads them best.
    pub fn groups(
        &self,
        affinities: &Affinities<'_>,
        ids: impl IntoIterator<Item = ChannelId>,
    ) -> Vec<Vec<ChannelId>> {
        let mut groups = affinities.partition(ids);
        groups.sort_by_cached_key(|group| Reverse(weight(self.0, group)));
        groups
    }

    /// `me`'s share of the channels that have no owner, by group. When every node is draining, they go to
    /// whichever is first.
    pub fn share_of(&mut self, me: Run, affinities: &Affinities<'_>) -> Vec<Vec<ChannelId>> {
        let view = self.0;
        let owner = |id: &ChannelId| view.channels.get(id)?.owner;
        let mut groups = self.groups(affinities, view.owned_by(None).map(|(id, _)| id));
        groups.retain_mut(|group| {
            let group_owner = group.iter().filter_map(owner).find(|run| !view.outdated.contains(run));
            group.retain(|id| owner(id).is_none());
            group_owner.or_else(|| self.give(group)).is_none_or(|run| run == me)
        });
        groups
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Node;
    use crate::store::{Member, Placement};

    /// Nodes 1 to 3, and a channel for each owner, where 0 is none.
    fn view(owners: &[i64], draining: &[i64]) -> View {
        let node = |run: i64| Arc::new(Node { name: run.to_string(), addresses: BTreeMap::new() });
        let member = |run| Member {
            run: Run(run),
            node: node(run),
            draining: draining.contains(&run),
            certificate: None,
        };
        let placed = |&run| Placement { owner: (run > 0).then_some(Run(run)), ..Placement::default() };
        let channels = (0..).zip(owners.iter().map(placed)).collect();
        View { members: (1..=3).map(member).collect(), channels, ..View::default() }
    }

    fn loaded(channels: &[(i64, u64)]) -> View {
        let mut view = view(&Vec::from_iter(channels.iter().map(|one| one.0)), &[]);
        view.channels.values_mut().zip(channels).for_each(|(placed, one)| placed.load = one.1);
        view
    }

    fn shares(view: &View, late: &[Run]) -> Vec<Vec<ChannelId>> {
        (1..=3)
            .map(|run| Weights::of(view, late).share_of(Run(run), &Affinities::of(view)).concat())
            .collect()
    }

    fn rebalancing(view: &View) -> Vec<ChannelId> {
        Weights::of(view, &[]).rebalancing(Run(1)).unwrap().1
    }

    #[test]
    fn channels_without_an_owner_go_to_the_lightest_willing_nodes() {
        let owners = [1, 1, 0, 0, 0, 0];
        assert_eq!(shares(&view(&owners, &[]), &[]), [vec![], vec![2, 4], vec![3, 5]]);
        assert_eq!(shares(&view(&owners, &[2]), &[Run(3)]), [vec![2, 3, 4, 5], vec![], vec![]]);
        assert_eq!(shares(&view(&[1, 0], &[1, 2, 3]), &[]), [[1], [1], [1]]);
        let busy = loaded(&[(1, 9000), (0, 0), (0, 0), (0, 5000), (0, 0)]);
        assert_eq!(shares(&busy, &[]), [vec![], vec![3], vec![1, 2, 4]]);
    }

    #[test]
    fn channels_that_share_filters_go_to_one_node() {
        let mut view = view(&[0, 0, 0, 0, 3, 0], &[]);
        for (id, home) in [(0, 99), (1, 0), (2, 99), (5, 4)] {
            view.channels.get_mut(&id).unwrap().affinity.push(home);
        }
        assert_eq!(shares(&view, &[]), [vec![0, 1, 2], vec![3], vec![5]]);
    }

    #[test]
    fn a_node_of_an_older_release_is_given_nothing() {
        let view = View { outdated: vec![Run(1), Run(2)], ..view(&[1, 0, 0, 3, 3], &[]) };
        assert_eq!(shares(&view, &[]), [vec![], vec![], vec![1, 2]]);
        assert_eq!(Weights::of(&view, &[]).lighter(Run(3)), None);
    }

    #[test]
    fn a_new_channel_goes_to_a_lighter_node() {
        let view = view(&[1, 1, 2, 3], &[3]);
        let lighter = |run| Weights::of(&view, &[]).lighter(Run(run));
        assert_eq!([1, 2, 3].map(lighter), [Some(Run(2)), None, Some(Run(2))]);
        assert_eq!(
            Weights::of(&loaded(&[(1, 900), (2, 0), (2, 0), (3, 900)]), &[]).lighter(Run(1)),
            Some(Run(2))
        );
    }

    #[test]
    fn a_channel_moves_only_where_that_makes_a_marked_difference() {
        assert_eq!(rebalancing(&view(&[1, 1, 2, 3], &[])), [0; 0]);
        assert_eq!(rebalancing(&view(&[1, 1, 2], &[])), [1, 0]);
        assert_eq!(rebalancing(&loaded(&[(1, 9000), (1, 0), (1, 0)])), [0; 0]);
        assert_eq!(rebalancing(&loaded(&[(1, 5000), (1, 5000), (2, 4000), (3, 4000)])), [0; 0]);
        let mut view = loaded(&[(1, 2000), (1, 5000), (1, 3500), (1, 0), (2, 0), (3, 0)]);
        assert_eq!(rebalancing(&view), [1, 2, 0]);
        view.channels.get_mut(&1).unwrap().pinned_to = Some("1".into());
        view.channels.get_mut(&2).unwrap().pinned_to = Some("3".into());
        assert_eq!(rebalancing(&view), [2, 0]);
    }
}
