//! Channels that share a filter stay on one node, where the filter is one object.

use std::collections::{BTreeMap, BTreeSet};

use super::Cluster;
use crate::broker::{Channel, Error, Result};
use crate::model::ChannelId;
use crate::store::View;

/// Which channels must be on one node, since they share a filter.
pub(super) struct Affinities<'a>(&'a View, BTreeMap<ChannelId, Vec<ChannelId>>);

impl<'a> Affinities<'a> {
    pub fn of(view: &'a View) -> Self {
        let mut neighbours = BTreeMap::<_, Vec<_>>::new();
        for (&id, placed) in &view.channels {
            for &home in &placed.affinity {
                neighbours.entry(id).or_default().push(home);
                neighbours.entry(home).or_default().push(id);
            }
        }
        Self(view, neighbours)
    }

    /// The channel and all that must be where it is, by id. A filter keeps its holders together even after its own
    /// channel has gone.
    pub fn group(&self, id: ChannelId) -> Vec<ChannelId> {
        let (mut found, mut open) = (BTreeSet::from([id]), vec![id]);
        while let Some(next) = open.pop() {
            open.extend(self.1.get(&next).into_iter().flatten().filter(|&&other| found.insert(other)));
        }
        found.into_iter().filter(|other| *other == id || self.0.channels.contains_key(other)).collect()
    }

    /// Divides channels into the groups that move together.
    pub fn partition(&self, ids: impl IntoIterator<Item = ChannelId>) -> Vec<Vec<ChannelId>> {
        let (mut groups, mut placed) = (Vec::new(), BTreeSet::new());
        for id in ids {
            if !placed.contains(&id) {
                let group = self.group(id);
                placed.extend(group.iter().copied());
                groups.push(group);
            }
        }
        groups
    }
}

impl Cluster {
    /// Brings a channel's affinities up to date as it is loaded, which is when none can be added meanwhile.
    pub(super) async fn review_affinity(&self, id: ChannelId, homes: BTreeSet<ChannelId>) -> Result<()> {
        let homes: Vec<_> = homes.into_iter().filter(|&home| home != id).collect();
        if self.view().channels.get(&id).is_some_and(|placed| placed.affinity != homes) {
            self.directory.set_affinity(id, &homes, true).await?;
            self.refresh().await;
        }
        Ok(())
    }
}

impl Channel {
    /// Comes before it takes up a filter that the channel `home` made.
    pub(in crate::broker) async fn add_affinity(&self, home: ChannelId) -> Result<()> {
        let Some(cluster) = self.broker().0.cluster.as_ref().filter(|_| home != self.id()) else {
            return Ok(());
        };
        if !cluster.view().channels.get(&self.id()).is_some_and(|placed| placed.affinity.contains(&home)) {
            cluster.directory.set_affinity(self.id(), &[home], false).await?;
            cluster.refresh().await;
        }
        // A move that began before the affinity was known takes only one of the two.
        let is_moving = |id| matches!(self.broker().channel(id), Err(Error::Moving));
        if is_moving(home) || is_moving(self.id()) { Err(Error::Moving) } else { Ok(()) }
    }
}
