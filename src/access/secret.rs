//! Passwords and tokens. Only their hashes are kept.

use std::collections::HashMap;
use std::sync::Arc;
use std::{fmt, io};

use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier, phc};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const TOKEN_BYTES: usize = 32;
/// Each hash takes 19 MiB and a core.
const MAX_CONCURRENT_HASHES: usize = 2;

/// An argon2 hash in PHC form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct PasswordHash(String);

impl PasswordHash {
    pub fn of(password: &str) -> io::Result<Self> {
        let hash = Argon2::default().hash_password(password.as_bytes());
        hash.map(|hash| Self(hash.to_string())).map_err(|error| io::Error::other(error.to_string()))
    }

    fn matches(&self, password: &str) -> bool {
        phc::PasswordHash::new(&self.0)
            .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
    }
}

impl TryFrom<String> for PasswordHash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.starts_with("$argon2") && phc::PasswordHash::new(&text).is_ok_and(|hash| hash.hash.is_some())
        {
            return Ok(Self(text));
        }
        Err("this is not an argon2 hash; make one with `cosnotify credential password`")
    }
}

impl fmt::Display for PasswordHash {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// A token's SHA-256. Tokens are random and long, so a slow hash would add nothing.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TokenHash(String);

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self(digest(&SHA256, token.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

impl TryFrom<String> for TokenHash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.strip_prefix("sha256:")
            .filter(|hex| {
                hex.len() == 2 * SHA256.output_len() && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
            })
            .map(|hex| Self(hex.to_ascii_lowercase()))
            .ok_or("this is not a token's hash; make one with `cosnotify credential token`")
    }
}

impl fmt::Display for TokenHash {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "sha256:{}", self.0)
    }
}

pub(crate) fn new_token() -> io::Result<String> {
    let mut random = [0; TOKEN_BYTES];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("cn_{}", BASE64_URL_SAFE_NO_PAD.encode(random)))
}

/// The right to compute one hash.
pub(super) type Turn = Option<OwnedSemaphorePermit>;

/// Runs the slow hash off the connections' threads, and once per password: HTTP clients send theirs every time.
pub(super) struct PasswordChecker {
    turns: Arc<Semaphore>,
    proven: Mutex<HashMap<PasswordHash, TokenHash>>,
}

impl Default for PasswordChecker {
    fn default() -> Self {
        Self { turns: Semaphore::new(MAX_CONCURRENT_HASHES).into(), proven: Mutex::default() }
    }
}

impl PasswordChecker {
    pub fn remembers(&self, hash: &PasswordHash, password: &str) -> bool {
        self.proven.lock().get(hash) == Some(&salted(hash, password))
    }

    pub async fn turn(&self) -> Turn {
        self.turns.clone().acquire_owned().await.ok()
    }

    /// Takes as long for a user without a password, so that timing does not tell which names exist.
    pub async fn verify(&self, turn: Turn, hash: Option<&PasswordHash>, password: &str) -> bool {
        let (stored, offered) = (hash.cloned(), password.to_owned());
        let check = tokio::task::spawn_blocking(move || {
            // The hash goes on when its caller hangs up, so it keeps the turn itself.
            let _turn = turn;
            match stored {
                Some(stored) => stored.matches(&offered),
                None => {
                    std::hint::black_box(PasswordHash::of(&offered).ok());
                    false
                }
            }
        });
        let correct = check.await.unwrap_or(false);
        if let Some(hash) = hash.filter(|_| correct) {
            self.proven.lock().insert(hash.clone(), salted(hash, password));
        }
        correct
    }
}

fn salted(hash: &PasswordHash, password: &str) -> TokenHash {
    TokenHash::of(&format!("{hash}{password}"))
}
