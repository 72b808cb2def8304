//! Turns the engine's records into changes of rows.

use std::collections::BTreeMap;

use super::format::key::{self, Part, Table};
use super::format::{self, Field};
use super::rows::{Batch, Change, Fence};
use super::{Result, Store};
use crate::model::{ChannelId, PAGE_POSITIONS, PageNumber, Position, Record, StoredEvent};

impl Store {
    /// Makes the records of one channel ready for [`Self::write`], for the owner that holds it under `epoch`.
    /// No other commit of that channel may come in between.
    pub async fn encode(&self, channel: ChannelId, epoch: u64, records: Vec<Record>) -> Batch {
        let mut plan = Plan::new(Fence { channel, epoch });
        for record in records {
            plan.add(record, self).await;
        }
        plan.finish()
    }

    /// Durable when it returns, all or none, except that nothing is written for the channels that it
    /// returns: their epoch is no longer the current one.
    ///
    /// A commit that failed may still be found after a restart, so it is safe to repeat.
    pub async fn write(&self, batches: Vec<Batch>) -> Result<Vec<ChannelId>> {
        self.rows.write(batches).await
    }
}

/// What a commit does to one channel.
struct Plan {
    fence: Fence,
    changes: Vec<Change>,
    /// Written last, so that each page gets one chunk however many records touch it.
    pages: BTreeMap<PageNumber, PagePlan>,
    /// All that was stored before this commit is being removed.
    forgotten: bool,
}

#[derive(Default)]
struct PagePlan {
    events: Vec<StoredEvent>,
    /// The page's stored chunks go.
    replace: bool,
}

impl Plan {
    fn new(fence: Fence) -> Self {
        Self { fence, changes: Vec::new(), pages: BTreeMap::new(), forgotten: false }
    }

    async fn add(&mut self, record: Record, store: &Store) {
        let channel = self.fence.channel;
        match record {
            Record::Channel(record) => {
                self.list_in(Table::Channels);
                self.put(Part::Channel, 0, &record);
            }
            Record::Admin(admin) => self.put(Part::Admins, admin.uid.0, &admin),
            Record::Proxy(proxy) => self.put(Part::Proxies, proxy.uid.0, &proxy),
            Record::Filter(filter) => self.put(Part::Filters, filter.header.uid.0, &filter),
            Record::Forget(uid) => {
                for part in [Part::Admins, Part::Proxies, Part::Filters, Part::Progress, Part::Marks] {
                    self.delete(part, uid.0);
                }
            }
            Record::Progress(uid, progress) => self.put(Part::Progress, uid.0, &progress),
            Record::Marks(uid, marks) => self.put(Part::Marks, uid.0, &marks),
            Record::DeadLetter(letter) => self.put(Part::DeadLetters, letter.id, &letter),
            Record::ForgetDeadLetter(id) => self.delete(Part::DeadLetters, id),
            Record::Past(past) => self.put(Part::Past, 0, &past),
            Record::Attributes(position, Some(list)) => self.put(Part::Attributes, position, &list),
            Record::Attributes(position, None) => self.delete(Part::Attributes, position),
            Record::Events(mut events) => {
                if let Some(first) = events.first() {
                    self.pages.entry(first.position / PAGE_POSITIONS).or_default().events.append(&mut events);
                }
            }
            Record::Compact(page, keep) => self.compact(page, &keep, store).await,
            Record::ForgetChannel => {
                let retired = Table::RetiredChannels;
                *self = Self { forgotten: true, ..Self::new(self.fence) };
                self.changes.extend(
                    [
                        key::whole_channel(channel),
                        key::only(Table::Channels.numbered(channel)),
                        retired.start()..retired.numbered(channel),
                    ]
                    .map(Change::Delete),
                );
                self.list_in(retired);
            }
        }
    }

    async fn compact(&mut self, number: PageNumber, keep: &[Position], store: &Store) {
        let page = self.pages.entry(number).or_default();
        if !(keep.is_empty() || page.replace || self.forgotten) {
            let stored = match store.load_page(self.fence.channel, number).await {
                // Failing would stop every later commit, of all channels. The page stays as it is, for `store check` to find.
                Err(error) => {
                    tracing::warn!(channel = self.fence.channel, %error, "disk space was not freed, since a page could not be read");
                    return;
                }
                Ok(stored) => stored,
            };
            page.events.extend(stored);
            in_order(&mut page.events);
        }
        page.events.retain(|event| keep.binary_search(&event.position).is_ok());
        page.replace = true;
    }

    fn put(&mut self, part: Part, number: u64, value: &impl Field) {
        self.changes.push(Change::Put(format::seal(part.key(self.fence.channel, number), value)));
    }

    fn delete(&mut self, part: Part, number: u64) {
        self.changes.push(Change::Delete(key::only(part.key(self.fence.channel, number))));
    }

    fn list_in(&mut self, table: Table) {
        let channel = self.fence.channel;
        self.changes.push(Change::Add(format::seal(table.numbered(channel), &channel)));
    }

    fn finish(mut self) -> Batch {
        let channel = self.fence.channel;
        for (&number, _) in self.pages.iter().filter(|(_, page)| page.replace) {
            self.changes
                .extend([Part::Index, Part::Events].map(|part| Change::Delete(part.page(channel, number))));
        }
        let chunks = self.pages.values().filter_map(|page| format::chunk_rows(channel, &page.events));
        self.changes.extend(chunks.flatten().map(Change::Put));
        Batch { fence: Some(self.fence), changes: self.changes }
    }
}

/// Sorts events by position. Of those that a repeated commit doubled, the first stays.
pub(super) fn in_order(events: &mut Vec<StoredEvent>) {
    if !events.is_sorted_by(|earlier, later| earlier.position < later.position) {
        events.sort_by_key(|event| event.position);
        events.dedup_by_key(|event| event.position);
    }
}
