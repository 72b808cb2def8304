//! Filters, which stand free of channels: any admin or proxy may hold one, and it outlives its holders.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use dashmap::DashMap;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tracing::{info, warn};

use super::callbacks::within;
use super::clock::bounded;
use super::cpu::{self, long_work_if};
use super::engine::ChannelState;
use super::routing::{Filter, Held};
use super::{Broker, Channel, Error, Result};
use crate::model::{ChannelId, FilterHeader, MappedValue, Moment, Peer, Reason, TimeT, Uid, UidSource};

const GRAMMARS: [&str; 3] = ["EXTENDED_TCL", "ETCL", "TCL"];
const MAX_FILTERS: usize = 1_000_000;
const CALLBACK_TIMEOUT: TimeT = TimeT::from_secs(60);
/// Taking up, or letting go of, a filter with more text is long work.
const LARGE_FILTER_BYTES: usize = 64 << 10;
/// Set in a filter's uid, which keeps it apart from those that channels give their own objects.
const FILTER_BIT: u64 = 1 << 62;

#[derive(Default)]
pub(super) struct Filters {
    /// An entry's lock may be held while a channel's is taken, and never the other way round.
    entries: DashMap<Uid, Arc<Mutex<ListedFilter>>>,
    numbers: DashMap<(ChannelId, u32), Uid>,
    /// The filters that each channel made or may hold.
    by_channel: Mutex<BTreeSet<(ChannelId, Uid)>>,
    owners: DashMap<String, usize>,
    uids: Mutex<UidSource>,
}

struct ListedFilter {
    /// `None` once it is destroyed.
    filter: Option<Arc<Filter>>,
    /// The channels that may hold it. Those that no longer do are removed when they are next told.
    channels: BTreeSet<ChannelId>,
    last_used: Moment,
    /// The callbacks that a task is telling of a change.
    telling: BTreeSet<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct NewFilter {
    pub grammar: String,
    /// Present for a mapping filter.
    pub default_value: Option<MappedValue>,
    pub owner: Option<String>,
}

impl Channel {
    /// Makes a filter in this channel's factory.
    pub fn create_filter(&self, request: NewFilter) -> Result<Arc<Filter>> {
        let (broker, NewFilter { grammar, default_value, owner }) = (self.broker(), request);
        if !GRAMMARS.contains(&grammar.as_str()) {
            return Err(Error::InvalidGrammar(grammar));
        } else if broker.0.filters.entries.len() >= MAX_FILTERS {
            return Err(Error::TooMany { what: "filters", limit: MAX_FILTERS });
        }
        let filter = Arc::new(Filter::new(FilterHeader {
            uid: Uid(broker.0.filters.uids.lock().next(broker.now().utc).0 | FILTER_BIT),
            revision: 0,
            home: self.id(),
            number: self.0.last_filter.fetch_add(1, Ordering::Relaxed).wrapping_add(1),
            owner,
            grammar,
            default_value,
            last_constraint: 0,
            callbacks: Default::default(),
            last_callback: 0,
        }));
        broker.enter_filter(&filter);
        Ok(filter)
    }

    /// The filter with this id in this channel's factory.
    pub fn filter_numbered(&self, number: u32) -> Option<Arc<Filter>> {
        let uid = *self.broker().0.filters.numbers.get(&(self.id(), number))?;
        self.broker().filter(uid).ok()
    }

    /// Whether it holds each filter that it made, and shares none with another channel.
    pub(super) fn keeps_its_filters(&self) -> bool {
        self.broker().filter_entries_of(self.id()).into_iter().all(|(uid, entry)| {
            let entry = cpu::lock(&entry);
            match entry.filter.as_ref().is_some_and(|filter| filter.header.home == self.id()) {
                true => entry.channels.len() == 1 && self.read(|state, _| state.holds_filter(uid)),
                false => !entry.channels.contains(&self.id()),
            }
        })
    }

    /// Has an admin or a proxy take up one of the service's filters:
    /// `channel.hold_filter(uid, |state, filter| state.add_filter(holder, filter))`.
    pub(super) async fn hold_filter<T>(
        &self,
        uid: Uid,
        hold: impl FnOnce(&mut ChannelState, Held) -> Result<T>,
    ) -> Result<T> {
        self.add_affinity(self.broker().filter(uid)?.header.home).await?;
        let entry = self.broker().entry(uid)?;
        // Under the entry's lock, so that no edit slips between reading the filter and holding it.
        let held = {
            let mut entry = cpu::lock(&entry);
            let filter = entry.filter.clone().ok_or(Error::Gone)?;
            self.broker().note_holder(uid, &mut entry, self.id());
            long_work_if(filter.text_bytes() > LARGE_FILTER_BYTES, || {
                self.change(|state, _| hold(state, Held::Local(filter)))
            })
        };
        held.await
    }
}

impl Broker {
    fn entry(&self, uid: Uid) -> Result<Arc<Mutex<ListedFilter>>> {
        self.0.filters.entries.get(&uid).map(|entry| entry.clone()).ok_or(Error::Gone)
    }

    fn enter_filter(&self, filter: &Arc<Filter>) -> Arc<Mutex<ListedFilter>> {
        let (filters, header) = (&self.0.filters, &filter.header);
        let entry = filters.entries.entry(header.uid).or_insert_with(|| {
            filters.numbers.insert((header.home, header.number), header.uid);
            filters.by_channel.lock().insert((header.home, header.uid));
            header.owner.iter().for_each(|owner| *filters.owners.entry(owner.clone()).or_default() += 1);
            let (channels, telling) = Default::default();
            Arc::new(Mutex::new(ListedFilter {
                filter: Some(filter.clone()),
                channels,
                last_used: self.now().moment,
                telling,
            }))
        });
        entry.clone()
    }

    /// The filter's present revision.
    pub fn filter(&self, uid: Uid) -> Result<Arc<Filter>> {
        let entry = self.entry(uid)?;
        let mut entry = cpu::lock(&entry);
        entry.last_used = self.now().moment;
        entry.filter.clone().ok_or(Error::Gone)
    }

    pub fn count_owned_filters(&self, owner: &str) -> usize {
        self.0.filters.owners.get(owner).map_or(0, |count| *count)
    }

    /// Edits a filter, all or nothing: `broker.edit_filter(uid, |filter| filter.add(constraints))`. The edit
    /// is made at once, and the future ends when it is stored.
    pub fn edit_filter<T, F>(&self, uid: Uid, edit: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(&mut Filter) -> Result<T>,
    {
        let edited = self.entry(uid).and_then(|shared| {
            let mut entry = cpu::lock(&shared);
            let before = entry.filter.clone().ok_or(Error::Gone)?;
            let mut filter = Filter::clone(&before);
            let value = edit(&mut filter).inspect_err(|error| {
                // InvalidConstraint cannot tell the client where the fault is.
                if let Error::InvalidConstraint { index, cause } = error {
                    warn!(channel = before.header.home, filter = before.header.number, index, %cause, "invalid constraint");
                }
            })?;
            filter.header.revision += 1;
            if !before.callbacks().is_empty() && Filter::type_changes(Some(&before), Some(&filter)) != Default::default() {
                for (id, peer) in before.callbacks().entries().filter(|(id, _)| entry.telling.insert(*id)) {
                    self.spawn(self.clone().tell_callback(shared.clone(), *id, peer.clone(), before.clone()));
                }
            }
            Ok((value, self.replace_filter(uid, &mut entry, Some(Arc::new(filter)))))
        });
        async {
            let (value, stored) = edited?;
            stored.await.map(|()| value)
        }
    }

    /// Objects that hold it go on doing so, and it matches nothing.
    pub async fn destroy_filter(&self, uid: Uid) -> Result<()> {
        let entry = self.unlist_filter(uid).ok_or(Error::Gone)?;
        let stored = {
            let mut entry = cpu::lock(&entry);
            let is_large =
                entry.filter.as_ref().is_some_and(|filter| filter.text_bytes() > LARGE_FILTER_BYTES);
            long_work_if(is_large, || self.replace_filter(uid, &mut entry, None))
        };
        stored.await
    }

    fn unlist_filter(&self, uid: Uid) -> Option<Arc<Mutex<ListedFilter>>> {
        let (_, entry) = self.0.filters.entries.remove(&uid)?;
        let locked = cpu::lock(&entry);
        if let Some(filter) = locked.filter.clone() {
            let FilterHeader { home, number, owner, .. } = &filter.header;
            locked
                .channels
                .iter()
                .chain([home])
                .for_each(|&id| _ = self.0.filters.by_channel.lock().remove(&(id, uid)));
            self.0.filters.numbers.remove_if(&(*home, *number), |_, listed| *listed == uid);
            owner.iter().for_each(|owner| self.0.filters.owners.alter(owner, |_, count| count - 1));
        }
        drop(locked);
        Some(entry)
    }

    fn filter_entries(&self) -> Vec<(Uid, Arc<Mutex<ListedFilter>>)> {
        self.0.filters.entries.iter().map(|listed| (*listed.key(), listed.clone())).collect()
    }

    fn filter_entries_of(&self, channel: ChannelId) -> Vec<(Uid, Arc<Mutex<ListedFilter>>)> {
        let range = (channel, Uid(0))..=(channel, Uid(u64::MAX));
        let listed = Vec::from_iter(self.0.filters.by_channel.lock().range(range).copied());
        listed.into_iter().filter_map(|(_, uid)| Some((uid, self.entry(uid).ok()?))).collect()
    }

    fn note_holder(&self, uid: Uid, entry: &mut ListedFilter, channel: ChannelId) {
        if entry.channels.insert(channel) {
            self.0.filters.by_channel.lock().insert((channel, uid));
        }
    }

    /// Removes the channels that are gone, or that no longer hold a filter.
    fn keep_holders(&self, uid: Uid, entry: &mut ListedFilter, mut holds: impl FnMut(Channel) -> bool) {
        let home = entry.filter.as_ref().map(|filter| filter.header.home);
        for id in entry.channels.extract_if(.., |&id| !self.local_channel(id).is_some_and(&mut holds)) {
            if Some(id) != home {
                self.0.filters.by_channel.lock().remove(&(id, uid));
            }
        }
    }

    /// Lets go of the filters that were here only for a channel that has left this node.
    pub(super) fn release_filters(&self, gone: ChannelId) {
        for (uid, entry) in self.filter_entries_of(gone) {
            let mut entry = cpu::lock(&entry);
            let Some(home) = entry.filter.as_ref().map(|filter| filter.header.home) else { continue };
            if home != gone {
                self.0.filters.by_channel.lock().remove(&(gone, uid));
            }
            let concerned = entry.channels.remove(&gone) || home == gone;
            if concerned && entry.channels.is_empty() && self.local_channel(home).is_none() {
                drop(entry);
                self.unlist_filter(uid);
            }
        }
    }

    /// Tells every holder at once. The future ends when they have stored it.
    fn replace_filter(
        &self,
        uid: Uid,
        entry: &mut ListedFilter,
        filter: Option<Arc<Filter>>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let mut commits = Vec::new();
        self.keep_holders(uid, entry, |channel| {
            let (holds, pending) =
                channel.run_on_objects(|locked, _| locked.state.filter_changed(uid, filter.clone()));
            commits.push(pending.settle(std::time::Duration::ZERO));
            holds
        });
        (entry.filter, entry.last_used) = (filter, self.now().moment);
        async { try_join_all(commits).await.map(drop) }
    }

    /// Tells a callback how the filter's types differ from those it knows, until they no longer do.
    async fn tell_callback(
        self,
        entry: Arc<Mutex<ListedFilter>>,
        id: u32,
        peer: Peer,
        mut known: Arc<Filter>,
    ) {
        loop {
            let current = {
                let mut entry = cpu::lock(&entry);
                let news = |filter: &Arc<Filter>| {
                    filter.callbacks().get(&id).is_some() && !Arc::ptr_eq(filter, &known)
                };
                let Some(current) = entry.filter.clone().filter(news) else {
                    entry.telling.remove(&id);
                    return;
                };
                current
            };
            let (added, removed) = Filter::type_changes(Some(&known), Some(&current));
            if !added.is_empty() || !removed.is_empty() {
                within(CALLBACK_TIMEOUT, self.peers().await.tell(&peer, false, &added, &removed)).await.ok();
            }
            known = current;
        }
    }

    /// Takes in the filters that a recovered channel holds. Where channels' copies differ, the newest wins.
    pub(super) fn adopt_filters(&self, channel: &Channel) {
        for filter in channel.read(|state, _| state.held_filters().cloned().collect::<Vec<_>>()) {
            let (entry, uid) = (self.enter_filter(&filter), filter.header.uid);
            self.0.filters.uids.lock().observe(Uid(uid.0 & !FILTER_BIT));
            if let Some(home) = self.local_channel(filter.header.home) {
                home.0.last_filter.fetch_max(filter.header.number, Ordering::Relaxed);
            }
            let mut entry = cpu::lock(&entry);
            self.note_holder(uid, &mut entry, channel.id());
            if let Some(known) =
                entry.filter.clone().filter(|known| known.header.revision != filter.header.revision)
            {
                let newest = std::cmp::max_by_key(known, filter, |one| one.header.revision);
                drop(self.replace_filter(uid, &mut entry, Some(newest)));
            }
        }
        let filters = self
            .filter_entries_of(channel.id())
            .into_iter()
            .filter_map(|(_, entry)| cpu::lock(&entry).filter.clone());
        let numbers = filters.map(|filter| (filter.header.home, filter.header.number));
        let highest = numbers.filter(|(home, _)| *home == channel.id()).map(|(_, number)| number).max();
        channel.0.last_filter.fetch_max(highest.unwrap_or(0), Ordering::Relaxed);
    }

    /// Destroys filters that nothing has held or used for the site's idle limit, if it has one.
    pub(super) async fn reap_filters(self) {
        let Some(limit) = self.0.options.compatibility.unattached_filter_limit else { return };
        // Holders do not report that they let go, so a filter is idle from the first round that finds it so.
        let round = TimeT(limit.0 / 2);
        loop {
            tokio::time::sleep(bounded(round)).await;
            for (uid, entry) in cpu::long_work(|| self.filter_entries()) {
                tokio::task::coop::consume_budget().await;
                if let Some(filter) = self.abandoned(uid, &mut cpu::lock(&entry), limit) {
                    let (channel, filter) = (filter.header.home, filter.header.number);
                    info!(channel, filter, reason = Reason::Inactivity.name(), "filter destroyed");
                } else {
                    continue;
                }
                self.destroy_filter(uid).await.ok();
            }
        }
    }

    fn abandoned(&self, uid: Uid, entry: &mut ListedFilter, limit: TimeT) -> Option<Arc<Filter>> {
        let now = self.now().moment;
        if !entry.channels.is_empty() {
            let holds = |channel: Channel| channel.read(|state, _| state.holds_filter(uid));
            self.keep_holders(uid, entry, holds);
            entry.last_used = now;
        }
        entry.filter.clone().filter(|_| now - entry.last_used >= limit)
    }
}
