//! The keys that make the service a node of a cluster.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::Config;
use super::check::is_word;
use super::problem::Problem;
use crate::broker::Membership;
use crate::model::Node;
use crate::net::HostPort;
use crate::server::Endpoint;
use crate::store::Location;

const DEFAULT_LEASE: Duration = Duration::from_secs(3);
const LEASES: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_secs(600);
const MAX_NODE_NAME_BYTES: usize = 255;

impl Config {
    pub(super) fn check_cluster(&self) -> Result<(), Problem> {
        if let Some(url) = &self.store {
            Location::database(url.get_ref()).map_err(|error| Problem::at(url, error.to_string()))?;
        }
        match (&self.store, &self.node, &self.lease) {
            (Some(url), None, _) => {
                Err(Problem::at(url, "a shared store needs a name for this node: --node NAME"))
            }
            (None, Some(node), _) => Err(Problem::at(node, "a node needs the cluster's store: --store URL")),
            (None, _, Some(lease)) => Err(Problem::at(lease, "only a node of a cluster has a lease")),
            (_, Some(node), _) if !is_word(node.get_ref()) || node.get_ref().len() > MAX_NODE_NAME_BYTES => {
                Err(Problem::at(
                    node,
                    "a node's name is one word of printable ASCII, of up to 255 characters",
                ))
            }
            (_, _, Some(lease)) if !LEASES.contains(&lease.get_ref().0) => {
                Err(Problem::at(lease, "a lease lasts from 500ms to 10min"))
            }
            _ => Ok(()),
        }
    }

    pub fn is_node(&self) -> bool {
        self.store.is_some()
    }

    /// Where channels are stored, unless that is in memory.
    pub fn store_location(&self) -> Option<Location> {
        match &self.store {
            Some(url) => Location::database(url.get_ref()).ok(),
            None => self.data_dir.clone().map(Location::Embedded),
        }
    }

    pub(super) fn membership(&self, endpoints: &[Endpoint]) -> Option<Membership> {
        let address = |Endpoint { service, host, port, .. }: &Endpoint| {
            (service.name().to_owned(), HostPort { host: host.clone(), port: Some(*port) }.to_string())
        };
        let node = Node {
            name: self.node.clone()?.into_inner(),
            addresses: endpoints.iter().map(address).collect(),
        };
        let lease = self.lease.as_ref().map_or(DEFAULT_LEASE, |lease| lease.get_ref().0);
        Some(Membership { node: Arc::new(node), lease })
    }
}
