//! Changing a channel: its admins and proxies, their QoS and filters, and what their queues hold.
//!
//! Each call ends when its change is stored, if it is one to be stored. After [`Error::Store`] the change stands
//! in memory, and is stored when the store recovers.

use std::time::Duration;

use super::channel::{DISCONNECT_WAIT, MANY_OBJECTS};
use super::cpu::long_work_if;
use super::engine::{ChannelState, SessionKey};
use super::routing::Held;
use super::{Channel, Error, Mapping, NewAdmin, NewProxy, Result, Skipped};
use crate::model::written::ChannelSettings;
use crate::model::{
    AdminId, EventType, Level, LifeCycle, Peer, ProxyId, Qos, QosContext, QosName, Reason, Setting, Side, Uid,
};

/// How many events a purge drops under one hold of the lock.
const PURGE_STEP: u64 = 8192;
/// How long a change of types waits for the updates that it causes.
const UPDATE_WAIT: Duration = Duration::from_millis(200);
/// Changing more event types, over all the objects that list them, is long work. The wildcard changes all.
const MANY_TYPES: usize = 500;

#[derive(Clone, Copy)]
pub(crate) struct Administration<'a>(pub(super) &'a Channel);

/// Which objects get a change of QoS, beside the one that it is made on.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    None,
    /// An admin's CORBA proxies get these properties, unless they have values of their own.
    Proxies(&'a [QosName]),
    AllBelow,
}

/// A filter for an admin or a proxy to hold.
pub(crate) enum FilterSource {
    Local(Uid),
    Remote(Peer),
}

/// What became of a client that an operator disconnected.
pub(crate) struct Disconnected {
    pub sessions: usize,
    pub destroyed: bool,
}

impl Channel {
    pub fn administer(&self) -> Administration<'_> {
        Administration(self)
    }
}

/// Admins and proxies.
impl Administration<'_> {
    pub async fn create_admin(self, side: Side, request: NewAdmin) -> Result<(Uid, AdminId)> {
        self.0.change(|state, now| state.create_admin(side, request, now)).await
    }

    /// Destroys its proxies too, and waits a little for their disconnect callbacks.
    pub async fn destroy_admin(self, admin: Uid) -> Result<()> {
        let proxies = self.0.read(|state, _| match state.admin(admin) {
            Ok(record) if record.id != 0 => state.proxy_uids_of(admin),
            _ => Vec::new(),
        });
        self.0.destroy_in_slices(&proxies, Reason::AdminDestroyed);
        let destroyed = self.0.change_and_wait(DISCONNECT_WAIT, |state, now| {
            state.vouch_for(admin);
            state.destroy_admin(admin, now)
        });
        destroyed.await
    }

    pub async fn create_proxy(self, admin: Uid, request: NewProxy) -> Result<(Uid, ProxyId)> {
        self.0.change(|state, now| state.create_proxy(admin, request, now)).await
    }

    /// A client that connects without a `peer` is known by the address that it called from.
    pub async fn connect(self, proxy: Uid, peer: Option<Peer>, caller: &str) -> Result<()> {
        self.0
            .change_of(proxy, |state, now| {
                state.connect(proxy, peer, now).map(|()| state.note_caller(proxy, caller))
            })
            .await
    }

    /// A suspended consumer goes on queueing, and a suspended pull supplier is not polled.
    pub async fn set_suspended(self, proxy: Uid, suspended: bool) -> Result<()> {
        self.0.change_of(proxy, |state, now| state.set_suspended(proxy, suspended, now)).await
    }

    pub async fn destroy_proxy(self, proxy: Uid, reason: Reason) -> Result<()> {
        self.0.change_of(proxy, |state, now| state.destroy_proxy(proxy, reason, now)).await
    }

    /// Ends every session of a durable client, and destroys any other.
    pub async fn disconnect(self, proxy: Uid) -> Result<Disconnected> {
        let changed = self.0.change(|state, now| {
            let sessions = state.proxy_status(proxy, now)?.sessions;
            let client = state.proxy_record(proxy)?.client.as_ref();
            if client.is_some_and(|client| client.life_cycle == LifeCycle::ExplicitDestroy) {
                let mut keys = sessions.iter().map(|one| SessionKey { proxy, id: one.id });
                keys.try_for_each(|key| state.disconnect_session(key, now))?;
            } else {
                state.destroy_proxy(proxy, Reason::Operator, now)?;
            }
            Ok(Disconnected { sessions: sessions.len(), destroyed: !state.exists(proxy) })
        });
        changed.await
    }

    /// Ends one session by force. Its client's life cycle then decides.
    pub async fn disconnect_session(self, proxy: Uid, id: u64) -> Result<()> {
        self.0.change(|state, now| state.disconnect_session(SessionKey { proxy, id }, now)).await
    }
}

/// QoS.
impl Administration<'_> {
    /// Sets all the properties, or none.
    pub async fn set_qos(self, object: Uid, settings: &[Setting]) -> Result<()> {
        self.0.change(|state, now| state.set_qos(object, settings, now)).await
    }

    pub async fn set_admin_properties(self, settings: &[Setting]) -> Result<()> {
        self.0.change(|state, now| state.set_admin_properties(settings, now)).await
    }

    /// Sets QoS and a channel's admin properties, all or none. Returns the object's new values.
    pub async fn configure(self, object: Uid, settings: &ChannelSettings, reach: Reach<'_>) -> Result<Qos> {
        let ChannelSettings { qos, admin_properties } = settings;
        let changed = self.0.change(|state, now| {
            // Checked first, so that a refusal of these does not come after the others are set.
            let limits = state.qos(object)?.merged(admin_properties, QosContext::at(Level::Limits));
            limits.map_err(Error::AdminProperties)?;
            match reach {
                Reach::AllBelow => state.set_qos_recursively(object, qos, now)?,
                _ => state.set_qos(object, qos, now)?,
            }
            if let Reach::Proxies(properties @ [_, ..]) = reach
                && state.level_of(object)? == Level::Admin
            {
                state.pass_qos_to_proxies(object, properties, now)?;
            }
            if !admin_properties.is_empty() {
                state.set_admin_properties(admin_properties, now)?;
            }
            // Now, since the new values may be the end of a client.
            state.qos(object).cloned()
        });
        changed.await
    }
}

/// Filters, offers and subscriptions. A holder is an admin or a proxy.
impl Administration<'_> {
    /// Returns the id by which the holder knows the filter.
    pub async fn add_filter(self, holder: Uid, filter: FilterSource) -> Result<u32> {
        self.hold(filter, |state, held| state.add_filter(holder, held)).await
    }

    /// Without an `id`, removes all of them.
    pub async fn remove_filter(self, holder: Uid, id: Option<u32>) -> Result<()> {
        let changed = self.0.change_of(holder, |state, _| match id {
            Some(id) => state.remove_filter(holder, id),
            None => state.remove_all_filters(holder),
        });
        changed.await
    }

    pub async fn set_mapping_filter(
        self,
        holder: Uid,
        which: Mapping,
        filter: Option<FilterSource>,
    ) -> Result<()> {
        match filter {
            Some(filter) => {
                self.hold(filter, |state, held| state.set_mapping_filter(holder, which, Some(held))).await
            }
            None => self.0.change(|state, _| state.set_mapping_filter(holder, which, None)).await,
        }
    }

    async fn hold<T>(
        self,
        filter: FilterSource,
        hold: impl FnOnce(&mut ChannelState, Held) -> Result<T>,
    ) -> Result<T> {
        match filter {
            FilterSource::Local(uid) => self.0.hold_filter(uid, hold).await,
            FilterSource::Remote(peer) => self.0.change(|state, _| hold(state, Held::Remote(peer))).await,
        }
    }

    /// Records the event types that a holder's remote filter has said it wants.
    pub async fn note_filter_types(
        self,
        holder: Uid,
        id: u32,
        added: &[EventType],
        removed: &[EventType],
    ) -> Result<()> {
        self.0.change(|state, _| state.remote_filter_types(holder, id, added, removed)).await
    }

    /// Changes a holder's offers or subscriptions, and waits a little for the updates that follow.
    pub async fn change_types(self, holder: Uid, added: &[EventType], removed: &[EventType]) -> Result<()> {
        let proxies =
            self.0.read(|state, _| state.proxies_of(holder).map_or(0, |all| all.take(MANY_OBJECTS).count()));
        let is_long = (1 + proxies) * (added.len() + removed.len()) > MANY_TYPES
            || added.iter().chain(removed).any(EventType::is_wildcard);
        long_work_if(is_long, || {
            self.0.change_and_wait(UPDATE_WAIT, |state, _| state.change_types(holder, added, removed))
        })
        .await
    }

    /// Says whether a proxy's peer is to be told of changes in the other side's types. Lists those if `now`.
    pub async fn obtain_types(self, proxy: Uid, now: bool, updates: bool) -> Result<Vec<EventType>> {
        let changed = self.0.change(|state, _| match now {
            true => state.obtain_types(proxy, updates),
            false => state.set_updates(proxy, updates).map(|()| Vec::new()),
        });
        changed.await
    }
}

/// Queues and dead letters.
impl Administration<'_> {
    /// Drops what is in a consumer's queue now, and returns how many events that was.
    pub async fn purge(self, consumer: Uid) -> Result<u64> {
        self.0.change(|state, now| state.end_catch_up(consumer, now)).await?;
        let (queued, mut purged) = (self.0.proxy_status(consumer)?.queued, 0);
        while purged < queued {
            let step = PURGE_STEP.min(queued - purged);
            match self.0.change(|state, now| state.purge(consumer, step, now)).await? {
                0 => break,
                dropped => purged += dropped,
            }
            tokio::task::yield_now().await;
        }
        Ok(purged)
    }

    /// Drops the event that a consumer is being sent, or would be sent next. `None` if there is none.
    pub async fn skip(self, consumer: Uid) -> Result<Option<Skipped>> {
        self.0.change(|state, now| state.skip(consumer, now)).await
    }

    /// An id that is not there is passed over.
    pub async fn discard_dead_letters(self, ids: &[u64]) -> Result<()> {
        let changed = self.0.change(|state, _| {
            ids.iter().for_each(|&id| drop(state.remove_dead_letter(id)));
            state.checkpoint_now();
            Ok(())
        });
        changed.await
    }
}
