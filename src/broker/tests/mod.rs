//! The broker with scripted peers and a store in memory, on tokio's paused clock.

mod admission;
mod calls;
mod fairness;
mod filters;
mod limits;
mod memory;
mod past;
mod record_log;
mod remote_filters;
mod replays;
mod storage;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::{Broker, Channel, Link, NewChannel, Options, Peers, Pushed};
use crate::broker::engine::tests::rig::*;
use crate::store::Store;

/// How one peer behaves, and what it has been told.
#[derive(Default)]
struct Script {
    delay: Duration,
    /// What its next calls end with.
    failures: VecDeque<Failure>,
    /// What it has received, or as a pull supplier has yet to give.
    events: Vec<u64>,
    calls: Vec<Instant>,
    told: Vec<(usize, usize)>,
    disconnect_callbacks: usize,
}

/// Peers by name.
#[derive(Clone, Default)]
struct Cast(Arc<Mutex<BTreeMap<Arc<str>, Script>>>);

impl Cast {
    fn with<T>(&self, name: &str, act: impl FnOnce(&mut Script) -> T) -> T {
        act(self.0.lock().entry(name.into()).or_default())
    }

    fn events(&self, name: &str) -> Vec<u64> {
        self.with(name, |script| script.events.clone())
    }

    async fn call<T>(&self, peer: &Peer, act: impl FnOnce(&mut Script) -> T) -> Result<T, Failure> {
        let delay = self.with(&peer.address, |script| {
            script.calls.push(Instant::now());
            script.delay
        });
        if !delay.is_zero() {
            sleep(delay).await;
        }
        self.with(&peer.address, |script| script.failures.pop_front().map_or_else(|| Ok(act(script)), Err))
    }
}

#[async_trait]
impl Peers for Cast {
    fn link(&self, _: ProxyKind, peer: &Peer) -> Box<dyn Link> {
        Box::new((self.clone(), peer.clone()))
    }

    async fn ping(&self, peer: &Peer) -> Result<(), Failure> {
        self.call(peer, |_| ()).await
    }

    async fn tell(
        &self,
        peer: &Peer,
        _: bool,
        added: &[EventType],
        removed: &[EventType],
    ) -> Result<(), Failure> {
        self.call(peer, |script| script.told.push((added.len(), removed.len()))).await
    }

    async fn disconnect(&self, _: ProxyKind, peer: &Peer) {
        self.call(peer, |script| script.disconnect_callbacks += 1).await.ok();
    }

    /// A remote filter passes even numbers.
    async fn ask(&self, question: &Question, event: &Event) -> Result<Answer, Failure> {
        self.call(&question.filter, |_| Answer { matched: number_of(event).is_multiple_of(2), value: None })
            .await
    }
}

#[async_trait]
impl Link for (Cast, Peer) {
    async fn push(&mut self, events: &[Delivery]) -> Pushed {
        let failure = self.0.call(&self.1, |script| script.events.extend(numbers(events))).await.err();
        Pushed { failure, ..Pushed::default() }
    }

    async fn poll(&mut self, max: usize) -> Result<Vec<Event>, Failure> {
        self.0.call(&self.1, |script| events(script.events.drain(..max.min(script.events.len())))).await
    }
}

struct Stage {
    broker: Broker,
    channel: Channel,
    cast: Cast,
}

impl Stage {
    async fn new(qos: &[(QosName, i128)]) -> Self {
        Self::on(Store::in_memory(), Options::default(), qos).await
    }

    /// With the store's channel if it has one, and else a new one.
    async fn on(store: Store, options: Options, qos: &[(QosName, i128)]) -> Self {
        let (broker, cast) =
            (Broker::open(store, options, Handle::current()).await.unwrap(), Cast::default());
        broker.set_peers(Arc::new(cast.clone()));
        let channel = match broker.channels().pop() {
            Some(recovered) => recovered,
            None => broker
                .create_channel(NewChannel { qos: settings(qos), ..NewChannel::default() })
                .await
                .unwrap(),
        };
        Self { broker, channel, cast }
    }

    async fn attach(&self, name: &str, kind: ProxyKind, qos: &[(QosName, i128)]) -> Uid {
        let attached = self.channel.change(|state, now| {
            let admin = state.find_admin(kind.side(), 0).unwrap();
            let (uid, _) =
                state.create_proxy(admin, NewProxy { qos: settings(qos), ..NewProxy::of(kind) }, now)?;
            state.connect(uid, Some(peer(name)), now).map(|()| uid)
        });
        attached.await.unwrap()
    }

    async fn send(&self, supplier: Uid, numbers: impl IntoIterator<Item = u64>) -> Result<Receipt> {
        self.channel.publish(Submission::by(supplier), events(numbers)).await
    }

    fn status(&self, proxy: Uid) -> ProxyStatus {
        self.channel.read(|state, now| state.proxy_status(proxy, now)).unwrap()
    }

    fn limit(&self, limits: &[(QosName, i128)]) {
        self.channel.update(|state, now| state.set_admin_properties(&settings(limits), now)).unwrap();
    }

    fn suspend(&self, proxy: Uid, suspended: bool) {
        self.channel.update(|state, now| state.set_suspended(proxy, suspended, now)).unwrap();
    }

    fn reasons(&self) -> Vec<Reason> {
        self.broker.teardowns(|teardowns| teardowns.iter().map(|teardown| teardown.reason).collect())
    }
}

async fn pass(millis: u64) {
    sleep(Duration::from_millis(millis)).await;
}

const FOREVER: Duration = Duration::from_secs(1_000_000);
