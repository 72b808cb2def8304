//! What the service remembers of its own affairs: recent teardowns, and what operators did.
//!
//! Each list is stored as a ring of blocks, so that one more item rewrites one small entry.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tracing::warn;

use super::{Broker, Channel, ProxyLabel, Result, Teardown};
use crate::model::{ChannelId, Flow, ProxyKind, Reason, Side, Style, Uid, Utc};
use crate::store::{Store, Table};

const REMEMBERED_AFFAIRS: usize = 10_000;
const BLOCK_ITEMS: u64 = 50;
/// One more than the items fill, since the newest block is seldom full.
const BLOCKS: u64 = REMEMBERED_AFFAIRS as u64 / BLOCK_ITEMS + 1;
/// What happens within this long after one write goes into the next.
const WRITE_PAUSE: Duration = Duration::from_secs(1);

/// A change that an operator made, or tried to. Its fields are stored under these names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Action {
    /// In ticks, as [`Utc`] counts.
    pub at: u64,
    pub user: Option<String>,
    pub from: String,
    pub action: String,
    pub channel: Option<ChannelId>,
    pub channel_name: Option<String>,
    pub object: Option<String>,
    pub detail: Option<String>,
    pub outcome: String,
}

#[derive(Serialize, Deserialize)]
struct StoredTeardown {
    at: u64,
    channel: ChannelId,
    channel_name: Option<String>,
    admin: u32,
    proxy: u32,
    uid: u64,
    kind: String,
    name: Option<String>,
    peer: Option<String>,
    reason: String,
    attempts: u32,
    last_error: Option<String>,
    discarded: u64,
}

trait Affair: Sized {
    const LIST: &str;
    type Stored: Serialize + DeserializeOwned;

    fn to_stored(&self) -> Self::Stored;
    /// `None` for one of a later release.
    fn from_stored(stored: Self::Stored) -> Option<Self>;
}

impl Affair for Action {
    const LIST: &str = "actions";
    type Stored = Self;

    fn to_stored(&self) -> Self {
        self.clone()
    }

    fn from_stored(stored: Self) -> Option<Self> {
        Some(stored)
    }
}

impl Affair for Teardown {
    const LIST: &str = "teardowns";
    type Stored = StoredTeardown;

    fn to_stored(&self) -> StoredTeardown {
        let Self { channel_name, proxy, reason, at: Utc(at), attempts, last_error, discarded } = self.clone();
        let ProxyLabel { channel, admin, proxy, uid: Uid(uid), kind, name, peer } = proxy;
        let (kind, peer, reason) = (kind.to_string(), peer.as_deref().map(Into::into), reason.name().into());
        StoredTeardown {
            at,
            channel,
            channel_name,
            admin,
            proxy,
            uid,
            kind,
            name,
            peer,
            reason,
            attempts,
            last_error,
            discarded,
        }
    }

    fn from_stored(stored: StoredTeardown) -> Option<Self> {
        let StoredTeardown {
            channel, channel_name, admin, proxy, name, attempts, last_error, discarded, ..
        } = stored;
        let kind = all_kinds().find(|kind| kind.to_string() == stored.kind)?;
        let reason = Reason::ALL.into_iter().find(|reason| reason.name() == stored.reason)?;
        let proxy = ProxyLabel {
            channel,
            admin,
            proxy,
            uid: Uid(stored.uid),
            kind,
            name,
            peer: stored.peer.map(Into::into),
        };
        Some(Self { channel_name, proxy, reason, at: Utc(stored.at), attempts, last_error, discarded })
    }
}

fn all_kinds() -> impl Iterator<Item = ProxyKind> {
    let sided = [Side::Consumer, Side::Supplier].into_iter().flat_map(|side| {
        let styles = [Style::Any, Style::Structured, Style::Sequence, Style::Plain].into_iter();
        let corba = styles.flat_map(move |style| {
            [Flow::Push, Flow::Pull].map(|flow| ProxyKind::Corba { side, flow, style })
        });
        corba.chain([ProxyKind::Native(side)])
    });
    sided.chain([ProxyKind::Webhook])
}

#[derive(Serialize, Deserialize)]
struct Block<T> {
    /// How many items the list had before these.
    first: u64,
    items: Vec<T>,
}

struct List<T> {
    /// The start of its blocks' keys.
    prefix: String,
    /// The newest first.
    recent: VecDeque<T>,
    /// How many it has ever had, and how many of those have been stored.
    count: u64,
    stored: u64,
}

impl<T: Affair> List<T> {
    fn load(node: &str, entries: &[(String, Vec<u8>)]) -> Self {
        let prefix = format!("{}/{node}/", T::LIST);
        let own = entries
            .iter()
            .filter(|(key, _)| key.strip_prefix(&prefix).is_some_and(|rest| !rest.contains('/')));
        let mut blocks: Vec<Block<T::Stored>> =
            own.filter_map(|(_, value)| serde_json::from_slice(value).ok()).collect();
        blocks.sort_by_key(|block| block.first);
        let count = blocks.last().map_or(0, |last| last.first + last.items.len() as u64);
        let items = blocks.into_iter().flat_map(|block| block.items).filter_map(T::from_stored);
        Self { prefix, recent: items.rev().take(REMEMBERED_AFFAIRS).collect(), count, stored: count }
    }

    fn add(&mut self, item: T) {
        self.recent.truncate(REMEMBERED_AFFAIRS - 1);
        self.recent.push_front(item);
        self.count += 1;
    }

    /// The blocks with items that have not been stored, and the count that they bring `stored` to.
    fn unstored(&self) -> (Vec<(String, Vec<u8>)>, u64) {
        let oldest = self.count - self.recent.len() as u64;
        let numbers = self.stored.max(oldest) / BLOCK_ITEMS..self.count.div_ceil(BLOCK_ITEMS);
        let block = |number: u64| {
            let serials = (number * BLOCK_ITEMS).max(oldest)..self.count.min((number + 1) * BLOCK_ITEMS);
            let items =
                serials.clone().map(|serial| self.recent[(self.count - 1 - serial) as usize].to_stored());
            let value = serde_json::to_vec(&Block { first: serials.start, items: items.collect() });
            Some((format!("{}{}", self.prefix, number % BLOCKS), value.ok()?))
        };
        (numbers.filter(|_| self.stored < self.count).filter_map(block).collect(), self.count)
    }
}

pub(super) struct Affairs {
    teardowns: Mutex<List<Teardown>>,
    actions: Mutex<List<Action>>,
    has_news: Notify,
}

impl Affairs {
    /// In a cluster, each node has its own.
    pub async fn load(store: &Store, node: &str) -> Result<Self> {
        let entries = store.entries(Table::Affairs).await?;
        let (teardowns, actions) = (List::load(node, &entries).into(), List::load(node, &entries).into());
        Ok(Self { teardowns, actions, has_news: Notify::new() })
    }
}

impl Teardown {
    /// A later channel may have the id of one that was not stored.
    pub fn is_of(&self, channel: &Channel) -> bool {
        self.proxy.channel == channel.id() && self.proxy.uid > channel.uid()
    }
}

impl Broker {
    pub(super) fn note_teardown(&self, teardown: Teardown) {
        self.0.affairs.teardowns.lock().add(teardown);
        self.0.affairs.has_news.notify_one();
    }

    pub fn note_action(&self, action: Action) {
        self.0.affairs.actions.lock().add(action);
        self.0.affairs.has_news.notify_one();
    }

    /// Looks at the most recent teardowns, the newest first.
    pub fn teardowns<T>(&self, look: impl FnOnce(&VecDeque<Teardown>) -> T) -> T {
        look(&self.0.affairs.teardowns.lock().recent)
    }

    /// The same for operators' actions.
    pub fn actions<T>(&self, look: impl FnOnce(&VecDeque<Action>) -> T) -> T {
        look(&self.0.affairs.actions.lock().recent)
    }

    pub(super) async fn store_affairs_forever(self) {
        let mut has_failed = false;
        loop {
            self.0.affairs.has_news.notified().await;
            let outcome = self.store_affairs().await;
            if let (false, Err(cause)) = (std::mem::replace(&mut has_failed, outcome.is_err()), outcome) {
                warn!(%cause, "teardowns and operators' actions cannot be stored at present");
            }
            if has_failed {
                self.0.affairs.has_news.notify_one();
            }
            tokio::time::sleep(WRITE_PAUSE).await;
        }
    }

    pub(super) async fn store_affairs(&self) -> Result<()> {
        let Affairs { teardowns, actions, .. } = &self.0.affairs;
        let ((mut blocks, teardown_count), (more, action_count)) =
            (teardowns.lock().unstored(), actions.lock().unstored());
        blocks.extend(more);
        if !blocks.is_empty() && self.0.options.can_store {
            self.0.store.put_entries(Table::Affairs, blocks).await?;
        }
        (teardowns.lock().stored, actions.lock().stored) = (teardown_count, action_count);
        Ok(())
    }
}
