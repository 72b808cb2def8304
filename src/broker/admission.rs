//! Lets a native or HTTP client in, within its user's rights and caps.

use std::borrow::Cow;

use super::{Broker, Channel, ClientRequest, Error, Named, Session};
use crate::access::{Capped, Denied, Principal, Right, Scope};
use crate::model::{Side, Subscription};

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotAdmitted {
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Broker(#[from] Error),
}

impl Channel {
    /// What access rules know it by: its name, or else its id in decimal.
    pub fn label(&self) -> Cow<'_, str> {
        self.name().map_or_else(|| self.id().to_string().into(), Cow::from)
    }

    /// [`Self::open_client`] with the user as the owner. A new consumer that states no subscriptions gets all
    /// that its group allows.
    pub async fn join(
        &self,
        principal: &Principal,
        mut request: ClientRequest,
        group: &str,
        subscriptions: Option<&[Subscription]>,
    ) -> Result<(Session, bool), NotAdmitted> {
        let known = |name| self.read(|state, _| state.find_named(Named::Proxy, request.side, name));
        let is_new_consumer =
            request.side == Side::Consumer && request.name.as_deref().and_then(known).is_none();
        let allowed: Option<Vec<_>> = self.broker().group(group).filter(|_| is_new_consumer).map(|group| {
            let to_all_of = |event_type| Subscription { event_type, expression: String::new() };
            group.subscribe.iter().cloned().map(to_all_of).collect()
        });
        request.owner = principal.user().map(str::to_owned);
        let opened = self.open_client(request, group, subscriptions.or(allowed.as_deref())).await;
        opened.map_err(|error| logged(principal, error))
    }
}

impl Broker {
    /// The [`Channel::label`] of the channel that a client names, whichever node has it.
    pub fn label_for(&self, channel: &str) -> String {
        let id = channel.parse().ok().filter(|_| self.id_of(channel).is_none());
        let name = id.and_then(|id| match self.local_channel(id) {
            Some(local) => local.name().map(String::from),
            None => self.cluster_view()?.channels.get(&id)?.name.clone(),
        });
        name.unwrap_or_else(|| channel.into())
    }

    /// Finds or creates the channel that a client may join, and tells whether its state is there already.
    pub async fn channel_to_join(
        &self,
        principal: &Principal,
        channel: &str,
        group: &str,
        side: Side,
        client_id: Option<&str>,
    ) -> Result<(Channel, bool), NotAdmitted> {
        let user = principal.user();
        let check = |label: &str| principal.check(Right::to_be(side), Scope::channel(label).in_group(group));
        let owned = |kind| user.map_or(0, |user| self.count_owned(kind, user));
        // Before anything else, so that a refusal neither creates a channel nor tells which exist.
        check(&self.label_for(channel))?;
        self.group_for(group, user).map_err(|error| logged(principal, error))?;
        let may_create = || principal.check_cap(Capped::Channels, || owned(None)).map_err(NotAdmitted::from);
        let channel = self.channel_for_client(channel, user, may_create).await?;
        check(&channel.label())?;
        let known = |name| channel.read(|state, _| state.find_named(Named::Proxy, side, name));
        let exists = client_id.and_then(known).is_some();
        if !exists {
            principal.check_cap(Capped::Clients, || owned(Some(Named::Proxy)) + owned(Some(Named::Admin)))?;
        }
        Ok((channel, exists))
    }

    /// [`Self::channel_to_join`], and then [`Channel::join`].
    pub async fn admit(
        &self,
        principal: &Principal,
        channel: &str,
        group: &str,
        request: ClientRequest,
        subscriptions: Option<&[Subscription]>,
    ) -> Result<(Session, bool), NotAdmitted> {
        let (channel, _) =
            self.channel_to_join(principal, channel, group, request.side, request.name.as_deref()).await?;
        channel.join(principal, request, group, subscriptions).await
    }
}

fn logged(principal: &Principal, error: Error) -> NotAdmitted {
    match error {
        Error::NotOwner(_) | Error::NotMember(_) => {
            principal.refuse(Denied::Forbidden(error.to_string())).into()
        }
        other => other.into(),
    }
}

impl Right {
    /// What a client on this side needs.
    pub fn to_be(side: Side) -> Self {
        match side {
            Side::Consumer => Self::Subscribe,
            Side::Supplier => Self::Publish,
        }
    }
}
