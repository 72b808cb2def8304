//! Which channels there are: creating, finding, recovering and destroying them.

use std::time::Duration;

use dashmap::DashMap;
use tracing::info;

use super::channel::DISCONNECT_WAIT;
use super::engine::{ChannelState, Restoring};
use super::routing::{StateRule, check_start};
use super::{Broker, Channel, Error, Named, Result};
use crate::model::{
    ChannelId, ChannelRecord, Event, Level, Qos, QosContext, QosName, Setting, Uid, UidSource,
};

const MAX_CHANNELS: usize = 100_000;
/// How many chunks recovery reads at a time.
const INDEX_BATCH: usize = 2048;
/// How many positions a search looks at under one hold of the lock.
const SEARCH_STEP: u64 = 1024;

#[derive(Default)]
pub(super) struct Registry {
    channels: DashMap<ChannelId, Channel>,
    names: DashMap<String, ChannelId>,
    /// Held while a channel is created, so that a name is taken once.
    pub next: tokio::sync::Mutex<(ChannelId, UidSource)>,
}

impl Registry {
    pub fn clear(&self) {
        self.channels.clear();
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NewChannel {
    pub name: Option<String>,
    pub owner: Option<String>,
    /// These two are set on top of the service's defaults.
    pub qos: Vec<Setting>,
    pub admin_properties: Vec<Setting>,
}

impl NewChannel {
    /// A named channel that stores its clients and their guaranteed events.
    pub fn persistent(name: impl Into<String>) -> Self {
        let qos = [QosName::ConnectionReliability, QosName::EventReliability].map(|one| Setting::new(one, 1));
        Self { name: Some(name.into()), qos: qos.into(), ..Self::default() }
    }

    /// A named channel that is persistent, unless the service has nowhere to store it.
    pub fn lasting(name: &str, broker: &Broker) -> Self {
        let volatile = || Self { name: Some(name.into()), ..Self::default() };
        if broker.0.options.can_store { Self::persistent(name) } else { volatile() }
    }
}

impl Broker {
    /// In a cluster it may give [`Error::Elsewhere`] or [`Error::Moving`]; a request should use [`Self::locate`].
    pub fn channel(&self, id: ChannelId) -> Result<Channel> {
        match &self.0.cluster {
            Some(cluster) => cluster.find(id, self.local_channel(id)),
            None => self.local_channel(id).ok_or_else(|| Error::NoSuchChannel(id.to_string())),
        }
    }

    pub(super) fn local_channel(&self, id: ChannelId) -> Option<Channel> {
        self.0.registry.channels.get(&id).map(|channel| channel.clone())
    }

    pub(super) fn id_of(&self, name: &str) -> Option<ChannelId> {
        self.0.registry.names.get(name).map(|id| *id).or_else(|| self.0.cluster.as_ref()?.id_of(name))
    }

    /// By its name or, failing that, by its id in decimal.
    pub fn find_channel(&self, name: &str) -> Result<Channel> {
        let id = self.id_of(name).or_else(|| name.parse().ok());
        self.channel(id.ok_or_else(|| Error::NoSuchChannel(name.into()))?)
    }

    /// This node's, by rising id.
    pub fn channels(&self) -> Vec<Channel> {
        let mut channels: Vec<_> = self.0.registry.channels.iter().map(|channel| channel.clone()).collect();
        channels.sort_by_key(Channel::id);
        channels
    }

    /// The channel that a native client names, created as a persistent one if the service allows that.
    /// `may_create` is asked only then, and its refusal is passed on.
    pub async fn channel_for_client<E: From<Error>>(
        &self,
        name: &str,
        owner: Option<&str>,
        is_provisional: bool,
        may_create: impl FnOnce() -> Result<(), E>,
    ) -> Result<Channel, E> {
        loop {
            match self.locate_named(name).await {
                Err(Error::NoSuchChannel(_))
                    if self.0.options.create_on_first_use && name.parse::<u64>().is_err() =>
                {
                    break;
                }
                // It has been abandoned, and its name is about to come free.
                Ok(old) if !self.is_draining() && !old.update(ChannelState::expect_client) => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                found => return Ok(found?),
            }
        }
        self.place_channel()?;
        may_create()?;
        let mut request = NewChannel { owner: owner.map(Into::into), ..NewChannel::persistent(name) };
        // A reliability that the site has chosen for all channels holds for these too.
        let chosen =
            |one: &Setting| QosName::named(&one.name).and_then(|one| self.0.options.default_qos.set_at(one));
        let may_persist = self.0.options.default_qos.is_on(QosName::ConnectionReliability)
            || chosen(&request.qos[0]).is_none();
        if may_persist && self.0.options.can_store {
            request.qos.retain(|setting| chosen(setting).is_none());
        } else {
            request.qos.clear();
        }
        match self.create(request, is_provisional).await {
            Err(Error::NameTaken(_)) => Ok(self.locate_named(name).await?),
            created => Ok(created?),
        }
    }

    /// Creates a channel of the configuration, or gives the one of that name these settings.
    /// In a cluster, one that is elsewhere gets them when it next comes to this node.
    pub async fn declare_channel(&self, request: NewChannel) -> Result<Channel> {
        self.0.cluster.iter().for_each(|cluster| cluster.declare(&request));
        loop {
            let name = match self.create_channel(request.clone()).await {
                Err(Error::NameTaken(name)) => name,
                created => return created,
            };
            match self.locate_named(&name).await {
                Ok(channel) => return channel.apply(&request).await.map(|()| channel),
                // It has just ended.
                Err(Error::NoSuchChannel(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// If it fails, nothing is created.
    pub async fn create_channel(&self, request: NewChannel) -> Result<Channel> {
        let name = request.name.clone();
        let created = self.create(request, false).await;
        if let (Err(Error::NameTaken(_)), Some(Ok(wanted))) =
            (&created, name.map(|name| self.find_channel(&name)))
        {
            let confirmed = wanted.change_of(wanted.uid(), |state, _| {
                state.confirm();
                Ok(())
            });
            confirmed.await?;
        }
        created
    }

    async fn create(&self, request: NewChannel, is_provisional: bool) -> Result<Channel> {
        let qos = self.initial_qos(&request)?;
        let name = &request.name;
        Error::check_channel_name(name.as_deref())?;
        let registry = &self.0.registry;
        let mut next = registry.next.lock().await;
        if self.is_draining() {
            return Err(Error::ShuttingDown);
        } else if let Some(taken) = name.as_ref().filter(|name| registry.names.contains_key(*name)) {
            return Err(Error::NameTaken(taken.clone()));
        } else if registry.channels.len() >= MAX_CHANNELS || next.0 >= i32::MAX as ChannelId {
            return Err(Error::TooMany { what: "channels", limit: MAX_CHANNELS });
        }
        let lease = match &self.0.cluster {
            Some(cluster) => (cluster.register(name.as_deref()).await?, 1),
            None => (next.0, 0),
        };
        next.0 = lease.0 + 1;
        let channel = self.make_channel(request, qos, lease, &mut next.1);
        if is_provisional {
            channel.update(ChannelState::make_provisional);
        }
        drop(next);
        let (_, pending) = channel.run(true, |locked, _| locked.state.checkpoint_now());
        if let Err(error) = pending.settle(Duration::ZERO).await {
            channel.destroy().await.ok();
            return Err(error);
        }
        info!(channel = channel.id(), name = channel.name(), "channel created");
        Ok(channel)
    }

    pub(super) fn make_channel(
        &self,
        request: NewChannel,
        qos: Qos,
        (id, epoch): (ChannelId, u64),
        uids: &mut UidSource,
    ) -> Channel {
        let (NewChannel { name, owner, .. }, now) = (request, self.now());
        let record = ChannelRecord {
            id,
            uid: uids.next(now.utc),
            name,
            owner,
            created: now.utc,
            qos,
            last_admin: [0; 2],
            is_provisional: false,
        };
        self.register(ChannelState::create(record, self.0.options.compatibility, now), epoch)
    }

    pub(super) fn initial_qos(&self, request: &NewChannel) -> Result<Qos> {
        let keep_unknown = self.0.options.compatibility.keep_unknown_qos;
        let at = |level| QosContext {
            keep_unknown,
            cannot_store: !self.0.options.can_store,
            ..QosContext::at(level)
        };
        let mut base = self.0.options.default_qos.clone();
        // A client that asks for best-effort connections need not know that the site's events are persistent.
        if request.qos.contains(&Setting::new(QosName::ConnectionReliability, 0)) {
            base.put(QosName::EventReliability, 0, None);
        }
        let qos = base.merged(&request.qos, at(Level::Channel)).map_err(Error::Qos)?;
        StateRule::of(&qos).map_err(Error::Qos)?;
        let qos = qos.merged(&request.admin_properties, at(Level::Limits)).map_err(Error::AdminProperties)?;
        StateRule::of(&qos).map_err(Error::AdminProperties)?;
        check_start(&request.qos, &qos, &qos).map_err(Error::Qos)?;
        Ok(qos)
    }

    fn register(&self, state: ChannelState, epoch: u64) -> Channel {
        let channel = Channel::new(self, state, epoch);
        self.0.registry.channels.insert(channel.id(), channel.clone());
        if let Some(name) = channel.name() {
            self.0.registry.names.insert(name.into(), channel.id());
        }
        self.spawn(channel.clone().keep_time());
        channel
    }

    pub(super) fn unregister(&self, channel: &Channel) {
        let registry = &self.0.registry;
        channel.name().and_then(|name| registry.names.remove_if(name, |_, id| *id == channel.id()));
        if registry.channels.remove_if(&channel.id(), |_, listed| listed.uid() == channel.uid()).is_some() {
            let status = channel.read(ChannelState::status);
            let mut retired = self.0.reports.retired.lock();
            retired.0.add(&status.counters);
            retired.1.add(&status.latency);
        }
        channel.close_taps();
        channel.wake_timer();
    }

    pub(super) async fn recover(&self) -> Result<()> {
        if let Some(cluster) = &self.0.cluster {
            return self.join_cluster(cluster).await;
        }
        self.0.registry.next.lock().await.0 = self.0.store.next_channel_id().await?;
        for id in self.0.store.channel_ids().await? {
            if let Some(state) = self.restore_channel(id).await? {
                self.resume_channel(state, 0);
            }
        }
        Ok(())
    }

    pub(super) async fn restore_channel(&self, id: ChannelId) -> Result<Option<ChannelState>> {
        let Some(image) = self.0.store.load_channel(id).await? else { return Ok(None) };
        let mut restoring = Restoring::new(image, self.0.options.compatibility, self.now())?;
        let mut from = Some(0);
        while let Some(position) = from {
            let (chunks, now) = (self.0.store.load_index(id, position, INDEX_BATCH).await?, self.now());
            from = chunks.into_iter().filter_map(|chunk| restoring.add_chunk(chunk, now)).last();
        }
        Ok(Some(restoring.finish(self.now())))
    }

    /// Brings a restored channel into service. Delivery and polling resume by themselves.
    pub(super) fn resume_channel(&self, mut state: ChannelState, epoch: u64) -> Channel {
        // A node may have ended after it gave the name in the directory, and before it stored the channel.
        let listed = self.cluster_view().and_then(|view| view.channels.get(&state.record().id)?.name.clone());
        if let Some(name) = listed.filter(|_| state.record().name.is_none()) {
            state.set_name(&name).ok();
        }
        let channel = self.register(state, epoch);
        self.adopt_filters(&channel);
        let status = channel.read(ChannelState::status);
        let [consumers, suppliers] = status.proxies;
        info!(
            channel = channel.id(),
            name = channel.name(),
            consumers,
            suppliers,
            events = status.usage.events,
            "channel recovered"
        );
        channel
    }

    /// How many channels a user has made, or with `kind` how many admins or proxies.
    pub fn count_owned(&self, kind: Option<Named>, owner: &str) -> usize {
        let count = |state: &ChannelState, _| match kind {
            Some(kind) => state.count_owned(kind, owner),
            None => usize::from(state.record().owner.as_deref() == Some(owner)),
        };
        self.channels().iter().map(|channel| channel.read(count)).sum()
    }
}

impl Channel {
    /// Gives it the QoS and the admin properties of a declaration.
    pub(super) async fn apply(&self, request: &NewChannel) -> Result<()> {
        let changed = self.change(|state, now| {
            state.set_qos(self.uid(), &request.qos, now)?;
            state.set_admin_properties(&request.admin_properties, now)
        });
        changed.await
    }

    /// Names a channel that has no name. Returns the name that it has from now on.
    pub async fn give_name(&self, name: &str) -> Result<&str> {
        Error::check_channel_name(Some(name))?;
        let (broker, registry) = (self.broker(), &self.broker().0.registry);
        let creating = registry.next.lock().await;
        if let Some(own) = self.name() {
            return Ok(own);
        } else if registry.names.contains_key(name) {
            return Err(Error::NameTaken(name.into()));
        } else if let Some(cluster) = &broker.0.cluster {
            cluster.name_channel(self, name).await?;
        }
        let (named, pending) = self.run(true, |locked, _| {
            // Under the channel's lock, so that its end cannot come in between and leave the name behind.
            locked.state.set_name(name)?;
            registry.names.insert(name.into(), self.id());
            Ok::<_, Error>(self.0.name.get_or_init(|| name.into()).as_str())
        });
        drop(creating);
        pending.settle(Duration::ZERO).await.and(named)
    }

    /// The newest event that the channel still holds and that is `wanted`, given the event and its supplier.
    pub async fn newest_held(&self, wanted: impl Fn(&Event, Uid) -> bool) -> Result<Option<Event>> {
        let (mut rest, mut page) = (self.read(|state, _| state.held_positions()), Vec::new());
        while !rest.is_empty() {
            let step = rest.end.saturating_sub(SEARCH_STEP).max(rest.start)..rest.end;
            rest.end = step.start;
            let held: Vec<_> = self
                .read(|state, _| step.filter_map(|at| Some((at, state.logged(at)?.source.uid))).collect());
            // Forwards within a step, which is how the disk is read.
            let mut newest = None;
            for (position, supplier) in held {
                let event = self.fetch_along(position, &mut page).await?;
                newest = event.filter(|event| wanted(event, supplier)).or(newest);
            }
            if newest.is_some() {
                return Ok(newest);
            }
            tokio::task::yield_now().await;
        }
        self.newest_in_history(wanted).await
    }

    /// Destroys the channel with all that is in it, and waits a little for the disconnect callbacks.
    pub async fn destroy(&self) -> Result<()> {
        let (destroyed, pending) = self.destroy_state();
        destroyed?;
        self.broker().unregister(self);
        info!(channel = self.id(), name = self.name(), "channel destroyed");
        self.unlist(pending.settle(DISCONNECT_WAIT).await).await
    }
}
