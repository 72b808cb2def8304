//! A proxy's life up to its teardown: created, connected, suspended and resumed.

use bytes::Bytes;

use super::ChannelState;
use super::offers::weight;
use crate::broker::engine::Effect;
use crate::broker::engine::proxy::Proxy;
use crate::broker::routing::check_start;
use crate::broker::types::{Error, Named, NewProxy, Result, next_id, within};
use crate::model::{
    ClientRecord, Level, LifeCycle, Now, Peer, ProxyId, ProxyRecord, QosName, Reason, Rules, Side, Uid,
};

const MAX_PROXIES: usize = 1_000_000;

impl ChannelState {
    pub fn create_proxy(&mut self, admin: Uid, request: NewProxy, now: Now) -> Result<(Uid, ProxyId)> {
        self.add_proxy(admin, request, None, now)
    }

    pub(super) fn add_proxy(
        &mut self,
        admin_uid: Uid,
        request: NewProxy,
        client: Option<ClientRecord>,
        now: Now,
    ) -> Result<(Uid, ProxyId)> {
        let NewProxy { kind, name, owner, qos, login, interface } = request;
        let (side, context) = (kind.side(), self.qos_context(Level::Proxy));
        if self.admin(admin_uid)?.side != side {
            return Err(Error::WrongKind);
        }
        if client.is_some() || !self.common.compatibility.limits_at_connect {
            self.check_client_limit(side, || self.proxy_counts[side as usize])?;
        }
        within("proxies in a channel", self.proxies.len(), MAX_PROXIES)?;
        self.check_room_for_types(weight(self.rules(admin_uid)?.types.listed()))?;
        self.check_name_is_free(Named::Proxy, side, name.as_ref())?;
        let admin = self.admins.get_mut(&admin_uid).ok_or(Error::Gone)?;
        let inherited = &admin.record.rules;
        let rules =
            Rules::new(inherited.qos.merged(&qos, context).map_err(Error::Qos)?, inherited.types.clone());
        check_start(&qos, &rules.qos, &self.record.qos).map_err(Error::Qos)?;
        let (uid, id) = (self.uids.next(now.utc), next_id("proxy ids", &mut admin.record.last_proxy)?);
        if admin.stored {
            // Its counter goes with the next commit, which is the proxy's own if that is stored.
            self.common.dirty.objects.insert(admin_uid);
        }
        let is_passing = side == Side::Consumer
            && client.as_ref().is_some_and(|it| it.life_cycle == LifeCycle::DestroyOnDisconnect);
        let record = ProxyRecord {
            uid,
            kind,
            admin: admin.record.id,
            id,
            name,
            owner,
            created: now.utc,
            rules,
            connected: client.is_some(),
            peer: None,
            suspended: false,
            updates: kind.is_notify(),
            client,
            login,
            attachment: Bytes::new(),
            webhook: None,
            interface,
        };
        if !is_passing {
            self.confirm();
        }
        self.insert_proxy(record, admin_uid, now);
        self.restate_proxy_stored(uid);
        Ok((uid, id))
    }

    fn check_client_limit(&self, side: Side, count: impl FnOnce() -> u64) -> Result<()> {
        let property = if side == Side::Consumer { QosName::MaxConsumers } else { QosName::MaxSuppliers };
        match self.record.qos.limit(property).filter(|&limit| count() >= limit) {
            Some(limit) => Err(Error::LimitExceeded { property, limit }),
            None => Ok(()),
        }
    }

    /// Gives an admin's values of these properties to its CORBA proxies, where those have none of their own.
    pub fn pass_qos_to_proxies(&mut self, admin: Uid, properties: &[QosName], now: Now) -> Result<()> {
        let source = self.admin(admin)?.rules.qos.clone();
        for proxy in self.proxy_uids_of(admin) {
            if !self.proxy_record(proxy)?.kind.is_corba() {
                continue;
            }
            self.edit_rules(proxy, |Rules { qos, .. }| {
                for &property in properties {
                    if qos.set_at(property) != Some(Level::Proxy) {
                        qos.inherit(property, &source);
                    }
                }
                Ok(())
            })?;
            self.set_qos(proxy, &[], now)?;
        }
        Ok(())
    }

    pub(super) fn insert_proxy(&mut self, record: ProxyRecord, admin: Uid, now: Now) {
        let (uid, side, connected) = (record.uid, record.kind.side(), record.connected);
        if let Some(admin) = self.admins.get_mut(&admin) {
            admin.proxies.insert(record.id, uid);
        }
        self.list(Named::Proxy, side, &record.name, &record.owner, Some(uid));
        self.proxy_counts[side as usize] += 1;
        self.listed_type_bytes += weight(record.rules.types.listed());
        self.may_block |= record.rules.qos.is_on(QosName::BlockingPolicy);
        self.proxies.insert(uid, Box::new(Proxy::new(record, admin, now.moment)));
        if connected {
            self.begin_connection(uid, true, now);
        }
        self.rules_changed(uid);
        self.review(uid, now);
    }

    pub fn proxy_record(&self, uid: Uid) -> Result<&ProxyRecord> {
        self.proxy(uid).map(|proxy| &proxy.record)
    }

    /// It is stored in the same commit as what the client has acknowledged so far.
    pub fn set_attachment(&mut self, uid: Uid, attachment: Bytes) -> Result<()> {
        let proxy = self.proxies.get_mut(&uid).ok_or(Error::Gone)?;
        proxy.record.attachment = attachment;
        proxy.save(&mut self.common);
        self.journal.urgent_progress.extend((proxy.stored && proxy.side() == Side::Consumer).then_some(uid));
        Ok(())
    }

    /// `None` stands for a nil reference. The peer is not called from here.
    pub fn connect(&mut self, uid: Uid, peer: Option<Peer>, now: Now) -> Result<()> {
        let &ProxyRecord { kind, connected, .. } = self.proxy_record(uid)?;
        if self.common.compatibility.limits_at_connect && !connected {
            let peers =
                self.proxies.values().filter(|other| other.record.connected && other.side() == kind.side());
            self.check_client_limit(kind.side(), || peers.count() as u64)?;
        }
        let proxy = self.proxies.get_mut(&uid).ok_or(Error::Gone)?;
        if peer.is_none() && proxy.record.kind.is_called() {
            return Err(Error::NilPeer);
        }
        let first = !std::mem::replace(&mut proxy.record.connected, true);
        if !first && !self.common.compatibility.allow_reconnect && kind.is_corba() {
            return Err(Error::AlreadyConnected);
        }
        proxy.end_all_sessions(Reason::ClientRequest, &mut self.common, now.moment);
        proxy.note_success(&mut self.common, now.moment);
        proxy.address = peer.as_ref().map(|peer| peer.address.clone());
        proxy.record.peer = peer;
        proxy.save(&mut self.common);
        self.begin_connection(uid, first, now);
        self.reroute(uid);
        if first {
            self.start_consumer(uid, None, now);
        }
        self.review(uid, now);
        Ok(())
    }

    /// A client that connects as nil is known by the address that it called from.
    pub fn note_caller(&mut self, uid: Uid, address: &str) {
        if let Some(proxy) = self.proxies.get_mut(&uid) {
            proxy.address.get_or_insert_with(|| address.into());
        }
    }

    fn begin_connection(&mut self, uid: Uid, first: bool, now: Now) {
        let Some(proxy) = self.proxies.get_mut(&uid) else { return };
        if first && proxy.side() == Side::Consumer {
            self.connected_consumers += 1;
            proxy.consumer.offered_or_absent = self.common.offered;
        }
        self.last_session += 1;
        if proxy.record.kind.is_called()
            && let Some(peer) = proxy.record.peer.clone()
            && let Ok(session) = proxy.open_session(self.last_session, None, now.moment)
        {
            self.common.emit(Effect::Drive(session, proxy.record.kind, peer));
        }
    }

    /// A suspended consumer goes on queueing, and a suspended pull supplier is not polled.
    pub fn set_suspended(&mut self, uid: Uid, suspended: bool, now: Now) -> Result<()> {
        self.with_proxy(uid, now, |proxy, common| match (proxy.record.connected, proxy.record.suspended) {
            _ if proxy.side() == Side::Supplier && !proxy.record.kind.is_called() => Err(Error::WrongKind),
            (false, _) => Err(Error::NotConnected),
            (_, true) if suspended => Err(Error::AlreadySuspended),
            (_, false) if !suspended => Err(Error::AlreadyActive),
            _ => {
                proxy.record.suspended = suspended;
                proxy.save(common);
                Ok(())
            }
        })
    }
}
