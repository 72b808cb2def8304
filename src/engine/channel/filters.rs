//! The filters that admins and proxies hold, and the routes that follow from them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::ChannelState;
use super::offers::check_type_count;
use crate::engine::{Error, Filter, Gate, Held, Result, Route, Subscriptions, next_id, within};
use crate::model::{EventType, FilterRef, Operator, Rules, Side, TypeSet, Uid};

const MAX_FILTERS_HELD: usize = 10_000;

/// The channel's view of a local filter that some of its objects hold.
#[derive(Debug, Default)]
pub(super) struct HeldFilter {
    /// `None` once it is destroyed.
    pub filter: Option<Arc<Filter>>,
    pub holders: BTreeSet<Uid>,
}

/// The two mapping filters of a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mapping {
    Priority,
    Lifetime,
}

impl ChannelState {
    /// Returns the id by which the holder knows the filter.
    pub fn add_filter(&mut self, holder: Uid, filter: Held) -> Result<u32> {
        self.edit_filters(holder, Some(filter), |rules, reference| {
            within("filters on one object", rules.filters.len(), MAX_FILTERS_HELD)?;
            let id = next_id("filter ids", &mut rules.last_filter)?;
            rules.filters.insert(id, reference.ok_or(Error::Gone)?);
            Ok(id)
        })
    }

    pub fn remove_filter(&mut self, holder: Uid, id: u32) -> Result<()> {
        self.edit_filters(holder, None, |rules, _| {
            rules.filters.remove(&id).map(drop).ok_or(Error::FilterNotFound)
        })
    }

    pub fn remove_all_filters(&mut self, holder: Uid) -> Result<()> {
        self.edit_filters(holder, None, |rules, _| {
            rules.filters.clear();
            Ok(())
        })
    }

    /// `None` clears it.
    pub fn set_mapping_filter(&mut self, holder: Uid, which: Mapping, filter: Option<Held>) -> Result<()> {
        self.edit_filters(holder, filter, |rules, reference| {
            *(if which == Mapping::Priority {
                &mut rules.priority_filter
            } else {
                &mut rules.lifetime_filter
            }) = reference;
            Ok(())
        })
    }

    /// Notes what a remote filter reports of its event types. They inform suppliers and restrict nothing.
    pub fn remote_filter_types(
        &mut self,
        holder: Uid,
        id: u32,
        added: &[EventType],
        removed: &[EventType],
    ) -> Result<()> {
        self.edit_filters(holder, None, |rules, _| {
            let Some(FilterRef::Remote(_, types)) = rules.filters.get_mut(&id) else {
                return Err(Error::Gone);
            };
            check_type_count(types.len() + added.len())?;
            for gone in removed {
                types.remove(gone);
            }
            types.extend(added.iter().cloned());
            Ok(())
        })
    }

    fn edit_filters<T>(
        &mut self,
        holder: Uid,
        new: Option<Held>,
        edit: impl FnOnce(&mut Rules, Option<FilterRef>) -> Result<T>,
    ) -> Result<T> {
        let before: BTreeSet<_> = self.rules(holder)?.local_filters().collect();
        let (reference, local) = match new {
            Some(Held::Local(filter)) => (Some(FilterRef::Local(filter.header.uid)), Some(filter)),
            Some(Held::Remote(peer)) => (Some(FilterRef::Remote(peer, BTreeSet::new())), None),
            Some(Held::Destroyed) | None => (None, None),
        };
        let result = self.edit_rules(holder, |rules| edit(rules, reference))?;
        let after: BTreeSet<_> = self.rules(holder)?.local_filters().collect();
        for &gone in before.difference(&after) {
            self.release_filter(holder, gone, self.holder_is_stored(holder));
        }
        if let Some(filter) = local {
            let uid = filter.header.uid;
            let held = self.filters.entry(uid).or_default();
            held.filter.get_or_insert(filter);
            held.holders.insert(holder);
            if self.holder_is_stored(holder) {
                self.common.store(uid);
            }
        }
        self.rules_changed(holder);
        Ok(result)
    }

    /// Takes in a filter's new revision, or with `None` its end. Returns whether anything here holds it.
    pub fn filter_changed(&mut self, uid: Uid, filter: Option<Arc<Filter>>) -> bool {
        let Some(held) = self.filters.get_mut(&uid) else { return false };
        held.filter = filter;
        for holder in held.holders.clone() {
            if self.holder_is_stored(holder) {
                self.common.store(uid);
            }
            self.rules_changed(holder);
        }
        true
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

    /// Brings routes and announced types into line with an admin's or a proxy's filters and subscriptions.
    pub(super) fn rules_changed(&mut self, holder: Uid) {
        for object in self.proxy_uids_of(holder).into_iter().chain([holder]) {
            self.reroute(object);
            self.announce(object);
        }
    }

    pub(super) fn reroute(&mut self, proxy: Uid) {
        if self.proxy_record(proxy).is_ok_and(|record| record.connected) {
            self.stale_routes.insert(proxy);
            self.common.effects.reroute = true;
        }
    }

    /// The proxies whose [`Self::route`] has changed since this was last asked.
    pub fn take_stale_routes(&mut self) -> Vec<Uid> {
        std::mem::take(&mut self.stale_routes).into_iter().collect()
    }

    pub fn route(&self, uid: Uid) -> Route {
        let side = self.proxy(uid).map(|proxy| proxy.side());
        (uid, side.ok().zip(self.gate(uid).ok().map(Arc::new)))
    }

    #[cfg(test)]
    pub fn take_routes(&mut self) -> Vec<Route> {
        self.take_stale_routes().into_iter().map(|uid| self.route(uid)).collect()
    }

    /// All that an event must pass at this proxy, as it stands now.
    pub fn gate(&self, uid: Uid) -> Result<Gate> {
        let proxy = self.proxy(uid)?;
        let subscriptions = match &proxy.record.rules.types {
            _ if proxy.side() == Side::Supplier => None,
            _ if proxy.record.kind.is_native() => proxy.consumer.subscriptions.clone(),
            TypeSet::Everything => None,
            TypeSet::Only(types) => Some(Subscriptions::of_types(types.iter())),
        };
        Ok(Gate { subscriptions, ..self.filters_at(uid)? })
    }

    /// The gate without its subscriptions.
    pub(super) fn filters_at(&self, uid: Uid) -> Result<Gate> {
        let proxy = self.proxy(uid)?;
        let (admin, own) = (self.admin(proxy.admin)?, &proxy.record.rules);
        let all = |rules: &Rules| rules.filters.values().map(|one| self.resolve(one)).collect::<Vec<_>>();
        let mapping = |pick: fn(&Rules) -> &Option<FilterRef>| {
            pick(&admin.rules).as_ref().or(pick(own).as_ref()).map(|one| self.resolve(one))
        };
        let lone = admin.rules.filters.is_empty() || own.filters.is_empty();
        Ok(Gate {
            subscriptions: None,
            admin_filters: all(&admin.rules),
            operator: if lone && self.common.habits.ignore_unfiltered_under_or {
                Operator::And
            } else {
                admin.operator
            },
            own_filters: all(own),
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
