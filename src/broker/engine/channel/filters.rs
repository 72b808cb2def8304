//! The filters that admins and proxies hold, and the routes that follow from them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::ChannelState;
use super::announcements::{Mentions, TypeChange};
use super::offers::check_type_count;
use crate::broker::routing::{Filter, Held, HeldFilters, Route, Selector, Subscriptions};
use crate::broker::types::{Error, Mapping, Result, next_id, within};
use crate::model::{EventType, FilterRef, Operator, Rules, Side, TypeSet, Uid};

const MAX_FILTERS_HELD: usize = 10_000;

/// The channel's view of a local filter that some of its objects hold.
#[derive(Debug, Default)]
pub(super) struct HeldFilter {
    /// `None` once it is destroyed.
    pub filter: Option<Arc<Filter>>,
    pub holders: BTreeSet<Uid>,
}

/// An admin's or a proxy's filters and subscriptions in the form that selectors share. It follows each small change
/// of the object's [`Rules`], so that none costs a pass over them.
#[derive(Debug, Default)]
pub(super) struct Selection {
    filters: HeldFilters,
    /// Each local filter's uid, with its ids among `filters`.
    ids: BTreeSet<(Uid, u32)>,
    /// Of a CORBA consumer that lists its types.
    subscriptions: Option<Subscriptions>,
    pub mentions: Mentions,
}

impl Selection {
    fn ids_of(&self, filter: Uid) -> impl Iterator<Item = u32> {
        self.ids.range((filter, 0)..=(filter, u32::MAX)).map(|&(_, id)| id)
    }
}

impl ChannelState {
    /// Returns the id by which the holder knows the filter.
    pub fn add_filter(&mut self, holder: Uid, filter: Held) -> Result<u32> {
        let reference = reference_to(&filter).ok_or(Error::Gone)?;
        let id = self.edit_rules(holder, |rules| {
            within("filters on one object", rules.filters.len(), MAX_FILTERS_HELD)?;
            let id = next_id("filter ids", &mut rules.last_filter)?;
            rules.filters.insert(id, reference.clone());
            Ok(id)
        })?;
        self.take_up_filter(holder, filter);
        let change = TypeChange::between(&Held::Destroyed, &self.select_filter(holder, id, &reference));
        self.filters_changed(holder, change);
        Ok(id)
    }

    pub fn remove_filter(&mut self, holder: Uid, id: u32) -> Result<()> {
        self.rules(holder)?.filters.get(&id).ok_or(Error::FilterNotFound)?;
        self.remove_filters(holder, vec![id])
    }

    pub fn remove_all_filters(&mut self, holder: Uid) -> Result<()> {
        self.remove_filters(holder, self.rules(holder)?.filters.keys().copied().collect())
    }

    fn remove_filters(&mut self, holder: Uid, ids: Vec<u32>) -> Result<()> {
        let mut change = TypeChange::default();
        for id in ids {
            let reference =
                self.edit_rules(holder, |rules| rules.filters.remove(&id).ok_or(Error::FilterNotFound))?;
            let selection = self.selections.entry(holder).or_default();
            let held = selection.filters.remove(&id).unwrap_or(Held::Destroyed);
            match reference {
                FilterRef::Remote(_, reported) => change.removed.extend(reported),
                FilterRef::Local(uid) => {
                    selection.ids.remove(&(uid, id));
                    change.removed.append(&mut TypeChange::between(&held, &Held::Destroyed).removed);
                    self.release_if_unused(holder, uid);
                }
            }
        }
        self.filters_changed(holder, change);
        Ok(())
    }

    /// `None` clears it.
    pub fn set_mapping_filter(&mut self, holder: Uid, which: Mapping, filter: Option<Held>) -> Result<()> {
        let old = self.edit_rules(holder, |rules| {
            let place = if which == Mapping::Priority {
                &mut rules.priority_filter
            } else {
                &mut rules.lifetime_filter
            };
            Ok(std::mem::replace(place, filter.as_ref().and_then(reference_to)))
        })?;
        filter.into_iter().for_each(|filter| self.take_up_filter(holder, filter));
        if let Some(FilterRef::Local(uid)) = old {
            self.release_if_unused(holder, uid);
        }
        self.filters_changed(holder, TypeChange::default());
        Ok(())
    }

    /// Notes what a remote filter reports of its event types. They inform suppliers and restrict nothing.
    pub fn remote_filter_types(
        &mut self,
        holder: Uid,
        id: u32,
        added: &[EventType],
        removed: &[EventType],
    ) -> Result<()> {
        let change = self.edit_rules(holder, |rules| {
            let Some(FilterRef::Remote(_, types)) = rules.filters.get_mut(&id) else {
                return Err(Error::Gone);
            };
            check_type_count(types.len() + added.len())?;
            let removed = removed.iter().filter_map(|gone| types.take(gone)).collect();
            let added = added.iter().filter(|&new| types.insert(new.clone())).cloned().collect();
            Ok(TypeChange { added, removed })
        })?;
        if self.is_on_consumer_side(holder) {
            self.announce(holder, change);
        }
        Ok(())
    }

    /// Takes in a filter's new revision, or with `None` its end. Returns whether anything here holds it.
    pub fn filter_changed(&mut self, uid: Uid, filter: Option<Arc<Filter>>) -> bool {
        let Some(held) = self.filters.get_mut(&uid) else { return false };
        let old = std::mem::replace(&mut held.filter, filter);
        let (added, removed) = Filter::type_changes(old.as_deref(), held.filter.as_deref());
        for holder in held.holders.clone() {
            if self.holder_is_stored(holder) {
                self.common.store(uid);
            }
            let mut change = TypeChange::default();
            for id in Vec::from_iter(self.selections.get(&holder).into_iter().flat_map(|one| one.ids_of(uid)))
            {
                self.select_filter(holder, id, &FilterRef::Local(uid));
                change.added.extend_from_slice(&added);
                change.removed.extend_from_slice(&removed);
            }
            self.filters_changed(holder, change);
        }
        true
    }

    fn take_up_filter(&mut self, holder: Uid, filter: Held) {
        let Held::Local(filter) = filter else { return };
        let uid = filter.header.uid;
        let held = self.filters.entry(uid).or_default();
        held.filter.get_or_insert(filter);
        held.holders.insert(holder);
        if self.holder_is_stored(holder) {
            self.common.store(uid);
        }
    }

    /// An object may hold one filter several times.
    fn release_if_unused(&mut self, holder: Uid, filter: Uid) {
        let maps = |rules: &Rules| {
            [&rules.priority_filter, &rules.lifetime_filter].contains(&&Some(FilterRef::Local(filter)))
        };
        let selects = self.selections.get(&holder).is_some_and(|one| one.ids_of(filter).next().is_some());
        if !selects && !self.rules(holder).is_ok_and(maps) {
            self.release_filter(holder, filter, self.holder_is_stored(holder));
        }
    }

    /// Puts a filter's present revision in its holder's selection, and returns it.
    fn select_filter(&mut self, holder: Uid, id: u32, reference: &FilterRef) -> Held {
        let held = self.resolve(reference);
        let selection = self.selections.entry(holder).or_default();
        selection.filters.insert(id, held.clone());
        if let FilterRef::Local(uid) = *reference {
            selection.ids.insert((uid, id));
        }
        held
    }

    /// Follows a change that has been made to an object's list of types.
    pub(super) fn select_types(&mut self, holder: Uid, added: &[EventType], removed: &[EventType]) {
        let Some(proxy) = self.proxies.get(&holder) else { return };
        if proxy.side() == Side::Supplier || !proxy.record.kind.is_corba() {
            return;
        }
        let subscriptions = &mut self.selections.entry(holder).or_default().subscriptions;
        if proxy.record.rules.types == TypeSet::Everything {
            *subscriptions = None;
            return;
        }
        let subscriptions = subscriptions.get_or_insert_default();
        removed.iter().for_each(|one| subscriptions.remove_type(one));
        added.iter().for_each(|one| subscriptions.add_type(one));
    }

    /// Brings routes and announced types into line with a change to an admin's or a proxy's filters.
    fn filters_changed(&mut self, holder: Uid, change: TypeChange) {
        let change = if self.is_on_consumer_side(holder) { change } else { TypeChange::default() };
        self.announce(holder, change);
        self.common.effects.reroute |= self.log_filter_holder() == Some(holder);
        self.reroute_from(holder);
    }

    pub fn holds_filter(&self, uid: Uid) -> bool {
        self.filters.contains_key(&uid)
    }

    pub fn held_filters(&self) -> impl Iterator<Item = &Arc<Filter>> {
        self.filters.values().filter_map(|held| held.filter.as_ref())
    }

    pub(super) fn holder_is_stored(&self, holder: Uid) -> bool {
        self.proxy(holder).is_ok_and(|proxy| proxy.stored)
            || self.admins.get(&holder).is_some_and(|admin| admin.stored)
    }

    /// For a holder that has just been removed.
    pub(super) fn release_filters(&mut self, holder: Uid, rules: &Rules, stored: bool) {
        for filter in rules.local_filters() {
            self.release_filter(holder, filter, stored);
        }
        self.selections.remove(&holder);
        self.review_listening(holder);
    }

    fn release_filter(&mut self, holder: Uid, uid: Uid, stored: bool) {
        let Some(held) = self.filters.get_mut(&uid) else { return };
        held.holders.remove(&holder);
        if held.holders.is_empty() {
            self.filters.remove(&uid);
        }
        if stored {
            self.common.store(uid);
        }
    }

    /// A filter is stored for as long as a stored object holds it.
    pub(super) fn restate_filters_stored(&mut self, holder: Uid) {
        let held: Vec<_> = self.rules(holder).into_iter().flat_map(Rules::local_filters).collect();
        self.common.dirty.objects.extend(held);
    }

    /// Takes in all of an admin's or a proxy's filters and subscriptions afresh.
    pub(super) fn rules_changed(&mut self, holder: Uid) {
        let Ok(rules) = self.rules(holder) else { return };
        let (filters, types) = (rules.filters.clone(), Vec::from_iter(rules.types.listed().cloned()));
        self.selections.remove(&holder);
        filters.iter().for_each(|(&id, reference)| drop(self.select_filter(holder, id, reference)));
        self.select_types(holder, &types, &[]);
        self.announce_all(holder);
        self.reroute_from(holder);
    }

    /// An admin's filters also decide whether its proxies want everything.
    fn reroute_from(&mut self, holder: Uid) {
        self.reroute(holder);
        for proxy in self.proxy_uids_of(holder) {
            self.reroute(proxy);
            self.announce(proxy, TypeChange::default());
        }
    }

    /// To be called when a proxy connects, and when its selector changes.
    pub(super) fn reroute(&mut self, proxy: Uid) {
        if self.proxy_record(proxy).is_ok_and(|record| record.connected) {
            self.stale_routes.insert(proxy);
            if let Some(catch_up) =
                self.proxies.get_mut(&proxy).and_then(|proxy| proxy.consumer.catch_up.as_mut())
            {
                catch_up.is_stale = true;
            }
            self.common.effects.reroute = true;
            self.review_listening(proxy);
        }
    }

    /// The proxies whose [`Self::route`] has changed since this was last asked.
    pub fn take_stale_routes(&mut self) -> Vec<Uid> {
        std::mem::take(&mut self.stale_routes).into_iter().collect()
    }

    pub fn route(&self, uid: Uid) -> Route {
        let side = self.proxy(uid).map(|proxy| proxy.side());
        (uid, side.ok().zip(self.selector(uid).ok().map(Arc::new)))
    }

    #[cfg(test)]
    pub fn take_routes(&mut self) -> Vec<Route> {
        self.take_stale_routes().into_iter().map(|uid| self.route(uid)).collect()
    }

    /// All that an event must pass at this proxy, as it stands now.
    pub fn selector(&self, uid: Uid) -> Result<Selector> {
        let proxy = self.proxy(uid)?;
        let subscriptions = match proxy.record.kind.is_corba() {
            false => proxy.consumer.subscriptions.clone(),
            true => self.selections.get(&uid).and_then(|selection| selection.subscriptions.clone()),
        };
        Ok(Selector { subscriptions, ..self.filters_at(uid)? })
    }

    /// The selector without its subscriptions.
    pub(super) fn filters_at(&self, uid: Uid) -> Result<Selector> {
        let proxy = self.proxy(uid)?;
        let (admin, own) = (self.admin(proxy.admin)?, &proxy.record.rules);
        let all = |holder| self.selections.get(&holder).map(|one| one.filters.clone()).unwrap_or_default();
        let mapping = |pick: fn(&Rules) -> &Option<FilterRef>| {
            let held = pick(&admin.rules).as_ref().or(pick(own).as_ref());
            held.filter(|_| admin.side == Side::Consumer).map(|one| self.resolve(one))
        };
        let lone = admin.rules.filters.is_empty() || own.filters.is_empty();
        Ok(Selector {
            subscriptions: None,
            admin_filters: all(proxy.admin),
            operator: if lone && self.common.compatibility.ignore_unfiltered_under_or {
                Operator::And
            } else {
                admin.operator
            },
            own_filters: all(uid),
            priority_filter: mapping(|rules| &rules.priority_filter),
            lifetime_filter: mapping(|rules| &rules.lifetime_filter),
        })
    }

    pub(super) fn resolve(&self, reference: &FilterRef) -> Held {
        match reference {
            FilterRef::Remote(peer, _) => Held::Remote(peer.clone()),
            FilterRef::Local(uid) => self
                .filters
                .get(uid)
                .and_then(|held| held.filter.clone())
                .map_or(Held::Destroyed, Held::Local),
        }
    }
}

fn reference_to(filter: &Held) -> Option<FilterRef> {
    match filter {
        Held::Local(filter) => Some(FilterRef::Local(filter.header.uid)),
        Held::Remote(peer) => Some(FilterRef::Remote(peer.clone(), BTreeSet::new())),
        Held::Destroyed => None,
    }
}
