//! Taking channels up, and giving them away.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tracing::{error, info, warn};

use super::Cluster;
use super::affinity::Affinities;
use super::plan::Weights;
use crate::broker::channel::DISCONNECT_WAIT;
use crate::broker::engine::ChannelState;
use crate::broker::shutdown::quiesce;
use crate::broker::{Broker, Channel, Result};
use crate::model::ChannelId;
use crate::store::{Run, View};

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
        let (view, late) = {
            let seen = cluster.seen.borrow();
            (seen.view.clone(), seen.late.clone())
        };
        let Some(member) = view.members.iter().find(|member| member.run == me) else { return };
        let (mut weights, affinities) = (Weights::of(&view, &late), Affinities::of(&view));
        let own = || view.owned_by(Some(me)).map(|(id, _)| id);
        let unserved: Vec<_> =
            own().filter(|id| !cluster.held.lock().contains(id)).map(|id| vec![id]).collect();
        for mut group in unserved.into_iter().chain(weights.share_of(me, &affinities)) {
            group.retain(|&id| cluster.held.lock().insert(id));
            if !group.is_empty() {
                self.spawn(self.clone().take_up(cluster.clone(), view.clone(), group, me));
            }
        }
        let is_mine = |id: &ChannelId| view.channels.get(id).is_some_and(|placed| placed.owner == Some(me));
        if member.draining {
            for mut group in weights.groups(&affinities, own()) {
                group.retain(is_mine);
                // It waits for those that are still being loaded.
                let loaded: Option<Vec<_>> = group.iter().map(|&id| self.local_channel(id)).collect();
                if let Some((channels, to)) = loaded.zip(weights.give(&group)) {
                    self.start_handing_over(cluster, channels, to);
                }
            }
        } else if let Some((to, fit)) = weights.rebalancing(me).filter(|(_, fit)| !fit.is_empty()) {
            // One at a time, each from a view that has the one before.
            let mut loose = fit.into_iter().filter(|&id| affinities.group(id) == [id]);
            if own().all(|id| self.local_channel(id).is_some_and(|channel| !channel.is_leaving()))
                && own().count() == self.channels().len()
                && let Some(channel) =
                    loose.find_map(|id| self.local_channel(id).filter(Channel::moves_without_loss))
            {
                self.start_handing_over(cluster, vec![channel], to);
            }
        }
    }

    /// Even a channel that is already this node's gets a new epoch first, so nothing can write behind the load.
    async fn take_up(self, cluster: Arc<Cluster>, view: Arc<View>, group: Vec<ChannelId>, me: Run) {
        let claims: Vec<_> = group.iter().map(|&id| (id, view.channels[&id].epoch)).collect();
        let claimed = cluster.directory.assign(&claims, me).await;
        let take_up_one = async |(id, epoch): (ChannelId, u64)| {
            let served = match &claimed {
                Ok(claimed) if claimed.contains(&id) => {
                    self.load_claimed(&cluster, id, view.channels[&id].name.clone(), (me, epoch + 1)).await
                }
                Ok(_) => Ok(false),
                Err(cause) => Err(cause.clone().into()),
            };
            if let Err(cause) = &served {
                error!(channel = id, %cause, "the channel could not be taken up");
                sleep(RELOAD_PAUSE).await;
            }
            if served == Ok(true) {
                cluster.counters.taken_up.fetch_add(1, Ordering::Relaxed);
            } else {
                cluster.held.lock().remove(&id);
            }
            // Requests that wait for the channel look again.
            cluster.seen.send_modify(|_| {});
        };
        let mut loading = Vec::new();
        for claim in claims {
            loading.push(take_up_one(claim));
        }
        join_all(loading).await;
    }

    async fn load_claimed(
        &self,
        cluster: &Cluster,
        id: ChannelId,
        name: Option<String>,
        (me, epoch): (Run, u64),
    ) -> Result<bool> {
        let stored = self.restore_channel(id).await?;
        let homes = |state: &ChannelState| state.held_filters().map(|filter| filter.header.home).collect();
        if let Some(homes) = stored.as_ref().map(homes) {
            cluster.review_affinity(id, homes).await?;
        }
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

    /// `None` if one of the channels is leaving already.
    pub(super) fn start_handing_over(
        &self,
        cluster: &Arc<Cluster>,
        channels: Vec<Channel>,
        to: Run,
    ) -> Option<JoinHandle<Option<()>>> {
        // Under this lock, so that an operator's move and the node's own do not both begin.
        let _held = cluster.held.lock();
        if channels.iter().any(Channel::is_leaving) {
            return None;
        }
        channels.iter().for_each(|channel| channel.0.leaving.store(true, Ordering::Release));
        Some(self.spawn(hand_over(cluster.clone(), channels, to)))
    }
}

/// Like a clean stop, for some channels. If a step fails, they are loaded again from the store.
async fn hand_over(cluster: Arc<Cluster>, channels: Vec<Channel>, to: Run) {
    sleep(LAST_REQUESTS).await;
    quiesce(&channels, Instant::now(), HAND_OVER_GRACE).await;
    let stop = |channel: &Channel| channel.run(true, |locked, now| locked.state.shut_down(now)).1;
    let stored: Vec<_> = channels.iter().map(|channel| stop(channel).settle(DISCONNECT_WAIT)).collect();
    let claims: Vec<_> = channels.iter().map(|channel| (channel.id(), channel.0.epoch)).collect();
    let handed = async {
        try_join_all(stored).await?;
        Result::<_>::Ok(cluster.directory.assign(&claims, to).await?)
    };
    let handed = handed.await;
    for one in channels {
        let (channel, name) = (one.id(), one.name());
        match &handed {
            Ok(handed) if handed.contains(&channel) => {
                cluster.counters.handed_over.fetch_add(1, Ordering::Relaxed);
                info!(channel, name, "channel handed over");
            }
            Ok(_) => {}
            Err(cause) => warn!(channel, %cause, "the channel could not be handed over"),
        }
        one.retire();
    }
}

impl Channel {
    fn moves_without_loss(&self) -> bool {
        self.read(|state, _| state.is_wholly_stored()) && self.keeps_its_filters()
    }

    fn is_leaving(&self) -> bool {
        self.0.leaving.load(Ordering::Acquire)
    }

    /// For a channel that another node may own by now. What was not committed is left behind.
    pub(in crate::broker) fn drop_in_flight(&self) {
        if !self.0.retired.load(Ordering::Acquire) {
            warn!(channel = self.id(), name = self.name(), "channel lost to another node");
            self.broker()
                .0
                .cluster
                .iter()
                .for_each(|cluster| _ = cluster.counters.lost.fetch_add(1, Ordering::Relaxed));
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
