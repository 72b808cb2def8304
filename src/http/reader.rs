//! One request's turn at reading a session. It takes and renders a little at a time, as the connection has room,
//! so a client that does not read costs little and a fast one holds up nobody.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::caller::Caller;
use super::connection::Cut;
use super::consumer::{Consumer, Reading};
use super::error::{ApiError, Code};
use super::leases::InUse;
use super::render::Style;
use crate::access::{Right, Scope};
use crate::broker::{Batch, Charge, Demand, Error, long_work_if};
use crate::model::Position;

/// The bytes of events in one chunk, unless a single event is larger.
const CHUNK_BYTES: usize = 16 << 10;
/// Rendering more than this is long work.
const MAX_INLINE_BYTES: usize = 64 << 10;

pub(super) struct Reader {
    pub consumer: InUse<Consumer>,
    pub caller: Caller,
    pub style: Style,
    cut: Cut,
    displaced: CancellationToken,
}

/// Loss notices and then events, ready to be written.
pub(super) struct Chunk {
    pub losses: Vec<Value>,
    pub events: Vec<Rendered>,
    /// The events' size as the channel keeps them.
    pub bytes: usize,
    /// The batch that it was made from, now without its events.
    pub batch: Batch,
    pub charge: Charge,
}

pub(super) struct Rendered {
    pub position: Position,
    pub stored: bool,
    pub json: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    ForEvents,
    /// Only for the store and for memory. The chunk may be empty.
    No,
}

impl Reader {
    /// Takes over from the earlier request, whose connection may be dead. All that is unacknowledged comes again.
    pub fn new(consumer: InUse<Consumer>, caller: Caller, cut: Cut, style: Style) -> Result<Self, ApiError> {
        let displaced = CancellationToken::new();
        let mut reading = consumer.reading.lock();
        std::mem::replace(&mut reading.displaced, displaced.clone()).cancel();
        reading.awaits_reconnection = false;
        consumer.session.rewind()?;
        drop(reading);
        Ok(Self { consumer, caller, style, cut, displaced })
    }

    /// Does something unless a later request has taken over, and keeps one from doing so meanwhile.
    pub fn in_turn<T>(&self, act: impl FnOnce(&mut Reading) -> T) -> Result<T, ApiError> {
        let mut reading = self.consumer.reading.lock();
        if self.displaced.is_cancelled() { Err(displaced()) } else { Ok(act(&mut reading)) }
    }

    /// It is safe to cancel.
    pub async fn take(&self, max: usize, wait: Wait) -> Result<Chunk, ApiError> {
        let label = self.consumer.session.channel().label();
        let scope = Scope::channel(&label).in_group(&self.consumer.group);
        let batch = tokio::select! {
            biased;
            denied = self.caller.principal.revoked(Right::Subscribe, scope) => Err(denied.into()),
            () = self.displaced.cancelled() => Err(displaced()),
            () = self.caller.connection.shutdown.cancelled() => Err(Error::ShuttingDown.into()),
            batch = self.take_in_turn(max, wait) => batch,
        }?;
        self.render(batch)
    }

    /// Each step is made in turn. An event taken after a later request's rewind would never reach that request.
    async fn take_in_turn(&self, max: usize, wait: Wait) -> Result<Batch, ApiError> {
        let mut taking = pin!(async {
            let (session, mut batch) = (&self.consumer.session, Batch::default());
            let demand = Demand { events: Some(max), bytes: CHUNK_BYTES, paced: false };
            match wait {
                Wait::ForEvents => session.take(demand, &mut batch).await?,
                Wait::No => drop(session.try_take(demand, &mut batch).await?),
            }
            Ok(batch)
        });
        poll_fn(|task| {
            self.in_turn(|_| taking.as_mut().poll(task)).unwrap_or_else(|error| Poll::Ready(Err(error)))
        })
        .await
    }

    /// An event that JSON cannot carry is dropped for this consumer, which then gets a loss notice.
    fn render(&self, mut batch: Batch) -> Result<Chunk, ApiError> {
        let session = &self.consumer.session;
        let mut charge = session.charge(&batch);
        let bytes = batch.events.iter().map(|delivery| delivery.event.bytes().len()).sum();
        let mut events = Vec::with_capacity(batch.events.len());
        long_work_if(bytes > MAX_INLINE_BYTES, || {
            std::mem::take(&mut batch.events).into_iter().try_for_each(|delivery| {
                let (position, stored) = (delivery.position, delivery.stored);
                match self.style.event(&delivery, session.channel()) {
                    Ok(json) => events.push(Rendered { position, stored, json }),
                    Err(cause) => session.drop_unencodable(position, &cause.to_string())?,
                }
                Ok::<_, Error>(())
            })
        })?;
        charge.resize(events.iter().map(|event| event.json.len()).sum());
        charge.cuts(&self.cut.0);
        self.count_losses(&batch);
        let losses = batch.losses.iter().map(|loss| self.style.loss(loss, session.channel())).collect();
        Ok(Chunk { losses, events, bytes, batch, charge })
    }

    fn count_losses(&self, batch: &Batch) {
        let mut reading = self.consumer.reading.lock();
        let new = batch.losses_sent.saturating_sub(reading.notices);
        reading.notices += new;
        reading.lost += batch.losses.iter().rev().take(new as usize).map(|loss| loss.count).sum::<u64>();
    }
}

impl Chunk {
    pub fn is_empty(&self) -> bool {
        self.losses.is_empty() && self.events.is_empty()
    }
}

fn displaced() -> ApiError {
    ApiError::new(Code::Displaced, "a later request is reading this session")
}
