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

    /// Finds or creates the channel, and then acts as [`Channel::open_client`] with the user as the owner.
    pub async fn admit(
        &self,
        principal: &Principal,
        channel: &str,
        group: &str,
        mut request: ClientRequest,
        subscriptions: Option<&[Subscription]>,
    ) -> Result<(Session, bool), NotAdmitted> {
        let (right, user) = (Right::to_be(request.side), principal.user());
        let check = |label: &str| principal.check(right, Scope::channel(label).in_group(group));
        let owned = |kind| user.map_or(0, |user| self.count_owned(kind, user));
        let channel = match self.find_channel(channel) {
            Ok(known) => known,
            Err(_) => {
                // Before anything else, so that a refusal neither creates a channel nor tells which exist.
                check(&self.label_for(channel))?;
                self.group_for(group, user)?;
                let may_create =
                    || principal.check_cap(Capped::Channels, || owned(None)).map_err(NotAdmitted::from);
                self.channel_for_client(channel, user, may_create).await?
            }
        };
        check(&channel.label())?;
        let known = |name: &str| channel.read(|state, _| state.find_named(Named::Proxy, request.side, name));
        if request.name.as_deref().and_then(known).is_none() {
            principal.check_cap(Capped::Clients, || owned(Some(Named::Proxy)) + owned(Some(Named::Admin)))?;
        }
        request.owner = user.map(str::to_owned);
        let opened = channel.open_client(request, group, subscriptions).await;
        opened.map_err(|error| match error {
            Error::NotOwner(_) | Error::NotMember(_) => {
                principal.refuse(Denied::Forbidden(error.to_string())).into()
            }
            other => other.into(),
        })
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
