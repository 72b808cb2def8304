//! The login of an operator or an MQTT client on the other nodes of a cluster.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::login::{Identity, Proof};
use super::secret::TokenHash;
use super::{Access, Denied, Grant, Origin, Policy, Principal, ServiceRules, Shared, User};
use crate::model::Service;

/// The user of the generated admin token, which each node has one of.
pub(crate) const LOCAL_ADMIN: &str = "local-admin";

/// One node's word to another on who an operator is, and what it may do. It holds no credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delegation {
    pub user: String,
    pub service: Service,
    pub peer: SocketAddr,
    grants: Vec<Grant>,
}

impl Proof {
    fn fingerprint(&self) -> String {
        TokenHash::of(&match self {
            Self::Password(hash) => format!("password {hash}"),
            Self::Token(hash) => format!("token {hash}"),
            Self::Certificate(name) => format!("certificate {name}"),
            Self::Address => "address".to_owned(),
        })
        .to_string()
    }
}

impl Principal {
    pub fn delegation(&self) -> Delegation {
        let (access, origin, identity) = self.parts();
        let grants =
            super::principal::grants_of(identity, origin, &access.policy()).unwrap_or_default().to_vec();
        Delegation {
            user: self.user().unwrap_or_default().into(),
            service: origin.service,
            peer: origin.peer,
            grants,
        }
    }

    /// Resolves once a reload has changed the rights that `delegation` gave.
    pub async fn outlives(&self, delegation: &Delegation) {
        loop {
            let reloaded = self.parts().0.0.reloaded.notified();
            if self.delegation() != *delegation {
                return;
            }
            reloaded.await;
        }
    }

    /// Names the credential that it logged in with, for [`Access::resume`].
    pub fn fingerprint(&self) -> String {
        self.parts().2.map(|identity| identity.proof.fingerprint()).unwrap_or_default()
    }
}

impl Access {
    /// The rules for one connection from another node. Under them, a certificate in the user's name logs in.
    pub fn delegated(&self, delegation: Delegation) -> Self {
        let (own, Delegation { user: name, grants, service, .. }) = (self.policy(), delegation);
        let caps = own.users.get(&name).map(|user| user.caps).unwrap_or_default();
        let mut policy = Policy { caps: own.caps, callbacks: own.callbacks.clone(), ..Policy::default() };
        if name.is_empty() {
            policy
                .services
                .insert(service, ServiceRules { anonymous: Some(grants), ..ServiceRules::default() });
        } else {
            let user = User { certificates: vec![name.clone()], allow: grants, caps, ..User::default() };
            policy.users.insert(name, user);
        }
        Self(Arc::new(Shared { policy: Arc::new(policy).into(), is_delegated: true, ..Shared::default() }))
    }

    /// Whether these rules came from [`Self::delegated`].
    pub fn is_delegated(&self) -> bool {
        self.0.is_delegated
    }

    /// Takes up a login that another node accepted, if the user has that credential here too.
    pub fn resume(&self, origin: Origin, name: &str, fingerprint: &str) -> Result<Principal, Denied> {
        let policy = self.policy();
        let user = policy.users.get(name).ok_or(Denied::BadCredential)?;
        let mut proofs = (user.password.iter().cloned().map(Proof::Password))
            .chain(user.tokens.iter().cloned().map(Proof::Token))
            .chain(user.certificates.iter().cloned().map(Proof::Certificate));
        let proof = proofs.find(|proof| name == LOCAL_ADMIN || proof.fingerprint() == fingerprint);
        let identity = Identity { name: name.into(), proof: proof.ok_or(Denied::BadCredential)? };
        Principal::admit(self.clone(), origin, Some(identity))
    }
}
