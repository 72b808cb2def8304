//! A store that does what the records say, and no more.

use std::collections::BTreeMap;

use crate::model::*;

#[derive(Clone, Default)]
pub struct Disk {
    channel: Option<ChannelRecord>,
    admins: BTreeMap<Uid, AdminRecord>,
    proxies: BTreeMap<Uid, ProxyRecord>,
    pub filters: BTreeMap<Uid, FilterRecord>,
    pub progress: BTreeMap<Uid, Progress>,
    marks: BTreeMap<Uid, Marks>,
    dead_letters: BTreeMap<u64, DeadLetter>,
    past: Option<PastRecord>,
    attributes: BTreeMap<Position, bytes::Bytes>,
    /// By first position.
    pub chunks: BTreeMap<Position, Vec<StoredEvent>>,
}

impl Disk {
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Channel(channel) => self.channel = Some(channel),
            Record::Admin(admin) => drop(self.admins.insert(admin.uid, admin)),
            Record::Proxy(proxy) => drop(self.proxies.insert(proxy.uid, proxy)),
            Record::Filter(filter) => drop(self.filters.insert(filter.header.uid, filter)),
            Record::Progress(uid, progress) => drop(self.progress.insert(uid, progress)),
            Record::Marks(uid, marks) => drop(self.marks.insert(uid, marks)),
            Record::DeadLetter(letter) => drop(self.dead_letters.insert(letter.id, letter)),
            Record::ForgetDeadLetter(id) => drop(self.dead_letters.remove(&id)),
            Record::Events(events) => assert!(self.chunks.insert(events[0].position, events).is_none()),
            Record::Past(past) => self.past = Some(past),
            Record::Attributes(position, Some(list)) => drop(self.attributes.insert(position, list)),
            Record::Attributes(position, None) => drop(self.attributes.remove(&position)),
            Record::ForgetChannel => *self = Self::default(),
            Record::Forget(uid) => {
                self.admins.remove(&uid);
                self.proxies.remove(&uid);
                self.filters.remove(&uid);
                self.progress.remove(&uid);
                self.marks.remove(&uid);
            }
            Record::Compact(page, keep) => {
                let mut events = self.page(page * PAGE_POSITIONS);
                events.retain(|event| keep.contains(&event.position));
                self.chunks.retain(|first, _| first / PAGE_POSITIONS != page);
                self.chunks.extend(events.first().map(|first| first.position).map(|first| (first, events)));
            }
        }
    }

    /// The events of the page that `position` lies in.
    pub fn page(&self, position: Position) -> Vec<StoredEvent> {
        let first = position - position % PAGE_POSITIONS;
        self.chunks.range(first..first + PAGE_POSITIONS).flat_map(|(_, events)| events.clone()).collect()
    }

    pub fn events(&self) -> usize {
        self.chunks.values().map(Vec::len).sum()
    }

    pub fn has_proxy(&self, uid: Uid) -> bool {
        self.proxies.contains_key(&uid)
    }

    pub fn image(&self) -> Option<ChannelImage> {
        Some(ChannelImage {
            channel: self.channel.clone()?,
            admins: self.admins.values().cloned().collect(),
            proxies: self.proxies.values().cloned().collect(),
            filters: self.filters.values().cloned().collect(),
            progress: self.progress.clone().into_iter().collect(),
            marks: self.marks.clone().into_iter().collect(),
            dead_letters: self.dead_letters.values().cloned().collect(),
            past: self.past.clone(),
            attributes: self.attributes.clone().into_iter().collect(),
        })
    }

    pub fn index(&self) -> impl Iterator<Item = ChunkIndex> {
        self.chunks.values().map(|events| {
            let follows = |one: &StoredEvent, next: &StoredEvent| {
                (one.position + 1, one.sequence + 1, &one.source, &one.targets)
                    == (next.position, next.sequence, &next.source, &next.targets)
            };
            let runs = events.chunk_by(follows).map(|run| {
                let StoredEvent { position, source, sequence, targets, .. } = run[0].clone();
                StoredRun { position, count: run.len() as u32, source, sequence, targets }
            });
            let bytes = events.iter().map(|stored| stored.event.size() as u64).sum();
            let (arrival, last_arrival) = (events[0].arrival, events[events.len() - 1].arrival);
            let state_changes = events.iter().filter_map(|one| Some((one.position, one.state?))).collect();
            ChunkIndex { arrival, last_arrival, state_changes, bytes, runs: runs.collect() }
        })
    }
}
