//! QoS and subscriptions, as both APIs take them.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use utoipa::ToSchema;

use super::error::{ApiError, Code};
use crate::model::written::Scalar;
use crate::model::{EventType, Setting, Subscription};

/// Values by property name: such as `3`, `500ms`, `Persistent` or `2GiB`.
#[derive(Default, Deserialize, ToSchema)]
#[schema(value_type = Object, example = json!({"ReconnectInterval": "500ms", "MaxReconnectAttempts": 3}))]
pub(super) struct Properties(BTreeMap<String, Scalar>);

impl Properties {
    pub fn settings(&self) -> Result<Vec<Setting>, ApiError> {
        let settings = self.0.iter().map(|(name, value)| value.setting(name));
        settings.collect::<Result<_, _>>().map_err(|cause| ApiError::new(Code::BadQos, cause))
    }
}

impl fmt::Display for Properties {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(name, Scalar(text))| format!("{name}={text}")).collect();
        out.write_str(&pairs.join(","))
    }
}

/// The events of some types, for which a constraint holds.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SubscriptionRequest {
    /// `DOMAIN/TYPE`, where `*` stands for anything. Every type unless it is given.
    pub r#type: Option<String>,
    /// A constraint such as `$severity > 2`.
    pub filter: Option<String>,
}

impl From<&SubscriptionRequest> for Subscription {
    fn from(request: &SubscriptionRequest) -> Self {
        let pattern = request.r#type.as_deref().map(str::trim).filter(|pattern| !pattern.is_empty());
        Self {
            event_type: pattern.map_or_else(EventType::wildcard, EventType::parse),
            expression: request.filter.clone().unwrap_or_default(),
        }
    }
}
