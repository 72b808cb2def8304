//! What an HTTP consumer says of itself, and the session that follows from it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::api::Api;
use super::caller::{Caller, group_of};
use super::consumer::Consumer;
use super::error::ApiError;
use crate::broker::ClientRequest;
use crate::model::{EventType, Flow, Setting, Sharing, Side, Subscription};

/// Without `type`, `filter` or `subscriptions`, a new client gets all that its group allows, and an old one keeps what it had.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Subscriber {
    /// Names the client's state, so that it can be returned to.
    pub client_id: Option<String>,
    /// The client group; `durable` if there is a `client_id`, and otherwise `transient`.
    pub group: Option<String>,
    pub application: Option<String>,
    pub shared: Option<Shared>,
    /// With `filter`, short for one subscription.
    pub r#type: Option<String>,
    pub filter: Option<String>,
    pub subscriptions: Option<Vec<Wanted>>,
    /// QoS by name, such as `{"Timeout": "30s"}`.
    #[serde(default)]
    pub qos: BTreeMap<String, Value>,
    /// How long the session lasts without a request; `60s` unless given, and at most `1h`.
    pub lease: Option<String>,
}

/// Lets several sessions drain one queue, with this order among them.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shared {
    None,
    ByPublisher,
}

/// The events of a type pattern, such as `Plant/*`, for which a constraint holds.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    r#type: Option<String>,
    filter: Option<String>,
}

impl From<Wanted> for Subscription {
    fn from(wanted: Wanted) -> Self {
        let event_type = wanted.r#type.as_deref().map_or_else(EventType::wildcard, EventType::parse);
        Self { event_type, expression: wanted.filter.unwrap_or_default() }
    }
}

impl Subscriber {
    /// Also tells whether the client's state is new.
    pub async fn open(
        self,
        api: &Api,
        caller: &Caller,
        channel: &str,
        flow: Flow,
    ) -> Result<(Consumer, bool), ApiError> {
        let Self { client_id, group, application, shared, r#type, filter, mut subscriptions, qos, .. } = self;
        if r#type.is_some() || filter.is_some() {
            subscriptions.get_or_insert_default().push(Wanted { r#type, filter });
        }
        let subscriptions: Option<Vec<_>> =
            subscriptions.map(|list| list.into_iter().map(Subscription::from).collect());
        let setting = |(name, value): (&String, &Value)| {
            Setting::parse(name, &value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        let group = group_of(group, client_id.as_deref());
        let request = ClientRequest {
            name: client_id,
            application,
            sharing: match shared {
                None => Sharing::Exclusive,
                Some(Shared::None) => Sharing::Unordered,
                Some(Shared::ByPublisher) => Sharing::ByPublisher,
            },
            qos: qos.iter().map(setting).collect::<Result<_, _>>().map_err(ApiError::bad_request)?,
            ..ClientRequest::new(Side::Consumer, caller.session_info(flow))
        };
        let (session, created) =
            api.broker.admit(&caller.principal, channel, &group, request, subscriptions.as_deref()).await?;
        Ok((Consumer::new(session, caller, group), created))
    }
}
