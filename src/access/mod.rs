//! Who a peer is, and what it may do. The rules can be replaced while clients are connected.

mod creators;
mod delegation;
mod login;
mod network;
mod policy;
mod principal;
pub(crate) mod secret;
#[cfg(test)]
mod tests;
mod throttle;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

pub(crate) use delegation::{Delegation, LOCAL_ADMIN};
pub(crate) use network::{Destination, Network};
pub(crate) use policy::{Capped, Caps, Grant, Method, Policy, Right, Scope, ServiceRules, User};
pub(crate) use principal::Principal;

use crate::model::Service;

/// What a peer offers as proof. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Copy)]
pub(crate) enum Credential<'a> {
    None,
    Password { user: &'a str, password: &'a str },
    Token(&'a str),
}

/// Where a peer came in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub service: Service,
    pub peer: SocketAddr,
}

/// A refusal, already logged. Its text is fit for the peer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Denied {
    #[error("this service needs a credential")]
    CredentialNeeded,
    #[error("the credential was not accepted")]
    BadCredential,
    #[error("too many failed logins from this address; try again in a few seconds")]
    Throttled,
    /// The peer is known, and lacks the right.
    #[error("{0}")]
    Forbidden(String),
    /// The user has as many of something as it may.
    #[error("{0}")]
    OverCap(String),
}

/// The service's access rules. Cheap to clone. The default leaves the NORMAL services open.
#[derive(Clone, Default)]
pub(crate) struct Access(Arc<Shared>);

#[derive(Default)]
struct Shared {
    policy: RwLock<Arc<Policy>>,
    /// Counts reloads, so that a verdict can be kept until the next one.
    generation: AtomicU64,
    reloaded: Notify,
    passwords: secret::PasswordChecker,
    throttle: Mutex<throttle::Throttle>,
    logins: Mutex<HashMap<String, usize>>,
    is_delegated: bool,
}

impl Access {
    /// Takes effect at once, for connected clients too.
    pub fn replace(&self, policy: Policy) {
        *self.0.policy.write() = Arc::new(policy);
        self.0.generation.fetch_add(1, Ordering::AcqRel);
        self.0.reloaded.notify_waiters();
    }

    /// Whether a service takes connections from this address at all.
    pub fn admits(&self, origin: Origin) -> bool {
        self.0.policy.read().rules(origin.service).admits(origin.peer.ip())
    }

    /// Whether the service may open a connection to `address`, which `host` resolved to.
    pub fn may_call(&self, host: &str, address: SocketAddr) -> bool {
        let policy = self.0.policy.read();
        policy
            .callbacks
            .as_ref()
            .is_none_or(|allowed| allowed.iter().any(|entry| entry.covers(host, address)))
    }

    fn policy(&self) -> Arc<Policy> {
        self.0.policy.read().clone()
    }

    fn generation(&self) -> u64 {
        self.0.generation.load(Ordering::Acquire)
    }
}
