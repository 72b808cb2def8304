//! Which client ids are connected, so that a new connection can take over from an old one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dashmap::{DashMap, Entry};
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::refusal::{Code, Refusal};
use crate::model::Uid;

/// The channel, and the client id.
type Key = (Uid, Arc<str>);

#[derive(Default)]
pub(super) struct Presence(Arc<DashMap<Key, Arc<Holder>>>);

struct Holder {
    user: Option<String>,
    is_resumed: AtomicBool,
    asked_to_go: CancellationToken,
    gone: CancellationToken,
}

/// A connection's hold on its client id. It lasts until the will has been dealt with.
pub(super) struct Claim {
    all: Arc<DashMap<Key, Arc<Holder>>>,
    key: Key,
    holder: Arc<Holder>,
}

impl Presence {
    /// Has the id's present holder go, and waits for that.
    pub async fn claim(&self, client: &Client, resumes: bool) -> Result<Claim, Refusal> {
        let (key, user) = ((client.channel.uid(), client.id.clone()), client.principal.user());
        loop {
            let old = match self.0.entry(key.clone()) {
                Entry::Occupied(old) => old.get().clone(),
                Entry::Vacant(free) => {
                    let (is_resumed, asked_to_go, gone) = Default::default();
                    let holder =
                        Arc::new(Holder { user: user.map(Into::into), is_resumed, asked_to_go, gone });
                    free.insert(holder.clone());
                    return Ok(Claim { all: self.0.clone(), key, holder });
                }
            };
            client
                .principal
                .check_owner(old.user.as_deref())
                .map_err(|denied| Code::BadClientId.because(denied))?;
            old.is_resumed.store(resumes, Ordering::SeqCst);
            old.asked_to_go.cancel();
            old.gone.cancelled().await;
        }
    }
}

impl Claim {
    /// Cancelled when another connection wants the id.
    pub fn takeover(&self) -> &CancellationToken {
        &self.holder.asked_to_go
    }

    /// Whether that connection goes on with the session.
    pub fn is_resumed(&self) -> bool {
        self.holder.is_resumed.load(Ordering::SeqCst)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.all.remove(&self.key);
        self.holder.gone.cancel();
    }
}
