//! Which event types are offered and subscribed to, and who is told when that changes.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::ChannelState;
use super::announcements::TypeChange;
use crate::broker::engine::Effect;
use crate::broker::routing::Subscriptions;
use crate::broker::types::{Error, Result};
use crate::model::{EventType, Peer, ProxyKind, Side, TimeT, Uid};

/// The most event types that one admin or proxy may list.
const MAX_TYPES: usize = 100_000;
/// Proxies copy their admin's types, and announce those of their filters, so a small request can cost much. This
/// bounds what a channel's objects list in all, and apart from that what they announce.
pub(super) const MAX_TYPE_BYTES: usize = 128 << 20;
const TYPE_OVERHEAD_BYTES: usize = 64;

/// How many admins and proxies announce each type.
pub(super) type TypeCounts = BTreeMap<EventType, u64>;

/// Changes that a peer has yet to be told, `true` for an addition.
type Untold = BTreeMap<EventType, bool>;

/// The proxies that want to hear of the other side's types.
#[derive(Debug, Default)]
pub(super) struct Listeners {
    by_side: [BTreeSet<Uid>; 2],
    /// What has changed for those that turned updates on before they connected.
    unconnected: BTreeMap<Uid, Untold>,
}

/// One `offer_change` or `subscription_change` call to make.
#[derive(Debug)]
pub(crate) struct Update {
    pub kind: ProxyKind,
    pub peer: Peer,
    pub added: Vec<EventType>,
    pub removed: Vec<EventType>,
    pub timeout: TimeT,
}

pub(super) fn weight<'a>(types: impl IntoIterator<Item = &'a EventType>) -> usize {
    types.into_iter().map(|one| TYPE_OVERHEAD_BYTES + one.domain.len() + one.name.len()).sum()
}

pub(super) fn check_type_count(count: usize) -> Result<()> {
    if count > MAX_TYPES {
        return Err(Error::TooMany { what: "event types of one object", limit: MAX_TYPES });
    }
    Ok(())
}

impl ChannelState {
    /// A `subscription_change` on the consumers' side, an `offer_change` on the suppliers'. An admin's
    /// change applies to its CORBA proxies too.
    pub fn change_types(&mut self, holder: Uid, added: &[EventType], removed: &[EventType]) -> Result<()> {
        let mut holders = self.proxy_uids_of(holder);
        holders.retain(|&uid| self.proxy_record(uid).is_ok_and(|proxy| proxy.kind.is_corba()));
        holders.push(holder);
        for &one in &holders {
            check_type_count(self.rules(one)?.types.listed_count() + added.len())?;
        }
        self.check_room_for_types(weight(added).saturating_mul(holders.len()))?;
        for one in holders {
            let (added, removed) = self.edit_rules(one, |rules| Ok(rules.types.change(added, removed)))?;
            self.listed_type_bytes = self.listed_type_bytes + weight(&added) - weight(&removed);
            self.select_types(one, &added, &removed);
            if !self.proxy(one).is_ok_and(|proxy| proxy.consumer.subscriptions.is_some()) {
                self.announce(one, TypeChange { added, removed });
            }
            self.reroute(one);
        }
        Ok(())
    }

    /// Adds to a native consumer's subscriptions, and removes the one at an index of their list.
    pub fn change_subscriptions(
        &mut self,
        uid: Uid,
        added: &Subscriptions,
        removed: Option<usize>,
    ) -> Result<()> {
        let proxy = self.proxies.get_mut(&uid).ok_or(Error::Gone)?;
        let both = proxy.record.client.as_mut().zip(proxy.consumer.subscriptions.as_mut());
        let (client, compiled) = both.ok_or(Error::WrongKind)?;
        let mut change = TypeChange::default();
        if let Some(index) = removed.filter(|&index| index < client.subscriptions.len()) {
            compiled.remove_at(index);
            change.removed.push(client.subscriptions.remove(index).event_type);
        }
        compiled.append(added);
        for one in added.list() {
            change.added.push(one.event_type.clone());
            client.subscriptions.push(one);
        }
        proxy.save(&mut self.common);
        self.announce(uid, change);
        self.reroute(uid);
        Ok(())
    }

    pub(super) fn check_room_for_types(&self, bytes: usize) -> Result<()> {
        if bytes > MAX_TYPE_BYTES.saturating_sub(self.listed_type_bytes) {
            return Err(Error::TooMany { what: "bytes of event types in a channel", limit: MAX_TYPE_BYTES });
        }
        Ok(())
    }

    /// What the other side offers or subscribes to. It also turns this proxy's updates on or off.
    pub fn obtain_types(&mut self, uid: Uid, updates: bool) -> Result<Vec<EventType>> {
        self.set_updates(uid, updates)?;
        // The list has all that has changed so far.
        self.listeners.unconnected.entry(uid).and_modify(Untold::clear);
        Ok(self.announced_types(self.proxy(uid)?.side().opposite()).cloned().collect())
    }

    /// Changes from now on are told to the proxy's peer, or are kept for the one that will connect.
    pub fn set_updates(&mut self, uid: Uid, updates: bool) -> Result<()> {
        let proxy = self.proxies.get_mut(&uid).ok_or(Error::Gone)?;
        if std::mem::replace(&mut proxy.record.updates, updates) != updates {
            proxy.save(&mut self.common);
        }
        if !updates {
            proxy.untold.iter_mut().for_each(Untold::clear);
            self.listeners.unconnected.remove(&uid);
        } else if !proxy.record.connected {
            self.listeners.unconnected.entry(uid).or_default();
        }
        self.review_listening(uid);
        Ok(())
    }

    /// To be called when a proxy has come, connected or gone, or has turned its updates on or off.
    pub(super) fn review_listening(&mut self, uid: Uid) {
        let Listeners { by_side, unconnected } = &mut self.listeners;
        let Some(proxy) = self.proxies.get_mut(&uid) else {
            by_side.iter_mut().for_each(|listeners| _ = listeners.remove(&uid));
            unconnected.remove(&uid);
            return;
        };
        let has_peer = proxy.record.peer.is_some();
        if proxy.record.connected
            && let Some(untold) = unconnected.remove(&uid).filter(|untold| has_peer && !untold.is_empty())
        {
            proxy.untold = Some(untold);
            self.common.emit(Effect::Update(uid));
        }
        if proxy.record.updates && (has_peer || unconnected.contains_key(&uid)) {
            by_side[proxy.side() as usize].insert(uid);
        } else {
            by_side[proxy.side() as usize].remove(&uid);
        }
    }

    /// The subscribed types for [`Side::Consumer`], the offered ones for [`Side::Supplier`].
    pub fn announced_types(&self, side: Side) -> impl Iterator<Item = &EventType> {
        self.types[side as usize].keys()
    }

    /// All that has changed since the peer was last told. `None` ends the task that tells it.
    pub fn next_update(&mut self, uid: Uid) -> Option<Update> {
        let proxy = self.proxies.get_mut(&uid)?;
        let changes = proxy.untold.take().filter(|changes| !changes.is_empty() && !self.common.halted)?;
        let peer = proxy.record.peer.clone()?;
        proxy.untold = Some(BTreeMap::new());
        let of = |wanted: bool| {
            changes.iter().filter(|(_, added)| **added == wanted).map(|(one, _)| one.clone()).collect()
        };
        Some(Update {
            kind: proxy.record.kind,
            peer,
            added: of(true),
            removed: of(false),
            timeout: proxy.callback_timeout(),
        })
    }

    /// Counts types in and out, and tells the other side of first arrivals and last departures.
    pub(super) fn replace_announced(
        &mut self,
        side: Side,
        before: &BTreeSet<EventType>,
        after: &BTreeSet<EventType>,
    ) {
        self.announced_type_bytes = self.announced_type_bytes + weight(after) - weight(before);
        let counts = &mut self.types[side as usize];
        let mut changes = Vec::new();
        for gone in before.difference(after) {
            if let Entry::Occupied(mut count) = counts.entry(gone.clone()) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    changes.push((count.remove_entry().0, false));
                }
            }
        }
        for new in after.difference(before) {
            let count = counts.entry(new.clone()).or_default();
            *count += 1;
            changes.extend((*count == 1).then(|| (new.clone(), true)));
        }
        changes.retain(|(one, _)| !one.is_wildcard());
        if !changes.is_empty()
            && self.common.compatibility.updates
            && !self.common.destroyed
            && !self.common.halted
        {
            self.tell_other_side(side, &changes);
        }
    }

    fn tell_other_side(&mut self, side: Side, changes: &[(EventType, bool)]) {
        for uid in &self.listeners.by_side[side.opposite() as usize] {
            let Some(proxy) = self.proxies.get_mut(uid) else { continue };
            let untold = self.listeners.unconnected.get_mut(uid).unwrap_or_else(|| {
                proxy.untold.get_or_insert_with(|| {
                    self.common.emit(Effect::Update(*uid));
                    Untold::new()
                })
            });
            // Changes to one type alternate, so a second cancels the first. That bounds a slow peer's list.
            for (event_type, added) in changes {
                if untold.remove(event_type).is_none() {
                    untold.insert(event_type.clone(), *added);
                }
            }
        }
    }
}
