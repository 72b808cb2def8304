//! The channel: its admins and proxies, and every operation on them.

mod admins;
mod announcements;
mod calls;
mod catch_up;
mod clients;
mod dead_letters;
mod disk;
mod event_qos;
mod filters;
mod inspect;
mod memory;
mod notices;
mod offers;
mod overflow;
mod past;
mod persist;
mod provisional;
mod proxies;
mod publish;
mod record_log;
mod remote_filters;
mod restore;
mod sessions;
mod settings;
mod teardown;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use self::admins::Admin;
pub(crate) use self::catch_up::CatchUpStep;
pub(crate) use self::clients::Departure;
use self::disk::DiskWatch;
use self::filters::{HeldFilter, Selection};
use self::offers::{Listeners, TypeCounts};
use self::persist::Journal;
use self::publish::Plan;
pub(crate) use self::publish::{Pressure, Submission};
pub(crate) use self::restore::Restoring;
use super::Effects;
use super::common::Common;
use super::proxy::Proxy;
use super::timers::Timer;
use crate::broker::routing::StateRule;
use crate::broker::types::{Compatibility, Error, Named, Result};
use crate::model::{AdminId, ChannelRecord, Moment, Now, QosName, Side, Uid, UidSource};

/// One channel. Admins and proxies are named by their [`Uid`]; one that is not there gives [`Error::Gone`].
#[derive(Debug)]
pub(crate) struct ChannelState {
    record: ChannelRecord,
    common: Common,
    admins: HashMap<Uid, Admin>,
    admin_ids: BTreeMap<(Side, AdminId), Uid>,
    proxies: HashMap<Uid, Box<Proxy>>,
    /// Live proxies by side, and the connected among the consumers.
    proxy_counts: [u64; 2],
    connected_consumers: u64,
    names: BTreeMap<(Named, Side, String), Uid>,
    /// How many admins and proxies each user has made.
    owners: BTreeMap<(Named, String), usize>,
    filters: HashMap<Uid, HeldFilter>,
    /// For each admin and proxy that has needed one.
    selections: HashMap<Uid, Selection>,
    listeners: Listeners,
    /// The subscribed and the offered types, by the side that announces them.
    types: [TypeCounts; 2],
    listed_type_bytes: usize,
    announced_type_bytes: usize,
    /// Proxies whose route the router has yet to collect.
    stale_routes: BTreeSet<Uid>,
    /// Accepted batches that await a commit, or wait behind one that does.
    unsynced: VecDeque<Plan>,
    journal: Journal,
    /// Destroyed proxies whose backlogs are still being released.
    destroyed_proxies: Vec<Proxy>,
    /// Native consumers that have a session, and so are told when a source ends.
    watchers: BTreeSet<Uid>,
    /// Some object has, or had, a BlockingPolicy.
    may_block: bool,
    /// The service has nowhere to store it.
    cannot_store: bool,
    was_restored: bool,
    /// If it is provisional, it waits for a client until then.
    awaited_until: Moment,
    /// When it was last logged that history gives way.
    shed_logged: Option<Moment>,
    disk: DiskWatch,
    uids: UidSource,
    last_session: u64,
    timer: Timer,
}

/// How many timers one call fires.
const TIMER_BUDGET: usize = 256;

impl ChannelState {
    /// A new channel, with its two default admins.
    pub fn create(record: ChannelRecord, compatibility: Compatibility, now: Now) -> Self {
        let mut channel = Self::empty(record, compatibility);
        channel.add_default_admins(now);
        if channel.common.past.is_on() {
            channel.protect_past(false);
        }
        channel.restate_stored();
        channel
    }

    fn empty(record: ChannelRecord, compatibility: Compatibility) -> Self {
        let mut channel = Self {
            common: Common { id: record.id, compatibility, ..Common::default() },
            may_block: record.qos.is_on(QosName::BlockingPolicy),
            record,
            admins: HashMap::default(),
            admin_ids: BTreeMap::new(),
            proxies: HashMap::default(),
            proxy_counts: [0; 2],
            connected_consumers: 0,
            names: BTreeMap::new(),
            owners: BTreeMap::new(),
            filters: HashMap::default(),
            selections: HashMap::default(),
            listeners: Listeners::default(),
            types: Default::default(),
            listed_type_bytes: 0,
            announced_type_bytes: 0,
            stale_routes: BTreeSet::new(),
            unsynced: VecDeque::new(),
            journal: Journal::default(),
            destroyed_proxies: Vec::new(),
            watchers: BTreeSet::new(),
            cannot_store: false,
            was_restored: false,
            awaited_until: Moment(0),
            shed_logged: None,
            disk: DiskWatch::default(),
            uids: UidSource::default(),
            last_session: 0,
            timer: Timer::default(),
        };
        channel.uids.observe(channel.record.uid);
        channel.common.dead_letters.follow(&channel.record.qos);
        channel.common.past.history.follow(&channel.record.qos);
        channel.common.past.rule = StateRule::of(&channel.record.qos).ok().flatten().map(Arc::new);
        channel.common.effects.reroute = channel.common.past.rule.is_some();
        channel
    }

    pub fn record(&self) -> &ChannelRecord {
        &self.record
    }

    /// Whether the channel comes back after a restart.
    pub fn is_stored(&self) -> bool {
        !self.common.destroyed && self.record.qos.is_on(QosName::ConnectionReliability)
    }

    /// Whether the channel itself, or an admin or a proxy of it, has this id.
    pub fn exists(&self, object: Uid) -> bool {
        self.proxies.contains_key(&object)
            || self.admins.contains_key(&object)
            || (object == self.record.uid && !self.common.destroyed)
    }

    /// How many admins and proxies it has.
    pub fn object_count(&self) -> usize {
        self.admins.len() + self.proxies.len()
    }

    /// How many places in queues the events that await a commit will take.
    pub fn unsynced_copies(&self) -> usize {
        self.unsynced.iter().flat_map(|plan| &plan.events).map(|planned| planned.placements.len()).sum()
    }

    /// To be called after every change.
    pub fn take_effects(&mut self, now: Moment) -> Effects {
        self.schedule_housekeeping(now);
        std::mem::take(&mut self.common.effects)
    }

    /// When [`Self::handle_timers`] is to be called next.
    pub fn next_deadline(&self) -> Option<Moment> {
        self.common.timers.next()
    }

    /// Does a bounded part of what is due.
    pub fn handle_timers(&mut self, now: Now) {
        let activity = |common: &Common| common.counters.lost();
        let before = activity(&self.common);
        for _ in 0..TIMER_BUDGET {
            let Some(object) = self.common.timers.pop_due(now.moment) else { break };
            if object == self.record.uid {
                self.common.timers.clear(&mut self.timer, object);
                self.do_housekeeping(now);
            } else if self.proxies.contains_key(&object) {
                self.handle_proxy_timer(object, now);
            } else {
                self.handle_admin_timer(object, now);
            }
            if activity(&self.common) - before > TIMER_BUDGET as u64 {
                break;
            }
        }
        // What is left shows as a deadline that is due, so the caller gives way before it goes on.
        self.schedule_housekeeping(now.moment);
    }

    pub fn connected_consumers(&self) -> u64 {
        self.connected_consumers
    }

    fn proxy(&self, uid: Uid) -> Result<&Proxy> {
        self.proxies.get(&uid).map(Box::as_ref).ok_or(Error::Gone)
    }

    /// Changes a proxy, and then lets it act on its new state.
    fn with_proxy<T>(
        &mut self,
        uid: Uid,
        now: Now,
        change: impl FnOnce(&mut Proxy, &mut Common) -> Result<T>,
    ) -> Result<T> {
        let proxy = self.proxies.get_mut(&uid).ok_or(Error::Gone)?;
        let result = change(proxy, &mut self.common);
        proxy.review(&mut self.common, now.moment);
        result
    }

    fn review(&mut self, uid: Uid, now: Now) {
        if let Some(proxy) = self.proxies.get_mut(&uid) {
            proxy.review(&mut self.common, now.moment);
        }
    }

    fn check_name_is_free(&mut self, kind: Named, side: Side, name: Option<&String>) -> Result<()> {
        Error::check_name(name.map(String::as_str))?;
        let Some((name, holder)) = name.and_then(|name| Some((name, self.find_named(kind, side, name)?)))
        else {
            return Ok(());
        };
        self.vouch_for(holder);
        Err(Error::NameTaken(name.clone()))
    }

    /// Enters an object in the lists of names and owners or, without `uid`, takes it out.
    fn list(
        &mut self,
        kind: Named,
        side: Side,
        name: &Option<String>,
        owner: &Option<String>,
        uid: Option<Uid>,
    ) {
        if let Some(key) = name.clone().map(|name| (kind, side, name)) {
            match uid {
                Some(uid) => self.names.insert(key, uid),
                None => self.names.remove(&key),
            };
        }
        if let Some(owner) = owner {
            let count = self.owners.entry((kind, owner.clone())).or_default();
            *count = if uid.is_some() { *count + 1 } else { *count - 1 };
        }
    }

    pub fn find_named(&self, kind: Named, side: Side, name: &str) -> Option<Uid> {
        self.names.get(&(kind, side, name.into())).copied()
    }

    pub fn count_owned(&self, kind: Named, owner: &str) -> usize {
        self.owners.get(&(kind, owner.into())).copied().unwrap_or(0)
    }
}
