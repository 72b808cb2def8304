//! Who operates, on what, and the audit line that each change leaves.

use std::fmt::Display;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Deserialize;

use super::Admin;
use super::names::{self, Object};
use crate::access::{Right, Scope};
use crate::broker::{self, Broker, Channel, Error};
use crate::http::caller::Caller;
use crate::http::error::ApiError;
use crate::http::request::Path;
use crate::model::ChannelId;
use crate::store::Placement;

pub(super) type Result<T> = std::result::Result<T, ApiError>;

/// How much of a name or a detail the list of actions keeps.
const MAX_KEPT_CHARS: usize = 1024;

/// A caller of the admin API.
pub(super) struct Operator {
    pub broker: Broker,
    pub caller: Caller,
}

impl FromRequestParts<Admin> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, admin: &Admin) -> Result<Self> {
        Ok(Self { broker: admin.broker.clone(), caller: Caller::from_request_parts(request, admin).await? })
    }
}

impl Operator {
    pub fn check(&self, right: Right, scope: Scope<'_>) -> Result<()> {
        Ok(self.caller.principal.check(right, scope)?)
    }

    pub fn allows(&self, right: Right, scope: Scope<'_>) -> bool {
        self.caller.principal.allows(right, scope)
    }

    /// A number is an id first, so that no client's choice of a name can stand in for another channel.
    pub fn channel(&self, key: &str) -> Result<Channel> {
        let by_id = key.parse().ok().map(|id| self.broker.channel(id));
        let by_id = by_id.filter(|found| !matches!(found, Err(Error::NoSuchChannel(_))));
        let found = by_id.unwrap_or_else(|| self.broker.find_channel(key));
        let label = found.as_ref().map_or_else(|_| self.broker.label_for(key).into(), Channel::label);
        self.check(Right::Observe, Scope::channel(&label))?;
        found.map_err(|error| names::with_hint(error.into(), "channel list"))
    }

    /// The one that is named, or else all that the caller may observe.
    pub fn channels(&self, only: Option<&str>) -> Result<Vec<Channel>> {
        if let Some(key) = only {
            return Ok(vec![self.channel(key)?]);
        }
        let mut channels = self.broker.channels();
        channels.retain(|channel| self.allows(Right::Observe, Scope::channel(&channel.label())));
        let is_observed = |(id, placed): (&ChannelId, &Placement)| {
            let label = placed.name.clone().unwrap_or_else(|| id.to_string());
            self.allows(Right::Observe, Scope::channel(&label))
        };
        // In a cluster, all that the caller may observe may be on other nodes.
        if channels.is_empty()
            && !self.broker.cluster_view().is_some_and(|view| view.channels.iter().any(is_observed))
        {
            self.check(Right::Observe, Scope::SERVICE)?;
        }
        Ok(channels)
    }

    /// Makes a change to the service as a whole, or to the named channel, if the caller may.
    pub async fn change<T>(&self, action: Action<'_>, change: impl Future<Output = Result<T>>) -> Result<T> {
        self.check(Right::Administer, action.channel.map_or(Scope::SERVICE, Scope::channel))?;
        let mut entry = Audit { operator: self, action, outcome: "interrupted".to_owned() };
        let result = change.await;
        entry.outcome =
            result.as_ref().map_or_else(|error| error.body.error.to_string(), |_| "done".to_owned());
        result
    }
}

/// What an audit line says was done.
#[derive(Clone, Copy, Default)]
pub(super) struct Action<'a> {
    pub name: &'a str,
    /// Its label, by which rights are given.
    pub channel: Option<&'a str>,
    pub channel_id: Option<ChannelId>,
    pub object: Option<&'a str>,
    pub detail: Option<&'a str>,
}

/// Written when it is dropped, since a caller that hangs up does not undo its change.
struct Audit<'a> {
    operator: &'a Operator,
    action: Action<'a>,
    outcome: String,
}

impl Drop for Audit<'_> {
    fn drop(&mut self) {
        let Action { name: action, channel: channel_name, channel_id: channel, object, detail } = self.action;
        let Operator { broker, caller } = self.operator;
        let (user, from) = (caller.principal.user(), caller.connection.peer);
        let outcome = &self.outcome;
        tracing::info!(user, %from, action, channel, channel_name, object, detail, outcome, "operator action");
        let kept = |text: Option<&str>| text.map(|text| text.chars().take(MAX_KEPT_CHARS).collect());
        broker.note_action(broker::Action {
            at: broker.now().utc.0,
            user: kept(user),
            from: from.to_string(),
            action: action.into(),
            channel,
            channel_name: kept(channel_name),
            object: kept(object),
            detail: kept(detail),
            outcome: outcome.clone(),
        });
    }
}

/// The channel, admin or client that a request's path names, and that the caller may observe.
pub(super) struct Resource {
    pub operator: Operator,
    pub channel: Channel,
    pub object: Object,
}

#[derive(Deserialize)]
struct Address {
    channel: String,
    admin: Option<String>,
    client: Option<String>,
}

impl FromRequestParts<Admin> for Resource {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, state: &Admin) -> Result<Self> {
        let operator = Operator::from_request_parts(request, state).await?;
        let Path(Address { channel, admin, client }) = Path::from_request_parts(request, state).await?;
        let channel = operator.channel(&channel)?;
        let object = match (admin, client) {
            (_, Some(client)) => names::find_client(&channel, &client)?,
            (Some(admin), _) => names::find_admin(&channel, &admin)?,
            _ => Object { uid: channel.uid(), id: None },
        };
        Ok(Self { operator, channel, object })
    }
}

impl Resource {
    /// Events' contents are for those who could subscribe to them, so that a monitor's token shows none.
    pub fn check_reads_events(&self) -> Result<()> {
        self.operator.check(Right::Subscribe, Scope::channel(&self.channel.label()))
    }

    /// Makes a change, if the caller may. `change` must not act before it is awaited.
    pub async fn change<T>(
        &self,
        name: &str,
        detail: impl Display,
        change: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (label, detail) = (self.channel.label(), detail.to_string());
        let detail = Some(detail.as_str()).filter(|text| !text.is_empty());
        let action = Action {
            name,
            channel: Some(&label),
            channel_id: Some(self.channel.id()),
            object: self.object.id.as_deref(),
            detail,
        };
        self.operator.change(action, change).await
    }
}
