//! Taking channels up, and giving them away.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::{error, info, warn};

use super::Cluster;
use super::plan::{Loads, share_of};
use crate::broker::channel::DISCONNECT_WAIT;
use crate::broker::engine::ChannelState;
use crate::broker::shutdown::quiesce;
use crate::broker::{Broker, Channel, Result};
use crate::model::ChannelId;
use crate::store::Run;

/// How long a channel that is handed over waits for its consumers to answer for what they hold.
const HAND_OVER_GRACE: Duration = Duration::from_secs(2);
/// The time for requests that have found a leaving channel to get to it.
const LAST_REQUESTS: Duration = Duration::from_millis(20);
/// The pause before a channel that could not be loaded is tried again.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);

impl Broker {
    pub(super) async fn start_moves(&self, cluster: &Arc<Cluster>) {
        if self.is_draining() {
            return;
        }
        // While this is held, no channel is in the directory without being in `held` yet.
        let _creating = self.0.registry.next.lock().await;
        let me = cluster.lease.run();
        let (view, mut loads) = {
            let seen = cluster.seen.borrow();
            (seen.view.clone(), Loads::of(&seen.view, &seen.late))
        };
        let Some(member) = view.members.iter().find(|member| member.run == me) else { return };
        for (id, epoch) in share_of(me, &view, &mut loads) {
            if cluster.held.lock().insert(id) {
                let name = view.channels[&id].name.clone();
                self.spawn(self.clone().take_up(cluster.clone(), id, name, (me, epoch)));
            }
        }
        if member.draining {
            for (channel, to) in self.channels().into_iter().zip(std::iter::from_fn(|| loads.give())) {
                channel.start_handing_over(cluster, to);
            }
        } else if let Some(to) = loads.lighter(me, 2) {
            // One at a time, each from a view that has the one before.
            let channels = self.channels();
            let is_settled = |channel: &Channel| !channel.0.leaving.load(Ordering::Acquire);
            let owned = view.owned_by(Some(me)).count();
            if owned == channels.len()
                && channels.iter().all(is_settled)
                && let Some(channel) = channels.into_iter().rfind(Channel::moves_without_loss)
            {
                channel.start_handing_over(cluster, to);
            }
        }
    }

    async fn take_up(self, cluster: Arc<Cluster>, id: ChannelId, name: Option<String>, claim: (Run, u64)) {
        let served = self.claim_and_load(&cluster, id, name, claim).await;
        if let Err(cause) = &served {
            error!(channel = id, %cause, "the channel could not be taken up");
            sleep(RELOAD_PAUSE).await;
        }
        if served != Ok(true) {
            cluster.held.lock().remove(&id);
        }
        // Requests that wait for the channel look again.
        cluster.seen.send_modify(|_| {});
    }

    /// Even a channel that is already this node's gets a new epoch first, so nothing can write behind the load.
    async fn claim_and_load(
        &self,
        cluster: &Cluster,
        id: ChannelId,
        name: Option<String>,
        (me, epoch): (Run, u64),
    ) -> Result<bool> {
        if !cluster.directory.assign(id, epoch, me).await? {
            return Ok(false);
        }
        let (epoch, stored) = (epoch + 1, self.restore_channel(id).await?);
        let mut creating = self.0.registry.next.lock().await;
        let declared = name.and_then(|name| cluster.declared.lock().get(&name).cloned());
        let channel = match (stored, &declared) {
            _ if cluster.lease.run() != me || self.is_draining() => return Ok(false),
            (Some(state), _) => self.resume_channel(state, epoch),
            (None, Some(request)) => {
                self.make_channel(request.clone(), self.initial_qos(request)?, (id, epoch), &mut creating.1)
            }
            (None, None) => {
                drop(creating);
                warn!(channel = id, "a best-effort channel has ended with its node");
                return Ok(cluster.directory.unregister(id, epoch).await.map(|_| false)?);
            }
        };
        drop(creating);
        if let Some(request) = declared
            && let Err(cause) = channel.apply(&request).await
        {
            warn!(channel = id, %cause, "the configuration's settings could not be applied");
        }
        Ok(true)
    }
}

impl Channel {
    fn moves_without_loss(&self) -> bool {
        self.read(|state, _| state.is_wholly_stored()) && self.keeps_its_filters()
    }

    fn start_handing_over(self, cluster: &Arc<Cluster>, to: Run) {
        if !self.0.leaving.swap(true, Ordering::AcqRel) {
            self.broker().clone().spawn(self.hand_over(cluster.clone(), to));
        }
    }

    /// Like a clean stop, for one channel. If a step fails, the channel is loaded again from the store.
    async fn hand_over(self, cluster: Arc<Cluster>, to: Run) {
        sleep(LAST_REQUESTS).await;
        quiesce(std::slice::from_ref(&self), Instant::now(), HAND_OVER_GRACE).await;
        let stored = self.run(true, |locked, now| locked.state.shut_down(now)).1.settle(DISCONNECT_WAIT);
        let handed = async {
            stored.await?;
            Result::<_>::Ok(cluster.directory.assign(self.id(), self.0.epoch, to).await?)
        };
        match handed.await {
            Ok(true) => info!(channel = self.id(), name = self.name(), "channel handed over"),
            Ok(false) => {}
            Err(cause) => warn!(channel = self.id(), %cause, "the channel could not be handed over"),
        }
        self.retire();
    }

    /// For a channel that another node may own by now. What was not committed is left behind.
    pub(in crate::broker) fn drop_in_flight(&self) {
        if !self.0.retired.load(Ordering::Acquire) {
            warn!(channel = self.id(), name = self.name(), "channel lost to another node");
            self.update(ChannelState::shut_down);
            self.retire();
        }
    }

    /// Takes a destroyed channel out of the directory. Unless the store has forgotten it, it comes back.
    pub(in crate::broker) async fn unlist(&self, outcome: Result<()>) -> Result<()> {
        let Some(cluster) = &self.broker().0.cluster else { return outcome };
        let unlisted = async {
            outcome?;
            Ok(cluster.directory.unregister(self.id(), self.0.epoch).await.map(drop)?)
        };
        let unlisted = unlisted.await;
        self.retire();
        // So that the caller, at least, no longer finds it listed.
        self.broker().locate(self.id()).await.ok();
        unlisted
    }

    /// From now on nothing of it is served or committed here.
    fn retire(&self) {
        if self.0.retired.swap(true, Ordering::AcqRel) {
            return;
        }
        let broker = self.broker();
        broker.unregister(self);
        broker.release_filters(self.id());
        if let Some(cluster) = &broker.0.cluster {
            cluster.held.lock().remove(&self.id());
            cluster.poke.notify_one();
        }
    }
}
