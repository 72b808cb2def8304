//! Which right each kind of operation takes.

use super::dispatch::{Caller, Outcome, Target};
use crate::access::{Capped, Denied, Right, Scope};
use crate::broker::{Channel, Filter, Named};
use crate::model::{Level, Side};
use crate::orb::{Call, Servant};

/// Answers every request of a peer that may not log in.
pub(super) struct Refuser(pub Denied);

impl Servant for Refuser {
    /// So that the client goes on to a request, and learns the reason.
    async fn exists(&self, _: &[u8]) -> bool {
        true
    }

    async fn invoke(&self, _: &mut Call<'_>) -> Outcome {
        Err(self.0.clone().into())
    }
}

impl Caller<'_> {
    /// Who is recorded as the creator of what this connection creates.
    pub fn owner(&self) -> Option<String> {
        self.principal.user().map(String::from)
    }

    pub fn require(&self, right: Right, channel: &Channel) -> Outcome {
        Ok(self.principal.check(right, Scope::channel(&channel.label()))?)
    }

    /// Finding objects and reading settings takes any right on the channel.
    pub fn require_sight(&self, channel: &Channel) -> Outcome {
        if self.principal.sees(&channel.label()) { Ok(()) } else { self.require(Right::Observe, channel) }
    }

    /// Using or changing an admin or a proxy is for its creator, with the right of its side, or an administrator.
    /// A default admin governs other people's proxies, and is for administrators alone.
    pub fn require_control(&self, target: &Target, side: Side) -> Outcome {
        let Target { channel, uid } = target;
        if self.principal.is_unrestricted()
            || self.principal.allows(Right::Administer, Scope::channel(&channel.label()))
        {
            return Ok(());
        }
        let (owner, is_shared) = channel.inspect(|view| match view.level_of(*uid)? {
            Level::Proxy => view.proxy(*uid).map(|proxy| (proxy.owner.clone(), false)),
            _ => view.admin(*uid).map(|admin| (admin.owner.clone(), admin.id == 0)),
        })?;
        self.require(if is_shared { Right::Administer } else { Right::to_be(side) }, channel)?;
        Ok(self.principal.check_owner(owner.as_deref())?)
    }

    /// Changing a filter is for its creator, or an administrator of the channel whose factory made it.
    pub fn require_authorship(&self, filter: &Filter) -> Outcome {
        let administers =
            |home: Channel| self.principal.allows(Right::Administer, Scope::channel(&home.label()));
        if self.principal.is_unrestricted()
            || self.corba.broker.channel(filter.header.home).is_ok_and(administers)
        {
            return Ok(());
        }
        Ok(self.principal.check_owner(filter.header.owner.as_deref())?)
    }

    /// Before a channel is created, which a node with fewer channels may be left to do.
    pub fn admit_channel(&self, factory_key: &[u8], name: Option<&str>) -> Outcome {
        self.may_create_channel(name)?;
        self.corba.broker.place_channel().map_err(|error| self.corba.redirect(factory_key, error))
    }

    pub fn may_create_channel(&self, name: Option<&str>) -> Outcome {
        self.principal.check(Right::Administer, name.map_or(Scope::SERVICE, Scope::channel))?;
        self.within_cap(Capped::Channels, |user| self.corba.broker.count_owned(None, user))
    }

    /// Before an admin or a proxy is created.
    pub fn admit_client(&self, channel: &Channel, side: Side) -> Outcome {
        self.require(Right::to_be(side), channel)?;
        let count = |user: &str, kind| self.corba.broker.count_owned(Some(kind), user);
        self.within_cap(Capped::Clients, |user| count(user, Named::Admin) + count(user, Named::Proxy))
    }

    /// Before a filter is created.
    pub fn admit_filter(&self, channel: &Channel) -> Outcome {
        if !self.principal.allows(Right::Publish, Scope::channel(&channel.label())) {
            self.require(Right::Subscribe, channel)?;
        }
        self.within_cap(Capped::Filters, |user| self.corba.broker.count_owned_filters(user))
    }

    fn within_cap(&self, what: Capped, count: impl FnOnce(&str) -> usize) -> Outcome {
        Ok(self.principal.check_cap(what, || self.principal.user().map_or(0, count))?)
    }
}
