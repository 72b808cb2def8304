//! The node's lease: getting it, renewing it, and standing still without it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::Cluster;
use crate::broker::{Broker, Error, Result};
use crate::store::{Member, Revisions, Run, until_available};

const RENEWALS_PER_LEASE: u32 = 6;
/// A node trusts its lease for this share of its length, in case its clock runs slower than the database's.
const TRUSTED_SHARE: f64 = 0.9;

pub(super) struct Lease {
    /// The run that holds it, and until when it is trusted.
    term: watch::Sender<(Run, Instant)>,
    /// Why the last renewal failed, if it did.
    failure: Mutex<Option<Error>>,
}

impl Default for Lease {
    fn default() -> Self {
        Self { term: watch::Sender::new((Run::random(), Instant::now())), failure: Mutex::default() }
    }
}

impl Lease {
    pub fn run(&self) -> Run {
        self.term.borrow().0
    }

    pub fn trusted_until(&self) -> Instant {
        self.term.borrow().1
    }

    pub fn is_held(&self) -> bool {
        Instant::now() < self.trusted_until()
    }
}

#[derive(Clone)]
pub(super) struct Renewal {
    pub revisions: Revisions,
    pub sent: Instant,
    /// Since when the database has answered without a break.
    steady_since: Instant,
}

impl Cluster {
    fn interval(&self) -> Duration {
        self.membership.lease / RENEWALS_PER_LEASE
    }

    /// Waits out the lease of an earlier run under this name, unless that run keeps renewing it.
    pub(super) async fn join(&self) -> Result<Renewal> {
        let (node, lease) = (&self.membership.node, self.membership.lease);
        let certificate = Some(self.key.certificate.clone());
        let member = Member { run: self.lease.run(), node: node.clone(), draining: false, certificate };
        let mut first_expiry = None;
        while let Some(expiry) = until_available(|| self.directory.join(&member, lease)).await? {
            if *first_expiry.get_or_insert(expiry) != expiry {
                return Err(Error::Store(format!("a node named {:?} is already running", node.name)));
            }
            sleep(self.interval() / 2).await;
        }
        info!(node = node.name, "joined the cluster");
        self.renew(None).await?.ok_or(Error::Moving)
    }

    /// `None` if the lease has been taken away.
    async fn renew(&self, last: Option<&Renewal>) -> Result<Option<Renewal>> {
        let (run, lease, sent) = (self.lease.run(), self.membership.lease, Instant::now());
        let Some(revisions) = self.directory.renew(run, lease).await? else { return Ok(None) };
        let unbroken = last.filter(|_| self.lease.is_held());
        let steady_since = unbroken.map_or_else(Instant::now, |last| last.steady_since);
        self.lease.term.send_replace((run, sent + lease.mul_f64(TRUSTED_SHARE)));
        Ok(Some(Renewal { revisions, sent, steady_since }))
    }

    /// When the database comes back every lease has run out, so the others get a lease's time to renew.
    pub(super) async fn depose_overdue(&self, renewal: &Renewal) -> Result<()> {
        if renewal.revisions.overdue && renewal.sent >= renewal.steady_since + self.membership.lease {
            for node in self.directory.depose_overdue().await? {
                warn!(node, "a node's lease has run out, and its channels go to the others");
            }
        }
        Ok(())
    }
}

impl Broker {
    /// False while another node may own this one's channels.
    pub(in crate::broker) fn has_lease(&self) -> bool {
        self.0.cluster.as_ref().is_none_or(|cluster| cluster.lease.is_held())
    }

    /// Renewals go on even when nothing else is stored, so they are the first to tell of an outage.
    pub(in crate::broker) fn lease_failure(&self) -> Option<Error> {
        let lease = &self.0.cluster.as_ref()?.lease;
        let unanswered = || Error::Store("the database has not renewed this node's lease".into());
        lease.failure.lock().clone().or_else(|| (!lease.is_held()).then(unanswered))
    }

    /// Waits until [`Self::has_lease`]. If the lease was taken away, the channels are gone by then.
    pub(in crate::broker) async fn lease_regained(&self) {
        if let Some(cluster) = &self.0.cluster {
            cluster.lease.term.subscribe().wait_for(|&(_, until)| Instant::now() < until).await.ok();
        }
    }

    /// Renewals have a thread to themselves, so that no client's work can cost the node its lease.
    pub(super) fn start_lease_thread(&self) -> Result<Handle> {
        let ((started, start), stopped) = (std::sync::mpsc::channel(), self.0.stopped.clone());
        let life = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                started.send(Ok(runtime.handle().clone())).ok();
                runtime.block_on(stopped.cancelled());
                runtime.shutdown_background();
            }
            Err(error) => drop(started.send(Err(error))),
        };
        let thread = std::thread::Builder::new().name("lease".into()).spawn(life);
        let runtime = thread.and_then(|_| start.recv().map_err(std::io::Error::other)?);
        runtime.map_err(|error| Error::Store(format!("cannot start the lease's thread: {error}")))
    }

    pub(super) async fn keep_lease(self, cluster: Arc<Cluster>, renewals: watch::Sender<Renewal>) {
        let mut last = Some(renewals.borrow().clone());
        loop {
            let outcome = match cluster.renew(last.as_ref()).await.transpose() {
                Some(outcome) => outcome,
                None => self.rejoin(&cluster).await,
            };
            match (&last, &outcome) {
                (Some(_), Err(cause)) => {
                    warn!(%cause, "the lease cannot be renewed; channels pause when it ends")
                }
                (None, Ok(_)) => info!("the lease is renewed again"),
                _ => {}
            }
            *cluster.lease.failure.lock() = outcome.as_ref().err().cloned();
            cluster.counters.renewals_failed.fetch_add(outcome.is_err().into(), Ordering::Relaxed);
            last = outcome.ok();
            let Some(renewal) = &last else {
                sleep(cluster.interval() / 2).await;
                continue;
            };
            renewals.send_replace(renewal.clone());
            let news = async {
                tokio::select! { () = cluster.directory.changed() => {}, () = cluster.poke.notified() => {} }
            };
            timeout(cluster.interval(), news).await.ok();
        }
    }

    async fn rejoin(&self, cluster: &Cluster) -> Result<Renewal> {
        warn!("this node's lease was taken away; it gives up its channels and joins again");
        cluster.counters.leases_lost.fetch_add(1, Ordering::Relaxed);
        // From here on, a channel that finishes loading under the old run is given up at once.
        cluster.lease.term.send_replace((Run::random(), Instant::now()));
        let creating = self.0.registry.next.lock().await;
        self.channels().iter().for_each(|channel| channel.drop_in_flight());
        drop(creating);
        cluster.join().await
    }
}
