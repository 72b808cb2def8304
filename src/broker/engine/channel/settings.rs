//! QoS on a live channel, admin or proxy, and what follows from it for storage.

use super::ChannelState;
use crate::broker::routing::check_start;
use crate::broker::types::{Error, Result};
use crate::model::{
    Level, LifeCycle, Now, Position, Qos, QosContext, QosErrors, QosName, QosRange, Rules, Setting, Side, Uid,
};

impl ChannelState {
    /// The values in force on the channel, an admin or a proxy. The channel's include its admin properties.
    pub fn qos(&self, object: Uid) -> Result<&Qos> {
        match self.level_of(object)? {
            Level::Channel => Ok(&self.record.qos),
            _ => Ok(&self.rules(object)?.qos),
        }
    }

    /// The QoS, filters and types of an admin or a proxy.
    pub fn rules(&self, holder: Uid) -> Result<&Rules> {
        self.proxy_record(holder).map(|proxy| &proxy.rules).or_else(|_| Ok(&self.admin(holder)?.rules))
    }

    /// Changes the rules of an admin or a proxy, and has them stored.
    pub(super) fn edit_rules<T>(
        &mut self,
        holder: Uid,
        edit: impl FnOnce(&mut Rules) -> Result<T>,
    ) -> Result<T> {
        let (rules, stored) = match (self.proxies.get_mut(&holder), self.admins.get_mut(&holder)) {
            (Some(proxy), _) => (&mut proxy.record.rules, proxy.stored),
            (_, Some(admin)) => (&mut admin.record.rules, admin.stored),
            _ => return Err(Error::Gone),
        };
        let result = edit(rules)?;
        if stored {
            self.common.store(holder);
        }
        Ok(result)
    }

    pub fn level_of(&self, object: Uid) -> Result<Level> {
        match object {
            _ if self.proxies.contains_key(&object) => Ok(Level::Proxy),
            _ if self.admins.contains_key(&object) => Ok(Level::Admin),
            _ if self.exists(object) => Ok(Level::Channel),
            _ => Err(Error::Gone),
        }
    }

    pub(super) fn qos_context(&self, level: Level) -> QosContext {
        let has_children = self.admins.len() > 2 || !self.proxies.is_empty() || !self.common.log.is_empty();
        let frozen = level == Level::Channel && (has_children || !self.unsynced.is_empty());
        QosContext {
            level,
            frozen,
            keep_unknown: self.common.compatibility.keep_unknown_qos,
            cannot_store: self.cannot_store,
        }
    }

    /// For a service without a store that lasts: the channel may not become Persistent.
    pub fn forbid_storing(&mut self) {
        self.cannot_store = true;
    }

    /// Merges the settings in, all or none. They take effect at once; children that exist keep their values.
    pub fn set_qos(&mut self, object: Uid, settings: &[Setting], now: Now) -> Result<()> {
        let level = self.level_of(object)?;
        let merged = self.qos(object)?.merged(settings, self.qos_context(level)).map_err(Error::Qos)?;
        let channel = if level == Level::Channel { &merged } else { &self.record.qos };
        check_start(settings, &merged, channel).map_err(Error::Qos)?;
        self.may_block |= merged.is_on(QosName::BlockingPolicy);
        self.common.made_room();
        if level == Level::Channel {
            return self.replace_channel_qos(merged, now).map_err(Error::Qos);
        }
        self.edit_rules(object, |rules| {
            rules.qos = merged;
            Ok(())
        })?;
        match level {
            Level::Admin => self.restate_admin_stored(object),
            _ => self.restate_proxy_stored(object),
        }
        if let Some(proxy) = self.proxies.get_mut(&object) {
            // The size of the batch that a session waits for may have changed.
            proxy.wake_all(&mut self.common);
            proxy.review(&mut self.common, now.moment);
        }
        Ok(())
    }

    /// Like [`Self::set_qos`], and then sets the same on each admin and proxy below the object.
    pub fn set_qos_recursively(&mut self, object: Uid, settings: &[Setting], now: Now) -> Result<()> {
        self.set_qos(object, settings, now)?;
        let whole_channel = object == self.record.uid;
        let admins: Vec<_> = self.admin_ids.values().copied().filter(|_| whole_channel).collect();
        for &admin in admins.iter().chain([&object]) {
            for child in self.proxy_uids_of(admin).into_iter().chain([admin]).filter(|&child| child != object)
            {
                self.inherit_qos(child, object, settings, now)?;
            }
        }
        Ok(())
    }

    /// Gives a child the named values as if it had been created under them.
    fn inherit_qos(&mut self, child: Uid, ancestor: Uid, settings: &[Setting], now: Now) -> Result<()> {
        let source = self.qos(ancestor)?.clone();
        self.edit_rules(child, |rules| {
            for property in settings.iter().filter_map(|setting| QosName::named(&setting.name)) {
                rules.qos.inherit(property, &source);
            }
            Ok(())
        })?;
        self.set_qos(child, &[], now)
    }

    /// Checks the settings, and gives the ranges of the other properties that could be set with them.
    pub fn validate_qos(&self, object: Uid, settings: &[Setting]) -> Result<Vec<(QosName, QosRange)>> {
        self.qos(object)?.validate(settings, self.qos_context(self.level_of(object)?)).map_err(Error::Qos)
    }

    /// The same, for the header of an event that passes this proxy.
    pub fn validate_event_qos(&self, proxy: Uid, settings: &[Setting]) -> Result<Vec<(QosName, QosRange)>> {
        self.qos(proxy)?.validate(settings, self.qos_context(Level::Event)).map_err(Error::Qos)
    }

    pub fn set_admin_properties(&mut self, settings: &[Setting], now: Now) -> Result<()> {
        let merged = self.qos(self.record.uid)?.merged(settings, self.qos_context(Level::Limits));
        merged.and_then(|merged| self.replace_channel_qos(merged, now)).map_err(Error::AdminProperties)?;
        self.common.made_room();
        Ok(())
    }

    fn replace_channel_qos(&mut self, qos: Qos, now: Now) -> Result<(), QosErrors> {
        self.follow_past(&qos, now)?;
        self.confirm();
        self.common.dead_letters.follow(&qos);
        for side in [Side::Consumer, Side::Supplier] {
            if let Some(admin) = self.find_admin(side, 0).and_then(|uid| self.admins.get_mut(&uid)) {
                admin.record.rules.qos.follow(&qos);
            }
        }
        self.record.qos = qos;
        self.restate_stored();
        Ok(())
    }

    /// Names the channel. It must have no name yet.
    pub fn set_name(&mut self, name: &str) -> Result<()> {
        self.level_of(self.record.uid)?;
        self.record.name = Some(name.into());
        self.restate_stored();
        Ok(())
    }

    /// The positions that may still have an event.
    pub fn held_positions(&self) -> std::ops::Range<Position> {
        self.common.log.oldest_held().map_or(0..0, |oldest| oldest..self.common.log.head())
    }

    /// Has the channel and its default admins stored, or forgotten, as its reliability now says.
    pub(super) fn restate_stored(&mut self) {
        if self.is_stored() || self.journal.channel_is_stored {
            self.common.store(self.record.uid);
        }
        for admin in
            [Side::Consumer, Side::Supplier].map(|side| self.find_admin(side, 0)).into_iter().flatten()
        {
            self.restate_admin_stored(admin);
            if self.is_stored() {
                self.common.store(admin);
            }
        }
    }

    /// Default admins are stored with their channel, since durable native clients live under them.
    pub(super) fn restate_admin_stored(&mut self, uid: Uid) {
        let is_default = self.admin(uid).is_ok_and(|admin| admin.id == 0);
        let stored = self.admin_is_persistent(uid) || (is_default && self.is_stored());
        let Some(admin) = self.admins.get_mut(&uid) else { return };
        if std::mem::replace(&mut admin.stored, stored) != stored {
            self.common.store(uid);
            self.restate_filters_stored(uid);
        }
        for proxy in self.proxy_uids_of(uid) {
            self.restate_proxy_stored(proxy);
        }
    }

    pub(super) fn should_store(&self, uid: Uid) -> bool {
        self.proxy(uid).is_ok_and(|proxy| match &proxy.record.client {
            // A publisher that may return must find its marks, or its retries would be duplicates.
            Some(client) => {
                let may_return = proxy.side() == Side::Supplier && client.linger.nonzero().is_some();
                self.is_stored() && (client.life_cycle == LifeCycle::ExplicitDestroy || may_return)
            }
            None => proxy.is_persistent() && self.admin_is_persistent(proxy.admin),
        })
    }

    pub(super) fn restate_proxy_stored(&mut self, uid: Uid) {
        let stored = self.should_store(uid);
        let Some(proxy) = self.proxies.get_mut(&uid) else { return };
        if std::mem::replace(&mut proxy.stored, stored) == stored {
            return;
        }
        self.common.store(uid);
        // Stored events may still name it from an earlier time when it was stored.
        match proxy.side() {
            Side::Consumer => self.journal.urgent_progress.insert(uid),
            Side::Supplier => self.common.dirty.marks.insert(uid),
        };
        self.restate_filters_stored(uid);
    }
}
