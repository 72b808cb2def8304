//! Lets a native or HTTP client in, within its user's rights and caps.

use std::borrow::Cow;
use std::time::Duration;

use tracing::{info, warn};

use super::{Broker, Channel, ClientRequest, Error, Named, Session};
use crate::access::{Capped, Denied, Principal, Right, Scope};
use crate::model::{LifeCycle, Side, Subscription};

/// How long a session has to show life when its client id is asked for.
const PROBE_WAIT: Duration = Duration::from_secs(7);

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
    /// that its group allows. An id in use is handed over if its session is the same user's, and is silent.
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
        let allowed =
            self.broker().group(group).filter(|_| is_new_consumer).map(|group| group.all_subscriptions());
        request.owner = principal.user().map(str::to_owned);
        let subscriptions = subscriptions.or(allowed.as_deref());
        self.check_can_keep(request.side, group)?;
        let opened = match self.open_client(request.clone(), group, subscriptions).await {
            Err(taken @ Error::ClientIdTaken(_)) => {
                Box::pin(self.take_over(request, group, subscriptions)).await.unwrap_or(Err(taken))
            }
            other => other,
        };
        let (session, created) = opened.map_err(|error| logged(principal, error))?;
        session.signal.user.get_or_init(|| principal.user().map(str::to_owned));
        Ok((session, created))
    }

    /// Tells whether the client has a state here. If not, its user must be allowed one more.
    pub fn check_client_cap(
        &self,
        principal: &Principal,
        side: Side,
        id: Option<&str>,
    ) -> Result<bool, Denied> {
        let exists = id.and_then(|id| self.find_client(side, id)).is_some();
        let owned = |kind| principal.user().map_or(0, |user| self.broker().count_owned(Some(kind), user));
        if !exists {
            principal.check_cap(Capped::Clients, || owned(Named::Proxy) + owned(Named::Admin))?;
        }
        Ok(exists)
    }

    /// Refuses a durable consumer that a restart would forget.
    pub fn check_can_keep(&self, side: Side, group: &str) -> Result<(), Error> {
        let is_durable = side == Side::Consumer
            && self.broker().group(group).is_some_and(|group| group.life_cycle == LifeCycle::ExplicitDestroy);
        if is_durable && !self.read(|state, _| state.is_stored()) {
            return Err(Error::CannotStoreClient);
        }
        Ok(())
    }

    /// Probes the session that has the client id, and replaces it unless it answers. `None` if it keeps the id.
    async fn take_over(
        &self,
        mut request: ClientRequest,
        group: &str,
        subscriptions: Option<&[Subscription]>,
    ) -> Option<Result<(Session, bool), Error>> {
        let client = request.name.clone()?;
        let Some((holder, info)) = self.read(|state, _| state.holder_of(request.side, &client)) else {
            return Some(self.open_client(request, group, subscriptions).await);
        };
        if holder.signal.user.get() != Some(&request.owner) {
            return None;
        }
        let (channel, old, new) = (self.id(), &*info.address, request.session.address.clone());
        holder.signal.set_probing(true);
        tokio::select! {
            biased;
            _ = holder.signal.ended.wait() => {}
            () = holder.signal.until_probing_is(false) => {
                info!(channel, client, holder = old, peer = &*new, "client id refused, its session is alive");
                return None;
            }
            () = tokio::time::sleep(PROBE_WAIT) => request.replaces = Some(holder.key.id),
        }
        let was_silent = request.replaces.is_some();
        let opened = self.open_client(request, group, subscriptions).await;
        if was_silent && opened.is_ok() {
            warn!(
                channel,
                client,
                silent = old,
                peer = &*new,
                "client id handed over, its session was silent"
            );
        }
        Some(opened)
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
        let owned = || user.map_or(0, |user| self.count_owned(None, user));
        // Before anything else, so that a refusal neither creates a channel nor tells which exist.
        check(&self.label_for(channel))?;
        let life_cycle = self.group_for(group, user).map_err(|error| logged(principal, error))?.life_cycle;
        let is_passing = side == Side::Consumer && life_cycle == LifeCycle::DestroyOnDisconnect;
        let may_create = || principal.check_cap(Capped::Channels, owned).map_err(NotAdmitted::from);
        let channel = self.channel_for_client(channel, user, is_passing, may_create).await?;
        check(&channel.label())?;
        let exists = channel.check_client_cap(principal, side, client_id)?;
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
