//! What HTTP clients keep between their requests, for as long as they come back.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::broker::{Broker, Error};

const MAX_LEASES: usize = 100_000;

/// Something that is kept under a lease.
pub(super) trait Leased: Send + Sync + 'static {
    /// Ends the lease before its time. It is asked only while nobody uses the value.
    fn gives_way(&self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }

    /// The lease has ended, and the value is about to be dropped.
    fn expire(&self) {}
}

pub(super) struct Leases<K, V> {
    what: &'static str,
    table: Mutex<HashMap<K, Lease<V>>>,
}

struct Lease<V> {
    value: Arc<V>,
    users: watch::Sender<usize>,
    timer: AbortHandle,
}

/// While one exists its lease does not run.
pub(super) struct InUse<V> {
    value: Arc<V>,
    users: watch::Sender<usize>,
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static, V: Leased> Leases<K, V> {
    pub fn new(what: &'static str) -> Arc<Self> {
        Arc::new(Self { what, table: Mutex::default() })
    }

    pub fn get(&self, key: &K) -> Option<InUse<V>> {
        self.table.lock().get(key).map(Lease::take_up)
    }

    /// A new value is dropped once it has not been in use for `term`.
    pub fn get_or_insert(
        self: &Arc<Self>,
        key: K,
        value: V,
        term: Duration,
        broker: &Broker,
    ) -> Result<InUse<V>, Error> {
        let mut table = self.table.lock();
        let full = table.len() >= MAX_LEASES;
        match table.entry(key) {
            Entry::Occupied(entry) => Ok(entry.get().take_up()),
            Entry::Vacant(_) if full => Err(Error::TooMany { what: self.what, limit: MAX_LEASES }),
            Entry::Vacant(entry) => {
                let (users, watched) = watch::channel(0);
                let value = Arc::new(value);
                let expiry = self.clone().expire(entry.key().clone(), value.clone(), watched, term);
                let timer = broker.spawn(expiry).abort_handle();
                Ok(entry.insert(Lease { value, users, timer }).take_up())
            }
        }
    }

    pub fn remove(&self, key: &K) {
        let removed = self.table.lock().remove(key);
        removed.inspect(|lease| lease.timer.abort());
    }

    async fn expire(
        self: Arc<Self>,
        key: K,
        value: Arc<V>,
        mut users: watch::Receiver<usize>,
        term: Duration,
    ) {
        while users.wait_for(|&count| count == 0).await.is_ok() {
            tokio::select! {
                biased;
                _ = users.changed() => continue,
                _ = tokio::time::timeout(term, value.gives_way()) => {}
            }
            let mut table = self.table.lock();
            if users.has_changed().is_ok_and(|changed| !changed) {
                table.remove(&key);
                // Ending a session takes its channel's lock.
                drop(table);
                return value.expire();
            }
        }
    }
}

impl<V> Lease<V> {
    fn take_up(&self) -> InUse<V> {
        self.users.send_modify(|count| *count += 1);
        InUse { value: self.value.clone(), users: self.users.clone() }
    }
}

impl<V> Deref for InUse<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V> Drop for InUse<V> {
    fn drop(&mut self) {
        self.users.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::runtime::Handle;
    use tokio::time::sleep;

    use super::*;
    use crate::broker::Options;
    use crate::store::Store;

    impl Leased for () {}

    #[tokio::test(start_paused = true)]
    async fn a_lease_runs_from_the_end_of_its_last_use() {
        let broker = Broker::open(Store::in_memory(), Options::default(), Handle::current()).await.unwrap();
        let (leases, term) = (Leases::new("tests"), Duration::from_secs(10));
        let long_use = leases.get_or_insert(1, (), term, &broker).unwrap();
        sleep(3 * term).await;
        drop(long_use);
        for _ in 0..2 {
            sleep(term * 9 / 10).await;
            assert!(leases.get(&1).is_some());
        }
        sleep(term * 11 / 10).await;
        assert!(leases.get(&1).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_table_serves_its_leases_and_takes_no_new_one() {
        let broker = Broker::open(Store::in_memory(), Options::default(), Handle::current()).await.unwrap();
        let leases = Leases::new("tests");
        let lease = |key| leases.get_or_insert(key, (), Duration::from_secs(10), &broker).map(drop);
        (0..MAX_LEASES).try_for_each(lease).unwrap();
        assert_eq!(
            [0, MAX_LEASES].map(lease),
            [Ok(()), Err(Error::TooMany { what: "tests", limit: MAX_LEASES })]
        );
        leases.remove(&0);
        lease(MAX_LEASES).unwrap();
    }
}
