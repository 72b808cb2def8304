//! Makes batches of a bridge's queue. An event leaves the queue only when a receipt covers it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::wire::{Batch, MAX_BATCH_EVENTS, Numbered, Receipt};
use crate::broker::{self, Delivery, Demand, Error, Session, Settlement};
use crate::corba::bridge::calls::REOFFER_PAUSE;
use crate::corba::bridge::client::Client;
use crate::corba::key::fresh_id;
use crate::model::{Position, QosName, Setting};

/// After this long without an event an empty batch goes, which shows each side that the other is there.
const QUIET_INTERVAL: Duration = Duration::from_secs(2);
const MAX_BATCH_BYTES: usize = 256 << 10;
/// What a message needs beside its event.
const MESSAGE_OVERHEAD: usize = 2 << 10;
const FIFO_ORDER: u8 = 1;

pub(in crate::corba::bridge) struct Sender {
    client_id: String,
    session: Arc<Session>,
    id: u64,
    serial: u64,
    /// The events of the last batch, until its receipt comes.
    in_flight: Vec<Position>,
    /// Events that came over the bridge. To acknowledge one would confirm the loss notices before it too soon.
    passed_over: Vec<Position>,
    /// Losses that the other side has not confirmed hearing of.
    lost: u64,
    may_have_lost: bool,
    is_held_up: bool,
    has_order: bool,
}

impl Sender {
    pub async fn open(client: &Client) -> Result<Self, Error> {
        Ok(Self {
            client_id: client.id.clone(),
            session: Arc::new(client.open_consumer().await?),
            id: fresh_id(),
            serial: 0,
            in_flight: Vec::new(),
            passed_over: Vec::new(),
            lost: 0,
            may_have_lost: false,
            is_held_up: false,
            has_order: false,
        })
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    /// Starts again with the events of the last batch, if no receipt has covered them. It is safe to cancel.
    pub(super) async fn next_batch(&mut self, max_message_bytes: usize) -> Result<Batch, Error> {
        self.give_back()?;
        if !self.has_order {
            self.keep_arrival_order().await?;
        }
        // The first goes at once, so that the other side learns which queue this is.
        let patience = if self.serial == 0 { Duration::ZERO } else { QUIET_INTERVAL };
        let taken = timeout(patience, self.take(max_message_bytes)).await.unwrap_or(Ok(Vec::new()))?;
        let is_queue_stored = self.session.channel().proxy_status(self.session.proxy())?.stored;
        self.in_flight.extend(taken.iter().map(|one| one.position));
        self.serial += 1;
        let numbered = |Delivery { position, event, stored, redelivered, .. }| Numbered {
            number: position + 1,
            // After a crash, a stored queue may use the positions of its unstored events again.
            is_number_lasting: stored || !is_queue_stored,
            redelivered,
            event,
        };
        Ok(Batch {
            queue: self.session.proxy().0,
            run: self.session.channel().run_id(),
            sender: self.id,
            serial: self.serial,
            lost: self.lost,
            may_have_lost: self.may_have_lost,
            events: taken.into_iter().map(numbered).collect(),
        })
    }

    /// So that numbers rise. Priorities and start times take effect in the other channel.
    async fn keep_arrival_order(&mut self) -> Result<(), Error> {
        let qos =
            [Setting::new(QosName::OrderPolicy, FIFO_ORDER), Setting::new(QosName::StartTimeSupported, 0)];
        let proxy = self.session.proxy();
        self.session.channel().administer().set_qos(proxy, &qos).await?;
        self.has_order = true;
        Ok(())
    }

    /// Waits for events that are to cross, or for a loss.
    async fn take(&mut self, max_message_bytes: usize) -> Result<Vec<Delivery>, Error> {
        let room = max_message_bytes.saturating_sub(MESSAGE_OVERHEAD);
        let events = Some((room / 64).clamp(1, MAX_BATCH_EVENTS));
        let demand = Demand { events, bytes: MAX_BATCH_BYTES.min(room / 2), paced: false };
        let mut batch = broker::Batch::default();
        loop {
            tokio::task::coop::consume_budget().await;
            self.session.take(demand, &mut batch).await?;
            for loss in batch.losses.iter().filter(|loss| loss.source.name != self.client_id) {
                self.lost += loss.count;
                self.may_have_lost |= loss.count == 0;
            }
            let mut crossing = Vec::with_capacity(batch.events.len());
            for one in batch.events.drain(..) {
                if one.source.name == self.client_id && (self.lost > 0 || self.may_have_lost) {
                    self.passed_over.push(one.position);
                } else if one.source.name == self.client_id {
                    self.session.settle([Settlement::Acknowledge(one.position)])?;
                } else if one.event.bytes().len() > room {
                    let cause = "it is larger than the other service's max_message_size";
                    self.session.drop_unencodable(one.position, cause)?;
                } else {
                    crossing.push(one);
                }
            }
            if !crossing.is_empty() || self.lost > 0 || self.may_have_lost {
                return Ok(crossing);
            }
        }
    }

    /// Ignores the receipt of any batch but the last. After a refusal it pauses.
    pub(super) async fn settle(&mut self, receipt: &Receipt) -> Result<(), Error> {
        if (receipt.sender, receipt.serial) != (self.id, self.serial) {
            return Ok(());
        }
        (self.lost, self.may_have_lost) = (0, false);
        let taken = self.in_flight.len().min(receipt.taken as usize);
        self.session.confirm_losses(u64::MAX)?;
        let done = self.in_flight.drain(..taken).chain(self.passed_over.drain(..));
        self.session.settle(done.map(Settlement::Acknowledge))?;
        let (client, cause) = (&self.client_id, &receipt.refusal);
        let Some(&refused) = self.in_flight.first() else {
            if taken > 0 && std::mem::take(&mut self.is_held_up) {
                info!(client, "the other service takes events again");
            }
            return Ok(());
        };
        if !std::mem::replace(&mut self.is_held_up, true) {
            warn!(client, cause, "the other service refuses events; they wait here");
        }
        if receipt.is_refusal_final {
            self.in_flight.remove(0);
            self.give_back()?;
            self.session.settle([Settlement::Reject(refused)])?;
        }
        self.give_back()?;
        sleep(REOFFER_PAUSE).await;
        Ok(())
    }

    pub fn give_back(&mut self) -> Result<(), Error> {
        self.session.settle(self.in_flight.drain(..).rev().map(Settlement::GiveBack))
    }
}
