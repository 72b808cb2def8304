//! A front end's hold on one session.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::JoinHandle;

use super::{
    Batch, Channel, ChannelState, ClientRequest, Demand, Departure, Error, Loaded, Numbering, Publishing,
    Result, SessionKey, SessionTicket, Signal, Submission, Subscriptions, Take, long_work_if,
};
use crate::model::{Event, Group, Now, Position, Reason, Side, Storage, Subscription, Uid};

/// Dropping it counts as a lost connection: what it has not acknowledged is delivered again.
/// Once it has ended, each call gives [`Error::Ended`] with the reason.
pub(crate) struct Session {
    channel: Channel,
    key: SessionKey,
    pub(super) signal: Arc<Signal>,
    /// A native client's, as it was when the session began.
    group: Option<Arc<Group>>,
    /// A page on its way from the store. It is kept here so that a cancelled take does not start over.
    loading: tokio::sync::Mutex<Option<Loading>>,
}

struct Loading {
    wanted: Position,
    events: JoinHandle<Loaded>,
}

impl Channel {
    pub(super) fn session(&self, ticket: SessionTicket) -> Session {
        let SessionTicket { key, signal } = ticket;
        Session { channel: self.clone(), key, signal, group: None, loading: tokio::sync::Mutex::default() }
    }

    /// The session of one CORBA `pull` or `try_pull`. Acknowledge once the reply is written, then drop it.
    pub fn begin_pull(&self, proxy: Uid) -> Result<Session> {
        Ok(self.session(self.update(|state, now| state.begin_pull(proxy, now))?))
    }

    /// Opens a native or HTTP client's session in the named group, and tells whether its state is new.
    /// Without `subscriptions` an old consumer keeps its own, and a new one has none.
    pub async fn open_client(
        &self,
        request: ClientRequest,
        group: &str,
        subscriptions: Option<&[Subscription]>,
    ) -> Result<(Session, bool)> {
        let group = self.broker().group_for(group, request.owner.as_deref())?;
        let is_long = subscriptions.is_some_and(is_large);
        let subscriptions = subscriptions.map(|list| self.compile(list, &group)).transpose()?;
        // A publisher's state goes into the same commit as its first guaranteed event, or an earlier one.
        let durably = request.side == Side::Consumer;
        let (opened, aftermath) = long_work_if(is_long, || {
            self.run(durably, |locked, now| locked.state.open_client(request, &group, subscriptions, now))
        });
        let (ticket, created) = opened?;
        let mut session = self.session(ticket);
        session.group = Some(group);
        aftermath.settle(Duration::ZERO).await?;
        // A store that fails must not keep a consumer from its backlog.
        self.change(|state, _| state.expect_deliveries(session.proxy())).await.ok();
        Ok((session, created))
    }

    fn compile(&self, list: &[Subscription], group: &Group) -> Result<Subscriptions> {
        self.broker().0.catalog.check_subscriptions(list, group, self.0.strict.load(Ordering::Relaxed))?;
        long_work_if(is_large(list), || Subscriptions::compile(list))
    }
}

/// The size of `DOMAIN/TYPE` and the filter.
fn text_bytes(Subscription { event_type, expression }: &Subscription) -> usize {
    event_type.domain.len() + 1 + event_type.name.len() + expression.len()
}

/// Whether compiling or indexing these would hold up the other tasks of a thread.
fn is_large(list: &[Subscription]) -> bool {
    list.len() > 500 || list.iter().map(text_bytes).sum::<usize>() > 8 << 10
}

impl Session {
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    pub fn key(&self) -> SessionKey {
        self.key
    }

    pub fn proxy(&self) -> Uid {
        self.key.proxy
    }

    /// Waits until the service ends the session, and tells why.
    pub async fn ended(&self) -> Reason {
        *self.signal.ended.wait().await
    }

    /// Waits until the session's user asks for its client id anew. The front end should then get a sign of life
    /// from its client and call [`Self::confirm_alive`], or the session is replaced. Until then this returns at once.
    pub async fn probed(&self) {
        self.signal.until_probing_is(true).await;
    }

    /// The client has just been heard from, so it keeps its id. It is cheap, and needs no probe.
    pub fn confirm_alive(&self) {
        self.signal.set_probing(false);
    }

    /// Puts the reason for the session's end, if it has ended, in place of a bare [`Error::Gone`].
    pub fn explain(&self, error: Error) -> Error {
        self.signal.ended.get().filter(|_| error == Error::Gone).map_or(error, |&reason| Error::Ended(reason))
    }

    /// Calls the engine with this session's key: `session.with(ChannelState::acknowledge_all)`.
    pub fn with<T>(&self, call: impl FnOnce(&mut ChannelState, SessionKey, Now) -> Result<T>) -> Result<T> {
        self.channel.update(|state, now| call(state, self.key, now)).map_err(|error| self.explain(error))
    }

    /// Clears the batch and fills it, waiting for as long as there is nothing. It is safe to cancel.
    /// One take at a time: a second that waits beside it may not be woken.
    pub async fn take(&self, demand: Demand, batch: &mut Batch) -> Result<()> {
        while !self.try_take(demand, batch).await? {
            self.signal.wake.notified().await;
        }
        Ok(())
    }

    /// Like [`Self::take`], but it waits only for the store and for memory. Returns whether the batch has anything in it.
    pub async fn try_take(&self, demand: Demand, batch: &mut Batch) -> Result<bool> {
        batch.clear();
        self.under_lease().await?;
        let (buffers, channel) = (&self.channel.broker().0.buffers, self.channel.id());
        let mut loaded = None;
        loop {
            self.channel.until_free().await;
            let (bytes, largest) = buffers.allowance(channel);
            // Under one hold of the lock, so that what was loaded cannot be evicted before it is taken.
            let taken = self.with(|state, key, now| {
                if let Some((wanted, events)) = loaded.take() {
                    state.install_page(key.proxy, wanted, events, now)?;
                }
                match largest.and_then(|largest| state.next_size(key).filter(|&size| size > largest as u64)) {
                    Some(size) => Ok(Err(size as usize)),
                    None => state
                        .take(key, Demand { bytes: bytes.min(demand.bytes), ..demand }, batch, now)
                        .map(Ok),
                }
            });
            match taken? {
                Ok(Take::Ready) => return Ok(true),
                Ok(Take::Empty) => return Ok(false),
                Ok(Take::Again) => tokio::task::yield_now().await,
                Ok(Take::Load(position)) => loaded = Some(Box::pin(self.load(position)).await?),
                Err(size) => Box::pin(buffers.make_room(channel, size)).await,
            }
            self.under_lease().await?;
        }
    }

    /// Waits for as long as another node may own the channel.
    pub(super) async fn under_lease(&self) -> Result<()> {
        let broker = self.channel.broker();
        if broker.has_lease() {
            return Ok(());
        }
        let wait = async {
            tokio::select! {
                () = broker.lease_regained() => Ok(()),
                reason = self.ended() => Err(Error::Ended(reason)),
            }
        };
        Box::pin(wait).await
    }

    async fn load(&self, position: Position) -> Result<(Position, Loaded)> {
        let mut slot = self.loading.lock().await;
        let loading = slot.get_or_insert_with(|| {
            let events = self
                .channel
                .broker()
                .0
                .runtime
                .spawn(self.channel.clone().load_for(self.key.proxy, position));
            Loading { wanted: position, events }
        });
        let events = tokio::select! {
            events = &mut loading.events => events.map_err(|_| Error::ShuttingDown),
            reason = self.ended() => return Err(Error::Ended(reason)),
        };
        let wanted = slot.take().map_or(position, |loaded| loaded.wanted);
        Ok((wanted, events?))
    }

    /// Publishes as this native client, within what its group allows. Without a storage type the events are as
    /// reliable as their channel, and their numbers count with those of guaranteed events.
    pub fn publish(
        &self,
        events: Vec<Event>,
        storage: impl Into<Option<Storage>>,
        numbering: Option<Numbering>,
    ) -> Publishing {
        let (supplier, session) = (self.key.proxy, Some(self.key.id));
        let submission = Submission { supplier, session, storage: storage.into(), numbering };
        match self.signal.ended.get() {
            Some(&reason) => self.channel.refuse(submission, events.len(), Error::Ended(reason)),
            None if self.channel.broker().is_draining() => self.channel.publish(submission, events),
            None => self.channel.publish_as(submission, events, self.current_group().as_deref()),
        }
    }

    /// Adds a subscription that the consumer's group allows, unless it would then have more than `max_count` of
    /// them, or more than `max_bytes` of their text.
    pub async fn subscribe(
        &self,
        subscription: Subscription,
        max_count: usize,
        max_bytes: usize,
    ) -> Result<()> {
        let group = self.current_group().ok_or(Error::WrongKind)?;
        let compiled = self.channel.compile(std::slice::from_ref(&subscription), &group)?;
        let changed = self.channel.change(|state, _| {
            let list = self.subscriptions(state)?;
            if list.contains(&subscription) {
                return Ok(());
            }
            let bytes = list.iter().chain([&subscription]).map(text_bytes).sum();
            for (what, amount, limit) in
                [("subscriptions", list.len() + 1, max_count), ("bytes of subscriptions", bytes, max_bytes)]
            {
                if amount > limit {
                    return Err(Error::TooMany { what, limit });
                }
            }
            state.change_subscriptions(self.proxy(), &compiled, None)
        });
        changed.await
    }

    pub async fn unsubscribe(&self, subscription: &Subscription) -> Result<()> {
        let changed = self.channel.change(|state, _| {
            // The list that a client opened with may have it more than once.
            while let Some(index) = self.subscriptions(state)?.iter().position(|one| one == subscription) {
                state.change_subscriptions(self.proxy(), &Subscriptions::default(), Some(index))?;
            }
            Ok(())
        });
        changed.await
    }

    fn subscriptions<'a>(&self, state: &'a ChannelState) -> Result<&'a [Subscription]> {
        Ok(&state.proxy_record(self.proxy())?.client.as_ref().ok_or(Error::WrongKind)?.subscriptions)
    }

    fn current_group(&self) -> Option<Arc<Group>> {
        self.group.as_ref().map(|old| self.channel.broker().group(&old.name).unwrap_or_else(|| old.clone()))
    }

    /// Ends the session in good order. The future ends when its acknowledgements are stored.
    pub fn close(&self) -> impl Future<Output = Result<()>> + use<> {
        let key = self.key;
        let closed = self.channel.run(true, move |locked, now| {
            locked.state.close_session(key, Departure::Orderly, now);
            if locked.state.proxy_status(key.proxy, now).is_ok_and(|status| status.stored) {
                locked.state.checkpoint_now();
            }
        });
        closed.1.settle(Duration::ZERO)
    }

    /// Destroys the client's state, whatever its life cycle, and ends all its sessions.
    pub async fn destroy_client(&self) -> Result<()> {
        let destroyed =
            self.channel.change(|state, now| state.destroy_proxy(self.key.proxy, Reason::ClientRequest, now));
        destroyed.await.map_err(|error| self.explain(error))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(loading) = self.loading.get_mut() {
            loading.events.abort();
        }
        if !self.signal.ended.initialized() {
            self.channel.update(|state, now| state.close_session(self.key, Departure::Lost, now));
        }
    }
}
