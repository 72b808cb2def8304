//! Looking at a channel: its admins and proxies, their QoS and queues, and its dead letters.

use super::engine::ChannelState;
use super::routing::Selector;
use super::{Channel, ChannelStatus, LoggedEvent, Named, ProxyStatus, QueuedEvent, Result};
use crate::model::{
    AdminId, AdminRecord, ChannelRecord, DeadLetter, Level, Now, Position, ProxyId, ProxyRecord, Qos,
    QosName, QosRange, Rules, Setting, Side, Uid,
};

/// A channel as it is at one moment. An admin or a proxy that is not there gives [`super::Error::Gone`].
#[derive(Clone, Copy)]
pub(crate) struct Inspection<'a> {
    state: &'a ChannelState,
    pub now: Now,
}

impl Channel {
    /// The channel stands still while `look` runs, so keep it short: no I/O, and no filter.
    pub fn inspect<T>(&self, look: impl FnOnce(Inspection<'_>) -> T) -> T {
        self.read(|state, now| look(Inspection { state, now }))
    }

    pub fn status(&self) -> ChannelStatus {
        self.read(ChannelState::status)
    }

    pub fn keeps_history(&self) -> bool {
        self.read(|state, _| state.record().qos.keeps_history())
    }

    pub fn proxy_status(&self, proxy: Uid) -> Result<ProxyStatus> {
        self.read(|state, now| state.proxy_status(proxy, now))
    }

    /// The proxy that has this name, or the client that has this id.
    pub fn find_client(&self, side: Side, name: &str) -> Option<Uid> {
        self.read(|state, _| state.find_named(Named::Proxy, side, name))
    }
}

impl<'a> Inspection<'a> {
    pub fn channel(self) -> &'a ChannelRecord {
        self.state.record()
    }

    pub fn status(self) -> ChannelStatus {
        self.state.status(self.now)
    }

    /// Whether the channel comes back after a restart.
    pub fn is_stored(self) -> bool {
        self.state.is_stored()
    }

    /// Whether an object is the channel, an admin or a proxy.
    pub fn level_of(self, object: Uid) -> Result<Level> {
        self.state.level_of(object)
    }

    pub fn find_named(self, kind: Named, side: Side, name: &str) -> Option<Uid> {
        self.state.find_named(kind, side, name)
    }

    pub fn admin(self, admin: Uid) -> Result<&'a AdminRecord> {
        self.state.admin(admin)
    }

    pub fn find_admin(self, side: Side, id: AdminId) -> Option<Uid> {
        self.state.find_admin(side, id)
    }

    pub fn admins(self, side: Side) -> impl Iterator<Item = &'a AdminRecord> {
        self.state.admins(side)
    }

    /// Those that CORBA clients are shown.
    pub fn listed_admins(self, side: Side) -> impl Iterator<Item = &'a AdminRecord> {
        self.state.listed_admins(side)
    }

    pub fn proxy(self, proxy: Uid) -> Result<&'a ProxyRecord> {
        self.state.proxy_record(proxy)
    }

    pub fn proxy_status(self, proxy: Uid) -> Result<ProxyStatus> {
        self.state.proxy_status(proxy, self.now)
    }

    pub fn find_proxy(self, admin: Uid, id: ProxyId) -> Result<Option<&'a ProxyRecord>> {
        self.state.find_proxy(admin, id)
    }

    pub fn proxies_of(self, admin: Uid) -> Result<impl Iterator<Item = &'a ProxyRecord>> {
        self.state.proxies_of(admin)
    }

    pub fn all_proxies(self) -> Vec<Uid> {
        self.state.all_proxy_uids()
    }

    pub fn qos(self, object: Uid) -> Result<&'a Qos> {
        self.state.qos(object)
    }

    /// Checks settings for an object, and gives the ranges of the other properties that it would take.
    pub fn validate_qos(self, object: Uid, settings: &[Setting]) -> Result<Vec<(QosName, QosRange)>> {
        self.state.validate_qos(object, settings)
    }

    /// The same for the header of an event that is to pass a proxy.
    pub fn validate_event_qos(self, proxy: Uid, settings: &[Setting]) -> Result<Vec<(QosName, QosRange)>> {
        self.state.validate_event_qos(proxy, settings)
    }

    /// The filters, types and QoS of an admin or a proxy.
    pub fn rules(self, holder: Uid) -> Result<&'a Rules> {
        self.state.rules(holder)
    }

    pub fn selector(self, proxy: Uid) -> Result<Selector> {
        self.state.selector(proxy)
    }

    pub fn holds_filter(self, filter: Uid) -> bool {
        self.state.holds_filter(filter)
    }

    /// Up to `limit` of a consumer's queued events from position `from` on, oldest first.
    pub fn browse(self, consumer: Uid, from: Position, limit: usize) -> Result<Vec<QueuedEvent>> {
        self.state.browse(consumer, from, limit, self.now)
    }

    /// Whether the history still has all that came from this position on.
    pub fn history_reaches(self, position: Position) -> bool {
        self.state.history_reaches(position)
    }

    pub fn logged(self, position: Position) -> Option<LoggedEvent> {
        self.state.logged(position)
    }

    pub fn dead_letter(self, id: u64) -> Option<DeadLetter> {
        self.state.dead_letter(id)
    }

    /// From id `from` on, oldest first. A destroyed proxy's backlog is one record.
    pub fn dead_letter_records(self, from: u64) -> impl Iterator<Item = &'a DeadLetter> {
        self.state.dead_letter_records(from)
    }
}
