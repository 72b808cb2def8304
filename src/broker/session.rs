//! A client's session, from its opening to its end. `publishing` and `consuming` have what it does in between.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use tracing::warn;

use super::consuming::Loading;
use super::engine::{ChannelState, Departure, SessionHandle, SessionKey, Signal};
use super::routing::Subscriptions;
use super::{Channel, ClientRequest, Error, Result, long_work_if};
use crate::model::{Group, Now, Qos, Reason, Side, Subscription, Uid};

/// Dropping it counts as a lost connection: what it has not acknowledged is delivered again.
/// Once it has ended, each call gives [`Error::Ended`] with the reason.
pub(crate) struct Session {
    channel: Channel,
    key: SessionKey,
    pub(super) signal: Arc<Signal>,
    /// A native client's, as it was when the session began.
    group: Option<Arc<Group>>,
    /// A page on its way from the store. It is kept here so that a cancelled take does not start over.
    pub(super) loading: tokio::sync::Mutex<Option<Loading>>,
}

impl Channel {
    pub(super) fn session(&self, handle: SessionHandle) -> Session {
        let SessionHandle { key, signal } = handle;
        Session { channel: self.clone(), key, signal, group: None, loading: tokio::sync::Mutex::default() }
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
        let (opened, pending) = long_work_if(is_long, || {
            self.run(durably, |locked, now| locked.state.open_client(request, &group, subscriptions, now))
        });
        let (handle, created) = opened?;
        let mut session = self.session(handle);
        session.group = Some(group);
        pending.settle(Duration::ZERO).await?;
        // A store that fails must not keep a consumer from its backlog.
        if let Err(cause @ Error::Store(_)) =
            self.change(|state, _| state.expect_deliveries(session.proxy())).await
        {
            warn!(channel = self.id(), %cause, "if the service dies before the store recovers, a consumer's repeats are not marked");
        }
        Ok((session, created))
    }

    pub(super) fn compile(&self, list: &[Subscription], group: &Group) -> Result<Subscriptions> {
        self.broker().0.catalog.check_subscriptions(list, group, self.0.strict.load(Ordering::Relaxed))?;
        long_work_if(is_large(list), || Subscriptions::compile(list))
    }
}

/// The size of `DOMAIN/TYPE` and the filter.
pub(super) fn text_bytes(Subscription { event_type, expression }: &Subscription) -> usize {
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

    pub(super) fn key(&self) -> SessionKey {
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
    pub(super) fn with<T>(
        &self,
        call: impl FnOnce(&mut ChannelState, SessionKey, Now) -> Result<T>,
    ) -> Result<T> {
        self.channel.update(|state, now| call(state, self.key, now)).map_err(|error| self.explain(error))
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

    pub(super) fn current_group(&self) -> Option<Arc<Group>> {
        self.group.as_ref().map(|old| self.channel.broker().group(&old.name).unwrap_or_else(|| old.clone()))
    }

    /// What its front end keeps with its client's state.
    pub fn attachment(&self) -> Result<Bytes> {
        self.with(|state, key, _| Ok(state.proxy_record(key.proxy)?.attachment.clone()))
    }

    /// Changes that at once. The future ends when it is stored, with what the client has acknowledged so far.
    pub fn edit_attachment<F>(&self, edit: F) -> impl Future<Output = Result<()>> + use<F>
    where
        F: FnOnce(&[u8]) -> Bytes,
    {
        let proxy = self.proxy();
        let (edited, pending) = self.channel.run(true, |locked, _| {
            let new = edit(&locked.state.proxy_record(proxy)?.attachment);
            locked.state.set_attachment(proxy, new)
        });
        async move { edited.and(pending.settle(Duration::ZERO).await) }
    }

    pub fn set_attachment(&self, attachment: Bytes) -> impl Future<Output = Result<()>> + use<> {
        self.edit_attachment(move |_| attachment)
    }

    /// The values in force for its client.
    pub fn qos(&self) -> Result<Qos> {
        self.with(|state, key, _| state.qos(key.proxy).cloned())
    }

    /// Ends the session in good order. The future ends when its acknowledgements are stored.
    pub fn close(&self) -> impl Future<Output = Result<()>> + use<> {
        self.close_as(Departure::Orderly)
    }

    /// The same after a lost connection, which may have taken loss notices with it.
    pub fn close_after_cut(&self) -> impl Future<Output = Result<()>> + use<> {
        self.close_as(Departure::Lost)
    }

    fn close_as(&self, departure: Departure) -> impl Future<Output = Result<()>> + use<> {
        let key = self.key;
        let closed = self.channel.run(true, move |locked, now| {
            locked.state.close_session(key, departure, now);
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
            let departure =
                if self.channel.broker().is_draining() { Departure::Stopped } else { Departure::Lost };
            self.channel.update(|state, now| state.close_session(self.key, departure, now));
        }
    }
}
