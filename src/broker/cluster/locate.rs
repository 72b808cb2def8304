//! Where a channel is, for a request that may have come to any node.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::plan::Weights;
use super::{Cluster, Seen};
use crate::broker::{Broker, Channel, Error, Result};
use crate::model::{ChannelId, Node};
use crate::store::Run;

/// How long a request waits for its channel to have an owner again.
const MOVE_PATIENCE: Duration = Duration::from_secs(10);
/// How long a node that is cut off holds a request. When all are, this paces its way round them.
const PASS_ON_AFTER: Duration = Duration::from_secs(2);

impl Seen {
    fn node(&self, run: Run) -> Option<Arc<Node>> {
        let member = self.view.members.iter().find(|member| member.run == run && !self.late.contains(&run));
        member.map(|member| member.node.clone())
    }
}

impl Cluster {
    /// `local` is this node's channel of that id, if it has one.
    pub fn find(&self, id: ChannelId, local: Option<Channel>) -> Result<Channel> {
        match local {
            _ if !self.lease.is_held() => return Err(Error::Moving),
            Some(channel) if channel.0.leaving.load(Ordering::Acquire) => return Err(Error::Moving),
            Some(channel) => return Ok(channel),
            None => {}
        }
        let seen = self.seen.borrow();
        let placed = seen.view.channels.get(&id).ok_or_else(|| Error::NoSuchChannel(id.to_string()))?;
        let other = placed.owner.and_then(|run| seen.node(run)).filter(|node| self.is_other(node));
        Err(other.map_or(Error::Moving, Error::Elsewhere))
    }

    pub fn id_of(&self, name: &str) -> Option<ChannelId> {
        self.seen.borrow().names.get(name).copied()
    }

    /// By name, since a view may still show an earlier run of this node.
    pub(super) fn is_other(&self, node: &Node) -> bool {
        node.name != self.membership.node.name
    }

    async fn settled(&self, find: impl Fn() -> Result<Channel>) -> Result<Channel> {
        let (asked, mut seen) = (Instant::now(), self.seen.subscribe());
        loop {
            let is_fresh = seen.borrow_and_update().as_of >= asked;
            match find() {
                Err(Error::Moving) => {}
                // It may have been made a moment ago, at another node.
                Err(Error::NoSuchChannel(_)) if !is_fresh => self.poke.notify_one(),
                found => return found,
            }
            seen.changed().await.map_err(|_| Error::ShuttingDown)?;
        }
    }
}

impl Broker {
    /// [`Self::channel`] for a request: in a cluster, it waits while the channel is between owners.
    pub async fn locate(&self, id: ChannelId) -> Result<Channel> {
        self.patiently(|| self.channel(id)).await
    }

    /// [`Self::find_channel`], with the same patience.
    pub async fn locate_named(&self, name: &str) -> Result<Channel> {
        self.patiently(|| self.find_channel(name)).await
    }

    async fn patiently(&self, find: impl Fn() -> Result<Channel>) -> Result<Channel> {
        match (find(), &self.0.cluster) {
            (Err(Error::Moving | Error::NoSuchChannel(_)), Some(cluster)) => {
                let passed_on = async {
                    self.cut_off().await;
                    sleep(PASS_ON_AFTER).await;
                    self.pass_on(cluster)
                };
                let settled = async {
                    tokio::select! { found = cluster.settled(find) => found, error = passed_on => Err(error) }
                };
                Box::pin(timeout(MOVE_PATIENCE, settled)).await.unwrap_or(Err(Error::Moving))
            }
            (found, _) => found,
        }
    }

    /// A node that is cut off from the database passes requests to the next one, which may not be.
    fn pass_on(&self, cluster: &Cluster) -> Error {
        let others = self.other_nodes();
        let next = others.iter().find(|other| other.name > cluster.membership.node.name).or(others.first());
        next.filter(|_| !cluster.lease.is_held()).cloned().map_or(Error::Moving, Error::Elsewhere)
    }

    /// The ids of all channels, rising, whichever node has them.
    pub fn channel_ids(&self) -> Vec<ChannelId> {
        let mut ids: Vec<_> = self.channels().iter().map(Channel::id).collect();
        ids.extend(self.cluster_view().iter().flat_map(|view| view.channels.keys()));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Gives [`Error::Elsewhere`] if a client's new channel had better be made at another node.
    pub fn place_channel(&self) -> Result<()> {
        let Some(cluster) = &self.0.cluster else { return Ok(()) };
        let seen = cluster.seen.borrow();
        let lighter = Weights::of(&seen.view, &seen.late).lighter(cluster.lease.run());
        let serves_alike = |node: &Node| node.addresses.keys().eq(cluster.membership.node.addresses.keys());
        let other = lighter
            .and_then(|run| seen.node(run))
            .filter(|node| cluster.is_other(node) && serves_alike(node));
        other.map_or(Ok(()), |node| Err(Error::Elsewhere(node)))
    }

    /// The rest of the cluster, by name.
    pub fn other_nodes(&self) -> Vec<Arc<Node>> {
        let Some(cluster) = &self.0.cluster else { return Vec::new() };
        let seen = cluster.seen.borrow();
        seen.view
            .members
            .iter()
            .map(|member| member.node.clone())
            .filter(|node| cluster.is_other(node))
            .collect()
    }
}
