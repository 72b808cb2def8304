//! What an operator sees of the cluster and does to it, at any node.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::Cluster;
use super::affinity::Affinities;
use crate::broker::{Broker, Channel};
use crate::model::{ChannelId, Node};
use crate::store::{CommandError, Directory, Member, NodeCommand, NodeState, Run, View};

/// What has happened to this node since it started.
#[derive(Default)]
pub(crate) struct ClusterCounters {
    pub renewals_failed: AtomicU64,
    pub leases_lost: AtomicU64,
    pub taken_up: AtomicU64,
    pub handed_over: AtomicU64,
    /// Channels that went to another node without being handed over.
    pub lost: AtomicU64,
}

/// The cluster as this node last saw it.
pub(crate) struct Topology {
    pub view: Arc<View>,
    cluster: Arc<Cluster>,
    late: Vec<Run>,
}

impl Topology {
    pub fn nodes(&self) -> Vec<(&Node, NodeState, Option<&Member>)> {
        let is_silent = |member: &Member| match self.is_this(&member.node) {
            true => !self.has_lease(),
            false => self.late.contains(&member.run),
        };
        self.view.nodes(is_silent)
    }

    pub fn own_name(&self) -> &str {
        &self.cluster.membership.node.name
    }

    pub fn is_this(&self, node: &Node) -> bool {
        !self.cluster.is_other(node)
    }

    pub fn has_lease(&self) -> bool {
        self.cluster.lease.is_held()
    }

    pub fn counters(&self) -> &ClusterCounters {
        &self.cluster.counters
    }

    /// Resolves once a node has stopped or been deposed.
    pub fn departure_of(&self, run: Run) -> impl Future<Output = ()> + use<> {
        let mut seen = self.cluster.seen.subscribe();
        async move { drop(seen.wait_for(|seen| seen.view.members.iter().all(|member| member.run != run)).await) }
    }

    /// Brings the broker's view up to date. Calls that overlap share one query.
    pub async fn refresh(&self) {
        self.cluster.refresh().await;
    }

    /// Changes the directory, and returns when this node's own view has the change.
    pub async fn change<T, F: Future<Output = T>>(&self, change: impl FnOnce(Arc<Directory>) -> F) -> T {
        let outcome = change(self.cluster.directory.clone()).await;
        self.cluster.refresh().await;
        outcome
    }

    pub async fn command(&self, node: &str, command: NodeCommand) -> Result<(), CommandError> {
        self.change(|directory| async move { directory.command(node, command).await }).await
    }

    /// Hands one of this node's channels to another, with those that share its filters, and pins it there.
    /// Without `force` it refuses a move that would lose something.
    pub async fn move_channel(&self, channel: &Channel, to: &str, force: bool) -> Result<(), CommandError> {
        let conflict = |cause: String| Err(CommandError::Conflict(cause));
        let member = match self.nodes().into_iter().find(|(node, ..)| node.name == to) {
            Some((_, NodeState::Serving, Some(member))) if !self.view.outdated.contains(&member.run) => {
                member
            }
            Some((_, NodeState::Serving, _)) => {
                return conflict(format!("the node {to:?} runs an older release"));
            }
            Some((_, state, _)) => return conflict(format!("the node {to:?} is {}", state.name())),
            None => return Err(CommandError::NoSuchNode(to.into())),
        };
        let (broker, id) = (channel.broker(), channel.id());
        if self.is_this(&member.node) {
            return self.pin(id, Some(to)).await;
        }
        let group = Affinities::of(&self.view).group(id);
        let group: Vec<_> = group.into_iter().filter_map(|id| broker.local_channel(id)).collect();
        if let Some(lossy) = group.iter().find(|one| !force && !one.read(|state, _| state.is_wholly_stored()))
        {
            return conflict(format!(
                "the channel {:?} is best-effort, or has best-effort clients or events, which a move would end; \
                 --force moves it all the same",
                lossy.label()
            ));
        }
        // The pin comes first, or the other node might hand the channel straight back.
        self.pin(id, Some(to)).await?;
        if let Some(moving) = broker.start_handing_over(&self.cluster, group, member.run) {
            moving.await.ok();
            self.cluster.refresh().await;
        }
        if self.cluster.view().owner_of(id).is_some_and(|owner| owner.run != member.run) {
            return conflict("the channel was moving already, or could not be handed over; try again".into());
        }
        Ok(())
    }

    pub async fn pin(&self, channel: ChannelId, node: Option<&str>) -> Result<(), CommandError> {
        Ok(self.change(|directory| async move { directory.pin(channel, node).await }).await?)
    }
}

impl Broker {
    /// `None` unless this broker is part of a cluster.
    pub fn topology(&self) -> Option<Topology> {
        let cluster = self.0.cluster.clone()?;
        let (view, late) = {
            let seen = cluster.seen.borrow();
            (seen.view.clone(), seen.late.clone())
        };
        Some(Topology { view, cluster, late })
    }
}
