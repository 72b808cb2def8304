//! A member of a cluster, as clients see it.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub name: String,
    /// `HOST:PORT`, by the name of the connection service.
    pub addresses: BTreeMap<String, String>,
}

impl Node {
    pub fn address(&self, service: &str) -> Option<&str> {
        self.addresses.get(service).map(String::as_str)
    }
}
