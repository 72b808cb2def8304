//! The `[compatibility]` and `[cleanup]` tables.

use serde::Deserialize;

use super::values::Interval;
use crate::broker::{Compatibility, Retries};
use crate::corba::{AdminQos, CorbaCompatibility, Wrapping};
use crate::model::{Operator, Side, TimeT};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CompatibilityTable {
    keep_unknown_qos: Option<bool>,
    eager_batches: Option<bool>,
    timeout_expires: Option<bool>,
    disconnect_callbacks: Option<bool>,
    updates: Option<bool>,
    allow_reconnect: Option<bool>,
    ignore_unfiltered_under_or: Option<bool>,
    list_unused_default_admins: Option<bool>,
    retries: Retries,
    limits_at_connect: bool,
    wrapping: Wrapping,
    lenient_qos: bool,
    admin_qos_for_proxies: AdminQos,
    ignore_subscriptions: bool,
    default_consumer_admin_operator: OperatorName,
    default_supplier_admin_operator: OperatorName,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OperatorName {
    #[default]
    #[serde(alias = "AND")]
    And,
    #[serde(alias = "OR")]
    Or,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CleanupTable {
    unconnected_proxies: Option<Interval>,
    empty_admins: Option<Interval>,
    unattached_filters: Option<Interval>,
}

impl CompatibilityTable {
    pub fn of_corba(&self) -> CorbaCompatibility {
        let &Self { wrapping, lenient_qos, admin_qos_for_proxies: admin_qos, ignore_subscriptions, .. } =
            self;
        CorbaCompatibility { wrapping, lenient_qos, admin_qos, ignore_subscriptions }
    }

    pub fn compatibility(&self, cleanup: &CleanupTable) -> Compatibility {
        let usual = Compatibility::default();
        let limit = |interval: Option<Interval>| interval.and_then(Interval::nonzero).map(TimeT::from);
        let mut default_operators = usual.default_operators;
        default_operators[Side::Consumer as usize] = self.default_consumer_admin_operator.into();
        default_operators[Side::Supplier as usize] = self.default_supplier_admin_operator.into();
        Compatibility {
            keep_unknown_qos: self.keep_unknown_qos.unwrap_or(usual.keep_unknown_qos),
            eager_batches: self.eager_batches.unwrap_or(usual.eager_batches),
            timeout_expires: self.timeout_expires.unwrap_or(usual.timeout_expires),
            disconnect_callbacks: self.disconnect_callbacks.unwrap_or(usual.disconnect_callbacks),
            updates: self.updates.unwrap_or(usual.updates),
            allow_reconnect: self.allow_reconnect.unwrap_or(usual.allow_reconnect),
            ignore_unfiltered_under_or: self
                .ignore_unfiltered_under_or
                .unwrap_or(usual.ignore_unfiltered_under_or),
            list_unused_default_admins: self
                .list_unused_default_admins
                .unwrap_or(usual.list_unused_default_admins),
            retries: self.retries,
            limits_at_connect: self.limits_at_connect,
            default_operators,
            unconnected_proxy_limit: limit(cleanup.unconnected_proxies),
            empty_admin_limit: limit(cleanup.empty_admins),
            unattached_filter_limit: limit(cleanup.unattached_filters),
        }
    }
}

impl From<OperatorName> for Operator {
    fn from(name: OperatorName) -> Self {
        match name {
            OperatorName::And => Self::And,
            OperatorName::Or => Self::Or,
        }
    }
}
