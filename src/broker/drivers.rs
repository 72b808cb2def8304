//! One task for each push consumer and pull supplier. A peer that hangs holds up its own task and no other.

use std::pin::pin;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::buffers::SMALL_BATCH_BYTES;
use super::engine::{ChannelState, Submission};
use super::{Batch, Demand, Failure, FailureKind, Link, Pushed, Result, Session};
use crate::model::{Event, Peer, ProxyKind, Side};

/// The most event bytes in one push. omniORB refuses messages over 2 MiB, and re-encoding can inflate text.
const MAX_PUSH_BYTES: usize = 900 << 10;
/// The pause before events that were pulled, and then refused, are offered again.
const REOFFER_PAUSE: Duration = Duration::from_millis(100);

impl Session {
    pub(super) async fn drive(self, kind: ProxyKind, peer: Peer) {
        let webhook = self.channel().read(|state, _| state.proxy_record(self.proxy()).ok()?.webhook.clone());
        if let Some(webhook) = webhook {
            let mut link = self.channel().broker().0.webhook_links.wait().await(self.channel(), webhook);
            return drop(Box::pin(self.push_forever(link.as_mut(), || Ok(()))).await);
        }
        let peers = self.channel().broker().peers().await;
        let Ok(creator) = self.channel().creator_of(self.proxy()) else { return };
        let interface = self.channel().inspect(|view| view.proxy(self.proxy()).ok()?.interface.clone());
        let mut link = match interface {
            Some(interface) => peers.typed_link(kind, &peer, &interface),
            None => peers.link(kind, &peer),
        };
        let permit = || peers.permits(&creator);
        // Each ends only with the session, and the engine has logged why.
        match kind.side() {
            Side::Consumer => self.push_forever(link.as_mut(), permit).await.ok(),
            Side::Supplier => Box::pin(self.poll_forever(link.as_mut(), permit)).await.ok(),
        };
    }

    async fn push_forever(
        &self,
        link: &mut dyn Link,
        permit: impl Fn() -> Result<(), Failure>,
    ) -> Result<()> {
        let mut batch = Batch::default();
        loop {
            self.take(Demand { events: None, bytes: MAX_PUSH_BYTES, paced: true }, &mut batch).await?;
            let pushed = match permit() {
                Ok(()) => self.push_charged(link, &batch).await?,
                Err(refusal) => Err(refusal),
            };
            let pushed =
                pushed.unwrap_or_else(|failure| Pushed { failure: Some(failure), ..Pushed::default() });
            self.return_left_out(&batch, &pushed)?;
            match pushed.failure {
                Some(failure) => self.with(|state, key, now| state.call_failed(key, failure, now))?,
                None => self.acknowledge_all()?,
            }
            // A call that ends without touching the network would otherwise never let other tasks run.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// A call holds its events, and a copy of them, for as long as the consumer takes.
    async fn push_charged(&self, link: &mut dyn Link, batch: &Batch) -> Result<Result<Pushed, Failure>> {
        let mut charge = self.charge(batch);
        let bytes: usize = batch.events.iter().map(|delivery| delivery.event.bytes().len()).sum();
        let call = self.within_deadline(link.push(&batch.events));
        if bytes <= SMALL_BATCH_BYTES {
            return Ok(call.await?.ok_or_else(Failure::timeout));
        }
        let cut = CancellationToken::new();
        charge.resize(2 * bytes);
        charge.cuts(&cut);
        Ok(match Box::pin(cut.run_until_cancelled(call)).await {
            Some(outcome) => outcome?.ok_or_else(Failure::timeout),
            None => Err(Failure::new(FailureKind::Unanswered, "no answer while others needed its memory")),
        })
    }

    async fn poll_forever(
        &self,
        link: &mut dyn Link,
        permit: impl Fn() -> Result<(), Failure>,
    ) -> Result<()> {
        loop {
            self.under_lease().await?;
            let Some(max) = self.with(ChannelState::begin_poll)? else {
                self.signal.wake.notified().await;
                continue;
            };
            let poll = async {
                permit()?;
                link.poll(max).await
            };
            match self.within_deadline(poll).await?.unwrap_or_else(|| Err(Failure::timeout())) {
                Ok(events) if events.is_empty() => {
                    self.with(|state, key, now| state.poll_answered(key, false, now))?
                }
                Ok(events) => {
                    self.hand_in(events).await;
                    self.with(|state, key, now| state.poll_answered(key, true, now))?;
                }
                Err(failure) => self.with(|state, key, now| state.call_failed(key, failure, now))?,
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// The supplier has let go of these events and cannot be refused, so they wait here until there is room.
    async fn hand_in(&self, events: Vec<Event>) {
        let (channel, mut parts) = (self.channel(), vec![events]);
        while let Some(events) = parts.pop() {
            match channel.publish_as(Submission::by(self.proxy()), events.clone(), None).await {
                Ok(_) => {}
                // The batch may be larger than the queue, or have one event of a forbidden type.
                Err(_) if events.len() > 1 => parts.extend(events.into_iter().rev().map(|event| vec![event])),
                Err(error) if error.is_temporary() && !self.signal.ended.initialized() => {
                    parts.push(events);
                    tokio::time::sleep(REOFFER_PAUSE).await;
                }
                Err(cause) => warn!(channel = channel.id(), %cause, "a pulled event was refused"),
            }
        }
    }

    /// `None` if the call outlasts the proxy's DeliveryTimeout, as that is set at the time.
    async fn within_deadline<T>(&self, call: impl Future<Output = T>) -> Result<Option<T>> {
        let mut call = pin!(call);
        loop {
            tokio::select! {
                biased;
                outcome = &mut call => return Ok(Some(outcome)),
                () = self.signal.wake.notified() => {}
            }
            if self.channel().read(|state, now| state.call_is_overdue(self.key(), now))? {
                return Ok(None);
            }
        }
    }
}
