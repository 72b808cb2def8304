//! What a consumer's session does: it subscribes, takes events, and answers for them.

use std::sync::atomic::Ordering::Relaxed;

use tokio::task::JoinHandle;

use super::crowd::TURNS_PER_ROUND;
use super::engine::{ChannelState, Take};
use super::routing::Subscriptions;
use super::session::text_bytes;
use super::{Batch, Channel, Demand, Error, Loaded, Pushed, Result, Session, Settlement};
use crate::model::{Position, Subscription, Uid};

/// A page on its way from the store.
pub(super) struct Loading {
    wanted: Position,
    pub events: JoinHandle<Loaded>,
}

impl Channel {
    /// The session of one CORBA `pull` or `try_pull`. Acknowledge once the reply is written, then drop it.
    pub fn begin_pull(&self, proxy: Uid) -> Result<Session> {
        Ok(self.session(self.update(|state, now| state.begin_pull(proxy, now))?))
    }
}

impl Session {
    /// Clears the batch and fills it, waiting for as long as there is nothing. It is safe to cancel.
    /// One take at a time: a second that waits beside it may not be woken.
    pub async fn take(&self, demand: Demand, batch: &mut Batch) -> Result<()> {
        while !self.take_once(demand, batch, true).await? {
            self.signal.wake.notified().await;
            // The scheduler runs the task that was woken last first.
            if self.signal.gives_way.load(Relaxed) {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// Like [`Self::take`], but it waits only for the store, for memory and for the past. Returns whether the batch has anything in it.
    pub async fn try_take(&self, demand: Demand, batch: &mut Batch) -> Result<bool> {
        self.take_once(demand, batch, false).await
    }

    async fn take_once(&self, demand: Demand, batch: &mut Batch, mut needs_turn: bool) -> Result<bool> {
        batch.clear();
        self.under_lease().await?;
        let (buffers, channel) = (&self.channel().broker().0.buffers, self.channel().id());
        let mut loaded = None;
        loop {
            self.channel().until_free().await;
            let (bytes, largest) = buffers.allowance(channel);
            // Under one hold of the lock, so that what was loaded cannot be evicted before it is taken.
            let taken = self.with(|state, key, now| {
                if let Some((wanted, events)) = loaded.take() {
                    state.install_page(key.proxy, wanted, events, now)?;
                }
                if std::mem::take(&mut needs_turn)
                    && state.connected_consumers() > TURNS_PER_ROUND as u64
                    && state.next_size(key).is_some()
                    && !self.claim_turn()
                {
                    return Ok(Ok(Take::Empty));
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
                Ok(Take::Past) => self.signal.wake.notified().await,
                Ok(Take::Again) => tokio::task::yield_now().await,
                Ok(Take::Load(position)) => loaded = Some(Box::pin(self.load(position)).await?),
                Err(size) => Box::pin(buffers.make_room(channel, size)).await,
            }
            self.under_lease().await?;
        }
    }

    async fn load(&self, position: Position) -> Result<(Position, Loaded)> {
        let mut slot = self.loading.lock().await;
        let loading = slot.get_or_insert_with(|| {
            let events = self
                .channel()
                .broker()
                .0
                .runtime
                .spawn(self.channel().clone().load_for(self.proxy(), position));
            Loading { wanted: position, events }
        });
        let events = tokio::select! {
            events = &mut loading.events => events.map_err(|_| Error::ShuttingDown),
            reason = self.ended() => return Err(Error::Ended(reason)),
        };
        let wanted = slot.take().map_or(position, |loaded| loaded.wanted);
        Ok((wanted, events?))
    }

    /// Has the session told of the end of sources that its client heard from in an earlier one.
    pub fn watch_sources(&self, sources: Vec<Uid>) -> Result<()> {
        self.with(|state, key, now| state.watch_sources(key, sources, now))
    }

    pub fn settle(&self, answers: impl IntoIterator<Item = Settlement>) -> Result<()> {
        self.with(|state, key, now| {
            answers.into_iter().try_for_each(|answer| match answer {
                Settlement::Acknowledge(position) => state.acknowledge(key, position, now),
                Settlement::AcknowledgeThrough(position) => state.acknowledge_through(key, position, now),
                Settlement::Reject(position) => state.reject(key, position, now),
                Settlement::GiveBack(position) => state.give_back(key, position, now),
            })
        })
    }

    pub fn acknowledge_all(&self) -> Result<()> {
        self.with(ChannelState::acknowledge_all)
    }

    /// Drops an event in flight that this consumer's protocol cannot carry. The consumer gets a loss notice.
    pub fn drop_unencodable(&self, position: Position, cause: &str) -> Result<()> {
        self.with(|state, key, now| state.drop_unencodable(key, position, cause, now))
    }

    /// Drops the unencodable and unwanted events of a batch, and puts the unsent ones back in the queue.
    pub fn return_left_out(&self, batch: &Batch, pushed: &Pushed) -> Result<()> {
        for (index, cause) in &pushed.unencodable {
            self.drop_unencodable(batch.events[*index].position, cause)?;
        }
        for &index in &pushed.unwanted {
            self.with(|state, key, now| state.pass_over(key, batch.events[index].position, now))?;
        }
        let unsent = batch.events.iter().rev().take(pushed.unsent);
        if pushed.unsent == 0 {
            Ok(())
        } else {
            self.settle(unsent.map(|one| Settlement::GiveBack(one.position)))
        }
    }

    /// Adds a subscription that the consumer's group allows, unless it would then have more than `max_count` of
    /// them, or more than `max_bytes` of their text. If the channel keeps a past, it returns where that ends
    /// for the subscription.
    pub async fn subscribe(
        &self,
        subscription: Subscription,
        max_count: usize,
        max_bytes: usize,
    ) -> Result<Option<Position>> {
        let group = self.current_group().ok_or(Error::WrongKind)?;
        let compiled = self.channel().compile(std::slice::from_ref(&subscription), &group)?;
        let changed = self.channel().change_of(self.proxy(), |state, _| {
            let list = self.subscriptions_in(state)?;
            if list.contains(&subscription) {
                return Ok(state.begin_live(self.proxy()));
            }
            let bytes = list.iter().chain([&subscription]).map(text_bytes).sum();
            for (what, amount, limit) in
                [("subscriptions", list.len() + 1, max_count), ("bytes of subscriptions", bytes, max_bytes)]
            {
                if amount > limit {
                    return Err(Error::TooMany { what, limit });
                }
            }
            state.change_subscriptions(self.proxy(), &compiled, None)?;
            Ok(state.begin_live(self.proxy()))
        });
        changed.await
    }

    pub async fn unsubscribe(&self, subscription: &Subscription) -> Result<()> {
        let changed = self.channel().change_of(self.proxy(), |state, _| {
            // The list that a client opened with may have it more than once.
            while let Some(index) = self.subscriptions_in(state)?.iter().position(|one| one == subscription) {
                state.change_subscriptions(self.proxy(), &Subscriptions::default(), Some(index))?;
            }
            Ok(())
        });
        changed.await
    }

    fn subscriptions_in<'a>(&self, state: &'a ChannelState) -> Result<&'a [Subscription]> {
        Ok(&state.proxy_record(self.proxy())?.client.as_ref().ok_or(Error::WrongKind)?.subscriptions)
    }

    pub fn subscriptions(&self) -> Result<Vec<Subscription>> {
        self.channel().read(|state, _| self.subscriptions_in(state).map(<[_]>::to_vec))
    }
}

/// For a session that outlives its connections.
impl Session {
    /// Has it take its events in flight and its unconfirmed loss notices again.
    pub fn rewind(&self) -> Result<()> {
        self.with(ChannelState::rewind)
    }

    /// No event that its client has yet to be given lies before this position.
    pub fn first_unsent(&self) -> Result<Position> {
        self.with(|state, key, _| state.first_unsent(key.proxy))
    }

    /// Its client has been given all its events below this position, if it is one that could resume.
    pub fn complete_below(&self) -> Option<Position> {
        self.channel().read(|state, _| state.complete_below(self.proxy()))
    }

    /// Whether its client's state began where an earlier one had stopped, so that no gap lies between them.
    pub fn is_resumed(&self) -> bool {
        self.channel().read(|state, _| state.is_resumed(self.proxy()))
    }

    /// How many events it has in flight.
    pub fn unacknowledged(&self) -> Result<usize> {
        self.with(|state, key, _| state.unacknowledged(key))
    }

    /// Whether an event is in flight to it, or in its client's queue.
    pub fn is_outstanding(&self, position: Position) -> Result<bool> {
        self.with(|state, key, _| Ok(state.is_outstanding(key, position)))
    }

    /// The client has the loss notices up to this number. They count from 1.
    pub fn confirm_losses(&self, through: u64) -> Result<()> {
        self.with(|state, key, now| state.confirm_losses(key, through, now))
    }

    /// Confirms the loss notices if no event is in flight, whose acknowledgement would do that.
    pub fn confirm_lone_losses(&self) -> Result<()> {
        self.with(|state, key, now| match state.unacknowledged(key)? {
            0 => state.confirm_losses(key, u64::MAX, now),
            _ => Ok(()),
        })
    }

    /// Acknowledges the queued events below a position, which an earlier session delivered.
    /// Returns false for a position that the channel has not reached: that is from before a backup was restored.
    pub async fn acknowledge_below(&self, position: Position) -> Result<bool> {
        let is_reached = self.with(|state, _, _| Ok(state.has_reached(position)))?;
        while is_reached && !self.with(|state, key, now| state.acknowledge_below(key, position, now))? {
            tokio::task::yield_now().await;
        }
        Ok(is_reached)
    }
}
