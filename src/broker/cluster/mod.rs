//! Runs the broker as one node of a cluster, in which each channel has one owner.
//!
//! Safety rests on two things. The store refuses a commit whose epoch is stale, and a node stops serving
//! before its lease can be taken away. All the rest only decides who should own what.

mod affinity;
mod calls;
mod catalog;
mod cut_off;
mod lease;
mod loads;
mod locate;
mod moves;
mod naming;
mod plan;
#[cfg(all(test, feature = "postgres-tests"))]
mod postgres_tests;
mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, timeout};
use tracing::{debug, warn};

pub(crate) use self::calls::NODE_CALL;
use self::calls::NodeKey;
use self::catalog::StoredCatalog;
use self::lease::{Lease, Renewal};
use self::topology::ClusterCounters;
pub(crate) use self::topology::Topology;
use super::{Broker, Error, NewChannel, Result};
use crate::access::LOCAL_ADMIN;
use crate::model::{ChannelId, Node};
use crate::store::{Directory, Run, Store, View, until_available};

/// How long a stopping node tries to tell the others, which otherwise wait for its lease to run out.
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a change of this node's own waits to be seen in its view.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(5);

/// How a broker takes part in a cluster.
#[derive(Clone, Debug)]
pub(crate) struct Membership {
    pub node: Arc<Node>,
    /// How long the others wait for a silent node before they take its channels.
    pub lease: Duration,
}

pub(super) struct Cluster {
    membership: Membership,
    directory: Arc<Directory>,
    lease: Lease,
    key: NodeKey,
    counters: ClusterCounters,
    /// Asks for a renewal now, and so for a fresh view.
    poke: Notify,
    seen: watch::Sender<Seen>,
    /// The channels that this node serves, or is creating, loading, destroying or handing over.
    held: Mutex<BTreeSet<ChannelId>>,
    /// The configuration's channels, by name. Whichever node loads one gives it those settings.
    declared: Mutex<BTreeMap<String, NewChannel>>,
}

/// What this node knows of the cluster.
struct Seen {
    view: Arc<View>,
    names: BTreeMap<String, ChannelId>,
    /// Nodes that have missed renewals. No client and no channel is sent to them.
    late: Vec<Run>,
    /// It has every change that was made before this.
    as_of: Instant,
}

impl Cluster {
    pub fn new(store: &Store, membership: Option<&Membership>) -> Result<Option<Arc<Self>>> {
        let (directory, membership) = match (store.directory(), membership) {
            (Some(directory), Some(membership)) => (directory.clone(), membership.clone()),
            (None, None) => return Ok(None),
            _ => return Err(Error::Store("a node's name and a PostgreSQL store go together".into())),
        };
        let view = Arc::new(View { revision: -1, ..View::default() });
        let seen = Seen { view, names: BTreeMap::new(), late: Vec::new(), as_of: Instant::now() };
        let key = NodeKey::generate(&membership.node.name);
        let key = key.map_err(|cause| Error::Store(format!("cannot make the node's key: {cause}")))?;
        let (poke, held, declared, counters) = Default::default();
        let (lease, seen) = (Lease::default(), watch::Sender::new(seen));
        Ok(Some(Arc::new(Self { membership, directory, lease, key, counters, poke, seen, held, declared })))
    }

    /// Enters a new channel in the directory. The caller holds the registry's lock on creation.
    pub async fn register(&self, name: Option<&str>) -> Result<ChannelId> {
        let id = self.directory.register(name, self.lease.run()).await?;
        let id = id.ok_or_else(|| name.map_or(Error::Moving, |name| Error::NameTaken(name.into())))?;
        self.held.lock().insert(id);
        Ok(id)
    }

    /// Remembers a channel of the configuration, for whenever this node comes to own it.
    pub fn declare(&self, request: &NewChannel) {
        self.declared.lock().extend(request.name.clone().map(|name| (name, request.clone())));
    }

    /// Has the others send nothing more here.
    pub async fn begin_leaving(&self) {
        timeout(GOODBYE_TIMEOUT, self.directory.set_draining(&self.membership.node.name, true)).await.ok();
    }

    /// Lets the others take this node's channels at once. One that has failed stays listed, as dead.
    pub async fn leave(&self, has_failed: bool) {
        let (directory, run) = (&self.directory, self.lease.run());
        let attempt = || async {
            if has_failed { directory.leave_as_dead(run).await } else { directory.leave(run).await }
        };
        // The first may lose its connection along with the lease's thread, which has just been stopped.
        let goodbye = async { attempt().await.is_ok() || attempt().await.is_ok() };
        if timeout(GOODBYE_TIMEOUT, goodbye).await != Ok(true) {
            warn!("the other nodes could not be told of the stop, and will wait for the lease to run out");
        }
    }

    fn view(&self) -> Arc<View> {
        self.seen.borrow().view.clone()
    }

    /// Waits until the view has every change that has been made so far, unless the database is away.
    async fn refresh(&self) {
        let (asked, mut seen) = (Instant::now(), self.seen.subscribe());
        self.poke.notify_one();
        timeout(REFRESH_TIMEOUT, seen.wait_for(|seen| seen.as_of >= asked)).await.ok();
    }

    async fn look(&self, renewal: &Renewal) -> Result<()> {
        let is_current = self.seen.borrow().view.revision >= renewal.revisions.directory;
        let view = if is_current { None } else { Some(self.directory.view().await?) };
        self.seen.send_modify(|seen| {
            if let Some(view) = view {
                let named = view.channels.iter().filter_map(|(&id, placed)| Some((placed.name.clone()?, id)));
                seen.names = named.collect();
                seen.view = Arc::new(view);
            }
            (seen.late, seen.as_of) = (renewal.revisions.late.clone(), renewal.sent);
        });
        Ok(())
    }
}

impl Broker {
    /// The nodes and who owns what, if this broker is part of a cluster.
    pub fn cluster_view(&self) -> Option<Arc<View>> {
        Some(self.0.cluster.as_ref()?.view())
    }

    /// Joins, and from then on takes up channels in the background. Requests wait for theirs.
    pub(super) async fn join_cluster(&self, cluster: &Arc<Cluster>) -> Result<()> {
        let runtime = self.start_lease_thread()?;
        // The connection for renewals belongs to the runtime that first uses it.
        let (joining, (answer, joined)) = (cluster.clone(), oneshot::channel());
        self.spawn_on(&runtime, Box::pin(async move { drop(answer.send(joining.join().await)) }));
        let first = joined.await.map_err(|_| Error::ShuttingDown)??;
        // The node may have a new admin token, so the logins that stand on the old one end.
        until_available(|| cluster.directory.end_passes(&cluster.membership.node.name, LOCAL_ADMIN)).await?;
        cluster.look(&first).await?;
        let mut catalog = StoredCatalog::default();
        catalog.follow(self, first.revisions.catalog).await?;
        let (renewals, news) = watch::channel(first);
        self.spawn_on(&runtime, Box::pin(self.clone().keep_lease(cluster.clone(), renewals)));
        self.spawn(self.clone().turn_away_when_cut_off(cluster.clone()));
        self.spawn(self.clone().report_loads(cluster.clone()));
        self.spawn(self.clone().follow(cluster.clone(), news, catalog));
        Ok(())
    }

    /// Acts on each renewal's news. It is apart from the renewals, so that nothing slow delays those.
    async fn follow(
        self,
        cluster: Arc<Cluster>,
        mut news: watch::Receiver<Renewal>,
        mut catalog: StoredCatalog,
    ) {
        while news.changed().await.is_ok() {
            let renewal = news.borrow_and_update().clone();
            let round = async {
                cluster.depose_overdue(&renewal).await?;
                catalog.follow(&self, renewal.revisions.catalog).await?;
                cluster.look(&renewal).await
            };
            match round.await {
                Ok(()) => self.start_moves(&cluster).await,
                Err(cause) => debug!(%cause, "the cluster's directory could not be read"),
            }
        }
    }
}
