//! Native and HTTP clients, which call in: their states, and the life cycles that follow their sessions.

use super::ChannelState;
use crate::broker::engine::{Report, SessionHandle, SessionKey};
use crate::broker::routing::Subscriptions;
use crate::broker::types::{ClientRequest, Error, Named, NewProxy, Result, SessionInfo};
use crate::model::{
    ClientRecord, Group, LifeCycle, Now, ProxyKind, QosName, Reason, Setting, Sharing, Side, TimeT, Uid,
};

/// How long a client may ask to be waited for after a lost connection.
const LONGEST_LINGER: TimeT = TimeT::from_secs(3600);

/// How a session ends from the client's side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Departure {
    /// The client said goodbye.
    Orderly,
    Lost,
    /// The service is stopping.
    Stopped,
}

impl ChannelState {
    /// Returns the new session, and whether the state is new too. Without `subscriptions` an old consumer
    /// keeps its own and a new one has none.
    pub fn open_client(
        &mut self,
        request: ClientRequest,
        group: &Group,
        subscriptions: Option<Subscriptions>,
        now: Now,
    ) -> Result<(SessionHandle, bool)> {
        if self.common.halted {
            return Err(Error::ShuttingDown);
        }
        Error::check_name(request.application.as_deref().filter(|name| !name.is_empty()))?;
        let known = request.name.as_ref().and_then(|name| self.find_named(Named::Proxy, request.side, name));
        let uid = match known {
            Some(uid) => self.rejoin(uid, &request, group, now).map(|()| uid)?,
            None => self.create_client(&request, group, now)?,
        };
        if request.side == Side::Consumer {
            self.vouch_for(uid);
            self.watchers.insert(uid);
            if let Some(subscriptions) = subscriptions.or(known.is_none().then(Subscriptions::default)) {
                self.set_subscriptions(uid, subscriptions)?;
            }
        }
        if known.is_none() {
            self.start_consumer(uid, request.resume_from, now);
        }
        self.last_session += 1;
        let id = self.last_session;
        let handle =
            self.with_proxy(uid, now, |proxy, _| proxy.open_session(id, Some(request.session), now.moment))?;
        Ok((handle, known.is_none()))
    }

    /// The session that keeps others from using a client id, and who is behind it.
    pub fn holder_of(&self, side: Side, name: &str) -> Option<(SessionHandle, SessionInfo)> {
        let proxy = self.proxy(self.find_named(Named::Proxy, side, name)?).ok()?;
        let session = proxy.sessions.first()?;
        let key = SessionKey { proxy: proxy.uid(), id: session.id };
        Some((SessionHandle { key, signal: session.signal.clone() }, session.info.clone()?))
    }

    fn create_client(&mut self, request: &ClientRequest, group: &Group, now: Now) -> Result<Uid> {
        let ClientRequest { side, name, application, owner, sharing, linger, qos, .. } = request.clone();
        let bound = group
            .max_reconnect_duration
            .nonzero()
            .map(|bound| Setting::new(QosName::MaxReconnectDuration, bound.0));
        let proxy = NewProxy {
            kind: ProxyKind::Native(side),
            name,
            owner,
            qos: bound.into_iter().chain(qos).collect(),
            login: None,
            interface: None,
        };
        let client = ClientRecord {
            application,
            group: group.name.clone(),
            life_cycle: if request.lasting { LifeCycle::ExplicitDestroy } else { group.life_cycle },
            sharing,
            linger: linger.min(LONGEST_LINGER),
            subscriptions: Vec::new(),
        };
        let admin = self.find_admin(side, 0).ok_or(Error::Gone)?;
        Ok(self.add_proxy(admin, proxy, Some(client), now)?.0)
    }

    fn rejoin(&mut self, uid: Uid, request: &ClientRequest, group: &Group, now: Now) -> Result<()> {
        let proxy = self.proxy(uid)?;
        let name = request.name.clone().unwrap_or_default();
        let Some(client) = &proxy.record.client else { return Err(Error::NameTaken(name)) };
        let is_own = |info: &SessionInfo| info.token.is_some() && info.token == request.session.token;
        let displaced = proxy.sessions.iter().position(|session| {
            request.replaces == Some(session.id) || session.info.as_ref().is_some_and(is_own)
        });
        if proxy.record.owner.is_some() && proxy.record.owner != request.owner {
            return Err(Error::NotOwner(name));
        } else if !proxy.record.attachment.is_empty() && client.application != request.application {
            // Another front end would not keep to what is attached.
            let was = client.application.clone().unwrap_or_default();
            return Err(Error::ModeMismatch { name, what: "application", was });
        } else if client.sharing != request.sharing {
            return Err(Error::ModeMismatch {
                name,
                what: "sharing mode",
                was: client.sharing.name().into(),
            });
        } else if client.group != group.name {
            return Err(Error::ModeMismatch { name, what: "client group", was: client.group.clone() });
        } else if client.sharing == Sharing::Exclusive && !proxy.sessions.is_empty() && displaced.is_none() {
            return Err(Error::ClientIdTaken(name));
        }
        if !request.qos.is_empty() {
            self.set_qos(uid, &request.qos, now)?;
        }
        self.with_proxy(uid, now, |proxy, common| {
            if let Some(index) = displaced {
                proxy.end_session(index, Reason::ConnectionClosed, common, now.moment);
            }
            if let Some(client) = &mut proxy.record.client
                && request.application.is_some()
                && client.application != request.application
            {
                client.application.clone_from(&request.application);
                proxy.save(common);
            }
            Ok(())
        })
    }

    /// Replaces a native consumer's subscriptions. What is queued stays.
    pub fn set_subscriptions(&mut self, uid: Uid, subscriptions: Subscriptions) -> Result<()> {
        let proxy = self.proxies.get_mut(&uid).ok_or(Error::Gone)?;
        let is_consumer = proxy.side() == Side::Consumer;
        let client = proxy.record.client.as_mut().filter(|_| is_consumer).ok_or(Error::WrongKind)?;
        let list = subscriptions.list();
        if client.subscriptions != list {
            client.subscriptions = list;
            proxy.save(&mut self.common);
        }
        proxy.consumer.subscriptions = Some(subscriptions);
        self.rules_changed(uid);
        Ok(())
    }

    /// Ends a session of any kind from its own side. Nothing happens if it has ended already.
    pub fn close_session(&mut self, key: SessionKey, departure: Departure, now: Now) {
        let reason = match departure {
            Departure::Orderly => Reason::ClientRequest,
            Departure::Lost => Reason::ConnectionClosed,
            Departure::Stopped => Reason::Shutdown,
        };
        self.end_client_session(key.proxy, key.id, reason, now);
    }

    /// Ends a native client's session by force. Its group's life cycle then decides.
    pub fn disconnect_session(&mut self, key: SessionKey, now: Now) -> Result<()> {
        let proxy = self.proxy(key.proxy)?;
        proxy.sessions[proxy.session_index(key.id)?].info.as_ref().ok_or(Error::WrongKind)?;
        self.end_client_session(key.proxy, key.id, Reason::Operator, now);
        Ok(())
    }

    /// Ends the sessions of the clients that lose nothing by it, so that they look for another node.
    pub fn turn_away_durable_clients(&mut self, now: Now) {
        let is_durable = |client: &ClientRecord| client.life_cycle == LifeCycle::ExplicitDestroy;
        let durable = self
            .proxies
            .values()
            .filter(|one| one.stored && one.record.client.as_ref().is_some_and(is_durable));
        let sessions =
            durable.flat_map(|proxy| proxy.sessions.iter().map(|session| (proxy.uid(), session.id)));
        for (uid, id) in sessions.collect::<Vec<_>>() {
            self.end_client_session(uid, id, Reason::Shutdown, now);
        }
    }

    pub(super) fn end_client_session(&mut self, uid: Uid, id: u64, reason: Reason, now: Now) {
        let Some(proxy) = self.proxies.get_mut(&uid) else { return };
        let Ok(index) = proxy.session_index(id) else { return };
        proxy.end_session(index, reason, &mut self.common, now.moment);
        let last = proxy.sessions.is_empty();
        let goes = proxy.record.client.as_ref().is_some_and(|client| {
            let lingers = reason == Reason::ConnectionClosed && client.linger.nonzero().is_some();
            last && client.life_cycle == LifeCycle::DestroyOnDisconnect && !lingers
        });
        if goes {
            return self.remove_proxy(uid, reason, now);
        }
        if matches!(reason, Reason::Inactivity | Reason::Operator) {
            let proxy = proxy.label(&self.common);
            self.common.report(Report::SessionEnded { proxy, reason });
        }
        if last {
            self.watchers.remove(&uid);
        }
        self.review(uid, now);
    }

    /// Has the end of a source reported to each session that heard from it, after its last event.
    pub(super) fn source_gone(&mut self, source: Uid, now: Now) {
        let head = self.common.log.head();
        for uid in &self.watchers {
            let Some(proxy) = self.proxies.get_mut(uid) else { continue };
            let told = proxy
                .sessions
                .iter_mut()
                .filter_map(|one| one.sources.source_gone(source, head).then_some(()));
            if told.count() > 0 {
                proxy.review(&mut self.common, now.moment);
            }
        }
    }
}
