//! From a credential to a user.

use std::time::Instant;

use super::secret::{PasswordHash, TokenHash};
use super::{Access, Credential, Denied, Method, Origin, Policy, Principal, User};

/// How a user was recognised. A login lasts as long as the rules would still accept its proof.
#[derive(Clone, Debug)]
pub(super) enum Proof {
    Password(PasswordHash),
    Token(TokenHash),
    Certificate(String),
    Address,
}

#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub name: String,
    pub proof: Proof,
}

impl Proof {
    pub fn identifies(&self, user: &User, origin: Origin, policy: &Policy) -> bool {
        let (method, matches) = match self {
            Self::Password(hash) => (Method::Password, user.password.as_ref() == Some(hash)),
            Self::Token(hash) => (Method::Token, user.tokens.contains(hash)),
            Self::Certificate(name) => (Method::Certificate, user.certificates.contains(name)),
            Self::Address => {
                (Method::Address, user.addresses.iter().any(|range| range.contains(origin.peer.ip())))
            }
        };
        matches && policy.accepts(origin.service, method)
    }

    fn owner(self, origin: Origin, policy: &Policy) -> Option<Identity> {
        // Of users whose address ranges overlap, the one with the narrowest wins.
        let narrowness = |user: &User| {
            let ranges = user.addresses.iter().filter(|range| range.contains(origin.peer.ip()));
            ranges.map(|range| range.prefix_bits()).max()
        };
        let candidates = policy.users.iter().filter(|(_, user)| self.identifies(user, origin, policy));
        let name = candidates.max_by_key(|(_, user)| narrowness(user))?.0.clone();
        Some(Identity { name, proof: self })
    }
}

/// Who a peer without a password or a token is.
pub(super) fn identify_by_connection(
    origin: Origin,
    certificate: Option<&str>,
    policy: &Policy,
) -> Option<Identity> {
    certificate
        .and_then(|name| Proof::Certificate(name.to_owned()).owner(origin, policy))
        .or_else(|| Proof::Address.owner(origin, policy))
}

impl Access {
    pub async fn login(
        &self,
        origin: Origin,
        certificate: Option<&str>,
        credential: Credential<'_>,
    ) -> Result<Principal, Denied> {
        let identity = self.identify(origin, certificate, credential).await.inspect_err(|reason| {
            // An unknown name may be a password that was typed in the wrong place.
            let user = match credential {
                Credential::Password { user, .. } if self.policy().users.contains_key(user) => Some(user),
                _ => None,
            };
            tracing::warn!(service = %origin.service, peer = %origin.peer, user, certificate, %reason, "login refused");
        })?;
        Principal::admit(self.clone(), origin, identity)
    }

    async fn identify(
        &self,
        origin: Origin,
        certificate: Option<&str>,
        credential: Credential<'_>,
    ) -> Result<Option<Identity>, Denied> {
        let policy = self.policy();
        let identity = match credential {
            Credential::None => {
                return match identify_by_connection(origin, certificate, &policy) {
                    None if !policy.accepts(origin.service, Method::None) => {
                        Err(certificate.map_or(Denied::CredentialNeeded, |_| Denied::BadCredential))
                    }
                    identity => Ok(identity),
                };
            }
            Credential::Token(token) => {
                self.check_throttle(origin)?;
                Proof::Token(TokenHash::of(token)).owner(origin, &policy)
            }
            Credential::Password { user, password } => {
                self.check_password(origin, &policy, user, password).await?
            }
        };
        if identity.is_none() {
            self.record_failure(origin);
        }
        identity.map(Some).ok_or(Denied::BadCredential)
    }

    async fn check_password(
        &self,
        origin: Origin,
        policy: &Policy,
        name: &str,
        password: &str,
    ) -> Result<Option<Identity>, Denied> {
        self.check_throttle(origin)?;
        if !policy.accepts(origin.service, Method::Password) {
            return Ok(None);
        }
        let passwords = &self.0.passwords;
        let hash = policy.users.get(name).and_then(|user| user.password.as_ref());
        let remembered = || hash.is_some_and(|hash| passwords.remembers(hash, password));
        if !remembered() {
            let turn = passwords.turn().await;
            // Guesses that were sent together have been failing meanwhile.
            self.check_throttle(origin)?;
            if !remembered() {
                let mut guess = Guess { access: self, origin, is_answered: false };
                let is_right = passwords.verify(turn, hash, password).await;
                guess.is_answered = true;
                if !is_right {
                    return Ok(None);
                }
            }
        }
        Ok(hash.map(|hash| Identity { name: name.to_owned(), proof: Proof::Password(hash.clone()) }))
    }

    fn record_failure(&self, origin: Origin) {
        self.0.throttle.lock().record_failure(origin, Instant::now());
    }

    fn check_throttle(&self, origin: Origin) -> Result<(), Denied> {
        if self.0.throttle.lock().blocks(origin, Instant::now()) { Err(Denied::Throttled) } else { Ok(()) }
    }
}

/// One whose sender does not wait for the answer has cost a hash all the same, and counts as a failure.
struct Guess<'a> {
    access: &'a Access,
    origin: Origin,
    is_answered: bool,
}

impl Drop for Guess<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.access.record_failure(self.origin);
        }
    }
}
