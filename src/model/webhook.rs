//! A consumer that the service posts its events to.

use std::fmt;

use bytes::Bytes;

use super::Subscription;

#[derive(Clone, PartialEq)]
pub(crate) struct Webhook {
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// The key that signs each body.
    pub secret: Option<Bytes>,
    pub as_cloud_events: bool,
    /// A body is a list of events.
    pub is_batched: bool,
    pub subscriptions: Vec<Subscription>,
    /// It comes from the configuration, and goes when it leaves that.
    pub is_declared: bool,
}

/// Its URL, its headers and its key may all be secret.
impl fmt::Debug for Webhook {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Webhook").field("subscriptions", &self.subscriptions).finish_non_exhaustive()
    }
}
