//! Admins: groups of proxies that share filters and QoS.

use std::collections::{BTreeMap, BTreeSet};

use super::ChannelState;
use super::offers::weight;
use crate::broker::engine::Report;
use crate::broker::engine::timers::Timer;
use crate::broker::types::{Error, Named, NewAdmin, Result, next_id, within};
use crate::model::{
    AdminId, AdminRecord, EventType, Moment, Now, ProxyId, ProxyRecord, QosName, Reason, Rules, Side,
    TypeSet, Uid,
};

const MAX_ADMINS: usize = 100_000;

#[derive(Debug)]
pub(super) struct Admin {
    pub record: AdminRecord,
    pub proxies: BTreeMap<ProxyId, Uid>,
    /// It comes back after a restart.
    pub stored: bool,
    /// Its part in the channel's set of offered or subscribed types.
    pub announced: BTreeSet<EventType>,
    pub empty_since: Moment,
    timer: Timer,
}

impl ChannelState {
    pub fn create_admin(&mut self, side: Side, request: NewAdmin, now: Now) -> Result<(Uid, AdminId)> {
        self.qos(self.record.uid)?;
        within("admins in a channel", self.admins.len(), MAX_ADMINS)?;
        self.check_name_is_free(Named::Admin, side, request.name.as_ref())?;
        let id = next_id("admin ids", &mut self.record.last_admin[side as usize])?;
        let uid = self.add_admin(side, id, request, now);
        self.confirm();
        if self.is_stored() {
            self.common.store(self.record.uid);
            self.restate_admin_stored(uid);
        }
        Ok((uid, id))
    }

    pub(super) fn add_default_admins(&mut self, now: Now) {
        for side in [Side::Consumer, Side::Supplier] {
            if self.find_admin(side, 0).is_none() {
                let operator = self.common.compatibility.default_operators[side as usize];
                self.add_admin(side, 0, NewAdmin { operator, ..NewAdmin::default() }, now);
            }
        }
    }

    fn add_admin(&mut self, side: Side, id: AdminId, request: NewAdmin, now: Now) -> Uid {
        let NewAdmin { operator, name, owner } = request;
        let types = if side == Side::Consumer { TypeSet::Everything } else { TypeSet::empty() };
        let (uid, rules) = (self.uids.next(now.utc), Rules::new(self.record.qos.clone(), types));
        self.insert_admin(
            AdminRecord { uid, side, id, name, owner, operator, last_proxy: 0, rules },
            false,
            now,
        );
        uid
    }

    pub(super) fn insert_admin(&mut self, record: AdminRecord, stored: bool, now: Now) {
        let uid = record.uid;
        self.admin_ids.insert((record.side, record.id), uid);
        self.listed_type_bytes += weight(record.rules.types.listed());
        self.list(Named::Admin, record.side, &record.name, &record.owner, Some(uid));
        let (proxies, announced, timer) = Default::default();
        self.admins.insert(uid, Admin { record, proxies, stored, announced, empty_since: now.moment, timer });
        self.watch_empty_admin(uid);
    }

    /// Destroys an admin with its proxies. A default admin is left as it is.
    pub fn destroy_admin(&mut self, uid: Uid, now: Now) -> Result<()> {
        if self.admin(uid)?.id != 0 {
            self.remove_admin(uid, Reason::AdminDestroyed, now);
        }
        Ok(())
    }

    pub(super) fn remove_admin(&mut self, uid: Uid, reason: Reason, now: Now) {
        for proxy in self.proxy_uids_of(uid) {
            self.remove_proxy(proxy, reason, now);
        }
        let Some(mut admin) = self.admins.remove(&uid) else { return };
        let AdminRecord { side, id, name, owner, rules, .. } = &admin.record;
        self.admin_ids.remove(&(*side, *id));
        self.listed_type_bytes -= weight(rules.types.listed());
        self.list(Named::Admin, *side, name, owner, None);
        self.release_filters(uid, rules, admin.stored);
        self.common.timers.clear(&mut admin.timer, uid);
        self.replace_announced(*side, &admin.announced, &BTreeSet::new());
        if admin.stored {
            self.common.store(uid);
        }
    }

    pub fn admin(&self, uid: Uid) -> Result<&AdminRecord> {
        self.admins.get(&uid).map(|admin| &admin.record).ok_or(Error::Gone)
    }

    pub fn find_admin(&self, side: Side, id: AdminId) -> Option<Uid> {
        self.admin_ids.get(&(side, id)).copied()
    }

    /// By rising id.
    pub fn admins(&self, side: Side) -> impl Iterator<Item = &AdminRecord> {
        self.admin_ids.range((side, 0)..=(side, AdminId::MAX)).filter_map(|(_, &uid)| self.admin(uid).ok())
    }

    /// Those of [`Self::admins`] that a CORBA client finds in lists.
    pub fn listed_admins(&self, side: Side) -> impl Iterator<Item = &AdminRecord> {
        let lists_all = self.common.compatibility.list_unused_default_admins;
        self.admins(side).filter(move |admin| lists_all || admin.id != 0 || admin.last_proxy != 0)
    }

    /// An admin's proxies of every kind, by rising id.
    pub fn proxies_of(&self, admin: Uid) -> Result<impl Iterator<Item = &ProxyRecord>> {
        let uids = self.admins.get(&admin).ok_or(Error::Gone)?.proxies.values();
        Ok(uids.filter_map(|&uid| self.proxy_record(uid).ok()))
    }

    pub fn find_proxy(&self, admin: Uid, id: ProxyId) -> Result<Option<&ProxyRecord>> {
        let uid = self.admins.get(&admin).ok_or(Error::Gone)?.proxies.get(&id);
        uid.map(|&uid| self.proxy_record(uid)).transpose()
    }

    /// Empty for anything but an admin.
    pub fn proxy_uids_of(&self, admin: Uid) -> Vec<Uid> {
        self.admins.get(&admin).map_or_else(Vec::new, |admin| admin.proxies.values().copied().collect())
    }

    /// Whether an admin lets its CORBA proxies be stored.
    pub(super) fn admin_is_persistent(&self, uid: Uid) -> bool {
        self.is_stored()
            && self.admin(uid).is_ok_and(|admin| admin.rules.qos.is_on(QosName::ConnectionReliability))
    }

    /// Sets the timer of an admin that the idle limit applies to, and returns its deadline.
    pub(super) fn watch_empty_admin(&mut self, uid: Uid) -> Option<Moment> {
        let admin =
            self.admins.get_mut(&uid).filter(|admin| admin.record.id != 0 && admin.proxies.is_empty())?;
        let deadline = admin.empty_since + self.common.compatibility.empty_admin_limit?;
        self.common.set_timer(&mut admin.timer, uid, Some(deadline));
        Some(deadline)
    }

    pub(super) fn handle_admin_timer(&mut self, uid: Uid, now: Now) {
        let Some(admin) = self.admins.get_mut(&uid) else { return };
        self.common.timers.clear(&mut admin.timer, uid);
        let (side, admin) = (admin.record.side, admin.record.id);
        if !self.common.halted && self.watch_empty_admin(uid).is_some_and(|deadline| deadline <= now.moment) {
            self.remove_admin(uid, Reason::AdminDestroyed, now);
            self.common.report(Report::EmptyAdminDestroyed { channel: self.record.id, side, admin });
        }
    }
}
