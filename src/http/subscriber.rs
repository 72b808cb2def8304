//! What an HTTP consumer says of itself, and the session that follows from it.

use serde::Deserialize;
use utoipa::ToSchema;

use super::api::Api;
use super::caller::{Caller, group_of};
use super::consumer::{Consumer, Kind};
use super::error::{ApiError, Code};
use super::settings::{Properties, SubscriptionRequest};
use crate::broker::ClientRequest;
use crate::model::written::SharingName;
use crate::model::{Flow, QosName, Setting, Side, Subscription};

/// Without `type`, `filter` or `subscriptions`, a new client gets all that its group allows, and an old one
/// keeps what it had.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Subscriber {
    /// Names the client's state, so that it can be returned to.
    pub client_id: Option<String>,
    /// The client group; `durable` if there is a `client_id`, and otherwise `transient`.
    pub group: Option<String>,
    pub application: Option<String>,
    pub sharing: Option<SharingName>,
    /// With `filter`, short for one subscription.
    pub r#type: Option<String>,
    pub filter: Option<String>,
    pub subscriptions: Option<Vec<SubscriptionRequest>>,
    #[serde(default)]
    pub qos: Properties,
    /// Where a new client begins: `now`, `state`, `oldest`, a time, a duration ago such as `15m`, or a position.
    pub from: Option<String>,
    /// How long the session lasts without a request; `60s` unless given, and at most `1h`.
    pub lease: Option<String>,
    /// What a stream's reader has had, going by its `Last-Event-ID`.
    #[serde(skip)]
    #[schema(ignore)]
    pub had: Option<std::ops::Range<u64>>,
}

impl Subscriber {
    /// Also tells whether the client's state is new.
    pub async fn open(
        self,
        api: &Api,
        caller: &Caller,
        channel: &str,
        kind: Kind,
    ) -> Result<(Consumer, bool), ApiError> {
        let Self {
            client_id,
            group,
            application,
            sharing,
            r#type,
            filter,
            mut subscriptions,
            qos,
            from,
            had,
            ..
        } = self;
        if r#type.is_some() || filter.is_some() {
            subscriptions.get_or_insert_default().push(SubscriptionRequest { r#type, filter });
        }
        let subscriptions: Option<Vec<_>> =
            subscriptions.map(|list| list.iter().map(Subscription::from).collect());
        let group = group_of(group, client_id.as_deref());
        let flow = if kind == Kind::Session { Flow::Pull } else { Flow::Push };
        let mut qos = qos.settings()?;
        let start = from.map(|text| Setting::text(QosName::StartFrom, &text)).transpose();
        qos.extend(start.map_err(|cause| ApiError::new(Code::BadQos, format!("from: {cause}")))?);
        let request = ClientRequest {
            name: client_id.clone(),
            application,
            sharing: sharing.unwrap_or_default().into(),
            qos,
            resume_from: had,
            ..ClientRequest::new(Side::Consumer, caller.session_info(flow))
        };
        let (session, created) =
            api.broker.admit(&caller.principal, channel, &group, request, subscriptions.as_deref()).await?;
        Ok((Consumer::new(session, kind, caller, group, client_id), created))
    }
}
