//! One service, made of the same broker and front ends as a real one. Only its sockets and its disk are not.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::network::Network;
use super::plan::{Between, CLEARING, Plan};
use crate::access::Access;
use crate::broker::Broker;
use crate::http::admin::{Control, ServiceStatus};
use crate::net::{Connection, Dialer, Service as Door};
use crate::server::Endpoint;
use crate::server::config::Config;
use crate::server::front_ends::{FrontEnds, Parts};
use crate::store::{Faults, Store};

pub(super) const CHANNEL: &str = "plant";
pub(super) const ADMIN_TOKEN: &str = "operator";
const DOORS: [Door; 5] = [Door::Iiop, Door::Native, Door::Http, Door::Mqtt, Door::Admin];

pub(super) fn port_of(door: Door) -> u16 {
    1000 + door as u16
}

/// What outlasts a run of the service.
pub(super) struct Machine {
    host: &'static str,
    config: Config,
    disk: Store,
    network: Network,
}

pub(super) struct Service {
    broker: Broker,
    store_faults: Arc<watch::Sender<Faults>>,
    connections: TaskTracker,
    draining: CancellationToken,
    dead: CancellationToken,
}

impl Machine {
    /// The configuration has only a channel and perhaps a bridge.
    pub fn new(plan: &Plan, site: usize, network: Network) -> Self {
        // Nothing opens the directory, but only a service that has one offers persistence.
        let mut config = format!("data_dir = 'unused'\n[channels.{CHANNEL}]\n");
        if !plan.sites[site].is_persistent {
            config += "qos.EventReliability = 'BestEffort'\nqos.ConnectionReliability = 'BestEffort'\n";
        }
        if plan.sites[site].remembers {
            config += "qos.HistoryDuration = '1day'\nqos.StateKey = '$publisher, $colour'\n";
            config += &format!("qos.StateClear = '$number == {CLEARING}'\n");
        }
        if let (0, Some(far)) = (site, plan.sites.get(1)) {
            let remote = format!("corbaloc::{}:{}/{CHANNEL}", far.host, port_of(Door::Iiop));
            let direction = plan.direction;
            config += &format!(
                "[bridges.link]\nchannel = '{CHANNEL}'\nremote = '{remote}'\ndirection = '{direction}'"
            );
        }
        Self {
            host: plan.sites[site].host,
            config: toml::from_str(&config).unwrap(),
            disk: Store::in_memory(),
            network,
        }
    }

    pub async fn start(&self) -> Service {
        let Self { host, config, disk, network } = self;
        let endpoints = DOORS.map(|service| {
            let port = port_of(service);
            Endpoint { service, bound: SocketAddr::from(([127, 0, 0, 1], port)), host: (*host).into(), port }
        });
        let access = Access::default();
        access.replace(config.policy(Some(ADMIN_TOKEN)));
        let (store, store_faults) = disk.with_faults();
        let broker = Broker::open(store, config.broker_options(&endpoints), Handle::current()).await.unwrap();
        config.declare(&broker).await.unwrap();
        let (connections, draining, dead): (TaskTracker, CancellationToken, CancellationToken) =
            Default::default();
        let parts = Parts {
            config,
            endpoints: &endpoints,
            broker: &broker,
            shutdown: &CancellationToken::new(),
            access: &access,
            dialer: Dialer::simulated(network.way_out_of(host, dead.clone())),
            control: Arc::new(NoProcess),
        };
        let front_ends = Arc::new(FrontEnds::start(parts).await.unwrap());
        for Endpoint { service, bound, port, .. } in endpoints {
            let template = Connection {
                local: bound,
                ping_interval: config.table(service).ping_interval(),
                request_timeout: config.request_timeout.or_never(),
                max_message_bytes: config.max_message_size.0,
                shutdown: draining.clone(),
                access: access.clone(),
                ..Connection::for_test(service)
            };
            let (front_ends, connections, dead) = (front_ends.clone(), connections.clone(), dead.clone());
            network.listen(host, port, move |stream, peer| {
                let connection =
                    Connection { peer, shutdown: template.shutdown.child_token(), ..template.clone() };
                let front_end = front_ends.of(service);
                let serve = async move { front_end.serve(stream, connection).await };
                connections.spawn(dead.clone().run_until_cancelled_owned(serve));
            });
        }
        Service { broker, store_faults: store_faults.into(), connections, draining, dead }
    }

    /// In the steps of a real stop.
    pub async fn stop(&self, service: Service) {
        let grace = self.config.drain_timeout.0;
        service.broker.drain(grace).await;
        self.network.stop_listening(self.host);
        service.draining.cancel();
        service.connections.close();
        timeout(grace, service.connections.wait()).await.ok();
        service.broker.close().await;
        service.store_faults.send_modify(|faults| faults.stalled = true);
        service.dead.cancel();
    }

    /// From this instant nothing of the run reaches its disk or the network.
    pub fn crash(&self, service: Service) -> impl Future<Output = ()> + use<> {
        service.store_faults.send_modify(|faults| faults.stalled = true);
        service.dead.cancel();
        self.network.stop_listening(self.host);
        self.network.cut(Between(self.host.into(), None), Duration::ZERO);
        // That only frees its memory.
        async move { service.broker.close().await }
    }
}

impl Service {
    /// Changes how the store behaves, unless the run is over by then.
    pub fn store(&self) -> impl Fn(Faults) + use<> {
        let (faults, dead) = (self.store_faults.clone(), self.dead.clone());
        move |new| {
            if !dead.is_cancelled() {
                faults.send_replace(new);
            }
        }
    }
}

struct NoProcess;

impl Control for NoProcess {
    fn services(&self) -> Vec<ServiceStatus> {
        Vec::new()
    }

    fn tasks(&self) -> usize {
        0
    }

    fn reload(&self) -> Result<(), String> {
        Err("there is no configuration file".into())
    }
}
