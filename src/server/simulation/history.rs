//! Lives through one plan.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::Mutex;
use tokio::time::{sleep, sleep_until, timeout};

use super::actors::{Actor, operate};
use super::journal::Journal;
use super::judge::{Violation, judge};
use super::network::Network;
use super::plan::{Fault, Plan, StoreFault};
use super::planted::Planted;
use super::service::{Machine, Service};
use crate::net::simulated;
use crate::store::{Faults, StoreError};

/// For all faults to end and all events to be offered.
const LONGEST_HISTORY: Duration = Duration::from_secs(3600);
/// The waits, after that, for all to arrive. Together they outlast every default timeout.
const SETTLING_SECONDS: [u64; 7] = [0, 1, 3, 8, 24, 64, 200];
/// The wait for what should not arrive.
const AFTERMATH: Duration = Duration::from_secs(4);

struct History {
    plan: Arc<Plan>,
    network: Network,
    journal: Journal,
    /// A service is locked while it is down.
    sites: Vec<(Machine, Mutex<Option<Service>>)>,
}

pub(super) async fn run(plan: Plan, planted: Option<Planted>) -> Result<(), Violation> {
    let network = Network::new(plan.seed, plan.max_latency_ms, planted.map(Planted::tamper));
    let mut history = History { plan: plan.into(), network, journal: Journal::begin(), sites: Vec::new() };
    history.journal.remark(&history.plan);
    // The Rust client is given the name `SERVICE.CLIENT`, which says who is calling.
    let network = history.network.clone();
    simulated::CONNECT.set(Some(Arc::new(move |host, port| {
        let (to, from) = host.split_once('.').unwrap();
        network.connect(from, to, port)
    })));
    for site in 0..history.plan.sites.len() {
        let machine = Machine::new(&history.plan, site, history.network.clone());
        let service = machine.start().await;
        history.sites.push((machine, Mutex::new(Some(service))));
    }
    let verdict = timeout(LONGEST_HISTORY, history.live()).await.unwrap_or(Err(Violation::Stuck));
    let running =
        history.sites.into_iter().filter_map(|(machine, service)| Some(machine.crash(service.into_inner()?)));
    let closing: Vec<_> = running.collect();
    history.network.close();
    join_all(closing).await;
    // Only now, or a client that reconnects meanwhile would ask the real resolver.
    simulated::CONNECT.take();
    verdict
}

impl History {
    async fn live(&self) -> Result<(), Violation> {
        let Self { plan, network, journal, .. } = self;
        let mut publishers = Vec::new();
        for (index, client) in plan.clients.iter().enumerate() {
            let actor = Actor::new(plan.clone(), index, network.clone(), journal.clone());
            let task = tokio::spawn(actor.run());
            publishers.extend((!client.events.is_empty()).then_some(task));
        }
        let faults = plan.faults.iter().map(|(at, fault)| async move {
            sleep_until(journal.began + *at).await;
            journal.remark(fault);
            self.suffer(fault.clone()).await;
        });
        join(join_all(publishers), join_all(faults)).await;
        for seconds in SETTLING_SECONDS {
            sleep(Duration::from_secs(seconds)).await;
            if judge(plan, journal).is_ok() {
                sleep(AFTERMATH).await;
                // A client may have begun anew meanwhile.
                if judge(plan, journal).is_ok() {
                    return Ok(());
                }
            }
        }
        judge(plan, journal)
    }

    /// Returns when the fault is over.
    async fn suffer(&self, fault: Fault) {
        match fault {
            Fault::Cut(between, duration) => {
                self.network.cut(between, duration);
                sleep(duration).await;
            }
            Fault::Hang(between, duration) => {
                self.network.hang(between, duration);
                sleep(duration).await;
            }
            Fault::Store(site, fault, duration) => {
                let Some(set_faults) = self.sites[site].1.lock().await.as_ref().map(Service::store) else {
                    return;
                };
                let (mut faults, error) = (Faults::default(), Some(StoreError::Closed));
                match fault {
                    StoreFault::FailsToWrite => faults.write = error,
                    StoreFault::FailsToSync => faults.sync = error,
                    StoreFault::FailsToRead => faults.read = error,
                    StoreFault::Stalls => faults.stalled = true,
                }
                set_faults(faults);
                sleep(duration).await;
                set_faults(Faults::default());
            }
            Fault::Stop { site, is_crash, downtime } => {
                let (machine, slot) = &self.sites[site];
                let mut slot = slot.lock().await;
                match slot.take() {
                    Some(service) if is_crash => drop(tokio::spawn(machine.crash(service))),
                    Some(service) => machine.stop(service).await,
                    None => {}
                }
                sleep(downtime).await;
                *slot = Some(machine.start().await);
                self.journal.remark(&format_args!("site {site} has started"));
            }
            Fault::Purge(site, client) => {
                operate(&self.network, self.plan.sites[site].host, "DELETE", &client, "queue").await;
            }
            Fault::Disconnect(site, client) => {
                operate(&self.network, self.plan.sites[site].host, "POST", &client, "disconnect").await;
            }
        }
    }
}
