//! The switches by which the service behaves like the one that it replaces.

use crate::model::{Operator, TimeT};

/// Which peers are called again after a failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Retries {
    #[default]
    PersistentConnections,
    /// As in TAO: of those, only consumers of persistent events, and those whose retry QoS is set. Any other
    /// consumer that raises an exception loses the event, and stays connected.
    PersistentEvents,
    /// As in JacORB: best-effort ones too.
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Compatibility {
    /// Unknown QoS names are kept and returned, not refused.
    pub keep_unknown_qos: bool,
    /// With PacingInterval unset or 0, a partial batch goes at once.
    pub eager_batches: bool,
    /// When off, Timeout orders and discards events, but never expires one.
    pub timeout_expires: bool,
    pub disconnect_callbacks: bool,
    /// When off, peers are never told of offers and subscriptions.
    pub updates: bool,
    /// A second connect replaces the peer.
    pub allow_reconnect: bool,
    /// Under OR, an admin or a proxy without filters does not let everything through.
    pub ignore_unfiltered_under_or: bool,
    /// When off, a default admin is listed only once it has had a proxy.
    pub list_unused_default_admins: bool,
    pub retries: Retries,
    /// MaxConsumers and MaxSuppliers count a CORBA proxy from its connect, not from its creation.
    pub limits_at_connect: bool,
    /// The operators of the default admins, by [`crate::model::Side`].
    pub default_operators: [Operator; 2],
    /// Destroys a proxy that nobody has connected to for this long.
    pub unconnected_proxy_limit: Option<TimeT>,
    /// Destroys an admin that has had no proxy for this long.
    pub empty_admin_limit: Option<TimeT>,
    /// Destroys a filter that nothing has held or used for this long.
    pub unattached_filter_limit: Option<TimeT>,
}

impl Default for Compatibility {
    fn default() -> Self {
        Self {
            keep_unknown_qos: false,
            eager_batches: false,
            timeout_expires: true,
            disconnect_callbacks: true,
            updates: true,
            allow_reconnect: false,
            ignore_unfiltered_under_or: false,
            list_unused_default_admins: true,
            retries: Retries::default(),
            limits_at_connect: false,
            default_operators: [Operator::And; 2],
            unconnected_proxy_limit: None,
            empty_admin_limit: None,
            unattached_filter_limit: None,
        }
    }
}
