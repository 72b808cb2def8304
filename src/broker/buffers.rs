//! The copies of events in the front ends' output buffers. They count against the memory ceiling.
//!
//! A session may always take a small batch. Larger ones share a quarter of the ceiling, and a channel gets at
//! most half of what the others leave. When an event has to wait for room, connections that have not read
//! theirs for a long time are cut.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{Batch, Channel, Session};
use crate::model::ChannelId;

/// What a session may take however full the buffers are.
pub(super) const SMALL_BATCH_BYTES: usize = 16 << 10;
/// A connection that leaves a large batch unread for this long is cut, if another waits for the room.
pub(super) const STALLED_AFTER: Duration = Duration::from_secs(10);
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Buffers {
    budget: usize,
    /// Of all charges, small ones too.
    used: AtomicUsize,
    large: Mutex<LargeCharges>,
    freed: Notify,
}

#[derive(Default)]
struct LargeCharges {
    last_id: u64,
    bytes: usize,
    by_channel: HashMap<ChannelId, usize>,
    /// Those that can be cut, the oldest first.
    by_id: BTreeMap<u64, Unread>,
}

struct Unread {
    since: Instant,
    channel: ChannelId,
    bytes: usize,
    connection: CancellationToken,
}

/// Bytes on their way to one client. Drop it once they are written, or given up.
pub(crate) struct Charge {
    buffers: Arc<Buffers>,
    channel: ChannelId,
    bytes: usize,
    id: Option<u64>,
}

impl Buffers {
    pub fn new(max_memory: usize) -> Arc<Self> {
        let (used, large, freed) = Default::default();
        Arc::new(Self { budget: max_memory / 4, used, large, freed })
    }

    /// What counts against the ceiling.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed).min(self.budget)
    }

    /// The most bytes in a channel's next batch, and in an event that goes alone.
    pub fn allowance(&self, channel: ChannelId) -> (usize, Option<usize>) {
        if self.used.load(Relaxed) < self.budget / 8 {
            return (SMALL_BATCH_BYTES.max(self.budget / 8), None);
        }
        let large = self.large.lock();
        let (free, own) = (self.budget.saturating_sub(large.bytes), large.by_channel.get(&channel));
        let room = free.saturating_sub(own.copied().unwrap_or(0));
        // An event that is larger than any share goes when its channel has no other.
        let largest = (own.is_some() || free == 0).then_some(room.max(SMALL_BATCH_BYTES));
        (SMALL_BATCH_BYTES.max(room / 8), largest)
    }

    /// Waits until an event of this size may have a chance.
    pub async fn make_room(&self, channel: ChannelId, bytes: usize) {
        let freed = self.freed.notified();
        if self.allowance(channel).1.is_none_or(|largest| bytes <= largest) {
            return;
        }
        if timeout(LOOK_AGAIN_AFTER, freed).await.is_ok() {
            return;
        }
        let mut large = self.large.lock();
        let Some(oldest) = large.by_id.first_entry().filter(|one| one.get().since.elapsed() >= STALLED_AFTER)
        else {
            return;
        };
        let Unread { channel, bytes, connection, .. } = oldest.remove();
        drop(large);
        warn!(channel, bytes, "cutting a connection that does not read, since others need its memory");
        connection.cancel();
    }
}

impl Session {
    /// Charges a batch that has just been taken. The front end then keeps none of its events.
    pub fn charge(&self, batch: &Batch) -> Charge {
        self.channel().charge(batch.events.iter().map(|delivery| delivery.event.bytes().len()).sum())
    }
}

impl Channel {
    pub(super) fn charge(&self, bytes: usize) -> Charge {
        let mut charge =
            Charge { buffers: self.broker().0.buffers.clone(), channel: self.id(), bytes: 0, id: None };
        charge.resize(bytes);
        charge
    }
}

impl Charge {
    /// For a batch whose encoding has another size than its events.
    pub fn resize(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        self.buffers.used.fetch_add(bytes.wrapping_sub(before), Relaxed);
        let [before, after] = [before, bytes].map(|bytes| if bytes > SMALL_BATCH_BYTES { bytes } else { 0 });
        if before == after {
            return;
        }
        let mut large = self.buffers.large.lock();
        large.bytes = large.bytes + after - before;
        match large.by_channel.remove(&self.channel).unwrap_or(0) + after - before {
            0 => {}
            own => drop(large.by_channel.insert(self.channel, own)),
        }
        if after == 0 {
            self.id.take().and_then(|id| large.by_id.remove(&id));
            self.buffers.freed.notify_waiters();
        }
    }

    /// Has `connection` cancelled if these bytes stay unwritten while others need the room. Call it last.
    pub fn cuts(&mut self, connection: &CancellationToken) {
        if self.bytes > SMALL_BATCH_BYTES && self.id.is_none() {
            let mut large = self.buffers.large.lock();
            large.last_id += 1;
            let (id, channel, bytes) = (large.last_id, self.channel, self.bytes);
            large
                .by_id
                .insert(id, Unread { since: Instant::now(), channel, bytes, connection: connection.clone() });
            self.id = Some(id);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}
