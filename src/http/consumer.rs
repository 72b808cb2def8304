//! A consumer's session, and what it has been sent but has not acknowledged.

use std::collections::VecDeque;
use std::ops::RangeBounds;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::caller::Caller;
use super::error::{ApiError, Code};
use super::render::Format;
use crate::access::{Right, Scope};
use crate::broker::{Batch, ChannelState, Delivery, Demand, Error, Loss, Session};
use crate::model::{Position, Side};

pub(super) const MAX_BATCH_EVENTS: usize = 10_000;
const MAX_BATCH_BYTES: usize = 4 << 20;
/// What is kept for repeating lies outside the memory ceiling, so a stream pauses at this much of it.
const MAX_UNACKNOWLEDGED_BYTES: usize = 16 << 20;

pub(super) struct Consumer {
    pub session: Session,
    owner: Option<String>,
    group: String,
    sent: Mutex<Sent>,
    answered: Notify,
    reader: Mutex<CancellationToken>,
}

#[derive(Default)]
struct Sent {
    events: VecDeque<Delivery>,
    bytes: usize,
    /// Those that went with the events, and so are repeated with them.
    losses: Vec<Loss>,
}

#[derive(Default)]
pub(super) struct Parcel {
    pub losses: Vec<Value>,
    pub events: Vec<(Position, Value)>,
}

/// One request's turn at reading. The next request takes it away, since the earlier one's connection may be dead.
pub(super) struct Reader {
    pub caller: Caller,
    pub format: Format,
    displaced: CancellationToken,
}

impl Consumer {
    pub fn new(session: Session, caller: &Caller, group: String) -> Self {
        let owner = caller.principal.user().map(str::to_owned);
        Self {
            session,
            owner,
            group,
            sent: Mutex::default(),
            answered: Notify::new(),
            reader: Mutex::default(),
        }
    }

    pub fn check(&self, caller: &Caller) -> Result<(), ApiError> {
        caller.principal.check_owner(self.owner.as_deref())?;
        caller.check_side(Side::Consumer, &self.session.channel().label(), &self.group)
    }

    pub fn reader(&self, caller: Caller, format: Format) -> Reader {
        let displaced = CancellationToken::new();
        std::mem::replace(&mut *self.reader.lock(), displaced.clone()).cancel();
        Reader { caller, format, displaced }
    }

    pub fn unacknowledged(&self) -> Result<Batch, ApiError> {
        if let Some(reason) = self.session.ended().now_or_never() {
            return Err(Error::Ended(reason).into());
        }
        let sent = self.sent.lock();
        let events = sent.events.iter().map(|delivery| Delivery { redelivered: true, ..delivery.clone() });
        let losses = if sent.events.is_empty() { Vec::new() } else { sent.losses.clone() };
        Ok(Batch { losses, events: events.collect(), ..Batch::default() })
    }

    /// Takes one parcel's worth out of what [`Self::unacknowledged`] gave.
    pub fn repeat(&self, owed: &mut Batch, max: usize, format: Format) -> Result<Parcel, ApiError> {
        let mut bytes = 0;
        let fits = |delivery: &&Delivery| {
            let had_room = bytes < MAX_BATCH_BYTES;
            bytes += delivery.event.size();
            had_room
        };
        let rest = owed.events.split_off(owed.events.iter().take(max).take_while(fits).count());
        self.render(&mut std::mem::replace(owed, Batch { events: rest, ..Batch::default() }), format)
    }

    /// Waits for something new. It is safe to cancel.
    pub async fn receive(&self, max: usize, reader: &Reader) -> Result<Parcel, ApiError> {
        let label = self.session.channel().label();
        let scope = Scope::channel(&label).in_group(&self.group);
        tokio::select! {
            biased;
            denied = reader.caller.principal.revoked(Right::Subscribe, scope) => Err(denied.into()),
            () = reader.displaced.cancelled() => {
                Err(ApiError::new(Code::Displaced, "a later request is reading this session"))
            }
            () = reader.caller.connection.shutdown.cancelled() => Err(Error::ShuttingDown.into()),
            parcel = self.take(max, reader.format) => parcel,
        }
    }

    pub fn acknowledge_through(&self, id: Position) -> Result<(), ApiError> {
        let mut sent = self.sent.lock();
        let count =
            sent.events.iter().position(|delivery| delivery.position == id).map_or(0, |index| index + 1);
        self.forget(&mut sent, ..count);
        Ok(self.session.with(|state, key, now| state.acknowledge_through(key, id, now))?)
    }

    pub fn acknowledge_all(&self) -> Result<(), ApiError> {
        self.forget(&mut self.sent.lock(), ..);
        Ok(self.session.with(ChannelState::acknowledge_all)?)
    }

    /// Acknowledges one event, or has it delivered again. An id that is not outstanding is ignored.
    pub fn settle(&self, id: Position, accepted: bool) -> Result<(), ApiError> {
        let mut sent = self.sent.lock();
        let Some(index) = sent.events.iter().position(|delivery| delivery.position == id) else {
            return Ok(());
        };
        self.forget(&mut sent, index..=index);
        let answer = if accepted { ChannelState::acknowledge } else { ChannelState::reject };
        Ok(self.session.with(|state, key, now| answer(state, key, id, now))?)
    }

    fn forget(&self, sent: &mut Sent, places: impl RangeBounds<usize>) {
        sent.bytes -= sent.events.drain(places).map(|delivery| delivery.event.size()).sum::<usize>();
        self.answered.notify_waiters();
    }

    async fn wait_for_room(&self) -> Result<(), ApiError> {
        loop {
            let answered = self.answered.notified();
            if self.sent.lock().bytes < MAX_UNACKNOWLEDGED_BYTES {
                return Ok(());
            }
            tokio::select! {
                () = answered => {}
                reason = self.session.ended() => return Err(Error::Ended(reason).into()),
            }
        }
    }

    async fn take(&self, max: usize, format: Format) -> Result<Parcel, ApiError> {
        self.wait_for_room().await?;
        let mut batch = Batch::default();
        loop {
            self.session
                .take(Demand { events: Some(max), bytes: MAX_BATCH_BYTES, paced: false }, &mut batch)
                .await?;
            let parcel = self.render(&mut batch, format)?;
            if !parcel.is_empty() {
                let mut sent = self.sent.lock();
                if sent.events.is_empty() || !batch.losses.is_empty() {
                    sent.losses = batch.losses;
                }
                sent.bytes += batch.events.iter().map(|delivery| delivery.event.size()).sum::<usize>();
                sent.events.extend(batch.events);
                return Ok(parcel);
            }
        }
    }

    /// An event that JSON cannot carry is dropped for this consumer, counted, and taken out of the batch.
    fn render(&self, batch: &mut Batch, format: Format) -> Result<Parcel, ApiError> {
        let channel = self.session.channel();
        let losses = batch.losses.iter().map(|loss| format.loss(loss, channel)).collect();
        let mut parcel = Parcel { losses, events: Vec::new() };
        for delivery in std::mem::take(&mut batch.events) {
            let position = delivery.position;
            match format.event(&delivery, channel) {
                Ok(event) => {
                    parcel.events.push((position, event));
                    batch.events.push(delivery);
                }
                Err(cause) => {
                    self.session.with(|state, key, now| {
                        state.drop_unencodable(key, position, &cause.to_string(), now)
                    })?;
                }
            }
        }
        Ok(parcel)
    }
}

impl Parcel {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.losses.is_empty()
    }
}
