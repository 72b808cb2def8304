//! What a node does for its clients while it cannot reach the database.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use super::Cluster;
use crate::broker::Broker;
use crate::broker::engine::ChannelState;

impl Broker {
    /// Resolves once the node has been without its lease for another lease's time. The others may have its
    /// channels by then.
    pub(in crate::broker) async fn cut_off(&self) {
        let Some(cluster) = &self.0.cluster else { return std::future::pending().await };
        let given_up_at = || cluster.lease.trusted_until() + cluster.membership.lease;
        while Instant::now() < given_up_at() {
            sleep_until(given_up_at()).await;
        }
    }

    /// Sends away the clients that would otherwise wait here for ever. Those that lose their state by it go
    /// only when waiting is of no use.
    pub(super) async fn turn_away_when_cut_off(self, cluster: Arc<Cluster>) {
        loop {
            self.cut_off().await;
            self.channels()
                .iter()
                .for_each(|channel| channel.update(ChannelState::turn_away_durable_clients));
            tokio::select! {
                () = self.lease_regained() => continue,
                () = self.found_isolated(&cluster) => {}
            }
            warn!("this node alone is cut off from the database; it gives up its channels and their clients");
            self.channels().iter().for_each(|channel| channel.drop_in_flight());
            self.lease_regained().await;
        }
    }

    /// Resolves once the others have gone on without this node for as long as it takes to depose it. If none
    /// of them answers, it is this node that has lost the network.
    async fn found_isolated(&self, cluster: &Cluster) {
        let mut seemed_so = false;
        loop {
            let view = cluster.view();
            let others =
                view.members.iter().filter(|one| cluster.is_other(&one.node) && one.certificate.is_some());
            let calls = join_all(others.map(|member| self.call_node(member))).await;
            let leases: Vec<_> = calls.iter().flatten().map(|call| call.has_lease).collect();
            let seems_so = leases.contains(&true) || (leases.is_empty() && !calls.is_empty());
            drop(calls);
            if seemed_so && seems_so {
                return;
            }
            seemed_so = seems_so;
            sleep(cluster.membership.lease).await;
        }
    }
}
