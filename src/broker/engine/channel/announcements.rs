//! Each admin's and proxy's part in the channel's offered and subscribed types.
//!
//! An object announces a type for as long as its own list, a subscription or a filter names it. A change is
//! counted in and out, so that its cost does not depend on what the object has already.

use std::collections::{BTreeMap, BTreeSet};

use super::ChannelState;
use super::offers::{MAX_TYPE_BYTES, weight};
use crate::broker::routing::{Filter, Held};
use crate::model::{EventType, FilterRef, Side, TypeSet, Uid};

/// What lies behind the set of types that one object announces.
#[derive(Debug, Default)]
pub(super) struct Mentions {
    /// How often each type is named beyond the first time.
    repeats: BTreeMap<EventType, u32>,
    /// It names the wildcard by wanting, or offering, everything.
    everything: bool,
    /// Its types did not fit, so it announces the wildcard alone, and counts nothing.
    too_many: bool,
}

/// Mentions of types that come and go.
#[derive(Default)]
pub(super) struct TypeChange {
    pub added: Vec<EventType>,
    pub removed: Vec<EventType>,
}

impl TypeChange {
    /// From one of an object's filters to another, or to none.
    pub fn between(before: &Held, after: &Held) -> Self {
        let (added, removed) = Filter::type_changes(before.local(), after.local());
        Self { added, removed }
    }
}

impl ChannelState {
    /// Counts an object's types afresh.
    pub(super) fn announce_all(&mut self, holder: Uid) {
        let added = self.mentioned_types(holder);
        let Some((side, announced, mentions)) = self.announcement_of(holder) else { return };
        *mentions = Mentions::default();
        let before = std::mem::take(announced);
        self.count_mentions(holder, side, TypeChange { added, removed: Vec::new() }, before);
    }

    /// Takes in a change that has been made to an object's list or filters, or to those of its admin.
    pub(super) fn announce(&mut self, holder: Uid, change: TypeChange) {
        match self.announcement_of(holder) {
            Some((_, _, Mentions { too_many: true, .. })) if change.removed.is_empty() => {}
            Some((_, _, Mentions { too_many: true, .. })) => self.announce_all(holder),
            Some((side, ..)) => self.count_mentions(holder, side, change, BTreeSet::new()),
            None => {}
        }
    }

    /// `gone` are types that the channel counts for the object, and that are no longer in its set.
    fn count_mentions(
        &mut self,
        holder: Uid,
        side: Side,
        mut change: TypeChange,
        mut gone: BTreeSet<EventType>,
    ) {
        let (everything, bytes) = (self.covers_everything(holder, side), self.announced_type_bytes);
        let Some((_, announced, mentions)) = self.announcement_of(holder) else { return };
        if std::mem::replace(&mut mentions.everything, everything) != everything {
            (if everything { &mut change.added } else { &mut change.removed }).push(EventType::wildcard());
        }
        let plain = |one: EventType| if one.is_wildcard() { EventType::wildcard() } else { one };
        let mut new = BTreeSet::new();
        for one in change.added.into_iter().map(plain) {
            if announced.insert(one.clone()) {
                new.insert(one);
            } else {
                *mentions.repeats.entry(one).or_default() += 1;
            }
        }
        for one in change.removed.into_iter().map(plain) {
            match mentions.repeats.get_mut(&one) {
                Some(repeats @ 2..) => *repeats -= 1,
                Some(_) => drop(mentions.repeats.remove(&one)),
                None => gone.extend(announced.take(&one)),
            }
        }
        // Announcements restrict nothing, so the wildcard can stand for any.
        if !new.is_empty() && bytes + weight(&new) - weight(&gone) > MAX_TYPE_BYTES {
            *mentions = Mentions { too_many: true, ..Mentions::default() };
            let all = std::mem::replace(announced, [EventType::wildcard()].into());
            gone.extend(all.into_iter().filter(|one| !new.contains(one)));
            new = announced.clone();
        }
        self.replace_announced(side, &gone, &new);
    }

    fn announcement_of(&mut self, holder: Uid) -> Option<(Side, &mut BTreeSet<EventType>, &mut Mentions)> {
        let (side, announced) = match (self.proxies.get_mut(&holder), self.admins.get_mut(&holder)) {
            (Some(proxy), _) => (proxy.side(), &mut proxy.announced),
            (_, Some(admin)) => (admin.record.side, &mut admin.announced),
            _ => return None,
        };
        Some((side, announced, &mut self.selections.entry(holder).or_default().mentions))
    }

    /// A consumer whose filters name its types does not want everything, whatever its subscription says.
    fn covers_everything(&self, holder: Uid, side: Side) -> bool {
        let unfiltered = || self.filters_at(holder).is_ok_and(|selector| selector.filters_pass_all());
        self.rules(holder).is_ok_and(|rules| rules.types == TypeSet::Everything)
            && !self.proxy(holder).is_ok_and(|proxy| proxy.consumer.subscriptions.is_some())
            && (side == Side::Supplier || unfiltered())
    }

    fn mentioned_types(&self, holder: Uid) -> Vec<EventType> {
        let Ok(rules) = self.rules(holder) else { return Vec::new() };
        let mut types: Vec<_> =
            match self.proxy(holder).ok().and_then(|proxy| proxy.consumer.subscriptions.as_ref()) {
                Some(subscribed) => subscribed.0.iter().flat_map(|one| one.types()).cloned().collect(),
                None => rules.types.listed().cloned().collect(),
            };
        for reference in rules.filters.values().filter(|_| self.is_on_consumer_side(holder)) {
            match reference {
                FilterRef::Remote(_, reported) => types.extend(reported.iter().cloned()),
                FilterRef::Local(_) => {
                    types.extend(TypeChange::between(&Held::Destroyed, &self.resolve(reference)).added)
                }
            }
        }
        types
    }

    pub(super) fn is_on_consumer_side(&self, holder: Uid) -> bool {
        let side = self.proxy(holder).map(|proxy| proxy.side());
        side.or_else(|_| self.admin(holder).map(|admin| admin.side)) == Ok(Side::Consumer)
    }
}
