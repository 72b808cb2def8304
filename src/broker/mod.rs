//! Runs the channels: their locks and timers, the calls to their peers, their commits and their recovery.
//!
//! A front end finds a [`Channel`] at the [`Broker`], and uses it in one of four roles:
//!
//! | Role | Through | File |
//! |---|---|---|
//! | Publishing | [`Channel::push`], or a publisher's [`Session`] | `publishing` |
//! | Consuming | A consumer's [`Session`], or a [`PastReader`] | `consuming`, `past` |
//! | Administering | [`Channel::administer`] | `administering` |
//! | Inspecting | [`Channel::inspect`] | `inspecting` |

mod administering;
mod admission;
mod affairs;
mod buffers;
mod callbacks;
mod catalog;
mod channel;
mod clock;
mod cluster;
mod commits;
mod committer;
mod consuming;
mod cpu;
mod crowd;
mod drivers;
mod engine;
mod filtering;
mod filters;
mod inspecting;
mod loading;
mod memory;
mod past;
mod peers;
mod publishing;
mod registry;
mod replay;
mod reports;
mod routing;
mod session;
mod shutdown;
mod supervisor;
#[cfg(test)]
mod tests;
mod types;
mod webhooks;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

pub(crate) use self::administering::{FilterSource, Reach};
pub(crate) use self::admission::NotAdmitted;
pub(crate) use self::affairs::Action;
pub(crate) use self::buffers::Charge;
pub(crate) use self::channel::Channel;
pub(crate) use self::cluster::{Membership, NODE_CALL, Topology};
pub(crate) use self::cpu::long_work_if;
#[cfg(feature = "unstable-benchmarks")]
pub(crate) use self::engine::queue::{Queue, QueueItem};
pub(crate) use self::filters::NewFilter;
pub(crate) use self::inspecting::Inspection;
pub(crate) use self::loading::Loaded;
pub(crate) use self::past::{Continuation, PastBatch, PastRange, PastReader};
pub(crate) use self::peers::{Creator, Link, Peers, Pushed};
pub(crate) use self::publishing::{Publishing, Tapped};
pub(crate) use self::registry::NewChannel;
pub(crate) use self::replay::{Recipient, Replayed};
pub(crate) use self::routing::{
    Answer, Clause, ConstraintText, Filter, Held, Mapped, Question, Selector, Verdict,
};
pub(crate) use self::session::Session;
pub(crate) use self::types::*;
pub(crate) use self::webhooks::NewWebhook;
use crate::model::{Moment, Now, Qos};
use crate::store::{SpillFile, Store, StoreError};

/// What holds for every channel.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// The ceiling on memory for queued events, in bytes.
    pub max_memory: usize,
    /// Where events go that do not fit in memory. Without it they are discarded.
    pub spill_dir: Option<PathBuf>,
    /// False if the store ends with the process, so that no channel may be Persistent.
    pub can_store: bool,
    pub compatibility: Compatibility,
    /// The QoS and admin properties that a new channel starts from.
    pub default_qos: Qos,
    /// Whether a native client's first use of a name creates that channel.
    pub create_on_first_use: bool,
    /// Goes with a store that a cluster shares.
    pub membership: Option<Membership>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_memory: 256 << 20,
            spill_dir: None,
            can_store: true,
            compatibility: Compatibility::default(),
            default_qos: Qos::default(),
            create_on_first_use: true,
            membership: None,
        }
    }
}

/// The service's channels. A clone is another handle to the same ones.
#[derive(Clone)]
pub(crate) struct Broker(Arc<Shared>);

struct Shared {
    options: Options,
    store: Store,
    cluster: Option<Arc<cluster::Cluster>>,
    runtime: Handle,
    cpu: cpu::Cpu,
    clock: clock::Clock,
    peers: SetOnce<Arc<dyn Peers>>,
    webhook_links: SetOnce<webhooks::WebhookLinks>,
    registry: registry::Registry,
    filters: filters::Filters,
    catalog: catalog::Catalog,
    committer: committer::Committer,
    memory: Arc<memory::Gauge>,
    buffers: Arc<buffers::Buffers>,
    reports: reports::Reports,
    affairs: affairs::Affairs,
    /// Suppliers are refused, so that the queues can empty.
    draining: SetOnce<()>,
    stopped: CancellationToken,
    /// Why the service cannot go on, if it cannot.
    failure: SetOnce<String>,
}

impl Broker {
    /// Brings back all that the store has. Timers, commits and calls to peers run on `runtime`.
    pub async fn open(store: Store, options: Options, runtime: Handle) -> Result<Self> {
        let broker = Self(Arc::new(Shared {
            catalog: catalog::Catalog::load(&store).await?,
            affairs: affairs::Affairs::load(
                &store,
                options.membership.as_ref().map_or("", |one| &one.node.name),
            )
            .await?,
            cluster: cluster::Cluster::new(&store, options.membership.as_ref())?,
            buffers: buffers::Buffers::new(options.max_memory),
            memory: memory::Gauge::new(options.spill_dir.clone().map(SpillFile::in_dir)),
            options,
            store,
            runtime,
            cpu: cpu::Cpu::default(),
            clock: clock::Clock::start(),
            peers: SetOnce::new(),
            webhook_links: SetOnce::new(),
            registry: registry::Registry::default(),
            filters: filters::Filters::default(),
            committer: committer::Committer::new(),
            reports: reports::Reports::default(),
            draining: SetOnce::new(),
            stopped: CancellationToken::new(),
            failure: SetOnce::new(),
        }));
        if let Err(error) = broker.recover().await {
            broker.release();
            return Err(error);
        }
        broker.spawn(broker.clone().commit_forever());
        broker.spawn(broker.clone().keep_under_ceiling());
        broker.spawn(broker.clone().reap_filters());
        broker.spawn(broker.clone().store_affairs_forever());
        Ok(broker)
    }

    /// Until this is called, calls to CORBA peers wait. Only the first call counts.
    pub fn set_peers(&self, peers: Arc<dyn Peers>) {
        self.0.peers.set(peers).ok();
    }

    pub fn options(&self) -> &Options {
        &self.0.options
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    pub fn now(&self) -> Now {
        self.0.clock.now()
    }

    fn moment(&self) -> Moment {
        self.0.clock.moment()
    }

    async fn peers(&self) -> &dyn Peers {
        self.0.peers.wait().await.as_ref()
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Store(error.to_string())
    }
}
