//! A peer that has logged in.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::login::Identity;
use super::{Access, Capped, Denied, Grant, Method, Origin, Policy, Right, Scope};

const NEVER: u64 = u64::MAX;

/// Every check follows the rules of the moment, and logs its refusal. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Principal(Arc<Login>);

struct Login {
    access: Access,
    origin: Origin,
    identity: Option<Identity>,
    /// The generation of the rules under which it was found to hold every right.
    unrestricted_in: AtomicU64,
}

impl Principal {
    pub(super) fn admit(access: Access, origin: Origin, identity: Option<Identity>) -> Result<Self, Denied> {
        let principal = Self(Arc::new(Login { access, origin, identity, unrestricted_in: NEVER.into() }));
        let access = &principal.0.access;
        let others = {
            let mut logins = access.0.logins.lock();
            let count = logins.entry(principal.0.counted_as().to_owned()).or_default();
            std::mem::replace(count, *count + 1)
        };
        if principal.grants(&access.policy()).is_none() {
            return Err(
                principal.refuse(Denied::Forbidden(format!("{principal} may not use {}", origin.service)))
            );
        }
        principal.check_cap(Capped::Connections, || others)?;
        Ok(principal)
    }

    /// The user's name, which is recorded as the owner of what it creates. Anonymous peers have none.
    pub fn user(&self) -> Option<&str> {
        self.0.identity.as_ref().map(|identity| identity.name.as_str())
    }

    /// Whether every check would pass. When true it costs two atomic loads, so hot paths ask this first.
    pub fn is_unrestricted(&self) -> bool {
        let generation = self.0.access.generation();
        if self.0.unrestricted_in.load(Ordering::Relaxed) == generation {
            return true;
        }
        let unrestricted = self.holds(|grant| grant.covers(Right::Administer, Scope::SERVICE));
        if unrestricted {
            self.0.unrestricted_in.store(generation, Ordering::Relaxed);
        }
        unrestricted
    }

    /// Like `check`, but silent: for deciding what to list.
    pub fn allows(&self, right: Right, scope: Scope<'_>) -> bool {
        self.is_unrestricted() || self.holds(|grant| grant.covers(right, scope))
    }

    pub fn check(&self, right: Right, scope: Scope<'_>) -> Result<(), Denied> {
        if self.allows(right, scope) {
            return Ok(());
        }
        Err(self.refuse(Denied::Forbidden(format!("{self} has no right to {right} on {scope}"))))
    }

    /// Whether it has any right on a channel, and so may find it and read its settings. Silent.
    pub fn sees(&self, channel: &str) -> bool {
        self.is_unrestricted() || self.holds(|grant| grant.mentions(channel))
    }

    /// Whether there is a name under which it may create a channel. Silent.
    pub fn administers_some_channel(&self) -> bool {
        self.holds(|grant| {
            let mut patterns = grant.channels.iter().flatten();
            grant.covers(Right::Administer, Scope::SERVICE)
                || patterns.any(|pattern| grant.covers(Right::Administer, Scope::channel(pattern)))
        })
    }

    /// What a user made is that user's alone. What was made anonymously is anybody's.
    pub fn check_owner(&self, owner: Option<&str>) -> Result<(), Denied> {
        if owner.is_none() || owner == self.user() {
            return Ok(());
        }
        Err(self.refuse(Denied::Forbidden("this client belongs to another user".to_owned())))
    }

    /// Whether it may create one more. `in_use` is asked only if there is a cap.
    pub fn check_cap(&self, what: Capped, in_use: impl FnOnce() -> usize) -> Result<(), Denied> {
        let policy = self.0.access.policy();
        let user = self.user().and_then(|name| policy.users.get(name));
        let cap = user.and_then(|user| user.caps.of(what)).or(policy.caps.of(what));
        match cap.or(user.map(|_| what.default_cap())) {
            Some(cap) if in_use() >= cap => {
                Err(self.refuse(Denied::OverCap(format!("{self} may have at most {cap} {}", what.name()))))
            }
            _ => Ok(()),
        }
    }

    /// Resolves once the rules no longer give this right. Whatever streams events waits on it.
    pub async fn revoked(&self, right: Right, scope: Scope<'_>) -> Denied {
        loop {
            let reloaded = self.0.access.0.reloaded.notified();
            if let Err(denied) = self.check(right, scope) {
                return denied;
            }
            reloaded.await;
        }
    }

    pub(super) fn parts(&self) -> (&Access, Origin, Option<&Identity>) {
        (&self.0.access, self.0.origin, self.0.identity.as_ref())
    }

    fn holds(&self, wanted: impl Fn(&Grant) -> bool) -> bool {
        self.grants(&self.0.access.0.policy.read()).is_some_and(|grants| grants.iter().any(wanted))
    }

    fn grants<'a>(&self, policy: &'a Policy) -> Option<&'a [Grant]> {
        grants_of(self.0.identity.as_ref(), self.0.origin, policy)
    }

    /// Logs a refusal.
    pub fn refuse(&self, reason: Denied) -> Denied {
        let Origin { service, peer } = self.0.origin;
        tracing::warn!(%service, %peer, user = self.user(), %reason, "access refused");
        reason
    }
}

/// `None` if the rules would not let this peer log in.
pub(super) fn grants_of<'a>(
    identity: Option<&Identity>,
    origin: Origin,
    policy: &'a Policy,
) -> Option<&'a [Grant]> {
    static EVERYTHING: std::sync::LazyLock<[Grant; 1]> = std::sync::LazyLock::new(|| [Grant::everything()]);
    let rules = Some(policy.rules(origin.service)).filter(|rules| rules.admits(origin.peer.ip()))?;
    let Some(Identity { name, proof }) = identity else {
        let grants = rules.anonymous.as_deref().unwrap_or(&*EVERYTHING);
        return policy.accepts(origin.service, Method::None).then_some(grants);
    };
    let user = policy.users.get(name)?;
    (rules.is_open_to(name) && proof.identifies(user, origin, policy)).then_some(&user.allow)
}

impl fmt::Display for Principal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.user() {
            Some(name) => write!(out, "user {name}"),
            None => out.write_str("an anonymous client"),
        }
    }
}

impl Login {
    fn counted_as(&self) -> &str {
        self.identity.as_ref().map_or("", |identity| &identity.name)
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        if let Some(count) = self.access.0.logins.lock().get_mut(self.counted_as()) {
            *count -= 1;
        }
    }
}
