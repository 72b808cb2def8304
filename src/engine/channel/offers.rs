//! Which event types are offered and subscribed to, and who is told when that changes.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::ChannelState;
use crate::engine::{Effect, Error, Held, Result};
use crate::model::{EventType, FilterRef, Peer, ProxyKind, Side, TimeT, TypeSet, Uid};

/// The most event types that one admin or proxy may list.
const MAX_TYPES: usize = 100_000;
/// Proxies copy their admin's types, and announce those of their filters, so a small request can cost much. This
/// bounds what a channel's objects list in all, and apart from that what they announce.
const MAX_TYPE_BYTES: usize = 128 << 20;
const TYPE_OVERHEAD_BYTES: usize = 64;

/// How many admins and proxies announce each type.
pub(super) type TypeCounts = BTreeMap<EventType, u64>;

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
        holders.retain(|&uid| self.proxy_record(uid).is_ok_and(|proxy| !proxy.kind.is_native()));
        holders.push(holder);
        for &one in &holders {
            let listed = self.rules(one)?.types.listed().count();
            check_type_count(listed + added.len())?;
        }
        self.check_room_for_types(weight(added).saturating_mul(holders.len()))?;
        for one in holders {
            let (before, after) = self.edit_rules(one, |rules| {
                let before = weight(rules.types.listed());
                rules.types.change(added, removed);
                Ok((before, weight(rules.types.listed())))
            })?;
            self.listed_type_bytes = self.listed_type_bytes + after - before;
        }
        self.rules_changed(holder);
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
        let proxy = self.proxies.get_mut(&uid).ok_or(Error::Gone)?;
        if std::mem::replace(&mut proxy.record.updates, updates) != updates {
            proxy.save(&mut self.common);
        }
        if let Some(untold) = proxy.untold.as_mut().filter(|_| !updates) {
            untold.clear();
        }
        let other = proxy.side().opposite();
        Ok(self.announced_types(other).cloned().collect())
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
            timeout: proxy.errand_timeout(),
        })
    }

    /// Brings an admin's or a proxy's part in the channel's types up to date.
    pub(super) fn announce(&mut self, holder: Uid) {
        let Ok((side, mut types)) = self.types_of(holder) else { return };
        let announced = match (self.proxies.get_mut(&holder), self.admins.get_mut(&holder)) {
            (Some(proxy), _) => &mut proxy.announced,
            (_, Some(admin)) => &mut admin.announced,
            _ => return,
        };
        // Announcements restrict nothing, so the wildcard can stand for any.
        if self.announced_type_bytes - weight(&*announced) + weight(&types) > MAX_TYPE_BYTES
            && !types.is_empty()
        {
            types = [EventType::wildcard()].into();
        }
        if *announced != types {
            let before = std::mem::replace(announced, types.clone());
            self.replace_announced(side, &before, &types);
        }
    }

    fn types_of(&self, holder: Uid) -> Result<(Side, BTreeSet<EventType>)> {
        let (rules, proxy) = (self.rules(holder)?, self.proxy(holder).ok());
        let side =
            proxy.map_or_else(|| self.admin(holder).map(|admin| admin.side), |proxy| Ok(proxy.side()))?;
        let subscribed = proxy.and_then(|proxy| proxy.consumer.subscriptions.as_ref());
        let mut types: Vec<_> = match subscribed {
            Some(subscribed) => subscribed.0.iter().flat_map(|one| one.types()).cloned().collect(),
            None => rules.types.listed().cloned().collect(),
        };
        for reference in rules.filters.values().filter(|_| side == Side::Consumer) {
            match (reference, self.resolve(reference)) {
                (FilterRef::Remote(_, reported), _) => types.extend(reported.iter().cloned()),
                (_, Held::Local(filter)) => types.extend(filter.types()),
                _ => {}
            }
        }
        // A consumer whose filters name its types does not want everything, whatever its subscription says.
        let unfiltered = || self.filters_at(holder).is_ok_and(|gate| gate.filters_pass_all());
        if rules.types == TypeSet::Everything
            && subscribed.is_none()
            && (side == Side::Supplier || unfiltered())
        {
            types.push(EventType::wildcard());
        }
        Ok((
            side,
            types
                .into_iter()
                .map(|one| if one.is_wildcard() { EventType::wildcard() } else { one })
                .collect(),
        ))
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
        if !changes.is_empty() && self.common.habits.updates && !self.destroyed && !self.common.halted {
            self.tell_other_side(side, &changes);
        }
    }

    fn tell_other_side(&mut self, side: Side, changes: &[(EventType, bool)]) {
        let other = side.opposite();
        let admins =
            self.admin_ids.range((other, 0)..=(other, u32::MAX)).filter_map(|(_, uid)| self.admins.get(uid));
        for uid in admins.flat_map(|admin| admin.proxies.values()) {
            let listening =
                self.proxies.get_mut(uid).filter(|proxy| proxy.record.updates && proxy.record.peer.is_some());
            let Some(proxy) = listening else { continue };
            let untold = proxy.untold.get_or_insert_with(|| {
                self.common.emit(Effect::Update(*uid));
                BTreeMap::new()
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
