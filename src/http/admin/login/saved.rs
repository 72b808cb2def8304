//! Sessions as they are kept across a restart. Nothing in the text lets its reader log in.

use std::collections::VecDeque;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Holder, Kind, Pass, SESSION_LIFE};
use crate::access::secret::TokenHash;
use crate::net::Service;

#[derive(Serialize, Deserialize)]
struct Saved {
    hash: String,
    user: String,
    fingerprint: String,
    service: Service,
    ends: SystemTime,
}

pub(super) fn write(passes: &VecDeque<Pass>) -> String {
    let saved = passes.iter().filter(|pass| pass.kind == Kind::Session).filter_map(|pass| {
        Some(Saved {
            hash: pass.hash.to_string(),
            user: pass.holder.user()?.into(),
            fingerprint: match &pass.holder {
                Holder::Present(principal) => principal.fingerprint(),
                Holder::Saved { fingerprint, .. } => fingerprint.clone(),
            },
            service: pass.service,
            ends: SystemTime::now() + pass.ends.saturating_duration_since(Instant::now()),
        })
    });
    serde_json::json!(Vec::from_iter(saved)).to_string()
}

/// A text that cannot be read only means that everybody logs in again.
pub(super) fn read(text: &str) -> VecDeque<Pass> {
    let saved: Vec<Saved> = serde_json::from_str(text).unwrap_or_default();
    let pass = |Saved { hash, user, fingerprint, service, ends }| {
        Some(Pass {
            hash: TokenHash::try_from(hash).ok()?,
            kind: Kind::Session,
            holder: Holder::Saved { user, fingerprint },
            service,
            ends: Instant::now() + ends.duration_since(SystemTime::now()).ok()?.min(SESSION_LIFE),
        })
    };
    saved.into_iter().filter_map(pass).collect()
}
